"""`work` on real timings with wrong estimates, beside fixed plans and an ideal queue, which have no overhead at all."""

from __future__ import annotations

import random
from pathlib import Path
from typing import Sequence

from .measure import Bench
from .replay import finish, least_duration, plan, read_times, together

# About how long each set takes.
SECONDS = 60
AGENTS = 4
SIGMA = 0.3
# One process sleeps for all the tests of a claim, which are named `NUMBER SECONDS`, and writes their report.
RUNNER = """exec awk -v out="$SHARDYARD_RESULTS/report.xml" -v slowness="$0" '
BEGIN { print "<testsuite>" >out }
{ all += $2 * slowness; printf "<testcase name=\\"%s\\" time=\\"%f\\"/>\\n", $0, $2 * slowness >out }
END { system(sprintf("exec sleep %f", all)); print "</testsuite>" >out }' "$SHARDYARD_TESTS"
"""


def agent(slowness: int) -> list[str]:
    return ["shard-plan", "work", "--", "sh", "-c", RUNNER, str(slowness)]


def queue(bench: Bench, path: Path) -> None:
    """Estimates are off by lognormal noise, and one agent is twice as slow."""
    dice, slowness, name = random.Random(1), [1] * (AGENTS - 1) + [2], path.name.split(".")[0]
    times = list(read_times(path).values())
    scale = SECONDS * sum(1 / slow for slow in slowness) / max(sum(times), AGENTS * max(times))
    estimates = [seconds * scale for seconds in times]
    real = [seconds * dice.lognormvariate(-(SIGMA**2) / 2, SIGMA) for seconds in estimates]
    fixed = plan(bench, name, estimates, real, "--shards", str(AGENTS))
    # A queue is blind to speed, so its luck depends on who comes first. Here, as in the ideal, the slow agent is last.
    commands = [agent(slow) for slow in slowness]
    work = together(bench, [*commands[:-1], ["sh", "-c", 'sleep 0.2; exec "$@"', "sh", *commands[-1]]])
    ideal = finish([real[test] for test in sorted(range(len(real)), key=lambda test: -estimates[test])], slowness)

    def end(lists: Sequence[Sequence[int]]) -> float:
        return max(slow * sum(real[test] for test in tests) for slow, tests in zip(slowness, lists)) / ideal

    figure = f"{name}, over an ideal queue: work {work / ideal:.3f}, our fixed plan {end(fixed):.3f}"
    bench.target(f"{figure}, pytest-split {end(least_duration(estimates, AGENTS)):.3f}", "1.05", work <= 1.05 * ideal)


def main(bench: Bench) -> None:
    bench.env["SHARDYARD_LOG"] = "warn"
    data = bench.setting("SHARDYARD_DATA", "a directory with timing sets in timings/")
    for path in sorted(Path(data).glob("timings/*.json*")) if data else ():
        queue(bench, path)
