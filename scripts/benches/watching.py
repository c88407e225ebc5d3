"""The processor time that watching adds to real tools, against `strace` stopping at the same calls.

Each side is a `shard-plan run` of one test, from a clean directory. Ours includes the watcher and its digests.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import resource
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path

from .measure import Bench

PROJECT = Path(__file__).parents[2]
PR_SET_CHILD_SUBREAPER = 36
CYCLES, MULTIPLIERS = 30_000, 2
DESIGN = """
module top(input clk, input [15:0] in, output [15:0] out);
  wire [15:0] chain[0:STAGES];
  assign chain[0] = in, out = chain[STAGES];
  for (genvar at = 0; at < STAGES; at = at + 1) begin : stages
    reg [15:0] sum;
    always @(posedge clk) sum <= sum * chain[at] + 1;
    assign chain[at + 1] = sum;
  end
endmodule
"""


@dataclass
class Work:
    name: str
    command: str
    rounds: int
    most: float | None
    cycles: int = 100


def strace() -> str:
    """It cannot choose by arguments, so it also stops where our filter does not: at `fstat` by `newfstatat`, mostly."""
    table = (PROJECT / "libs/sys/src/watch/table.rs").read_text()
    calls = re.findall(r"\brow(?:_when)?\(\s*(?:libc::SYS_)?(\w+),", table)
    if "openat" not in calls:
        raise RuntimeError("the table of watched calls has another form")
    return f"strace -f --seccomp-bpf -qq -o /dev/null -e 'trace={','.join('?' + call.lower() for call in calls)}'"


def processor_seconds(bench: Bench, command: list[str]) -> float:
    """Of `command` and all that it starts. A watcher is detached, so we adopt orphans and wait for them."""

    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    prctl, before = ctypes.CDLL(None).prctl, so_far()
    if prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise RuntimeError("cannot adopt orphans")
    try:
        bench.run(command)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    return so_far() - before


def build(bench: Bench, command: str, reuse: bool) -> float:
    """The processor time of its `run`."""
    top = f"runner = 'each'\ncollect = 'echo it'\ncommand = {json.dumps(command)}\n"
    stage = "[[stage]]\nname = 'it'\n" + ("reuse = true\naudit = 0\n" if reuse else "")
    (bench.scratch / "shardyard.toml").write_text(top + stage)
    shutil.rmtree(bench.scratch / "out", ignore_errors=True)
    bench.env["SHARDYARD_BUILD"] = str(int(bench.env.get("SHARDYARD_BUILD", "0")) + 1)
    bench.run(["shard-plan", "make"])
    return processor_seconds(bench, ["shard-plan", "run", "--all"])


def warm_up(bench: Bench, work: Work) -> None:
    """Fills the page cache and the host's memory of digests. The pass must be reused, since giving up is cheap."""
    build(bench, work.command, reuse=True)
    bench.run(["timing-merge", "update"])
    build(bench, work.command, reuse=True)
    if bench.json(["timing-merge", "report", "--format", "json"])["reused"] != 1:
        raise RuntimeError(f"{work.name} was not reused: {bench.json(['shard-plan', 'why', 'it', '--json'])}")
    # No later build has these inputs, or records its own.
    bench.env["IS_WARM"] = "yes"


def compare(bench: Bench, work: Work, size: float) -> None:
    inner = bench.nested(re.sub(r"\W+", "-", work.name))
    shutil.copytree(PROJECT / "tests/examples/cocotb", inner.scratch, dirs_exist_ok=True)
    simulation = inner.scratch / "tests/bench_accumulator.py"
    simulation.write_text(simulation.read_text().replace("range(100)", f"range({int(work.cycles * size)})"))
    (inner.scratch / "top.v").write_text(DESIGN.replace("STAGES", str(max(1, int(MULTIPLIERS * size)))))
    inner.env["HOME"] = str(bench.scratch / "home")

    sides = [(work.command, False), (work.command, True), (f"{strace()} {work.command}", False)]
    warm_up(inner, work)
    times: list[list[float]] = [[] for _ in sides]
    for turn in range(max(1, int(work.rounds * size))):
        for side in ((turn + offset) % len(sides) for offset in range(len(sides))):
            times[side].append(build(inner, *sides[side]))
    ours, peer = (statistics.median(it / bare for it, bare in zip(own, times[0])) for own in times[1:])

    spread = f"{statistics.median(times[0]):.2f} s bare ({min(times[0]):.2f} to {max(times[0]):.2f})"
    figure = f"{work.name}, {spread}: {ours:.3f} times that watched"
    if work.most:
        bench.target(figure, f"{work.most:.2f} at most", ours <= work.most)
    else:
        bench.note(figure)
    bench.target(f"{work.name}: {peer:.3f} times under strace", "more than ours", ours < peer)


def main(bench: Bench, size: float = 1) -> None:
    bench.env.update(SHARDYARD_LOG="error", SHARDYARD_JOB="watching", SHARDYARD_BRANCH="main", OBJCACHE="")
    (bench.scratch / "home").mkdir()
    works = [
        Work("Verilator's build", "verilator --cc --exe --main --build -Wno-fatal --Mdir out top.v", 3, 1.10),
        Work("Yosys", "yosys -q -p 'read_verilog -sv top.v; synth_ice40 -top top'", 5, 1.03),
    ]
    python = bench.setting("SHARDYARD_TEST_HDL_PYTHON", "a Python that has cocotb and cocotb-test")
    if python:
        cocotb = f"'{python}' -m pytest -q --basetemp out -k test_accumulator"
        works.append(Work("cocotb with Icarus", cocotb, 5, 1.10, CYCLES))
        works.append(Work("cocotb, little but its start", cocotb, 3, None))
    for work in works:
        compare(bench, work, size)
