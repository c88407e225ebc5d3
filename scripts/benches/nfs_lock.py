"""nfs-lock beside flock(1) on this machine, and on real NFS clients beside the locks that work with `nolock`."""

from __future__ import annotations

import os
import random
import resource
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

from nfs_checks.cluster import Cluster, wait_until

from .measure import Bench

SECONDS = 30
# Each entry adds 1 to a counter, and prints the number that it found.
WORK = "read n <counter; echo $((n + 1)) >counter; echo entered $n"
SHELL_LOCKS = {
    "nfs-lock": "nfs-lock L",
    "dotlockfile": "dotlockfile -r -1 L",
    "dotlockfile -i 1": "dotlockfile -r -1 -i 1 L",
}
# A library's interpreter starts once, before the clock does, which favours it.
PYTHON_LOCKS = {
    "flufl.lock": "import flufl.lock; lock = flufl.lock.Lock('L', lifetime=300)",
    "filelock SoftFileLock": "import filelock; lock = filelock.SoftFileLock('L')",
}
# A worker says that it is ready, waits for `go`, and then takes turns until its time is over.
SHELL_WORKER = """echo ready; until ls | grep -qx go; do sleep 0.3; done
now() {{ read -r t _ </proc/uptime; t=${{t%.*}}; }}; now; end=$((t + {seconds}))
while now; [ $t -lt $end ]; do echo asked; {lock} sh -c {work} 2>/dev/null || exit; done"""
PYTHON_WORKER = """import os, subprocess, time
{lock}
print('ready', flush=True)
while 'go' not in os.listdir('.'):
    time.sleep(0.3)
end = time.monotonic() + {seconds}
while time.monotonic() < end:
    print('asked', flush=True)
    with lock:
        subprocess.run(['sh', '-c', {work!r}], check=True)
"""


def uncontended(bench: Bench, directory: Path) -> tuple[float, str]:
    ours, theirs = bench.race([[tool, directory / "L", "true"] for tool in ("nfs-lock", "flock")], rounds=300)
    return ours / theirs, f"{ours * 1000:.2f} ms against flock's {theirs * 1000:.2f} ms: {ours / theirs:.1f} times"


def recovery(bench: Bench) -> float:
    """The worst time from `kill -9` of a holder, whose command ignores TERM, to the end of its waiter."""
    worst, dice = 0.0, random.Random(1)
    pipe = subprocess.PIPE
    for _ in range(20):
        stubborn = ["nfs-lock", "killed", "-c", "trap '' TERM; echo inside; sleep 60"]
        with subprocess.Popen(stubborn, cwd=bench.scratch, env=bench.env, stdout=pipe) as holder:
            assert holder.stdout and holder.stdout.readline()
            with subprocess.Popen(
                ["nfs-lock", "killed", "true"], cwd=bench.scratch, env=bench.env, stderr=pipe
            ) as waiter:
                time.sleep(dice.uniform(0, 1))
                holder.kill()
                killed = time.perf_counter()
                assert waiter.wait() == 0
                worst = max(worst, time.perf_counter() - killed)
    return worst


def crowd(bench: Bench, waiters: int) -> float:
    """The processor time of so many waiters, which queue behind one holder and then pass through."""
    pipe, lock = subprocess.PIPE, f"crowd-{waiters}"
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    holder = ["nfs-lock", lock, "cat"]
    with subprocess.Popen(holder, cwd=bench.scratch, env=bench.env, stdin=pipe, stdout=pipe) as first:
        assert first.stdin and first.stdout
        first.stdin.write(b"inside\n")
        first.stdin.flush()
        first.stdout.readline()
        command = ["nfs-lock", lock, "true"]
        queue = [subprocess.Popen(command, cwd=bench.scratch, env=bench.env, stderr=pipe) for _ in range(waiters)]
        assert all(waiter.stderr and waiter.stderr.readline() for waiter in queue)
        time.sleep(5)
    for waiter in queue:
        waiter.communicate()
        assert waiter.returncode == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def contend(nfs: Cluster, worker: str) -> tuple[float, float, str]:
    """Two workers on each client. Gives the hand-offs a second, the worst wait, and a summary."""
    nfs.write("counter", "0\n")
    jobs = [nfs.start(client, worker) for client in nfs.clients * 2]
    for job in jobs:
        job.wait_for("ready")
    nfs.write("go", "")
    wait_until("every worker ends", lambda: all(job.has_ended() for job in jobs))
    for job in jobs:
        job.wait()
    turns = sorted((at, who) for who, job in enumerate(jobs) for at in job.times("entered"))
    span = turns[-1][0] - min(job.times("asked")[0] for job in jobs)
    rate = sum(a[1] != b[1] for a, b in zip(turns, turns[1:])) / span
    worst = max(entered - asked for job in jobs for asked, entered in zip(job.times("asked"), job.times("entered")))
    lost = len(turns) - int(nfs.run(1, "cat counter"))
    nfs.expect(lost == 0, f"no lost update, not {lost}")
    return rate, worst, f"{rate:.2f} hand-offs a second, worst wait {worst:.1f} s, {len(turns)} entries, none lost"


def on_nfs(bench: Bench, on: str, mount: str) -> None:
    python = os.environ.get("SHARDYARD_NFS_PYTHON", "python3")
    workers = {
        name: SHELL_WORKER.format(lock=lock, work=shlex.quote(WORK), seconds=SECONDS)
        for name, lock in SHELL_LOCKS.items()
    }
    for name, lock in PYTHON_LOCKS.items():
        workers[name] = f"{python} -c {shlex.quote(PYTHON_WORKER.format(lock=lock, work=WORK, seconds=SECONDS))}"
    figures = {}
    for name, worker in workers.items():
        with Cluster(on, 3, mount, str(Path(os.environ["SHARDYARD_BIN"]).resolve()), {}) as nfs:
            figures[name] = contend(nfs, worker)
        bench.note(f"{name}: {figures[name][2]}")
    rate, worst, _ = figures.pop("nfs-lock")
    rival_rate, rival_worst = max(peer[0] for peer in figures.values()), min(peer[1] for peer in figures.values())
    bench.target(f"hand-offs: {rate / rival_rate:.2f} times the best peer's", "above 1", rate > rival_rate)
    bench.target(f"worst wait: {worst / rival_worst:.2f} times the best peer's", "below 1", worst < rival_worst)


def main(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        ratio, figure = uncontended(bench, Path(memory))
    bench.target(f"a free lock in /dev/shm: {figure}", "3 times at most", ratio <= 3)
    bench.note(f"a free lock on the local disk, with its fsync: {uncontended(bench, bench.scratch)[1]}")
    worst = recovery(bench)
    bench.target(f"after kill -9 of the holder the waiter is done within {worst:.2f} s", "1 s", worst <= 1)
    few, many = crowd(bench, 20), crowd(bench, 200)
    figure = f"200 waiters use {many:.2f} s of processor time and 20 use {few:.2f} s: {many / few:.1f} times"
    bench.target(figure, "about 10, and 13 at most", many / few <= 13)

    peers = "with dotlockfile, and flufl.lock and filelock for python3 or SHARDYARD_NFS_PYTHON"
    on = bench.setting("SHARDYARD_NFS_ON", f"the --on of scripts/test-nfs, for three clients {peers}")
    mount = on and bench.setting("SHARDYARD_NFS_DIR", "a directory that they share")
    if on and mount:
        on_nfs(bench, on, mount)
