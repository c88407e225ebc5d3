"""The cache: one fill for all clients, and recovery from a lost filler, damage and removal."""

from __future__ import annotations

import shlex
import time

from .cluster import Cluster, Job, wait_until

CALLERS = 32
REMEMBERING_CALLERS = 20
LEASE = 20
# Each source makes other bytes each time, and leaves a file for each run, since appending is not atomic on NFS.
QUICK = 'mktemp runs/XXXXXXXX >"$SHARDYARD_OUT"; head -c 300000 /dev/urandom >>"$SHARDYARD_OUT"\n'
# Listing the directory first gets past a cached "no such file".
WAIT = "echo filling; i=0; until ls | grep -qx go || [ $i = 300 ]; do sleep 2; i=$((i + 1)); done\n"
TREE = 'mkdir "$SHARDYARD_OUT" "$SHARDYARD_OUT/empty"; echo $1 >"$SHARDYARD_OUT/$1"; ln -s $1 "$SHARDYARD_OUT/link"\n'


def prepare(nfs: Cluster) -> None:
    nfs.run(1, "mkdir runs out")
    nfs.write("quick.sh", QUICK)
    nfs.write("slow.sh", f'echo half >"$SHARDYARD_OUT"; {WAIT}{QUICK}')


def get(dest: str, source: str, options: str = "") -> str:
    # The command is part of the key, so it is the same for every source.
    fetch = f"SOURCE={source} cache-fetch get key out/{dest} {options} -- sh -c '. ./$SOURCE'"
    return f"{fetch} 2>&1 && echo digest $(cksum <out/{dest})"


def expect_alike(nfs: Cluster, jobs: list[Job], callers: int, runs: int) -> None:
    for job in jobs:
        job.wait()
    digests = [line for job in jobs for _, line in job.lines if line.startswith("digest")]
    said = "".join(job.stdout for job in jobs)
    nfs.expect(len(digests) == callers and len(set(digests)) == 1, f"{callers} callers to get the same bytes:\n{said}")
    ran = len(nfs.run(3, "ls runs").split())
    nfs.expect(ran == runs, f"{runs} finished runs of the command, not {ran}:\n{said}")


def check_one_fill_for_all_callers(nfs: Cluster) -> str:
    prepare(nfs)
    jobs = []
    for client in nfs.clients:
        own = range(client - 1, CALLERS, len(nfs.clients))
        jobs.append(nfs.start(client, "".join(f"({get(str(n), 'slow.sh')}) &\n" for n in own) + "wait"))
    wait_until("all but one wait", lambda: sum(len(job.times("waiting for")) for job in jobs) >= CALLERS - 1)
    nfs.write("go", "")
    expect_alike(nfs, jobs, CALLERS, runs=1)
    return f"{CALLERS} callers, 1 run"


def check_one_run_of_a_remembered_command_for_all_callers(nfs: Cluster) -> str:
    prepare(nfs)
    # Each caller has a checkout of its own. Outside those, `runs` counts the runs and `gate` holds them up.
    meet = f"mktemp ../../runs/XXXXXXXX; (cd ../../gate; {WAIT})\n"
    nfs.write("tool.sh", f"{meet}cat top.v >top.bit; head -c 300000 /dev/urandom >>top.bit\n")
    check_out = "mkdir out/$n; cp tool.sh out/$n; echo adder >out/$n/top.v"
    nfs.run(1, f"mkdir gate; for n in $(seq {REMEMBERING_CALLERS}); do {check_out}; done")
    # Variables are inputs, and a client may have some of its own.
    alike = 'env -i PATH="$PATH" HOME="$HOME" SHARDYARD_ROOT="$SHARDYARD_ROOT"'
    ignored = " ".join(f"--ignore-path {shlex.quote(f'{nfs.dir}/{name}')}" for name in ["runs", "gate"])
    call = f"{alike} cache-fetch run {ignored} -- sh tool.sh 2>&1 && sum=$(cksum <top.bit) && echo digest $sum"
    jobs = []
    for client in nfs.clients:
        own = range(client, REMEMBERING_CALLERS + 1, len(nfs.clients))
        jobs.append(nfs.start(client, "".join(f"(cd out/{n}; {call}) &\n" for n in own) + "wait"))

    def have_all_asked() -> bool:
        return sum(len(job.times("waiting for") + job.times("filling")) for job in jobs) >= REMEMBERING_CALLERS

    wait_until("each caller waits or runs", lambda: have_all_asked() or any(job.has_ended() for job in jobs))
    nfs.write("gate/go", "")
    expect_alike(nfs, jobs, REMEMBERING_CALLERS, runs=1)
    return f"{REMEMBERING_CALLERS} callers, 1 run"


def check_a_miss_is_not_remembered(nfs: Cluster) -> None:
    prepare(nfs)
    nfs.run(2, "cache-fetch get key out/2", expect=1)
    filler = nfs.start(1, get("1", "quick.sh"))
    filler.wait()
    reader = nfs.start(2, "cache-fetch get key out/2 && echo digest $(cksum <out/2)")
    expect_alike(nfs, [filler, reader], callers=2, runs=1)


def start_filler_and_waiter(nfs: Cluster) -> tuple[Job, Job]:
    prepare(nfs)
    filler = nfs.start(1, get("1", "slow.sh", f"--lease {LEASE}"))
    filler.wait_for("filling")
    waiter = nfs.start(2, get("2", "quick.sh"))
    waiter.wait_for("waiting for")
    return filler, waiter


def check_a_waiter_takes_over_from_a_crashed_filler(nfs: Cluster) -> str:
    nfs.needs("crash", "boot")
    _, waiter = start_filler_and_waiter(nfs)
    with nfs.crashed(1):
        crashed = time.monotonic()
        served = waiter.wait_for("digest")
    nfs.run(1, "cache-fetch verify && test ! -e out/1")
    expect_alike(nfs, [waiter, nfs.start(1, get("1", "quick.sh"))], callers=2, runs=1)
    return f"served {served - crashed:.0f} s after the crash, with a lease of {LEASE} s"


def check_a_filler_that_was_cut_off_gets_its_successors_bytes(nfs: Cluster) -> None:
    nfs.needs("cut", "heal")
    filler, waiter = start_filler_and_waiter(nfs)
    with nfs.cut(1):
        waiter.wait()
        nfs.run(2, "touch go")
    expect_alike(nfs, [filler, waiter], callers=2, runs=2)


def check_damage_and_removal_are_seen_by_a_client_that_read_the_entry(nfs: Cluster) -> None:
    prepare(nfs)
    flip = "printf flip | dd of=$(echo root/cache/*/content.*) bs=1 seek=1000 conv=notrunc"
    nfs.run(1, get("1", "quick.sh"))
    for runs, harm in enumerate([flip, "rm -r root/cache/*"], start=2):
        nfs.run(2, harm)
        repairer = nfs.start(3, get("3", "quick.sh"))
        repairer.wait()
        expect_alike(nfs, [repairer, nfs.start(1, get("1", "quick.sh"))], callers=2, runs=runs)


def check_a_tree_on_the_mount_is_replaced_whole(nfs: Cluster) -> None:
    nfs.write("tree.sh", TREE)
    for client, version in zip(nfs.clients, ["one", "two", "one"]):
        listed = nfs.run(client, f"cache-fetch get {version} out/tree -- sh tree.sh {version} && ls -A out out/tree")
        wanted = ["out:", ".shardyard.placed", "tree", "out/tree:", "empty", "link", version]
        nfs.expect(listed.split() == wanted, f"{wanted}, not {listed}")
