"""Runs the named benchmarks, or all of them."""

from __future__ import annotations

import importlib
import os
import sys
import tempfile
from pathlib import Path

from .measure import Bench


def main() -> int:
    known = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem != "measure")
    names = sys.argv[1:] or known
    if set(names) - set(known):
        print(f"usage: scripts/bench [{' | '.join(known)}]...", file=sys.stderr)
        return 64
    os.environ["PATH"] = f"{Path(os.environ['SHARDYARD_BIN']).resolve()}:{os.environ['PATH']}"
    missed = 0
    for name in names:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="shardyard-bench-") as scratch:
            bench = Bench(Path(scratch))
            importlib.import_module(f"benches.{name}").main(bench)
            missed += bench.missed
    return 1 if missed else 0


sys.exit(main())
