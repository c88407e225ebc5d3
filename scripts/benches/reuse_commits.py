"""The last 50 commits of verilog-axis, each a real build with reuse.

A commit appends to the files that it changed. Nothing is declared: a test opens its files, notes that it ran, and
counts with its real seconds.
"""

from __future__ import annotations

import json
import statistics
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from .measure import Bench

CONFIG = """runner = "each"
collect = "cat tests.txt"
command = "sh scripts/$SHARDYARD_TEST.sh"
[[stage]]
name = "sim"
reuse = true
"""
MOST_TIME = 0.47


def append(bench: Bench, name: str, text: str) -> None:
    path = bench.scratch / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def build(bench: Bench, number: int, tests: int) -> list[str]:
    """The tests that ran."""
    bench.env.update(SHARDYARD_BUILD=str(number), SHARDYARD_COMMIT=f"{number:040x}")
    (bench.scratch / "ran").write_text("")
    bench.run(["shard-plan", "make"])
    bench.run(["shard-plan", "run", "--all"])
    report = bench.json(["timing-merge", "report", "--format", "json"])
    bench.run(["timing-merge", "update"])
    ran = sorted((bench.scratch / "ran").read_text().split())
    if (report["passed"], report["reused"]) != (tests, tests - len(ran)):
        raise RuntimeError(f"{len(ran)} of {tests} tests ran in build {number}, but the report is {report}")
    return ran


def replay(bench: Bench, project: dict[str, Any], more_config: str) -> list[list[str]]:
    """For each commit, the tests that ran."""
    tests, common = project["tests"], project["common_inputs"]
    append(bench, "shardyard.toml", CONFIG + more_config)
    bench.env["HOME"] = str(bench.scratch.parent)
    for name, test in tests.items():
        append(bench, "tests.txt", name + "\n")
        places = " ".join(pattern.replace("/**", "") for pattern in test["inputs"] + common)
        script = f'set -e\nfind {places} -type f -exec cat {{}} + >/dev/null\necho "$SHARDYARD_TEST" >>ran\n'
        append(bench, f"scripts/{name}.sh", script)
        for pattern in test["inputs"] + common:
            append(bench, pattern.replace("**", "first"), "first\n")
    build(bench, 1, len(tests))
    ran = []
    for number, commit in enumerate(project["commits"], 2):
        for name in commit["changed"]:
            append(bench, name, commit["commit"] + "\n")
        ran.append(build(bench, number, len(tests)))
    return ran


def touched_by(changed: list[str], project: dict[str, Any]) -> list[str]:
    return sorted(
        name
        for name, test in project["tests"].items()
        if any(fnmatchcase(path, pattern) for path in changed for pattern in test["inputs"] + project["common_inputs"])
    )


def shares_of_time(builds: list[list[str]], project: dict[str, Any]) -> list[float]:
    seconds = {name: test["seconds"] for name, test in project["tests"].items()}
    return [sum(seconds[name] for name in ran) / sum(seconds.values()) for ran in builds]


def described(shares: list[float]) -> str:
    return (
        f"{statistics.mean(shares):.1%} of the test time on average, {statistics.median(shares):.1%} at the median, "
        f"none in {shares.count(0)} builds"
    )


def main(bench: Bench) -> None:
    data = bench.setting("SHARDYARD_DATA", "a directory with changes-verilog-axis.json")
    if not data:
        return
    bench.env.update(SHARDYARD_LOG="error", SHARDYARD_JOB="replay", SHARDYARD_BRANCH="main")
    project = json.loads((Path(data) / "changes-verilog-axis.json").read_text())
    touched = [touched_by(commit["changed"], project) for commit in project["commits"]]

    ran = replay(bench.nested("exact"), project, "audit = 0\n")
    exact = sum(own == expected for own, expected in zip(ran, touched))
    bench.target(f"audit = 0: just the touched tests ran in {exact} of {len(ran)} builds", "all", ran == touched)
    shares = shares_of_time(ran, project)
    bench.target(f"audit = 0: {described(shares)}", f"{MOST_TIME:.0%} at most", statistics.mean(shares) <= MOST_TIME)

    ran = replay(bench.nested("audited"), project, "")
    whole = sum(set(own) >= set(expected) for own, expected in zip(ran, touched))
    bench.target(f"default audit: every touched test ran in {whole} of {len(ran)} builds", "all", whole == len(ran))
    needed = sum(map(len, touched))
    audited, reusable = sum(map(len, ran)) - needed, len(project["tests"]) * len(ran) - needed
    shares = shares_of_time(ran, project)
    bench.note(f"default audit: {described(shares)}; {audited} of {reusable} reusable tests were audited")
