"""Each program's size and start-up time; and those of the static ones, once scripts/dist has built them."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .measure import Bench

PROGRAMS = sorted(path.name for path in (Path(__file__).parents[2] / "bins").iterdir())
TOTAL_AIM_BYTES = 15_000_000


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
    total = sum((built / name).stat().st_size for name in PROGRAMS)
    bench.target(f"all eight: {total / 1000:,.0f} KB", f"under {TOTAL_AIM_BYTES // 1000:,} KB", total < TOTAL_AIM_BYTES)
