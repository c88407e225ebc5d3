"""Tests of mixed sizes that really allocate: 8 workers under `memory`, beside the most that are safe without it."""

from __future__ import annotations

import itertools
import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from .measure import Bench

BUDGET = 1000
WORKERS = 8
# dd fills its buffer, and holds it until its reader has gone.
COMMAND = """set -e; IFS=-; set -- $SHARDYARD_TEST; echo $2 >>held
(dd if=/dev/zero bs=$2M count=1 2>/dev/null || true) | sleep $3; echo -$2 >>held"""


class Test(NamedTuple):
    megabytes: int
    seconds: float


def suites() -> dict[str, list[Test]]:
    draw = random.Random(1)

    def some(count: int, megabytes: tuple[int, int], seconds: tuple[float, float]) -> list[Test]:
        return [Test(draw.randint(*megabytes), round(draw.uniform(*seconds), 2)) for _ in range(count)]

    return {
        "long large tests": some(4, (550, 700), (2, 3)) + some(6, (150, 250), (1, 2)) + some(30, (10, 40), (0.5, 1.5)),
        "short large tests": some(10, (520, 600), (0.8, 1)) + some(36, (10, 50), (1, 2)),
        "three sizes": some(6, (400, 450), (1, 2.5)) + some(12, (150, 220), (1, 2)) + some(30, (20, 60), (0.5, 1.5)),
    }


def lower_bound(tests: list[Test]) -> float:
    """No schedule ends sooner, so the best one is at least this long."""
    by_workers = sum(test.seconds for test in tests) / WORKERS
    by_memory = sum(test.seconds * test.megabytes for test in tests) / BUDGET
    by_largest = sum(test.seconds for test in tests if test.megabytes > BUDGET / 2)
    return max(by_workers, by_memory, by_largest, *(test.seconds for test in tests))


def build(bench: Bench, tests: list[Test], number: int, keys: str) -> tuple[float, int]:
    """The seconds of one build's run, and the most megabytes that its tests held at once."""
    bench.env.update(SHARDYARD_LOG="warn", SHARDYARD_BUILD=str(number))
    ids = [f"t{place}-{test.megabytes}-{test.seconds}\n" for place, test in enumerate(tests)]
    (bench.scratch / "tests.txt").write_text("".join(ids))
    (bench.scratch / "held").write_text("")
    (bench.scratch / "shardyard.toml").write_text(
        f"runner = 'each'\ncollect = 'cat tests.txt'\ncommand = '''{COMMAND}'''\n[[stage]]\nname = 'sim'\n{keys}\n"
    )
    bench.run(["shard-plan", "make"])
    seconds = bench.run(["shard-plan", "run", "--all"])
    bench.run(["timing-merge", "update"])
    return seconds, max(itertools.accumulate(map(int, (bench.scratch / "held").read_text().split())))


def as_measured(bench: Bench, tests: list[Test]) -> list[Test]:
    """With the seconds that each took in the last build. Giving back half a gigabyte takes time in any schedule."""
    journals = Path(bench.env["SHARDYARD_ROOT"]).glob(f"builds/*/{bench.env['SHARDYARD_BUILD']}/results/*/*/*.jsonl")
    entries = [json.loads(line) for journal in journals for line in journal.read_text().splitlines()]
    seconds = {it["result"]["id"].split("-")[0]: it["result"]["seconds"] for it in entries if "result" in it}
    return [test._replace(seconds=seconds[f"t{place}"]) for place, test in enumerate(tests)]


def safe_workers(tests: list[Test]) -> int:
    sizes = sorted((test.megabytes for test in tests), reverse=True)
    return sum(held <= BUDGET for held in itertools.accumulate(sizes))


def main(bench: Bench) -> None:
    keys = f"workers = {WORKERS}\nmemory = '{BUDGET}M'"
    runs = [(name, tests, bench.nested(str(place))) for place, (name, tests) in enumerate(suites().items())]
    # These builds also learn the peaks. They mostly sleep, and so can run side by side.
    with ThreadPoolExecutor() as pool:
        fixed = list(pool.map(lambda run: build(run[2], run[1], 1, f"workers = {safe_workers(run[1])}")[0], runs))
    for (name, tests, own), fixed_seconds in zip(runs, fixed):
        (seconds, held), bound = build(own, tests, 2, keys), lower_bound(as_measured(own, tests))
        bench.target(f"{name}: {WORKERS} workers hold at most {held} MB", f"within {BUDGET} MB", held <= BUDGET)
        figure = f"{name}: they end in {seconds:.1f} s, {seconds / bound:.3f} of a bound on the best schedule"
        bench.target(figure, "at most 1.10", seconds <= bound * 1.1)
        bench.note(f"that is {seconds / lower_bound(tests):.3f} of the bound for their sleeps alone")
        bench.note(f"with the {safe_workers(tests)} that are safe without `memory`: {fixed_seconds:.1f} s")
