"""What the queue costs with many agents and many short tests."""

from __future__ import annotations

import json
import subprocess
import time

from .measure import Bench
from .work import agent

AGENTS, TESTS, SECONDS = 64, 100_000, 0.1


def main(bench: Bench) -> None:
    bench.env.update(SHARDYARD_LOG="warn", SHARDYARD_BUILD="1")
    ids = [f"{number} {SECONDS}" for number in range(TESTS)]
    (bench.scratch / "tests.txt").write_text("\n".join(ids))
    (bench.scratch / "times.json").write_text(json.dumps(dict.fromkeys(ids, SECONDS)))
    bench.run(["shard-plan", "make", "--tests", "tests.txt", "--timings", "times.json"])
    start, command = time.perf_counter(), agent(1)
    started = [subprocess.Popen(command, cwd=bench.scratch, env=bench.env) for _ in range(AGENTS)]
    assert not any([process.wait() for process in started])
    seconds = time.perf_counter() - start

    agents = bench.json(["timing-merge", "report", "--format", "json"])["agents"]
    claims = sum(it["claims"] for it in agents)
    share = sum(it["coordination_seconds"] for it in agents) / sum(it["seconds"] for it in agents)
    bench.target(f"{AGENTS} agents, {TESTS:,} tests of {SECONDS} s: {claims:,} claims", "under 10,000", claims < 10_000)
    bench.target(f"claiming and watching take {share:.2%} of the agents' time", "under 2%", share < 0.02)
    ideal = TESTS * SECONDS / AGENTS
    bench.note(f"all in, with every start and the idle end: {seconds:.1f} s, {seconds / ideal:.3f} of an even share")
