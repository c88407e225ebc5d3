"""timing-merge: reading JUnit and kept logs beside peers, memory on a huge report, and the estimator's error."""

from __future__ import annotations

import gzip
import json
import statistics
import sys
from pathlib import Path
from typing import Callable

from .measure import Bench

# The same job as `report`: count the cases by outcome, and add up their times.
ELEMENT_TREE = """
import sys, xml.etree.ElementTree as tree
tests = failed = skipped = seconds = 0
for case in tree.parse(sys.argv[1]).iter("testcase"):
    tests += 1
    failed += case.find("failure") is not None or case.find("error") is not None
    skipped += case.find("skipped") is not None
    seconds += float(case.get("time", 0))
print(tests, failed, skipped, seconds)
"""
LOG_LINE = "INFO: [Synth 8-6157] synthesizing module &apos;fifo&apos; [/build/rtl/fifo.sv:12] depth &lt; 512\n"

PEERS: dict[str, Callable[[list[float]], float]] = {
    "the last time": lambda times: times[-1],
    "median of 3": lambda times: statistics.median(times[-3:]),
    "median of 5": lambda times: statistics.median(times[-5:]),
    "mean": statistics.fmean,
    "FINN's maximum of 5": lambda times: max(times[-5:]),
}


def write_report(path: Path, cases: int, log_lines: int) -> None:
    output = f"<system-out>{LOG_LINE * log_lines}</system-out>" if log_lines else ""
    with path.open("w") as out:
        out.write('<?xml version="1.0" encoding="utf-8"?>\n<testsuites><testsuite name="pytest">\n')
        for n in range(cases):
            inside = output + ('<skipped type="pytest.skip" message="no board"/>' if n % 20 == 0 else "")
            names = f'classname="tests.unit.test_block{n // 500}" name="test_stream_{n // 10 % 50}[{n % 10}-INT8]"'
            end = f">{inside}</testcase>" if inside else " />"
            out.write(f'<testcase {names} time="{n % 977 / 100:.3f}"{end}\n')
        out.write("</testsuite></testsuites>\n")


def speed(bench: Bench) -> None:
    path = bench.scratch / "report.xml"
    for what, cases, log_lines in [("200,000 bare cases", 200_000, 0), ("20,000 cases with output", 20_000, 40)]:
        write_report(path, cases, log_lines)
        commands: list[list[str | Path]] = [
            ["timing-merge", "report", "--format", "json", path],
            [sys.executable, "-c", ELEMENT_TREE, path],
        ]
        ours, theirs = bench.race(commands, 5)
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        figure = f"{what} ({size}): {ours:.3f} s, ElementTree {theirs:.3f} s, {theirs / ours:.1f} times faster"
        bench.target(figure, "5 times", theirs >= 5 * ours)


def memory(bench: Bench) -> None:
    path = bench.scratch / "report.xml"
    write_report(path, 10, 10**8 // len(LOG_LINE) + 1)
    for action in ["report", "update"]:
        cost = bench.cost(["timing-merge", action, path])
        figure = f"{action} of {path.stat().st_size / 1e9:.1f} GB: {cost.megabytes:.1f} MB, {cost.seconds:.2f} s"
        bench.target(figure, "under 50 MB", cost.megabytes < 50)
    path.unlink()


def kept_logs(bench: Bench) -> None:
    """Ten logs of 10 MB, beside a pipeline that does a like job: find the errors, mask their numbers, drop repeats."""
    config = 'name = "chip"\n[[stage]]\nname = "sim"\nstep = "cp -r written logs; exit 1"\nlogs = ["logs/*.log"]\n'
    peer = "grep -hE 'ERROR|FATAL' logs/*.log | tr -d 0-9 | awk '!seen[$0]++'"
    forms = {
        "one error repeated": "ERROR: tb.sv:40: tb.lane[{lane}].fifo got {n:08x}, expected 0 at {n} ns\n",
        "all errors different": "ERROR: [Synth 8-439] module 'fifo' not found [/build/rtl/top.sv:{n}]\n",
    }
    for what, form in forms.items():
        inner = bench.nested(what.replace(" ", "-"))
        inner.env["SHARDYARD_BUILD_DIR"] = str(inner.scratch / "build")
        (inner.scratch / "shardyard.toml").write_text(config)
        (inner.scratch / "written").mkdir()
        lines = 10**7 // len(form.format(n=10**5, lane=0))
        text = "".join(form.format(n=n, lane=n % 8) for n in range(lines))
        for log in range(10):
            (inner.scratch / "written" / f"{log}.log").write_text(text)
        inner.run(["shard-plan", "make"])
        inner.run(["sh", "-c", "shard-plan run sim-1 2>/dev/null; test $? = 1"])
        report = "timing-merge report >report.txt; test $? = 1"
        ours, theirs = inner.race([["sh", "-c", report], ["sh", "-c", peer]], 3)
        has_read = "errors in " in (inner.scratch / "report.txt").read_text()
        figure = (
            f"ten logs of 10 MB, {what}: {ours:.2f} s, {ours / theirs:.1f} times the {theirs:.2f} s of grep, tr and awk"
        )
        bench.target(figure, "under 2 s, and at most 5 times", has_read and ours < 2 and ours <= 5 * theirs)


def estimator(bench: Bench, data: Path) -> None:
    """Each version of a real history is predicted from those before it, by the real program."""
    paths = sorted(data.glob("timings/history-*/*.json.gz"))
    for name in sorted({path.parent.name for path in paths}):
        versions = [json.loads(gzip.decompress(path.read_bytes())) for path in paths if path.parent.name == name]
        # A time that never changes was carried over, not measured.
        carried = {test for test, time in versions[0].items() if all(it.get(test) == time for it in versions)}
        errors = dict.fromkeys(["ours", *PEERS], 0.0)
        total = 0.0
        for count in range(1, len(versions)):
            (bench.scratch / "durations.json").write_text(json.dumps(versions[count - 1]))
            bench.run(["timing-merge", "update", "--name", name, "durations.json"])
            ours = bench.json(["timing-merge", "show", "--json", "--name", name])
            for test, actual in versions[count].items():
                past = [version[test] for version in versions[:count] if test in version]
                if past and test not in carried:
                    total += actual
                    errors["ours"] += abs(ours[test] - actual)
                    for peer, estimate in PEERS.items():
                        errors[peer] += abs(estimate(past) - actual)
        figures = ", ".join(f"{who} {error / total:.4f}" for who, error in errors.items())
        is_near = errors["ours"] <= 1.01 * min(errors.values())
        bench.target(f"weighted absolute error on {name}: {figures}", "within 1% of the best", is_near)


def main(bench: Bench) -> None:
    bench.env["SHARDYARD_LOG"] = "warn"
    speed(bench)
    memory(bench)
    kept_logs(bench)
    data = bench.setting("SHARDYARD_DATA", "a directory with timings/history-*/, to score the estimator")
    if data:
        estimator(bench, Path(data))
