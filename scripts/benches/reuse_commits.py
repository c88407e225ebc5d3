"""The last 50 commits of verilog-axis, each a real build with reuse.

A commit appends to the files that it changed. A test only notes that it ran, and counts with its real seconds.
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
command = "sh note-test"
[[stage]]
name = "sim"
reuse = true
"""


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
    append(bench, "shardyard.toml", f"{CONFIG}inputs = {json.dumps(common)}\n{more_config}")
    append(bench, "note-test", 'echo "$SHARDYARD_TEST" >>ran\n')
    for name, test in tests.items():
        append(bench, "tests.txt", json.dumps({"id": name, "inputs": test["inputs"]}) + "\n")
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


def share_of_time(builds: list[list[str]], project: dict[str, Any]) -> str:
    seconds = {name: test["seconds"] for name, test in project["tests"].items()}
    shares = [sum(seconds[name] for name in ran) / sum(seconds.values()) for ran in builds]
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
    bench.note(f"audit = 0: {share_of_time(ran, project)}")

    ran = replay(bench.nested("audited"), project, "")
    whole = sum(set(own) >= set(expected) for own, expected in zip(ran, touched))
    bench.target(f"default audit: every touched test ran in {whole} of {len(ran)} builds", "all", whole == len(ran))
    needed = sum(map(len, touched))
    audited, reusable = sum(map(len, ran)) - needed, len(project["tests"]) * len(ran) - needed
    bench.note(f"default audit: {share_of_time(ran, project)}; {audited} of {reusable} reusable tests were audited")
