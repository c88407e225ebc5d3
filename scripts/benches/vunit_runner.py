"""The runner `vunit` against VUnit's own parallel run. Simulations mostly sleep, so that only overheads differ."""

from __future__ import annotations

from .measure import Bench

TESTS, SECONDS, WORKERS = 80, 2.8, 4

RUN_PY = f"""
import time
from vunit import VUnit
vu = VUnit.from_argv(compile_builtins=False)
vu.add_vhdl_builtins()
lib = vu.add_library("lib")
lib.add_source_files("tb_a.vhd")
for number in range({TESTS}):
    lib.test_bench("tb_a").add_config(str(number), pre_config=lambda output_path: not time.sleep({SECONDS}))
vu.main()
"""
TESTBENCH = """
library vunit_lib; context vunit_lib.vunit_context;
entity tb_a is generic (runner_cfg : string); end entity;
architecture test of tb_a is begin
  process begin test_runner_setup(runner, runner_cfg); test_runner_cleanup(runner); end process;
end architecture;
"""


def main(bench: Bench) -> None:
    python = bench.setting("SHARDYARD_TEST_HDL_PYTHON", "a Python that has vunit_hdl")
    if not python:
        return
    bench.env.update(SHARDYARD_LOG="warn", SHARDYARD_BUILD="1", VUNIT_SIMULATOR="ghdl")
    (bench.scratch / "run.py").write_text(RUN_PY)
    (bench.scratch / "tb_a.vhd").write_text(TESTBENCH)
    stage = f"[[stage]]\nname = 'sim'\nworkers = {WORKERS}\n"
    (bench.scratch / "shardyard.toml").write_text(f"runner = 'vunit'\ncommand = '{python}'\n{stage}")
    bench.run([python, "run.py", "--compile"])
    own = bench.run([python, "run.py", "-p", str(WORKERS)])
    ours = bench.run(["shard-plan", "make"]) + bench.run(["shard-plan", "run", "--all"])
    figure = f"{TESTS} VUnit tests, listed and run in {ours:.1f} s: {ours / own:.3f} of `run.py -p {WORKERS}`"
    bench.target(figure, "at most 1.05", ours / own <= 1.05)
