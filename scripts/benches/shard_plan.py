"""Planning beside pytest-split, how it grows, and how soon a cancellation takes hold."""

from __future__ import annotations

import json
import random
import subprocess
import time

from .measure import Bench

# The same job as `make`: read the ids and their times, split them, and write each shard's list.
PYTEST_SPLIT = """
import json, sys, types
from pytest_split.algorithms import Algorithms
items = [types.SimpleNamespace(nodeid=line) for line in open(sys.argv[1]).read().splitlines()]
groups = Algorithms["least_duration"].value(int(sys.argv[3]), items, json.load(open(sys.argv[2])))
for number, group in enumerate(groups):
    open(f"split-{number}.txt", "w").write("".join(item.nodeid + "\\n" for item in group.selected))
"""
PIPELINE = """
[[stage]]
name = "lint"
step = "false"
on_failure = "cancel-build"
[[stage]]
name = "sim"
platform = "fpga"
step = "trap '' TERM; sleep 60 & echo started; wait"
"""


def write_suite(bench: Bench, count: int) -> list[str]:
    """Gives the files of ids and of times, which are lognormal as real ones are."""
    dice = random.Random(1)
    ids = [f"tests/unit/test_block{n // 500}.py::test_stream_{n // 10 % 50}[{n % 10}-INT8]" for n in range(count)]
    (bench.scratch / f"{count}.txt").write_text("\n".join(ids))
    (bench.scratch / f"{count}.json").write_text(json.dumps({id: dice.lognormvariate(-2, 2) for id in ids}))
    return [f"{count}.txt", f"{count}.json"]


def make(suite: list[str], shards: int) -> list[str]:
    return ["shard-plan", "make", "--tests", suite[0], "--timings", suite[1], "--shards", str(shards)]


def cancellation(bench: Bench) -> float:
    """From the start of a step that fails to the end of a shard whose tree ignores TERM."""
    (bench.scratch / "shardyard.toml").write_text(PIPELINE)
    worst = 0.0
    for pause in range(5):
        bench.run(["shard-plan", "make"])
        shard = subprocess.Popen(
            ["shard-plan", "run", "sim-1"], cwd=bench.scratch, env=bench.env, stdout=subprocess.PIPE
        )
        assert shard.stdout and shard.stdout.readline()
        time.sleep(pause / 10)
        start = time.perf_counter()
        bench.run(["sh", "-c", "! shard-plan run lint-1 2>/dev/null"])
        assert shard.wait() == 80
        worst = max(worst, time.perf_counter() - start)
    return worst


def main(bench: Bench) -> None:
    bench.env["SHARDYARD_LOG"] = "error"
    small, large = write_suite(bench, 100_000), write_suite(bench, 1_000_000)
    python = bench.setting("SHARDYARD_TEST_PYTHON", "a Python with pytest-split, such as scripts/test-tools installs")
    for shards in (16, 64) if python else ():
        ours, theirs = bench.race([make(small, shards), [str(python), "-c", PYTEST_SPLIT, *small, str(shards)]], 5)
        figure = f"100,000 tests on {shards} shards: {ours:.3f} s, pytest-split {theirs:.2f} s"
        bench.target(f"{figure}, {theirs / ours:.1f} times faster", "5 times", theirs >= 5 * ours)

    short, long = bench.race([make(small, 256), make(large, 256)], 3)
    figure = f"1,000,000 tests on 256 shards: {long:.2f} s, {long / short:.1f} times the time for 100,000"
    bench.target(figure, "15 times at most", long <= 15 * short)
    megabytes = bench.cost(make(large, 256)).megabytes
    bench.target(f"its peak memory: {megabytes:.0f} MB", "under 500 MB", megabytes < 500)

    worst = cancellation(bench)
    bench.target(f"a failed step stops a tree that ignores TERM within {worst:.2f} s", "3 s", worst <= 3)
