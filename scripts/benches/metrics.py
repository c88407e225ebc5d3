"""The record of metrics: the size of 1,000 builds of 200 tasks with 10 metrics each, and the time of `history`."""

from __future__ import annotations

import os
import random

from .measure import Bench

TASKS = int(os.environ.get("SHARDYARD_BENCH_TESTS", "200"))
BUILDS = int(os.environ.get("SHARDYARD_BENCH_BUILDS", "1000"))
COUNTS = ["luts", "ffs", "brams", "dsps", "cycles"]
NAMES = [*COUNTS, "fmax", "wns", "area", "coverage", "watts"]
CONFIGURATION = "".join(
    f"[metric.{name}]\n" + ('better = "lower"\ntolerance = "5%"\n' if place % 2 else "")
    for place, name in enumerate(NAMES)
)


class Series:
    """Each value is off by about 0.5%. One series in twenty drifts by 20% in all, and one in twenty steps by 30%."""

    def __init__(self, name: str, chance: random.Random) -> None:
        self.name, self.chance = name, chance
        self.level = 10 ** chance.uniform(2, 5)
        self.slope = 0.2 / BUILDS if chance.random() < 0.05 else 0
        self.step = chance.randrange(20 * BUILDS)

    def at(self, build: int) -> str:
        value = self.level * (1 + self.slope * build + 0.3 * (build > self.step) + self.chance.gauss(0, 0.005))
        return f'<property name="{self.name}" value="{value:{".0f" if self.name in COUNTS else ".6g"}}"/>'


def main(bench: Bench) -> None:
    bench.env.update(SHARDYARD_LOG="error", SHARDYARD_JOB="soc", SHARDYARD_BRANCH="main")
    (bench.scratch / "shardyard.toml").write_text(CONFIGURATION)
    chance = random.Random(27)
    tasks = [[Series(name, chance) for name in NAMES] for _ in range(TASKS)]
    updates = []
    for build in range(1, BUILDS + 1):
        bench.env.update(SHARDYARD_BUILD=str(build), SHARDYARD_COMMIT=f"{chance.getrandbits(160):040x}")
        cases = "".join(
            f'<testcase classname="pnr" name="block{number}" time="60">'
            f"<properties>{''.join(series.at(build) for series in task)}</properties></testcase>\n"
            for number, task in enumerate(tasks)
        )
        (bench.scratch / "report.xml").write_text(f"<testsuite>{cases}</testsuite>")
        updates.append(bench.run(["timing-merge", "update", "report.xml"]))
    history = ["timing-merge", "history"]
    recorded = bench.json([*history, f"pnr::block{TASKS - 1}", "--format", "json"])["metrics"]
    points = sum(len(series["points"]) for series in recorded)
    bench.target(f"one task has {points} points", str(BUILDS * len(NAMES)), points == BUILDS * len(NAMES))
    megabytes = (bench.scratch / "root/timings/soc.metrics").stat().st_size / 1e6
    bench.target(f"the record of {BUILDS} builds of {TASKS} tasks: {megabytes:.1f} MB", "under 10 MB", megabytes < 10)
    options = [[], ["--format", "html"], ["pnr::block0"], ["--format", "json"]]
    *pages, json = bench.race([[*history, *own] for own in options], 5)
    for what, seconds in zip(["history", "as HTML", "of one task"], pages):
        bench.target(f"{what}: {seconds:.2f} s", "under a second", seconds < 1)
    bench.note(f"as JSON: {json:.2f} s")
    bench.note(f"the last update: {updates[-1]:.3f} s")
