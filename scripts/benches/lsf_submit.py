"""lsf-submit with its default settings, against the double of LSF: the load on the scheduler, and its delays."""

from __future__ import annotations

import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from nfs_checks.cluster import wait_until

from .measure import Bench

DOUBLE = Path(__file__).resolve().parents[2] / "tests/lsf-double/bin"
WAITERS = 100


def show(bench: Bench) -> Any:
    return json.loads(subprocess.check_output(["lsf-double", "show"], env=bench.env))


def submit(bench: Bench, script: str) -> subprocess.Popen[bytes]:
    command = ["lsf-submit", "run", "--", "sh", "-c", script]
    return subprocess.Popen(
        command, cwd=bench.scratch, env=bench.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def notice(bench: Bench) -> None:
    """The job is quiet for long enough that its submitter looks as rarely as it ever does."""
    delays = []
    for quiet in (3.0, 3.2, 3.4):
        printed = submit(bench, f"sleep {quiet}; date +%s.%N").communicate()[0]
        delays.append(time.time() - float(printed))
    figure = f"a job's end is noticed after {statistics.median(delays):.2f} s, at worst {max(delays):.2f} s"
    bench.target(figure, "2 s", max(delays) <= 2)


def abort(bench: Bench) -> None:
    for kind, trap in (("a command", ""), ("a command that ignores signals", "trap '' INT TERM;")):
        submitter = submit(bench, f"{trap} echo ready; exec sleep 100")
        assert submitter.stdout and submitter.stdout.readline()
        start = time.monotonic()
        submitter.terminate()
        wait_until("the job is gone", lambda: not show(bench)["busy"])
        seconds = time.monotonic() - start
        submitter.communicate()
        bench.target(f"after TERM, the job of {kind} is gone in {seconds:.1f} s", "5 s", seconds <= 5)


def load(bench: Bench) -> None:
    """Most jobs pend, which costs the most calls."""
    bench.run(["lsf-double", "set", "slots=4"])
    earlier = len(show(bench)["jobs"])
    waiters = [submit(bench, "sleep 600") for _ in range(WAITERS)]
    try:
        wait_until("every job is submitted", lambda: len(show(bench)["jobs"]) >= earlier + WAITERS)
        before = len(show(bench)["calls"])
        time.sleep(60)
        calls = sum(call[0] == "bjobs" for call in show(bench)["calls"][before:])
        all_wait = all(waiter.poll() is None for waiter in waiters)
        bench.target(f"{WAITERS} waiters make {calls} bjobs calls in a minute", "10", 0 < calls <= 10 and all_wait)
    finally:
        for waiter in waiters:
            waiter.terminate()
        for waiter in waiters:
            waiter.communicate()
        wait_until("every job is gone", lambda: not show(bench)["busy"])


def main(bench: Bench) -> None:
    bench.env.update(PATH=f"{DOUBLE}:{bench.env['PATH']}", LSF_DOUBLE=str(bench.scratch / "lsf"))
    bench.run(["lsf-double", "start"])
    try:
        notice(bench)
        abort(bench)
        load(bench)
    finally:
        bench.run(["lsf-double", "stop"])
