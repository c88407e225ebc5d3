"""FINN's real timings as scaled sleeps, through the real programs.

Every figure of a peer is computed from its lists with no overhead at all, which favours it.
"""

from __future__ import annotations

import gzip
import heapq
import json
import random
import statistics
import subprocess
import time
from pathlib import Path
from typing import Sequence

from .measure import Bench

# Starting a process is not scaled down with the sleeps, and most of FINN's tests take no time, so much more than this
# would measure how fast two cores can fork.
SPEED_UP = 12
SIGMA = 0.3
DRAWS = 200
SLEEP = ["--", "sh", "-c", "exec sleep ${SHARDYARD_TEST#* }"]


def read_times(path: Path) -> dict[str, float]:
    times = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    return dict(sorted(times.get("groups", times).items()))


def with_noise(estimates: Sequence[float], dice: random.Random) -> list[float]:
    """Real times, of which these are the means."""
    return [seconds * dice.lognormvariate(-(SIGMA**2) / 2, SIGMA) for seconds in estimates]


def finish(seconds: Sequence[float], slowness: Sequence[float]) -> float:
    """When the last worker ends, if each takes the next test as soon as it is free. They start in the order given."""
    free = [(0.0, worker) for worker in range(len(slowness))]
    for test in seconds:
        at, worker = heapq.heappop(free)
        heapq.heappush(free, (at + test * slowness[worker], worker))
    return max(free)[0]


def least_duration(estimates: Sequence[float], shards: int) -> list[list[int]]:
    """The rule of pytest-split and of FINN: the longest test to the lightest shard. Shards run in collection order."""
    loads = [(0.0, shard) for shard in range(shards)]
    lists: list[list[int]] = [[] for _ in loads]
    for test in sorted(range(len(estimates)), key=lambda test: -estimates[test]):
        load, shard = heapq.heappop(loads)
        lists[shard].append(test)
        heapq.heappush(loads, (load + estimates[test], shard))
    return [sorted(tests) for tests in lists]


def plan(bench: Bench, build: str, estimates: Sequence[float], real: Sequence[float], *options: str) -> list[list[int]]:
    """Plans tests that are named `NUMBER SECONDS`. Gives each shard's numbers."""
    ids = [f"{number} {seconds:.6f}" for number, seconds in enumerate(real)]
    (bench.scratch / "tests.txt").write_text("\n".join(ids))
    (bench.scratch / "times.json").write_text(json.dumps(dict(zip(ids, estimates))))
    bench.env.update(SHARDYARD_JOB=build, SHARDYARD_BUILD="1")
    bench.run(["timing-merge", "update", "times.json"])
    bench.run(["shard-plan", "make", "--tests", "tests.txt", *options])
    shards = bench.json(["shard-plan", "list", "--json"])["shards"]
    return [[int(id.split()[0]) for id in shard["tests"]] for shard in shards]


def together(bench: Bench, commands: Sequence[Sequence[str]]) -> float:
    """The seconds until the last has ended. The build must be green."""
    start = time.perf_counter()
    started = [subprocess.Popen(command, cwd=bench.scratch, env=bench.env) for command in commands]
    assert not any([process.wait() for process in started])
    seconds = time.perf_counter() - start
    bench.run(["timing-merge", "report"])
    return seconds


def finn(bench: Bench, path: Path) -> None:
    real = [seconds / SPEED_UP for seconds in read_times(path).values()]
    for shards, workers in [(2, 4), (4, 4)]:
        bound = max(sum(real) / (shards * workers), max(real))
        shape = ["--shards", str(shards), "--workers", str(workers)]
        plan(bench, f"finn-{shards}", real, real, "--runner", "each", *shape)
        ours = together(bench, [["shard-plan", "run", f"tests-{n + 1}", *SLEEP] for n in range(shards)])
        theirs = max(finish([real[test] for test in tests], [1] * workers) for tests in least_duration(real, shards))
        for who, end in [("FINN's method", theirs), ("shardyard", ours)]:
            cut = 1 - end / sum(real)
            figure = f"FINN on {shards}x{workers}, {who}: {end / bound:.3f} of the bound, {cut:.1%} less than serial"
            if who == "shardyard":
                bench.target(figure, "1.03 at most, over 75%", end <= 1.03 * bound and cut > 0.75)
            else:
                bench.note(figure)


def finn_with_noise(bench: Bench, path: Path) -> None:
    """Both sides plan from the same estimates and the same order, and are computed with no overhead."""
    estimates = list(read_times(path).values())
    for shards, workers in [(2, 4), (4, 4)]:
        for order in ("by name", "shuffled"):
            dice, ends = random.Random(1), []
            shape = ["--runner", "each", "--shards", str(shards), "--workers", str(workers)]
            for draw in range(DRAWS):
                listed = dice.sample(estimates, len(estimates)) if order == "shuffled" else estimates
                if order == "shuffled" or draw == 0:
                    ours = plan(bench, f"noise-{shards}-{order[0]}-{draw}", listed, listed, *shape)
                real = with_noise(listed, dice)
                bound = max(sum(real) / (shards * workers), max(real))
                ends.append(
                    [
                        max(finish([real[test] for test in tests], [1] * workers) for tests in lists) / bound
                        for lists in (ours, least_duration(listed, shards))
                    ]
                )
            own, theirs = (statistics.mean(side) for side in zip(*ends))
            figure = f"shardyard {own:.3f} of the bound, FINN's method {theirs:.3f}, {theirs / own - 1:.0%} later"
            bench.note(f"FINN on {shards}x{workers}, noisy times, {order}: {figure}")


def main(bench: Bench) -> None:
    bench.env["SHARDYARD_LOG"] = "warn"
    data = bench.setting("SHARDYARD_DATA", "a directory with timings/finn.json")
    if data:
        finn(bench, Path(data) / "timings/finn.json")
        finn_with_noise(bench, Path(data) / "timings/finn.json")
