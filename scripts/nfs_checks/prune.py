"""Pruning: other clients' users, open files, and whose clock counts."""

from __future__ import annotations

from .cluster import Cluster, wait_until

JOB = "root/artifacts/ci_runs/soc"
RACE_BUILDS, RACE_DIRECTORIES, RACE_NAMES = 4, 10, 50
RACE_FILES = RACE_BUILDS * RACE_DIRECTORIES * RACE_NAMES
UNTIL_TOLD = "echo inside; i=0; until ls | grep -qx go || [ $i = 900 ]; do sleep 1; i=$((i + 1)); done"


def write_builds(nfs: Cluster, client: int, *builds: int) -> None:
    """Finished builds, as FINN writes them."""
    zips = " ".join(f"{JOB}/{build}/zips/full" for build in builds)
    nfs.run(client, f"mkdir -p {zips}; for d in {zips}; do echo zip >$d/A.zip; : >$d/A.zip.READY; done")


def names(nfs: Cluster, client: int) -> list[str]:
    return nfs.run(client, f"ls -A {JOB}").split()


def race_with_rm(nfs: Cluster) -> tuple[float, float]:
    """The seconds that `prune` and `rm -rf` take over like trees. A benchmark judges them."""
    fill = (
        f"for b in $(seq {RACE_BUILDS}); do for d in $(seq {RACE_DIRECTORIES}); do d={JOB}/$b/deployments/$d;"
        f' mkdir -p $d; for f in $(seq {RACE_NAMES}); do : >$d/$f; done; done & done; wait;'
        f' touch -t 200001010000 {JOB}/*'
    )
    seconds = []
    for command in ("prune --keep 0 >/dev/null", f"rm -rf {JOB}/*"):
        nfs.run(1, fill)
        job = nfs.start(1, f"echo began; {command} && echo ended")
        job.wait()
        nfs.expect(not names(nfs, 1), f"{command} to leave nothing")
        seconds.append(job.wait_for("ended") - job.wait_for("began"))
    return seconds[0], seconds[1]


def check_a_user_on_another_client_keeps_a_build(nfs: Cluster) -> None:
    write_builds(nfs, 1, 1, 2, 3)
    # Client 1 now remembers that there are no locks.
    nfs.run(1, "prune --dry-run")
    lock = "root/locks/artifacts/ci_runs/soc"
    user = nfs.start(2, f"mkdir -p {lock}; nfs-lock -s {lock}/1 sh -c '{UNTIL_TOLD}'")
    user.wait_for("inside")
    nfs.expect("in use by" in nfs.run(1, "prune --keep 0 --days 0"), "the user to be named")
    nfs.expect(names(nfs, 3) == ["1", "3"], "only build 2 to go")
    nfs.write("go", "")
    user.wait()
    nfs.run(1, "prune --keep 0 --days 0")
    nfs.expect(names(nfs, 3) == ["3"], "build 1 to go once it is free")


def check_a_crashed_user_is_watched_and_then_revoked(nfs: Cluster) -> None:
    nfs.needs("crash", "boot")
    write_builds(nfs, 1, 1, 2)
    lock = "root/locks/artifacts/ci_runs/soc"
    nfs.start(2, f"mkdir -p {lock}; nfs-lock --lease 15 -s {lock}/1 sh -c '{UNTIL_TOLD}'").wait_for("inside")
    with nfs.crashed(2):
        wait_until("build 1 goes", lambda: nfs.run(1, f"prune --keep 0 --days 0 >&2; ls -A {JOB}") == "2\n", 120)


def check_an_open_file_is_cleared_by_a_later_run(nfs: Cluster) -> None:
    write_builds(nfs, 1, 1, 2)
    reader = nfs.start(1, f"exec 3<{JOB}/1/zips/full/A.zip; {UNTIL_TOLD}; cat <&3")
    reader.wait_for("inside")
    nfs.expect("still open" in nfs.run(1, "prune --keep 0 --days 0 2>&1"), "a warning about the .nfs file")
    nfs.expect("1" not in names(nfs, 2), "the build to be out of sight")
    nfs.write("go", "")
    reader.wait()
    nfs.run(2, "prune")
    nfs.expect(names(nfs, 3) == ["2"], "the second run to finish the job")


def check_ages_come_from_the_server(nfs: Cluster) -> None:
    write_builds(nfs, 1, 1, 2)
    with nfs.clock_shifted(2, 3 * 86400):
        nfs.run(2, "prune --keep 0 --days 1")
    nfs.expect(names(nfs, 1) == ["1", "2"], "a fast clock to age nothing")


def check_a_hit_on_another_client_counts_as_use(nfs: Cluster) -> None:
    nfs.run(1, "echo x >f; cache-fetch put hit f; cache-fetch put idle f; touch -t 200001010000 root/cache/*")
    nfs.run(1, "prune --dry-run")
    nfs.run(2, "cache-fetch get hit got")
    nfs.run(1, "prune")
    nfs.run(3, "cache-fetch get hit got")
    nfs.run(3, "cache-fetch get idle got", expect=1)


def check_clients_prune_at_once(nfs: Cluster) -> None:
    write_builds(nfs, 1, *range(1, 21))
    for job in [nfs.start(client, "prune --keep 0 --days 0") for client in nfs.clients]:
        job.wait()
    nfs.run(1, "prune --keep 0 --days 0")
    nfs.expect(names(nfs, 2) == ["20"], "only the newest package to stay")
