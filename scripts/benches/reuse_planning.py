"""Checking many unchanged tests with many inputs each, against `git status` and a `make` that has nothing to check.

Each test reads a bench of its own, and five compiled libraries that stand for 100 sources each. To open the sources
themselves, ten million times under a watcher, would take far longer than the rest of the benchmark.
"""

from __future__ import annotations

import os
import random
import statistics

from .measure import Bench

TESTS, LIBRARIES = 20_000, 40
LIBRARIES_OF_A_TEST, FILES_IN_A_DIRECTORY, BYTES_IN_A_FILE = 5, 100, 4_000
CONFIG = """runner = "each"
collect = "cat tests.txt"
command = ". ./one-test"
[[stage]]
name = "sim"
workers = 4
"""
ONE_TEST = """case $SHARDYARD_TEST in
tb/*) read -r used <"$SHARDYARD_TEST"; for it in $used; do read -r _ <"$it"; done ;;
*) cat "rtl/$SHARDYARD_TEST"/*.v >"out/$SHARDYARD_TEST" ;;
esac
"""
COMMIT = "git init -q && git add -A && git -c user.name=bench -c user.email=bench@example.invalid commit -qm All"


def write(bench: Bench, name: str, text: str) -> None:
    (bench.scratch / name).parent.mkdir(parents=True, exist_ok=True)
    (bench.scratch / name).write_text(text)


def write_project(bench: Bench, tests: int) -> tuple[list[str], list[str]]:
    """Gives the tasks that compile the libraries, and the tests. The Makefile has the same dependencies."""
    chance, libraries = random.Random(1), [f"lib{number}" for number in range(LIBRARIES)]
    benches = [f"tb/{number // FILES_IN_A_DIRECTORY}/{number}.v" for number in range(tests)]
    rules = [f"all: {' '.join(f'out/passed/{name}' for name in benches)}"]
    for library in libraries:
        sources = [f"rtl/{library}/{number}.v" for number in range(FILES_IN_A_DIRECTORY)]
        for name in sources:
            write(bench, name, os.urandom(BYTES_IN_A_FILE // 2).hex() + "\n")
        rules.append(f"out/{library}: {' '.join(sources)}; false")
    for name in benches:
        used = " ".join(f"out/{library}" for library in chance.sample(libraries, LIBRARIES_OF_A_TEST))
        write(bench, name, f"{used}\n{os.urandom(BYTES_IN_A_FILE // 2).hex()}\n")
        rules.append(f"out/passed/{name}: {name} {used}; false")
    write(bench, "Makefile", "\n".join(rules) + "\n")
    write(bench, "one-test", ONE_TEST)
    write(bench, "plain.toml", CONFIG)
    write(bench, "shardyard.toml", CONFIG + "reuse = true\naudit = 0\n")
    write(bench, ".gitignore", "/out\n/root\n/peak\n/tests.txt\n")
    (bench.scratch / "out").mkdir()
    bench.run(["sh", "-c", COMMIT])
    return libraries, benches


def next_build(bench: Bench) -> None:
    bench.env["SHARDYARD_BUILD"] = str(int(bench.env["SHARDYARD_BUILD"]) + 1)


def record(bench: Bench, tests: list[str]) -> str:
    write(bench, "tests.txt", "\n".join(tests))
    next_build(bench)
    bench.run(["shard-plan", "make"])
    costs = {"run": bench.cost(["shard-plan", "run", "--all"]), "update": bench.cost(["timing-merge", "update"])}
    return ", ".join(f"{name} {it.seconds:.1f} s in {it.megabytes:.0f} MB" for name, it in costs.items())


def main(outer: Bench, tests: int = TESTS) -> None:
    outer.env.update(SHARDYARD_LOG="error", SHARDYARD_JOB="large", SHARDYARD_BRANCH="main", SHARDYARD_BUILD="0")
    bench = outer.nested("checkout")
    bench.env["HOME"] = str(outer.nested("home").scratch)
    libraries, benches = write_project(bench, tests)
    record(bench, libraries)
    outer.note(f"the first build of {tests} tests: {record(bench, libraries + benches)}")
    inputs = len(bench.json(["shard-plan", "why", benches[-1], "--json"])["inputs"])
    least = LIBRARIES_OF_A_TEST * FILES_IN_A_DIRECTORY
    outer.target(f"a test has {inputs} inputs in the checkout", f"{least} at least", inputs >= least)
    for name in benches:
        write(bench, f"out/passed/{name}", "")
    os.sync()

    commands = {
        "git status": ["git", "status"],
        "GNU make": ["make", "--no-builtin-rules"],
        "make without reuse": ["shard-plan", "make", "--config", "plain.toml"],
        "make": ["shard-plan", "make"],
        "run": ["shard-plan", "run", "--all"],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    peaks = dict.fromkeys(commands, 0.0)
    for _ in range(5):
        for name, command in commands.items():
            if name != "run":
                next_build(bench)
            cost = bench.cost(command)
            times[name].append(cost.seconds)
            peaks[name] = max(peaks[name], cost.megabytes)
    seconds = {name: statistics.median(own) for name, own in times.items()}
    outer.note(", ".join(f"{name}: {own:.2f} s" for name, own in seconds.items()))
    peers = [seconds["git status"] + seconds[name] for name in ("make without reuse", "GNU make")]
    for name in ("make", "run"):
        ratio, to_gnu = (seconds[name] / peer for peer in peers)
        outer.target(f"{name}: {ratio:.2f} times `git status` and our `make` without reuse", "under 2", ratio < 2)
        outer.note(f"{name}: {to_gnu:.2f} times `git status` and GNU make")
        outer.target(f"{name}: {peaks[name]:.0f} MB", "under 200", peaks[name] < 200)
    report, every = bench.json(["timing-merge", "report", "--format", "json"]), tests + LIBRARIES
    outer.target(f"{report['reused']} tasks were reused", str(every), report["reused"] == every)
    for reason in report["not_reused"]:
        outer.note(f"not reused: {reason['why']}")
