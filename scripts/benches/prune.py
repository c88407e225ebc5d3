"""Pruning against `rm -rf`, on a local disk and on NFS."""

from __future__ import annotations

import os
import statistics

from nfs_checks import prune as on_nfs
from nfs_checks.cluster import Cluster

from .measure import Bench

BUILDS, MODELS, FILES = 20, 100, 100
ROUNDS = 3
JOB = "root/artifacts/ci_runs/soc"


def write_builds(bench: Bench) -> None:
    """Builds as FINN leaves them, with their deployments unpacked."""
    for build in range(1, BUILDS + 1):
        for model in range(MODELS):
            directory = bench.scratch / f"{JOB}/{build}/deployments/{model}"
            directory.mkdir(parents=True)
            for name in range(FILES):
                file = os.open(f"{directory}/{name}", os.O_WRONLY | os.O_CREAT)
                os.write(file, b"x" * 100)
                os.close(file)
        os.utime(bench.scratch / f"{JOB}/{build}", (0, 0))
    os.sync()


def main(bench: Bench) -> None:
    bench.env["SHARDYARD_LOG"] = "warn"
    ours, peer = [], []
    for _ in range(ROUNDS):
        write_builds(bench)
        ours.append(bench.run(["prune", "--keep", "0"]))
        (bench.scratch / JOB).rmdir()
        write_builds(bench)
        peer.append(bench.run(["rm", "-rf", JOB]))
    pruned, removed = statistics.median(ours), statistics.median(peer)
    figure = f"{BUILDS * MODELS * FILES:,} local files: prune {pruned:.2f}s, rm -rf {removed:.2f}s"
    bench.target(f"{figure}: {pruned / removed:.2f} of its time", "at most 1", pruned <= removed)

    on = bench.setting("SHARDYARD_NFS_ON", "what scripts/test-nfs takes as --on")
    mount = bench.setting("SHARDYARD_NFS_DIR", "what scripts/test-nfs takes as --dir")
    if on and mount:
        with Cluster(on, 1, mount, os.environ["SHARDYARD_BIN"], {}) as nfs:
            pruned, removed = on_nfs.race_with_rm(nfs)
        figure = f"{on_nfs.RACE_FILES:,} files on NFS: prune {pruned:.1f}s, rm -rf {removed:.1f}s"
        bench.target(f"{figure}: {pruned / removed:.2f} of its time", "under 1", pruned < removed)
