"""One plan, one queue, one history and one cancellation, for all clients."""

from __future__ import annotations

import json

from .cluster import Cluster

TESTS = 30
BUILD = "export SHARDYARD_JOB=soc SHARDYARD_BUILD=7 SHARDYARD_LEASE=30s;"
# Each client notes its tests in a file of its own, since NFS cannot append from two. With STALL, its third never ends.
ONE_TEST = """echo "$SHARDYARD_TEST" >>"ran.$CLIENT"
if [ -n "${STALL:-}" ] && [ "$(wc -l <"ran.$CLIENT")" = 3 ]; then cd /; echo stalled; exec sleep 600; fi
"""


def project(nfs: Cluster, stages: str = "") -> None:
    nfs.write("one-test", ONE_TEST)
    nfs.write("shardyard.toml", f"runner = 'each'\ncollect = 'seq {TESTS}'\ncommand = 'sh one-test'\n{stages}")


def check_agents_finish_the_work_of_one_that_crashes(nfs: Cluster) -> str:
    nfs.needs("crash", "boot")
    project(nfs)
    nfs.run(1, f"{BUILD} shard-plan make")
    nfs.start(1, f"{BUILD} CLIENT=1 STALL=1 shard-plan work").wait_for("stalled")
    steady = nfs.start(2, f"{BUILD} CLIENT=2 shard-plan work")
    with nfs.crashed(1):
        nfs.run(3, f"{BUILD} CLIENT=3 shard-plan work")
        steady.wait()
        report = json.loads(nfs.run(3, f"{BUILD} timing-merge report --format json"))
        ran = nfs.run(2, "cat ran.*").split()
    results = sorted(int(test) for agent in report["agents"] for test in agent["tests"])
    nfs.expect(results == list(range(1, TESTS + 1)), f"one result for each test, not {results}")
    nfs.expect(len(ran) == TESTS + 1, f"only the interrupted test to start twice: {sorted(ran)}")
    dead = report["agents"][0]
    nfs.expect(dead["state"] == "died" and len(dead["tests"]) == 2, f"the dead agent's two results to stay: {dead}")
    return f"{TESTS} tests, each with one result, from {len(report['agents'])} sessions"


def check_a_failed_step_stops_another_clients_shard(nfs: Cluster) -> str:
    lint = "[[stage]]\nname = 'lint'\nstep = 'echo failing; false'\non_failure = 'cancel-build'\n"
    project(nfs, f"{lint}[[stage]]\nname = 'sim'\nplatform = 'fpga'")
    nfs.run(1, f"{BUILD} shard-plan make")
    nfs.run(3, f"{BUILD} shard-plan cancel --check")
    shard = nfs.start(2, f'{BUILD} CLIENT=2 STALL=1 shard-plan run sim-1 2>&1; echo "exit $?"')
    shard.wait_for("stalled")
    step = nfs.start(1, f"{BUILD} shard-plan run lint-1")
    seconds = shard.wait_for("was cancelled") - step.wait_for("failing")
    shard.wait_for("exit 80")
    nfs.run(3, f"{BUILD} shard-plan cancel --check", expect=80)
    nfs.run(3, f"{BUILD} shard-plan rerun --platform fpga")
    nfs.run(2, f"{BUILD} CLIENT=2 shard-plan run sim-1")
    nfs.run(1, f"{BUILD} timing-merge report --platform fpga")
    return f"the shard had stopped {seconds:.1f} s after the step failed"


def check_clients_agree_on_one_plan_and_lose_no_sample(nfs: Cluster) -> None:
    project(nfs)
    makes = [nfs.start(client, f"{BUILD} shard-plan make --shards {client + 1}") for client in nfs.clients]
    for make in makes:
        make.wait()
    nfs.expect(len({make.stdout for make in makes}) == 1, f"one plan: {[make.stdout for make in makes]}")
    update = """echo '{{"t{0}": 1}}' >{0}.json; timing-merge update {0}.json"""
    for job in [nfs.start(client, update.format(n)) for n, client in enumerate(nfs.clients * 3)]:
        job.wait()
    learned = json.loads(nfs.run(1, "timing-merge show --json"))
    nfs.expect(len(learned) == 3 * len(nfs.clients), f"every update's test: {learned}")
