"""Checks shardyard's promises across real NFS clients. It works in new directories below --dir, and removes them.

Each COMMAND is shell text, to which the arguments shown are appended. Clients count from 1. A check that needs a
COMMAND which was not given is reported as not tested. Exits 1 if a check fails.
"""

from __future__ import annotations

import argparse
import importlib
import sys
import time
from pathlib import Path
from typing import Callable

from .cluster import Cluster, Failed, Skipped

CONTROLS = {
    "cut": "COMMAND N drops all of client N's NFS traffic; --on must still work",
    "heal": "COMMAND N undoes that",
    "crash": "COMMAND N pulls client N's plug",
    "boot": "COMMAND N starts it again, and returns once --on works",
    "restart-server": "COMMAND restarts the NFS server",
    "shift-clock": "COMMAND N SECONDS moves client N's wall clock; SECONDS may be negative",
}


def all_checks() -> dict[str, Callable[[Cluster], object]]:
    checks = {}
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        for name, check in vars(importlib.import_module(f"nfs_checks.{path.stem}")).items():
            if name.startswith("check_"):
                checks[f"{path.stem}.{name[len('check_') :]}"] = check
    return checks


def main() -> int:
    parser = argparse.ArgumentParser("scripts/test-nfs", description=__doc__)
    parser.add_argument("--on", metavar="COMMAND", help="COMMAND N TEXT runs shell text on client N, with live output")
    parser.add_argument("--dir", help="a writable directory on the mount, at the same path on every client")
    parser.add_argument("--bin", help="where the clients find the programs (default: on their PATH)")
    parser.add_argument("--clients", type=int, default=3, help="how many there are, at least 3 (default: 3)")
    for name, meaning in CONTROLS.items():
        parser.add_argument(f"--{name}", dest=name, metavar="COMMAND", help=meaning)
    parser.add_argument("--list", action="store_true", help="print the checks' names")
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="run those whose names start with this")
    options = parser.parse_args()

    checks = all_checks()
    for prefix in options.checks:
        if not any(name.startswith(prefix) for name in checks):
            parser.error(f"no check starts with {prefix!r}: see --list")
    names = [name for name in checks if name.startswith(tuple(options.checks or [""]))]
    if options.list:
        print("\n".join(names))
        return 0
    if not options.on or not options.dir or options.clients < 3:
        parser.error("give --on and --dir, and at least 3 clients")
    controls = {name: vars(options)[name] for name in CONTROLS if vars(options)[name]}

    failed = skipped = 0
    for name in names:
        start = time.monotonic()
        try:
            with Cluster(options.on, options.clients, options.dir, options.bin, controls) as nfs:
                verdict, detail = "ok", checks[name](nfs)
        except Skipped as why:
            verdict, detail, skipped = "NOT TESTED", why, skipped + 1
        except Failed as why:
            verdict, detail, failed = "FAILED", why, failed + 1
        print(f"{verdict:10} {name} ({time.monotonic() - start:.0f} s){f': {detail}' if detail else ''}", flush=True)
    print(f"{len(names) - failed - skipped} passed, {failed} failed, {skipped} not tested")
    return 1 if failed else 0


sys.exit(main())
