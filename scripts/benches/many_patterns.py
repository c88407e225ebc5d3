"""Planning with a pattern of inputs for each test, and with a long quarantine."""

from __future__ import annotations

import json

from .growth import MOST_GROWTH
from .measure import Bench

MAKE = ["shard-plan", "make", "--dry-run"]
TOP = 'runner = "each"\ncollect = "cat tests.txt"\ncommand = "true"\n'


def seconds_with_inputs(bench: Bench, tests: int) -> float:
    for number in range(10 * tests):
        file = bench.scratch / f"rtl/block{number % tests // 10}/d{number % tests}/{number}.v"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    lines = (json.dumps({"id": f"t{at}", "inputs": [f"rtl/**/d{at}/*.v"]}) for at in range(tests))
    (bench.scratch / "tests.txt").write_text("\n".join(lines))
    (bench.scratch / "shardyard.toml").write_text(TOP + '[[stage]]\nname = "sim"\nreuse = true\n')
    return bench.race([MAKE], rounds=5)[0]


def main(bench: Bench) -> None:
    bench.env["SHARDYARD_LOG"] = "error"
    small, large = (seconds_with_inputs(bench.nested(str(tests)), tests) for tests in (100, 1000))
    figure = f"1,000 tests with a `**` each, over 10,000 files: {large:.2f} s, {large / small:.1f} times a tenth's"
    bench.target(figure, f"{MOST_GROWTH} at most", large / small <= MOST_GROWTH)

    ids = [f"tests/block{at // 200}/test_it.py::test_case[{at}]" for at in range(200_000)]
    entries = [*ids[::400], *(f"tests/block{at}/*::test_case[{at * 200 + 1}]" for at in range(500))]
    (bench.scratch / "tests.txt").write_text("\n".join(ids))
    (bench.scratch / "plain.toml").write_text(TOP)
    (bench.scratch / "shardyard.toml").write_text(f"{TOP}quarantine = {json.dumps(entries)}\n")
    ours, plain = bench.race([MAKE, [*MAKE, "--config", "plain.toml"]], rounds=5)
    figure = f"200,000 tests and 1,000 entries in quarantine: {ours:.2f} s, {ours / plain:.1f} times that with none"
    bench.target(figure, "under 1 s", ours < 1)
