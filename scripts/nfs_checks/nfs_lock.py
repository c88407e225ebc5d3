"""The lock: exclusion, order, and recovery from each kind of failure."""

from __future__ import annotations

import json
import time

from .cluster import Cluster, Job

LEASE = 20
ROUNDS = 8
# It prints a tick each half second, ignores TERM, and keeps off the mount, so that an outage does not hold it up.
STUBBORN = "trap '' TERM; cd /; i=0; while [ $i -lt 600 ]; do echo tick; sleep 0.5; i=$((i + 1)); done\n"
# Listing the directory first gets past a cached "no such file".
UNTIL_TOLD = "echo inside; i=0; until ls | grep -qx go || [ $i = 900 ]; do sleep 1; i=$((i + 1)); done\n"


def repeat(times: int, text: str) -> str:
    return f"i=0; while [ $i -lt {times} ]; do {text} || exit; i=$((i + 1)); done"


def in_parallel(nfs: Cluster, text: str) -> list[Job]:
    """Runs `text` twice at once on every client, and waits."""
    jobs = [nfs.start(client, text) for client in nfs.clients * 2]
    for job in jobs:
        job.wait()
    return jobs


def hold(nfs: Cluster, client: int, options: str, script: str, sign: str) -> Job:
    nfs.write("hold.sh", script)
    holder = nfs.start(client, f'nfs-lock {options} L sh -c "$(cat hold.sh)"; echo "exit $?"')
    holder.wait_for(sign)
    return holder


def queue(nfs: Cluster, client: int, command: str = "echo entered", options: str = "") -> Job:
    waiter = nfs.start(client, f"nfs-lock {options} L {command} 2>&1")
    waiter.wait_for("waiting for")
    return waiter


def count(nfs: Cluster) -> str:
    nfs.write("counter", "0\n")
    add = "read n <counter; echo $((n + 1)) >counter; echo $n $SHARDYARD_FENCE"
    jobs = in_parallel(nfs, repeat(ROUNDS, f"nfs-lock --lease 60 L sh -c '{add}'"))
    turns = sorted(tuple(map(int, line.split())) for job in jobs for _, line in job.lines)
    total, expected = int(nfs.run(1, "cat counter")), len(jobs) * ROUNDS
    nfs.expect(total == expected, f"the counter to reach {expected}, not {total}")
    nfs.expect(all(a[1] < b[1] for a, b in zip(turns, turns[1:])), f"tokens to rise with the counter: {turns}")
    return f"{total} of {expected} updates"


def check_counter(nfs: Cluster) -> str:
    return count(nfs)


def check_counter_with_a_clock_an_hour_off(nfs: Cluster) -> str:
    with nfs.clock_shifted(2, 3600), nfs.clock_shifted(3, -3600):
        counted = count(nfs)
        holder = hold(nfs, 3, f"--lease {LEASE}", UNTIL_TOLD, "inside")
        nfs.run(2, "nfs-lock -n L true", expect=75)
        age = json.loads(nfs.run(2, "nfs-lock --status --json L"))["holders"][0]["age"]
        nfs.expect(age < 600, f"an age by the server's clock, not {age}")
        nfs.write("go", "")
        holder.wait_for("exit 0")
    return counted


def check_each_name_has_one_holder(nfs: Cluster) -> None:
    use = "mkdir $SHARDYARD_SLOT && sleep 0.3 && rmdir $SHARDYARD_SLOT"
    in_parallel(nfs, repeat(3, f"nfs-lock --pick a,b L sh -c '{use}'"))


def check_waiters_enter_in_order(nfs: Cluster) -> None:
    hold(nfs, 1, "", UNTIL_TOLD, "inside")
    waiters = [queue(nfs, client, f"sh -c 'echo {place} >>order'") for place, client in enumerate([3, 2, 1, 3])]
    nfs.write("go", "")
    for waiter in waiters:
        waiter.wait()
    order = nfs.run(2, "cat order").split()
    nfs.expect(order == ["0", "1", "2", "3"], f"the order of arrival, not {order}")


def check_a_killed_wrapper_is_replaced_without_waiting_for_its_lease(nfs: Cluster) -> str:
    holder = hold(nfs, 1, "--lease 1h", STUBBORN, "tick")
    waiter = queue(nfs, 2)
    pid = json.loads(nfs.run(1, "nfs-lock --status --json L"))["holders"][0]["pid"]
    killed = nfs.start(1, f"kill -9 {pid}; echo killed").wait_for("killed")
    entered = waiter.wait_for("entered", 60)
    holder.wait()
    nfs.expect(holder.times("tick")[-1] < entered, "the command to stop before the next one starts")
    return f"the waiter entered after {entered - killed:.1f} s"


def check_cut(nfs: Cluster) -> str:
    nfs.needs("cut", "heal")
    # With unflushed writes, this part of the command cannot be reaped until the heal.
    writer = "(trap '' TERM; exec 3>dirty; while echo >&3; do sleep 0.5 3>&-; done) >/dev/null 2>&1 &\n"
    holder = hold(nfs, 1, f"--lease {LEASE}", writer + STUBBORN, "tick")
    waiter = queue(nfs, 2)
    impatient = nfs.start(1, 'echo ready; sleep 8; nfs-lock -w 2 L true; echo "exit $?"')
    impatient.wait_for("ready")
    with nfs.cut(1):
        cut = time.monotonic()
        entered = waiter.wait_for("entered")
        exited = holder.wait_for("exit", LEASE)
        impatient.wait_for("exit 75", LEASE)
        time.sleep(2)
    stopped = holder.times("tick")[-1]
    nfs.expect(holder.times("exit 81"), f"the wrapper to exit 81: {holder.lines[-1][1]}")
    nfs.expect(stopped > cut + LEASE / 2, "the command to run on until its deadline, or its end shows nothing")
    nfs.expect(stopped < entered, "the command to stop before the next one starts")
    nfs.run(1, "nfs-lock -w 120 L true")
    return (
        f"with a {LEASE} s lease, last tick after {stopped - cut:.1f} s, exit 81 after {exited - cut:.1f} s, "
        f"the waiter in after {entered - cut:.1f} s"
    )


def check_crash(nfs: Cluster) -> str:
    nfs.needs("crash", "boot")
    hold(nfs, 1, f"--lease {LEASE}", STUBBORN, "tick")
    # A dead waiter must not cost a second lease.
    queue(nfs, 1, "true", f"--lease {LEASE}")
    waiter = queue(nfs, 2)
    with nfs.crashed(1):
        crashed = time.monotonic()
        seconds = waiter.wait_for("entered") - crashed
    nfs.expect(seconds <= LEASE * 1.2, f"a waiter to enter within {LEASE * 1.2:.0f} s, not {seconds:.1f} s")
    return f"with a {LEASE} s lease, the waiter entered after {seconds:.1f} s"


def check_restart_server(nfs: Cluster) -> str:
    """With the default lease. The holder stays until well past the deadline that it had before the restart."""
    nfs.needs("restart-server")
    holder = hold(nfs, 1, "", "cd /; echo inside; sleep 240; echo leaving", "inside")
    waiter = queue(nfs, 2)
    start = time.monotonic()
    nfs.control("restart-server")
    nfs.run(3, "nfs-lock --status L")
    away = time.monotonic() - start
    holder.wait_for("exit 0")
    nfs.expect(holder.wait_for("leaving") < waiter.wait_for("entered"), "the waiter to enter after the holder")
    return f"the holder outlasted {away:.0f} s without the server"
