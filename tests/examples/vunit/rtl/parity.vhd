library ieee;
use ieee.std_logic_1164.all;

entity parity is
  port (a, b, c : in std_logic; y : out std_logic);
end entity;

architecture rtl of parity is
begin
  y <= a xor b xor c;
end architecture;
