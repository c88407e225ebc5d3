"""Four projects' histories, replayed build by build through `update` and `make`.

The times follow from the planned lists: a free worker takes the next test, and a failure is known when its test ends. A
failure is new if its test passed its previous run. Each figure is the mean of the projects' means.
"""

from __future__ import annotations

import csv
import gzip
import heapq
import json
import shutil
import statistics
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .measure import Bench

BUILDS_THAT_ONLY_TEACH = 10
# For each number of workers, the latest that the first new failure may come, as a part of the build.
TARGETS = {1: 0.27, 8: 0.32}
# A test's real seconds, and whether it failed.
Results = dict[str, tuple[float, bool]]


def read_builds(path: Path) -> list[Results]:
    builds: dict[int, Results] = defaultdict(dict)
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            builds[int(row["build"])][f"suite::{row['test']}"] = (float(row["seconds"]), row["outcome"] == "fail")
    return [builds[number] for number in sorted(builds)]


def ends(order: list[str], results: Results, workers: int) -> dict[str, float]:
    free, ended = [0.0] * workers, {}
    for test in order:
        ended[test] = free[0] + results[test][0]
        heapq.heapreplace(free, ended[test])
    return ended


def ctest_order(estimates: dict[str, float], has_failed: dict[str, bool]) -> list[str]:
    """Its parallel rule: the last failures, then the longest."""
    return sorted(estimates, key=lambda test: (not has_failed.get(test), -estimates[test]))


def vunit_order(estimates: dict[str, float], has_failed: dict[str, bool], workers: int) -> list[str]:
    """What failed, then new tests, then the rest. In each class the shortest, unless the longest can wait no longer."""
    order, left = [], sum(estimates.values())
    for outcome in (True, None, False):
        tests = sorted((test for test in estimates if has_failed.get(test) is outcome), key=estimates.__getitem__)
        while tests:
            order.append(tests.pop(-1 if workers > 1 and estimates[tests[-1]] * workers >= left else 0))
            left -= estimates[order[-1]]
    return order


def planned(bench: Bench, order: str, workers: int) -> dict[str, float]:
    """Each test's estimate, in running order."""
    directory = bench.scratch / f"{order}-{workers}"
    options = ["--order", order, "--workers", str(workers), "--build-dir", str(directory)]
    bench.run(["shard-plan", "make", "--tests", "tests.txt", "--runner", "each", *options])
    plan = json.loads((directory / "plans/default.json").read_text())
    shutil.rmtree(directory)
    return {test["id"]: test["micros"] for test in plan["stages"][0]["shards"][0]["tests"]}


def teach(bench: Bench, results: Results) -> None:
    cases = (
        f'<testcase classname="suite" name="{test.split("::")[1]}" time="{seconds}">{"<failure/>" * failed}</testcase>'
        for test, (seconds, failed) in results.items()
    )
    report = f'<testsuite name="build-{bench.env["SHARDYARD_BUILD"]}">{"".join(cases)}</testsuite>'
    (bench.scratch / "report.xml").write_text(report)
    bench.run(["timing-merge", "update", "report.xml"])


def replay(bench: Bench, path: Path) -> dict[tuple[str, int, str], float]:
    """For each rule and number of workers, the mean `new` and `length`, as parts of the default order's length."""
    figures = defaultdict(list)
    has_failed: dict[str, bool] = {}
    for number, results in enumerate(read_builds(path), 1):
        bench.env.update(SHARDYARD_BUILD=str(number), SHARDYARD_COMMIT=f"{number:040x}")
        new = [test for test, (_, failed) in results.items() if failed and has_failed.get(test) is False]
        is_scored = number > BUILDS_THAT_ONLY_TEACH and any(seconds for seconds, _ in results.values())
        (bench.scratch / "tests.txt").write_text("\n".join(results))
        # One worker ends at the same time in any order.
        for workers in (count for count in TARGETS if is_scored and (new or count > 1)):
            default = planned(bench, "inventory", workers)
            length = max(ends(list(default), results, workers).values())
            orders = {
                "risk": list(planned(bench, "risk", workers)),
                "default": list(default),
                "ctest": ctest_order(default, has_failed),
                "VUnit": vunit_order(default, has_failed, workers),
            }
            for rule, order in orders.items():
                ended = ends(order, results, workers)
                figures[rule, workers, "length"].append(max(ended.values()) / length)
                if new:
                    figures[rule, workers, "new"].append(min(ended[test] for test in new) / length)
        teach(bench, results)
        has_failed.update((test, failed) for test, (_, failed) in results.items())
    return {key: statistics.mean(values) for key, values in figures.items()}


def main(bench: Bench) -> None:
    data = bench.setting("SHARDYARD_DATA", "a directory with outcomes/*.csv.gz")
    if not data:
        return
    bench.env.update(SHARDYARD_LOG="error", SHARDYARD_JOB="replay", SHARDYARD_BRANCH="main")
    paths = sorted((Path(data) / "outcomes").glob("*.csv.gz"))
    with ProcessPoolExecutor() as pool:
        projects = list(pool.map(replay, [bench.nested(path.name) for path in paths], paths))
    bench.note(f"in brackets: {', '.join(path.name.split('.')[0] for path in paths)}")
    for workers, latest in TARGETS.items():
        for rule in ("default", "ctest", "VUnit", "risk"):
            new, length = ([project[rule, workers, what] for project in projects] for what in ("new", "length"))
            first, end = statistics.mean(new), statistics.mean(length)
            each = ", ".join(f"{part:.2f}" for part in new)
            figure = f"{rule} on {workers}: first new failure at {first:.3f} ({each}), length {end:.3f}"
            if rule == "risk":
                bench.target(figure, f"{latest} and 1.01 at most", first <= latest and end <= 1.01)
            else:
                bench.note(figure)
