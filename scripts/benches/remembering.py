"""`cache-fetch run`: a large hit against `get`, a miss against the bare tools, a small hit beside ccache's."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import time

from .measure import Bench
from .watching import DESIGN

MEGABYTES, FILES, MULTIPLIERS = 1024, 4, 2
RUN = ["cache-fetch", "run", "--"]
PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) { return printf("%zu\\n", strlen(words[count - 1])) < 0; }
"""


def checkout(bench: Bench, name: str) -> Bench:
    """A git repository, with its root and home outside it."""
    inner = bench.nested(name)
    (inner.scratch / "root").rmdir()
    inner.env.update(bench.env, HOME=str(bench.scratch / "home"))
    inner.run(["git", "init", "-q"])
    inner.run(["git", "-c", "user.name=a", "-c", "user.email=a@example", "commit", "-qm", "A", "--allow-empty"])
    return inner


def require_hit(bench: Bench, command: list[str]) -> None:
    """Running it, or giving up on it, might well be faster."""
    why = ["cache-fetch", "run", "--why", "--", *command]
    said = subprocess.run(why, cwd=bench.scratch, env=bench.env, capture_output=True, text=True, check=False)
    if said.returncode:
        raise RuntimeError(f"{shlex.join(command)} is not remembered: {said.stdout}{said.stderr}")


def rounds(full: int, size: float) -> int:
    return max(1, int(full * size))


def large_hit(bench: Bench, size: float) -> None:
    each = max(1, int(MEGABYTES * size) // FILES)
    make = ["sh", "-ec", f"mkdir out; for n in $(seq {FILES}); do head -c {each}M /dev/urandom >out/$n; done"]
    bench.run([*RUN, *make])
    bench.run(["cache-fetch", "put", "out", "out"])

    def clear() -> None:
        shutil.rmtree(bench.scratch / "out")

    hit, get = bench.race([[*RUN, *make], ["cache-fetch", "get", "out", "out"]], rounds(3, size), before=clear)
    clear()
    require_hit(bench, make)
    figure = f"a hit with {each * FILES} MB of outputs: {hit:.2f} s, {hit / get:.2f} times the {get:.2f} s of get"
    bench.target(figure, "1.2 at most", hit <= 1.2 * get)


def miss(bench: Bench, size: float) -> None:
    synthesis = ["yosys", "-q", "-p", "read_verilog -sv top.v; synth_ice40 -top top -json top.json"]
    routing = ["nextpnr-ice40", "-q", "--hx8k", "--package", "ct256", "--json", "top.json", "--asc", "top.asc"]
    routing += ["--pcf-allow-unconstrained", "--timing-allow-fail"]
    (bench.scratch / "top.v").write_text(DESIGN.replace("STAGES", str(max(1, int(MULTIPLIERS * size)))))

    def forget() -> None:
        bench.env["ROUND"] = str(time.time_ns())

    for name, tool in (("Yosys", synthesis), ("nextpnr", routing)):
        quietly = ["sh", "-c", 'exec "$@" 2>&1', "sh"]
        bench.run([*quietly, *RUN, *tool])
        bare, ours = bench.race([[*quietly, *tool], [*quietly, *RUN, *tool]], rounds(5, size), before=forget)
        require_hit(bench, tool)
        figure = f"a miss of {name}: {ours:.2f} s, {ours / bare:.2f} times the bare {bare:.2f} s"
        bench.target(figure, "1.10 at most", ours <= 1.10 * bare)


def small_hit(bench: Bench, size: float) -> None:
    source, compiler = bench.scratch / "main.c", ["gcc", "-O2", "-c", "main.c"]
    source.write_text(PROGRAM)
    # ccache takes no file for settled that has only just changed.
    time.sleep(2)
    sides = [[*RUN, *compiler], ["ccache", *compiler], compiler]

    def clear() -> None:
        (bench.scratch / "main.o").unlink(missing_ok=True)

    bench.race(sides, 1, before=clear)
    count = rounds(100, size)
    ours, peer, bare = bench.race(sides, count, before=clear)
    clear()
    require_hit(bench, compiler)
    counters = subprocess.check_output(["ccache", "--print-stats"], env=bench.env, text=True)
    if f"direct_cache_hit\t{count}" not in counters.splitlines():
        raise RuntimeError(f"ccache did not hit each time:\n{counters}")
    bench.note(f"a hit on one C file: {ours * 1000:.1f} ms; ccache's {peer * 1000:.1f} ms; gcc {bare * 1000:.1f} ms")


def main(bench: Bench, size: float = 1) -> None:
    bench.note(f"load average at the start: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    bench.env["SHARDYARD_LOG"] = "warn"
    (bench.scratch / "home").mkdir()
    for part in (small_hit, miss, large_hit):
        part(checkout(bench, part.__name__), size)
