"""What it costs to hold a test's output against patterns."""

from __future__ import annotations

import json

from .measure import Bench

BYTES = 10**9
LINE = "UVM_INFO tb/scoreboard.sv(118) @ 104250 ns: uvm_test_top.env.scoreboard [MATCH] read 0x1f40 as expected"
FAIL = ["^UVM_(ERROR|FATAL) [^:]", r"^\*\* (Error|Fatal)", r"(?i)\bmismatch at \d+", "Assertion .* failed"]
PASS = ["^TEST PASSED$"]


def main(bench: Bench) -> None:
    bench.env.update(SHARDYARD_LOG="warn", SHARDYARD_BUILD="1")
    prints = f"(yes '{LINE}' || true) | head -c {BYTES}; echo; echo TEST PASSED"
    (bench.scratch / "shardyard.toml").write_text(
        f"runner = 'each'\ncollect = 'echo loud'\ncommand = {json.dumps(prints)}\n[[stage]]\nname = 'sim'\n"
        f"fail_patterns = {json.dumps(FAIL)}\npass_patterns = {json.dumps(PASS)}\n"
    )
    bench.run(["shard-plan", "make", "--shards", "1"])
    ours = bench.cost(["shard-plan", "run", "--all"])
    (bench.scratch / "patterns").write_text("\n".join(FAIL + PASS).replace("(?i)", "").replace(r"\d", "[0-9]"))
    grep = bench.run(["sh", "-c", f"({prints}) | grep -E -f patterns >matched"])
    figure = f"a test that prints {BYTES / 1e9:g} GB under five patterns: {ours.megabytes:.1f} MB"
    bench.target(figure, "under 50 MB", ours.megabytes < 50)
    bench.note(f"it takes {ours.seconds:.1f} s, {ours.seconds / grep:.1f} times as long as through grep -E")
