"""Timing whole processes, and holding figures against their targets."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Sequence


@dataclass
class Cost:
    seconds: float
    megabytes: float


class Bench:
    """One benchmark's scratch directory, with a root of its own, and its verdict."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.missed = 0
        (scratch / "root").mkdir()
        self.env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        self.env.update(SHARDYARD_ROOT=str(scratch / "root"), USUAL_GC="1")

    def nested(self, name: str) -> Bench:
        """One with a scratch directory and a root of its own, for work that goes on beside ours."""
        (self.scratch / name).mkdir()
        inner = Bench(self.scratch / name)
        inner.env = {**self.env, **inner.env}
        return inner

    def run(self, command: Sequence[str | Path]) -> float:
        """The seconds that one run of `command` takes, in the scratch directory. It must succeed."""
        start = time.perf_counter()
        subprocess.run(command, cwd=self.scratch, env=self.env, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    def json(self, command: Sequence[str | Path]) -> Any:
        """What `command` prints."""
        return json.loads(subprocess.check_output(command, cwd=self.scratch, env=self.env))

    def cost(self, command: Sequence[str | Path]) -> Cost:
        """As `run`, with the peak memory. GNU time starts it, since a child of ours would inherit our own peak."""
        peak = self.scratch / "peak"
        seconds = self.run(["time", "-f", "%M", "-o", peak, *command])
        return Cost(seconds, int(peak.read_text()) / 1024)

    def race(
        self, commands: Sequence[Sequence[str | Path]], rounds: int, before: Callable[[], object] = lambda: None
    ) -> list[float]:
        """Each command's median seconds. They take turns, so that a busy spell slows all alike."""
        times: list[list[float]] = [[] for _ in commands]
        for _ in range(rounds):
            for own, command in zip(times, commands):
                before()
                own.append(self.run(command))
        return [statistics.median(own) for own in times]

    def target(self, figure: str, target: str, met: bool) -> None:
        print(f"{'ok    ' if met else 'MISSED'} {figure} (target: {target})", flush=True)
        self.missed += not met

    def note(self, figure: str) -> None:
        print(f"       {figure}", flush=True)

    def setting(self, name: str, meaning: str) -> str | None:
        """A variable that part of a benchmark needs. Its absence is said."""
        if not os.environ.get(name):
            print(f"NOT MEASURED: set {name} to {meaning}", flush=True)
        return os.environ.get(name) or None
