"""The whole of tests/examples/fpga, with agents on clients 1 and 3 and the cluster on client 2."""

from __future__ import annotations

import json
import os
import shlex
import time

from .cluster import Cluster, Job, Skipped
from .farm import LSF, TESTS, install, serving, states

CUT = 40
AGENTS = {"unit-1": 1, "unit-2": 3, "route-1": 1, "route-2": 3}
# It does not end before the cut has.
NEXTPNR = """#!/bin/sh
echo "$SHARDYARD_TEST" >"{dir}/started/$LSB_JOBID"
i=0; until ls "{dir}" | grep -qx go || [ $i = 300 ]; do sleep 3; i=$((i + 1)); done
exec "{dir}/fpga/stand-ins/eda/nextpnr-ice40" "$@"
"""


def step(nfs: Cluster, client: int, text: str) -> Job:
    """As Jenkins runs it, in that agent's workspace."""
    build = "export BUILD_TAG=jenkins-netc-7 JOB_NAME=netc BUILD_NUMBER=7 SHARDYARD_ENGINE=podman"
    path = "$PWD/bin:$PWD/fpga/stand-ins:$PWD/fpga/stand-ins/eda:$PATH"
    tools = f'PATH="{path}" XDG_DATA_HOME="$PWD/store-{client}" SHARDYARD_LSF_TIMEOUT=5m'
    return nfs.start(client, f"{LSF} {build} {tools}; cd workspace-{client} && {{ {text}; }}")


def check_a_build_passes_although_an_agent_is_cut_off(nfs: Cluster) -> str:
    nfs.needs("cut", "heal")
    python = shlex.quote(os.environ.get("SHARDYARD_TEST_PYTHON", "python3"))
    if nfs.start(1, f"{python} -c 'import coverage, pytest'").wait(expect=None):
        raise Skipped("needs SHARDYARD_TEST_PYTHON to name a Python with pytest and coverage on the clients")
    install(nfs, TESTS / "examples/fpga")
    nfs.run(1, "mkdir bin started; cp -R fpga workspace-1; cp -R fpga workspace-3")
    nfs.write("bin/nextpnr-ice40", NEXTPNR.format(dir=nfs.dir))
    nfs.write("bin/coverage", f'#!/bin/sh\nPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec {python} -m coverage "$@"\n')
    nfs.run(1, "chmod +x bin/*")

    with serving(nfs):
        step(nfs, 1, "shard-plan check && ci/image && shard-plan make && shard-plan run lint-1").wait()
        step(nfs, 3, "shard-plan run bench-1 && shard-plan run synth-1").wait()
        shards = [step(nfs, client, f". ci/shims; shard-plan run {shard}") for shard, client in AGENTS.items()]
        nfs.run(2, "i=0; until [ $(ls started | wc -l) = 4 ]; do [ $((i += 1)) -lt 150 ] || exit; sleep 3; done")
        with nfs.cut(1):
            # The jobs end while their submitters cannot see it, and cron goes on.
            nfs.run(2, ": >go")
            end = time.monotonic() + CUT
            while time.monotonic() < end:
                said = nfs.run(3, f"{LSF} orphan-reaper && prune --keep 0 --days 0 >/dev/null")
                nfs.expect(not said, f"the reaper to do nothing: {said!r}")
                time.sleep(3)
        for shard in shards:
            shard.wait()
        step(nfs, 1, "shard-plan run coverage-1").wait()
        report = step(nfs, 3, "timing-merge update >&2 && timing-merge report --format json")
        report.wait()
        counts = json.loads(report.stdout)
        nfs.expect(counts["tests"] == counts["passed"] == 10, f"10 tests to pass: {counts}")
        step(nfs, 1, "orphan-reaper --this-build && bitstream-handoff publish").wait()
        step(nfs, 3, "ci/hardware icestick && ci/hardware icebreaker").wait()
        jobs = states(nfs)
    nfs.expect(jobs == ["DONE"] * 4, f"each of four jobs to run once: {jobs}")
    return f"10 tests, 4 jobs and 2 packages, through a cut of {CUT} s"
