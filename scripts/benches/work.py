"""`work` on real timings with wrong estimates, beside fixed plans and an ideal queue, which have no overhead at all."""

from __future__ import annotations

import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Sequence

from .measure import Bench
from .replay import finish, least_duration, plan, read_times, together, with_noise

# About how long each set takes.
SECONDS = 60
AGENTS = 4
# One process sleeps for all the tests of a claim, which are named `NUMBER SECONDS`, and writes their report.
RUNNER = """exec awk -v out="$SHARDYARD_RESULTS/report.xml" -v slowness="$0" '
BEGIN { print "<testsuite>" >out }
{ all += $2 * slowness; printf "<testcase name=\\"%s\\" time=\\"%f\\"/>\\n", $0, $2 * slowness >out }
END { system(sprintf("exec sleep %f", all)); print "</testsuite>" >out }' "$SHARDYARD_TESTS"
"""


def agent(slowness: int) -> list[str]:
    return ["shard-plan", "work", "--", "sh", "-c", RUNNER, str(slowness)]


def one_build(bench: Bench, times: Sequence[float], slowness: Sequence[int]) -> list[float]:
    """When each ends: the ideal queue, `work`, our fixed plan, and pytest-split's. The agents start together."""
    scale = SECONDS * sum(1 / slow for slow in slowness) / max(sum(times), AGENTS * max(times))
    estimates = [seconds * scale for seconds in times]
    real = with_noise(estimates, random.Random(1))
    fixed = plan(bench, "work", estimates, real, "--shards", str(AGENTS))
    work = together(bench, [agent(slow) for slow in slowness])
    longest_first = [real[test] for test in sorted(range(len(real)), key=lambda test: -estimates[test])]

    def end(lists: Sequence[Sequence[int]]) -> float:
        return max(slow * sum(real[test] for test in tests) for slow, tests in zip(slowness, lists))

    return [finish(longest_first, slowness), work, end(fixed), end(least_duration(estimates, AGENTS))]


def queue(bench: Bench, path: Path) -> None:
    """Equal agents; and one that is twice as slow, in each place in turn, since no queue or plan knows which it is."""
    times, name = list(read_times(path).values()), path.name.split(".")[0]
    farms = [[2 if place == slow else 1 for place in range(AGENTS)] for slow in [None, *range(AGENTS)]]
    benches = [bench.nested(f"{name}-{number}") for number in range(len(farms))]
    with ThreadPoolExecutor(len(farms)) as pool:
        equal, *uneven = pool.map(one_build, benches, [times] * len(farms), farms)
    for farm, ends in [("equal agents", equal), ("one slow agent", [statistics.mean(it) for it in zip(*uneven)])]:
        work, fixed, split = (end / ends[0] for end in ends[1:])
        figure = f"{name}, {farm}, over an ideal queue: work {work:.3f}, our fixed plan {fixed:.3f}"
        bench.target(f"{figure}, pytest-split {split:.3f}", "1.05", work <= 1.05)


def main(bench: Bench) -> None:
    bench.env["SHARDYARD_LOG"] = "warn"
    data = bench.setting("SHARDYARD_DATA", "a directory with timing sets in timings/")
    for path in sorted(Path(data).glob("timings/*.json*")) if data else ():
        queue(bench, path)
