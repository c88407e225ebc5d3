from pathlib import Path

import pytest
from cocotb_test.simulator import run

TESTS = Path(__file__).parent
RTL = TESTS.parent / "rtl"


def simulate(module, directory):
    run(
        simulator="icarus",
        verilog_sources=[str(RTL / f"{module}.v")],
        includes=[str(RTL)],
        compile_args=["-y", str(RTL)],
        toplevel=module,
        module=f"bench_{module}",
        sim_build=str(directory),
    )


def test_saturating_add(tmp_path):
    simulate("saturating_add", tmp_path)


@pytest.mark.shardyard(timeout="10m")
def test_accumulator(tmp_path):
    simulate("accumulator", tmp_path)
