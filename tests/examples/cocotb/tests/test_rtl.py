import os
from pathlib import Path

import pytest
from cocotb_test.simulator import run

TESTS = Path(__file__).parent
RTL = TESTS.parent / "rtl"


def simulate(module, directory):
    read = directory / "read.txt"
    run(
        simulator="icarus",
        verilog_sources=[str(RTL / f"{module}.v")],
        includes=[str(RTL)],
        compile_args=["-y", str(RTL), f"-M{read}"],
        toplevel=module,
        module=f"bench_{module}",
        sim_build=str(directory),
    )
    with open(os.environ.get("SHARDYARD_DEPS", os.devnull), "a") as deps:
        print(read.read_text(), TESTS / f"bench_{module}.py", sep="\n", file=deps)


def test_saturating_add(tmp_path):
    simulate("saturating_add", tmp_path)


@pytest.mark.shardyard(timeout="10m")
def test_accumulator(tmp_path):
    simulate("accumulator", tmp_path)
