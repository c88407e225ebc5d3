"""Each program's size and start-up time; and those of the static ones, once scripts/dist has built them."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .measure import Bench

PROGRAMS = sorted(path.name for path in (Path(__file__).parents[2] / "bins").iterdir())
TOTAL_AIM_BYTES = 17_000_000
# `shard-plan` and `timing-merge` count only towards the total.
AIM_BYTES = {
    "bitstream-handoff": 1_800_000,
    "cache-fetch": 1_800_000,
    "lsf-submit": 1_800_000,
    "nfs-lock": 1_800_000,
    "orphan-reaper": 1_800_000,
    "prune": 1_300_000,
}


def check_size(bench: Bench, what: str, size: int, aim: int) -> None:
    bench.target(f"{what}: {size / 1000:,.0f} KB", f"under {aim // 1000:,} KB", size < aim)


def main(bench: Bench) -> None:
    built = Path(os.environ["SHARDYARD_BIN"]).resolve()
    static = next(built.parent.glob("*-linux-*/release"), None)
    if not static:
        print("NOT MEASURED: run scripts/dist first, for the static programs")
    true = shutil.which("true") or "true"
    for name in PROGRAMS:
        copies = [built / name, *([static / name] if static else [])]
        idle, *starts = bench.race([[str(copy), "--version"] for copy in [true, *copies]], rounds=300)
        sizes = [copy.stat().st_size for copy in copies]
        figures = [
            f"{size / 1000:.0f} KB, starts in {start * 1000:.2f} ms, {start / idle:.2f} times true's"
            for size, start in zip(sizes, starts)
        ]
        bench.note(f"{name}: {figures[0]}")
        for figure in figures[1:]:
            bench.note(f"static: {figure}")
    for name, aim in AIM_BYTES.items():
        check_size(bench, name, (built / name).stat().st_size, aim)
    check_size(bench, "all eight", sum((built / name).stat().st_size for name in PROGRAMS), TOTAL_AIM_BYTES)
