"""The runner `pytest` against xdist's own run. The cases are empty, so that only overheads differ."""

from __future__ import annotations

import shutil

from .measure import Bench

FILES, CASES_EACH, WORKERS = 100, 100, 2


def main(bench: Bench) -> None:
    python = bench.setting("SHARDYARD_TEST_PYTHON", "a Python that has pytest and pytest-xdist")
    if not python:
        return
    bench.env.update(SHARDYARD_LOG="warn", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_PLUGINS="xdist.plugin")
    (bench.scratch / "tests").mkdir()
    cases = "".join(f"def test_{number}(): pass\n" for number in range(CASES_EACH))
    for number in range(FILES):
        (bench.scratch / f"tests/test_{number}.py").write_text(cases)
    runner = f"runner = 'pytest'\ncommand = '{python} -m pytest -q'\ntargets = ['tests']\n"
    (bench.scratch / "shardyard.toml").write_text(f"{runner}[[stage]]\nname = 'unit'\nworkers = {WORKERS}\n")
    planning = bench.run(["shard-plan", "make"])
    build, planned = bench.scratch / "shardyard-build", bench.scratch / "planned"
    shutil.copytree(build, planned)

    def forget_results() -> None:
        shutil.rmtree(build)
        shutil.copytree(planned, build)

    commands = [["shard-plan", "run", "--all"], [python, "-m", "pytest", "-q", "-n", str(WORKERS), "tests"]]
    ours, own = bench.race(commands, rounds=3, before=forget_results)
    figure = f"{FILES * CASES_EACH:,} empty cases run in {ours:.1f} s: {ours / own:.2f} of `pytest -n {WORKERS}`"
    bench.target(figure, "at most 1.15", ours / own <= 1.15)
    bench.note(f"`make`, which is not counted, took {planning:.1f} s with no module compiled yet")
