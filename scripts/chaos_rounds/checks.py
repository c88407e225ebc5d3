"""What must hold after any build, whatever went wrong in it."""

from __future__ import annotations

import hashlib
import json
import zipfile

from .pipeline import BOARDS, DESIGNS, FLOWS, NETLISTS, ROUTES, Build
from .site import Site, expect, wait_until

UNITS = [*(f"an_operator_becomes_an_assignment[{operator}]" for operator in "+*&"), "a_register_is_no_input"]
TESTS = [*FLOWS, *(f"tests/test_netc.py::test_{name}" for name in UNITS)]


def nothing_is_left(site: Site) -> None:
    """No job and no process, once cron has had its turn."""

    def left() -> list[object]:
        processes: list[object] = [process for process in site.processes() if not process.is_cron]
        return processes or [
            job for job in json.loads(site.lsf("show"))["jobs"] if job["state"] not in ("DONE", "EXIT")
        ]

    expect(wait_until(lambda: not left(), 90), f"nothing to be left, not {left()}")


def verdict(build: Build) -> str:
    """No false green, and no test lost or counted twice."""
    passed = build.passes()
    expect(not build.is_green or passed == set(TESTS), f"a red build, as these never passed: {set(TESTS) - passed}")
    ran = build.ask("timing-merge report --format json")
    if ran.status == 66:
        expect(not build.is_green and not build.noted("start"), "a plan, since tests ran")
        return "red before it had a plan"
    expect(ran.status in (0, 1), f"a verdict, not the status {ran.status}")
    report = json.loads(ran.stdout)
    counted = sum(report[name] for name in ("passed", "failed", "skipped", "missing"))
    expect(counted == len(TESTS), f"each of {len(TESTS)} tests to count once: {report}")
    expect(report["passed"] <= len(passed), f"at most the {len(passed)} passes that there were: {report}")
    expect(ran.status == 1 or report["passed"] == len(TESTS), f"a red report: {report}")
    expect(ran.status == 0 or not build.is_green, f"the report to agree with its green steps: {report}")
    return "red" if ran.status else "green" if build.is_green else "red, though every shard passed"


def ran_once(build: Build) -> None:
    started = build.noted("start")
    expect(len(started) == len(set(started)), f"no test to start twice: {sorted(started)}")


def packages(build: Build) -> list[str]:
    """No half package: each that is ready is whole, of this build's designs, and fed by tests that passed."""
    ready = []
    for board in BOARDS:
        path = build.site.root / f"artifacts/ci_runs/netc/{build.number}/zips/default/{board}.zip"
        marker = path.with_suffix(".zip.READY")
        if not marker.exists():
            continue
        ready.append(board)
        failed = {*NETLISTS, *(test for test in ROUTES if test.startswith(board))} - build.passes()
        expect(not failed, f"no package for {board}, as these never passed: {failed}")
        expect(hashlib.sha256(path.read_bytes()).hexdigest() in marker.read_text(), f"{path} to match its marker")
        with zipfile.ZipFile(path) as package:
            bitstreams = {name: package.read(name).decode() for name in package.namelist() if name.endswith(".bin")}
        names = [f"{name}.bin" for name in DESIGNS]
        expect(sorted(bitstreams) == names, f"every design in {path}: {list(bitstreams)}")
        for name, text in bitstreams.items():
            start, end = f".device {BOARDS[board]}\n", f"<= {build.version};\nendmodule\n"
            is_whole = text.startswith(start) and text.endswith(end)
            expect(is_whole, f"{name} in {path} to be whole and of these designs: {text!r}")
    expect(not build.is_green or ready == list(BOARDS), f"a green build to serve every board, not just {ready}")
    return ready


def passed(build: Build, is_first_try: bool) -> None:
    """With no fault about, everything works; so no lock is stuck."""
    expect(build.is_green and verdict(build) == "green", f"build {build.number} to pass")
    packages(build)
    expect(build.hardware == dict.fromkeys(BOARDS, 0), f"the boards to pass: {build.hardware}")
    if is_first_try:
        ran_once(build)
        routed = sorted(set(build.noted("start")) & set(ROUTES))
        expect(sorted(build.noted("tool")) == routed, f"one job for each of {routed}: {build.noted('tool')}")
    nothing_is_left(build.site)
