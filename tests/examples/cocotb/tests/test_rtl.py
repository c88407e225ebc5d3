from pathlib import Path

import pytest
from cocotb_test.simulator import run

RTL = Path(__file__).parent.parent / "rtl"


def simulate(module, directory):
    run(
        simulator="icarus",
        verilog_sources=sorted(str(file) for file in RTL.glob("*.v")),
        includes=[str(RTL)],
        toplevel=module,
        module=f"bench_{module}",
        sim_build=str(directory),
    )


def test_saturating_add(tmp_path):
    simulate("saturating_add", tmp_path)


@pytest.mark.shardyard(timeout="10m")
def test_accumulator(tmp_path):
    simulate("accumulator", tmp_path)
