"""The record of outcomes: what 1,000 builds of 20,000 tests cost `make`, `update` and `history`, beside 10 builds."""

from __future__ import annotations

import os
import random
import shutil
import statistics

from .measure import Bench

TESTS = int(os.environ.get("SHARDYARD_BENCH_TESTS", "20000"))
BUILDS = int(os.environ.get("SHARDYARD_BENCH_BUILDS", "1000"))
CONFIGURATION = """runner = "each"
command = "true"
excuse = ["known", "flaky"]
[[stage]]
name = "tests"
shards = 8
order = "risk"
"""


class Suite:
    """In each build a test arrives, one goes, one breaks for ten builds, five of a hundred flake, and times vary."""

    def __init__(self) -> None:
        self.random = random.Random(16)
        self.seconds = [self.random.lognormvariate(0, 1.5) for _ in range(TESTS + BUILDS + 2)]
        self.cases = {n: self.case(n) for n in range(TESTS)}
        self.broken: list[int] = []

    def case(self, n: int, inside: str = "") -> str:
        seconds = self.seconds[n] * self.random.lognormvariate(0, 0.2)
        names = f'classname="tests.unit.test_block{n // 200}" name="test_stream[{n}-INT8]"'
        return f'<testcase {names} time="{seconds:.3f}">{inside}</testcase>\n'

    def next_report(self, build: int) -> str:
        present = list(self.cases)
        self.cases.update({n: self.case(n) for n in self.random.sample(present, TESTS // 20)})
        del self.cases[self.random.choice(present[100:])]
        self.cases[TESTS + build] = self.case(TESTS + build)
        self.broken = [*self.broken[-9:], self.random.choice(present)]
        failure = '<{0} message="AssertionError: the fifo has overflowed">test_block.py:{1}: AssertionError</{0}>'
        odd = {n: self.case(n, failure.format("flakyFailure", n)) for n in self.random.sample(range(100), 5)}
        odd.update({n: self.case(n, failure.format("failure", n)) for n in self.broken})
        return f"<testsuite>{''.join({**self.cases, **odd}.values())}</testsuite>"


def main(bench: Bench) -> None:
    bench.env.update(SHARDYARD_LOG="error", SHARDYARD_JOB="soc", SHARDYARD_BRANCH="main")
    (bench.scratch / "shardyard.toml").write_text(CONFIGURATION)
    suite, root = Suite(), bench.scratch / "root"
    for build in range(1, BUILDS + 1):
        bench.env.update(SHARDYARD_BUILD=str(build), SHARDYARD_COMMIT=f"{build:040x}")
        (bench.scratch / "report.xml").write_text(suite.next_report(build))
        if build in (11, BUILDS):
            age = "young" if build == 11 else "old"
            shutil.copytree(root, bench.scratch / age)
            shutil.copy(bench.scratch / "report.xml", bench.scratch / f"{age}.xml")
            ids = "".join(f"tests.unit.test_block{n // 200}::test_stream[{n}-INT8]\n" for n in suite.cases)
            (bench.scratch / f"{age}.txt").write_text(ids)
        bench.run(["timing-merge", "update", "report.xml"])
    megabytes = (root / "timings/soc.outcomes").stat().st_size / 1e6
    bench.target(f"the record of {BUILDS} builds of {TESTS} tests: {megabytes:.1f} MB", "under 50 MB", megabytes < 50)
    seconds = bench.race([["timing-merge", "history"]], 5)[0]
    bench.target(f"history: {seconds:.2f} s", "about a second", seconds < 1.5)
    for what, command in [("make", "shard-plan make --tests {}.txt"), ("update", "timing-merge update {}.xml")]:
        times: dict[str, list[float]] = {"young": [], "old": []}
        for age in list(times) * 9:
            shutil.rmtree(root)
            shutil.copytree(bench.scratch / age, root)
            times[age].append(bench.run(command.format(age).split()))
        young, old = map(statistics.median, times.values())
        figure = f"{what}: {old:.3f} s after {BUILDS} builds, {young:.3f} s after 10, {old / young:.2f} times"
        bench.target(figure, "under 2 times", old < 2 * young)
