"""`shard-plan test` with nothing changed, against pytest's own collection of the same cocotb cases."""

from __future__ import annotations

import shutil
from pathlib import Path

from .measure import Bench

EXAMPLE = Path(__file__).parents[2] / "tests/examples/cocotb"
FILES, CASES_EACH = 40, 20
CASES = f"""
import pytest
from test_rtl import simulate


@pytest.mark.parametrize("case", range({CASES_EACH}))
def test_sums(case, tmp_path):
    simulate("saturating_add", tmp_path)
"""


def main(bench: Bench) -> None:
    python = bench.setting("SHARDYARD_TEST_HDL_PYTHON", "a Python that has cocotb-test and pytest-xdist")
    if not python:
        return
    home = bench.scratch / "home"
    home.mkdir()
    bench.scratch = bench.scratch / "project"
    bench.env.update(PATH=f"{Path(python).parent}:{bench.env['PATH']}", HOME=str(home), SHARDYARD_ROOT="")
    shutil.copytree(EXAMPLE, bench.scratch, dirs_exist_ok=True, ignore=shutil.ignore_patterns("shardyard.toml"))
    for number in range(FILES):
        (bench.scratch / f"tests/test_{number}.py").write_text(CASES)
    bench.run(["git", "init", "--quiet"])
    first = bench.run(["shard-plan", "test"])
    report = bench.json(["shard-plan", "test", "--format", "json"])
    if report["reused"] != report["tests"]:
        raise RuntimeError(f"only {report['reused']} of {report['tests']} tests were reused")
    ours, own = bench.race([["shard-plan", "test"], ["pytest", "--collect-only"]], rounds=9)
    figure = f"{report['tests']} unchanged cases take {ours:.2f} s: {ours / own:.2f} of `pytest --collect-only`"
    bench.target(figure, "at most 1.3", ours / own <= 1.3)
    bench.note(f"the first run, which simulates them all, took {first:.0f} s")
