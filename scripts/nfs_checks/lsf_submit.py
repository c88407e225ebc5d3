"""A submitter on client 1, its job on client 2, and the reaper on client 3."""

from __future__ import annotations

import time
import uuid

from .cluster import Cluster, Job, wait_until
from .farm import HOST, LSF, serving, states

LEASE = 20
UNTIL_TOLD = "echo inside; i=0; until ls | grep -qx go || [ $i = 900 ]; do sleep 1; i=$((i + 1)); done; echo leaving"


def submit(nfs: Cluster, script: str, lease: int = LEASE) -> tuple[Job, int]:
    """The submitter and its pid, once LSF has the job."""
    run = f"SHARDYARD_LOG=debug lsf-submit run --lease {lease} -- sh -c '{script}' 2>&1"
    job = nfs.start(1, f'{LSF} {run} & echo $!; wait $!; echo "exit $?"')
    job.wait_for("has the record")
    return job, int(next(line for _, line in job.lines if line.isdigit()))


def listen(nfs: Cluster) -> tuple[Job, str]:
    """A pipe on the execution host, off the mount, whose lines arrive here; then `closed` does."""
    pipe = f"/tmp/shardyard-check-{uuid.uuid4().hex}"
    listener = nfs.start(HOST, f"mkfifo {pipe}; echo ready; timeout 600 cat {pipe}; echo closed; rm {pipe}")
    listener.wait_for("ready")
    return listener, pipe


def check_output_and_the_end_arrive_promptly(nfs: Cluster) -> str:
    """After a quiet spell, in which the submitter's machine has cached that there is no result."""
    output, end = [], []
    with serving(nfs):
        for _ in range(3):
            listener, pipe = listen(nfs)
            script = f"exec 3>{pipe}; sleep 10; echo placed; echo placed >&3; sleep 10; echo ending >&3; exit 3"
            submitter, _ = submit(nfs, script)
            end.append(submitter.wait_for("exit 3") - listener.wait_for("ending"))
            output.append(submitter.wait_for("placed") - listener.wait_for("placed"))
    # What NFS caches lasts for 3 to 60 s.
    nfs.expect(max(output + end) < 10, f"no wait for a cache: output after {output} s, the end after {end} s")
    return f"output after at most {max(output):.1f} s, the end after {', '.join(f'{s:.1f}' for s in end)} s"


def check_a_killed_submitter_leaves_no_job(nfs: Cluster) -> str:
    with serving(nfs, "slots=1"):
        listener, pipe = listen(nfs)
        running, first = submit(nfs, f"exec 3>{pipe}; {UNTIL_TOLD}")
        running.wait_for("inside")
        _, second = submit(nfs, "touch ran")
        nfs.run(HOST, f"{LSF} lsf-double set slots=0")
        killed = nfs.start(1, f"kill -9 {first} {second}; echo killed").wait_for("killed")
        stopped = listener.wait_for("closed", LEASE * 3)
        said = nfs.run(3, f"{LSF} orphan-reaper")
        nfs.expect("stopped LSF job 2 " in said, f"the reaper to stop the pending job: {said!r}")
        wait_until("both jobs are over", lambda: states(nfs) == ["EXIT", "EXIT"], 60)
    return f"with a {LEASE} s lease, the running job stopped itself after {stopped - killed:.1f} s"


def finish(nfs: Cluster, submitter: Job) -> None:
    nfs.write("go", "")
    submitter.wait_for("exit 0")
    nfs.expect(len(submitter.times("inside")) == len(submitter.times("leaving")) == 1, "the command to run once")


def check_a_job_rides_out_a_cut_of_its_host(nfs: Cluster) -> None:
    nfs.needs("cut", "heal")
    with serving(nfs):
        submitter, _ = submit(nfs, UNTIL_TOLD)
        submitter.wait_for("inside")
        with nfs.cut(HOST):
            time.sleep(LEASE * 1.5)
        finish(nfs, submitter)


def check_the_reaper_kills_nothing_after_a_restart_of_the_server(nfs: Cluster) -> None:
    nfs.needs("restart-server")
    with serving(nfs):
        submitter, _ = submit(nfs, UNTIL_TOLD, LEASE * 2)
        submitter.wait_for("inside")
        nfs.control("restart-server")
        said = nfs.run(3, f"{LSF} SHARDYARD_LSF_TIMEOUT=5m orphan-reaper")
        nfs.expect(not said, f"the reaper to do nothing: {said!r}")
        finish(nfs, submitter)
