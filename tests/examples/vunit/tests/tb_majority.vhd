library ieee;
use ieee.std_logic_1164.all;
library vunit_lib;
context vunit_lib.vunit_context;

entity tb_majority is
  generic (runner_cfg : string);
end entity;

architecture test of tb_majority is
  signal y : std_logic;
begin
  dut : entity work.majority port map (a => '1', b => '0', c => '1', y => y);

  process
  begin
    test_runner_setup(runner, runner_cfg);
    wait for 1 ns;
    check_equal(y, '1', "the majority of 101");
    test_runner_cleanup(runner);
  end process;
end architecture;
