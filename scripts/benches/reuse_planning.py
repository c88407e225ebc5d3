"""Planning with reuse over many input files, against `sha256sum` of those files. Both find them in the page cache."""

from __future__ import annotations

import json
import os

from .measure import Bench

TESTS = 20_000
BYTES_IN_A_FILE = 50_000
FILES_IN_A_DIRECTORY = 100
CONFIG = """runner = "each"
collect = "cat tests.txt"
command = "true"
[[stage]]
name = "sim"
shards = 8
workers = 4
reuse = true
audit = 0
"""
# Each plan is of a new build.
MAKE = ["sh", "-c", "SHARDYARD_BUILD=$(date +%s%N) exec shard-plan make"]
SHA256SUM = ["xargs", "--arg-file", "files.txt", "sha256sum"]


def write_project(bench: Bench, tests: int) -> None:
    """Each test reads a file of its own and its neighbour's."""
    files = [f"rtl/{number // FILES_IN_A_DIRECTORY}/{number}.v" for number in range(tests)]
    for name in files:
        (bench.scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.scratch / name).write_bytes(os.urandom(BYTES_IN_A_FILE))
    lines = (json.dumps({"id": f"test_{at}", "inputs": [name, files[at - 1]]}) for at, name in enumerate(files))
    (bench.scratch / "tests.txt").write_text("\n".join(lines))
    (bench.scratch / "files.txt").write_text("\n".join(files))
    (bench.scratch / "shardyard.toml").write_text(CONFIG)
    os.sync()


def race(bench: Bench, what: str) -> None:
    ours, peer = bench.race([MAKE, SHA256SUM], rounds=5)
    figure = f"{what}: {ours:.2f} s, {ours / peer:.2f} times sha256sum's {peer:.2f} s"
    bench.target(figure, "1 at most", ours <= peer)
    megabytes = bench.cost(MAKE).megabytes
    bench.target(f"{what}: {megabytes:.0f} MB", "under 200", megabytes < 200)


def main(bench: Bench, tests: int = TESTS) -> None:
    bench.env.update(SHARDYARD_LOG="error", SHARDYARD_JOB="large", SHARDYARD_BRANCH="main", SHARDYARD_BUILD="1")
    write_project(bench, tests)
    bench.note(f"{tests} tests over {tests} files of {tests * BYTES_IN_A_FILE / 1e9:.2f} GB in all")
    race(bench, "with no records")
    bench.run(["shard-plan", "make"])
    running, recording = bench.run(["shard-plan", "run", "--all"]), bench.cost(["timing-merge", "update"])
    bench.note(f"running took {running:.1f} s, and recording {recording.seconds:.1f} s in {recording.megabytes:.0f} MB")
    race(bench, "with a record of every test")
    bench.env["SHARDYARD_BUILD"] = "2"
    bench.run(["shard-plan", "make"])
    bench.run(["shard-plan", "run", "--all"])
    reused = bench.json(["timing-merge", "report", "--format", "json"])["reused"]
    bench.target(f"{reused} tests were reused", str(tests), reused == tests)
