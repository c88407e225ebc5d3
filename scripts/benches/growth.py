"""Nothing grows faster than its job: stages, waiting, builds under a root, and changing ids. It needs strace."""

from __future__ import annotations

import os
import resource
import shutil
import signal
import statistics
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator, Sequence

from .measure import Bench

# For ten times the job, with room for noise.
MOST_GROWTH = 12
ENDED, RUNNING = 5000, 10
HOLD = "touch started.$SHARDYARD_BUILD; while [ -e hold ]; do sleep 0.2; done"
STRACE = ["strace", "-fqqqy", "-ttt", "-o", "trace"]


def in_build(bench: Bench, name: str) -> Bench:
    inner = bench.nested(name)
    inner.env.update(SHARDYARD_JOB="soc", SHARDYARD_BUILD="1")
    return inner


def write_steps(bench: Bench, first: str, count: int, need: Callable[[int], int]) -> None:
    stages = [f"name = 's0'\nstep = '{first}'"]
    stages += [f"name = 's{at}'\nstep = 'true'\nneeds = ['s{need(at)}']" for at in range(1, count)]
    (bench.scratch / "shardyard.toml").write_text("".join(f"[[stage]]\n{stage}\n" for stage in stages))


def wait_until(happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not happened():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


@contextmanager
def started(bench: Bench, command: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    """A command in a process group of its own, which is stopped at the end."""
    with subprocess.Popen(command, cwd=bench.scratch, env=bench.env, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                os.killpg(process.pid, signal.SIGCONT)


@contextmanager
def holding(bench: Bench, shard: str) -> Iterator[subprocess.Popen[bytes]]:
    """A `run` of a shard whose command is HOLD, once that has begun."""
    (bench.scratch / "hold").touch()
    with started(bench, ["shard-plan", "run", shard]) as process:
        wait_until((bench.scratch / f"started.{bench.env['SHARDYARD_BUILD']}").exists)
        yield process


def cpu_seconds(bench: Bench, command: Sequence[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    bench.run(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def chained_stages(bench: Bench) -> None:
    for action, sizes, rounds in [("work", (20, 200), 3), ("check", (100, 1000), 7), ("make", (100, 1000), 7)]:
        medians = []
        for size in sizes:
            chain, times = in_build(bench, f"{action}-{size}"), []
            write_steps(chain, "true", size, lambda at: at - 1)
            for build in range(rounds):
                chain.env["SHARDYARD_BUILD"] = str(build)
                if action == "work":
                    chain.run(["shard-plan", "make"])
                times.append(cpu_seconds(chain, ["shard-plan", action]))
            medians.append(statistics.median(times))
        few, many = medians
        figure = f"{action} on {sizes[0]}, then {sizes[1]:,} chained stages: {few:.3f} s, then {many:.3f} s of CPU"
        bench.target(f"{figure}, {many / few:.1f} times", "about 10", many / few <= MOST_GROWTH)


def idle_agent(bench: Bench) -> None:
    settling, seconds = 2, 6
    needs: dict[str, Callable[[int], int]] = {"side by side": lambda _: 0, "in a chain": lambda at: at - 1}
    for shape, need in needs.items():
        idle = in_build(bench, shape)
        write_steps(idle, HOLD, 201, need)
        idle.run(["shard-plan", "make"])
        with holding(idle, "s0"), started(idle, [*STRACE, "shard-plan", "work"]) as agent:
            time.sleep(settling + seconds + 1)
            assert agent.poll() is None
        lines = (idle.scratch / "trace").read_text().splitlines()
        start = float(lines[0].split()[1]) + settling
        on_root = [float(line.split()[1]) for line in lines if idle.env["SHARDYARD_ROOT"] in line]
        rate = sum(start <= moment < start + seconds for moment in on_root) / seconds
        figure = f"an idle agent, while 200 stages wait {shape} for one need: {rate:.0f} calls a second on the root"
        bench.target(figure, "under 100", 0 < rate < 100)


def resolve(bench: Bench) -> None:
    bench, calls = in_build(bench, "resolve"), []
    for builds in (range(500), range(500, 5000)):
        for build in builds:
            zips = bench.scratch / f"root/artifacts/ci_runs/soc/{build}/zips/default"
            zips.mkdir(parents=True)
            (zips / "A.zip").write_text("zip")
            (zips / "A.zip.READY").touch()
        bench.run([*STRACE, "bitstream-handoff", "resolve", "--board", "A"])
        calls.append(len((bench.scratch / "trace").read_text().splitlines()))
    figure = f"resolve among 500, then 5,000 builds: {calls[0]}, then {calls[1]} system calls"
    bench.target(figure, "under 500 more, for the longer listing", calls[1] < calls[0] + 500)


def changing_ids(bench: Bench) -> None:
    bench, known = in_build(bench, "history"), []
    tests, new, kept_for = 1000, 200, 50
    for update in range(300):
        cases = "".join(f'<testcase name="t{update * new + at}" time="1"/>' for at in range(tests))
        (bench.scratch / "report.xml").write_text(f"<testsuite>{cases}</testsuite>")
        bench.run(["timing-merge", "update", "--timings", "times.json", "report.xml"])
        if update + 1 in (100, 300):
            known.append(len(bench.json(["timing-merge", "show", "--json", "--timings", "times.json"])))
    right = tests + new * (kept_for - 1)
    figure = f"1,000 tests, a fifth new in each update: {known[0]:,} ids after 100 updates, {known[1]:,} after 300"
    bench.target(figure, f"{right:,}", known == [right, right])


def killed_run(bench: Bench) -> None:
    """A stopped process shows nothing but its silence, as one does that died on another machine."""
    lease = 1
    for name, how in [("kill -9", signal.SIGKILL), ("SIGSTOP", signal.SIGSTOP)]:
        one = in_build(bench, name)
        one.env["SHARDYARD_LEASE"] = str(lease)
        write_steps(one, HOLD, 1, lambda at: at)
        one.run(["shard-plan", "make"])
        with holding(one, "s0") as run:
            alive = one.json(["timing-merge", "status", "--json"])["builds"][0]["shards"][0]
            run.send_signal(how)
            time.sleep(3 * lease)
            dead = one.json(["timing-merge", "status", "--json"])["builds"][0]["shards"][0]
        figure = f"{name} of a run; three leases later it {dead['why']}"
        bench.target(figure, "shown as dead", dead["dead"] and not alive["dead"] and dead["why"] != alive["why"])


def status(bench: Bench, how: Sequence[str]) -> None:
    """The ended builds are copies of one, made of hard links, so the first `status` knows nothing of them."""
    bench.env["SHARDYARD_BUILD"] = "0"
    (bench.scratch / "tests.txt").write_text("\n".join(f"tests/test_soc.py::test_{at}" for at in range(20)))
    make = ["shard-plan", "make", "--tests", "tests.txt", "--runner", "each", "--shards", "2", "--command"]
    bench.run([*make, "true"])
    bench.run(["shard-plan", *how])
    job = bench.scratch / "root/builds/soc"
    for build in range(1, ENDED):
        shutil.copytree(job / "0", job / str(build), copy_function=os.link, ignore=shutil.ignore_patterns(".locks"))
    with ExitStack() as runs:
        for build in range(ENDED, ENDED + RUNNING):
            bench.env["SHARDYARD_BUILD"] = str(build)
            bench.run([*make, HOLD])
            runs.enter_context(holding(bench, "tests-1"))
        command, memory = ["timing-merge", "status"], Path(bench.env["SHARDYARD_ROOT"], "ended-builds.json")
        [first] = bench.race([command], rounds=3, before=lambda: memory.unlink(missing_ok=True))
        [later] = bench.race([command], rounds=3)
        assert len(bench.json([*command, "--json"])["builds"]) == RUNNING
    figure = f"status, {ENDED:,} builds ended by {how[0]} and {RUNNING} running"
    bench.target(f"{figure}: {first:.2f} s the first time, then {later:.2f} s", "under 1 s", max(first, later) < 1)


def main(bench: Bench) -> None:
    bench.env["SHARDYARD_LOG"] = "error"
    for measure in (chained_stages, idle_agent, resolve, changing_ids, killed_run):
        measure(bench)
    for how in (["run", "--all"], ["work"]):
        status(in_build(bench, f"status-{how[0]}"), how)
