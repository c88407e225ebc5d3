"""One record of outcomes for all clients."""

from __future__ import annotations

import json

from .cluster import Cluster

UPDATES = 32
SETTINGS = "export SHARDYARD_JOB=soc SHARDYARD_BRANCH=main;"
CASES = '<testcase name="own{0}"><failure message="the fifo has overflowed"/></testcase><testcase name="all"/>'


def check_concurrent_updates_lose_no_outcome(nfs: Cluster) -> str:
    """Each two updates, on two clients, are of one build."""
    update = f"{SETTINGS} echo '<testsuite>{CASES}</testsuite>' >{{0}}.xml;"
    update += " SHARDYARD_BUILD={1} timing-merge update {0}.xml"
    jobs = [nfs.start(nfs.clients[n % len(nfs.clients)], update.format(n, n // 2)) for n in range(UPDATES)]
    for job in jobs:
        job.wait()
    expected = {"all": (UPDATES // 2, 0), **{f"own{n}": (1, 1) for n in range(UPDATES)}}
    # One more update takes the lock, after which this client has no stale copy of the record.
    nfs.run(1, update.format(0, 0))
    shown = json.loads(nfs.run(1, f"{SETTINGS} timing-merge history --format json '*'"))
    found = {test["id"]: (test["runs"], test["failures"]) for test in shown["tests"]}
    nfs.expect(found == expected, f"every update's outcomes: {found}")
    return f"{UPDATES} of {UPDATES} updates"
