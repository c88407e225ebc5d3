"""Packages: staged, published and fetched on different clients, with `kill -9` in between."""

from __future__ import annotations

import os
import random

from .cluster import Cluster

SETUP = "export SHARDYARD_JOB=soc SHARDYARD_COMMIT=c0ffee SHARDYARD_LOG=error"
# Each file of a package begins with its build's number, and `sums` lists them all.
WRITER = """
steps() {
    mkdir -p $own/d
    for f in a b c; do { echo $SHARDYARD_BUILD; head -c 100000 /dev/urandom; } >$own/d/$f; done
    (cd $own/d; cksum a b c >sums)
    for step in "bitstream-handoff stage --board A $own/d/." "bitstream-handoff publish" "prune --keep 1 --days 0"; do
        began=$(date +%s%N)
        if [ $# -gt 0 ]; then
            $step >/dev/null & pid=$!
            pause=$((longest * $1 / 1000))
            sleep $((pause / 1000)).$(printf %03d $((pause % 1000)))
            kill -9 $pid 2>/dev/null; wait $pid 2>/dev/null
            [ $? != 137 ] || echo "killed $step"
            shift
            began=$(date +%s%N)
        fi
        $step >/dev/null || exit
        longest=$((($(date +%s%N) - began) / 1000000))
    done
}
own=$(mktemp -d); trap 'rm -rf $own' EXIT
"""
READER = """
own=$(mktemp -d); trap 'rm -rf $own' EXIT
until ls | grep -qx stop; do
    bitstream-handoff fetch --board A $own/got || exit
    (cd $own/got; cksum a b c | cmp - sums && echo $(head -qn 1 a b c)) || exit
done
"""


def check_each_client_sees_the_others_at_once(nfs: Cluster) -> None:
    for build in (9, 10):
        setup = f"{SETUP} SHARDYARD_BUILD={build}"
        # Client 3 now remembers that the package is not there.
        nfs.run(3, f"{setup}; bitstream-handoff resolve --board A --build {build}", expect=66)
        stage = "echo $SHARDYARD_BUILD >$SHARDYARD_SHARD; bitstream-handoff stage --board A $SHARDYARD_SHARD"
        for job in [nfs.start(client, f"{setup} SHARDYARD_SHARD=s{client}; {stage}") for client in nfs.clients]:
            job.wait()
        for job in [nfs.start(client, f"{setup}; bitstream-handoff publish") for client in (1, 2)]:
            job.wait()
        got = nfs.run(3, f"{setup}; bitstream-handoff fetch --board A got && cat got/*").split()
        nfs.expect(got == [str(build)] * len(nfs.clients), f"a file of build {build} from each client, not {got}")


def check_a_marker_means_a_whole_package_whenever_a_writer_is_killed(nfs: Cluster) -> str:
    wanted, generator = int(os.environ.get("SHARDYARD_ROUNDS", "30")), random.Random(7)
    setup = f"{SETUP} SHARDYARD_SHARD=s1; {WRITER}"
    nfs.run(1, f"{setup} export SHARDYARD_BUILD=1; steps")
    reader = nfs.start(2, f"{SETUP}; {READER}")
    kills, build = 0, 2
    try:
        while kills < wanted and not reader.has_ended():
            # The first build of a batch is timed; each instant is in thousandths of the step before it.
            instants = [" ".join(str(generator.randrange(1000)) for _ in range(3)) for _ in range(5)]
            batch = [f"export SHARDYARD_BUILD={build + at}; steps {own}" for at, own in enumerate(["", *instants])]
            kills += nfs.run(1, setup + "\n".join(batch)).count("killed")
            build += len(batch)
    finally:
        nfs.write("stop", "")
    reader.wait()
    fetched = [[int(word) for word in line.split()] for _, line in reader.lines]
    nfs.expect(fetched and all(len(set(files)) == 1 for files in fetched), f"files of one build each: {fetched}")
    nfs.expect(fetched == sorted(fetched), f"no fetch to be older than the one before: {fetched}")
    left = nfs.run(3, "prune --keep 1 --days 0 >/dev/null; ls -A root/artifacts/ci_runs/soc").split()
    nfs.expect(str(build - 1) in left and len(left) <= 2, f"the last build to be left, not {left}")
    return f"{kills} kills in {build - 1} builds, {len(fetched)} whole fetches"
