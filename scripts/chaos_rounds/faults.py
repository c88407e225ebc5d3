"""What goes wrong, and when."""

from __future__ import annotations

import contextlib
import json
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Callable, Iterator

from .pipeline import Build
from .site import Process

# About `Build.progress` at the end of a clean build.
EVENTS = 58
# Each takes the build, dice, and a call that returns when a lasting fault should lift. It says whether it struck.
Fault = Callable[[Build, random.Random, Callable[[], object]], bool]


def kill_a_process(build: Build, dice: random.Random, _: object) -> bool:
    everyone = build.site.processes()
    victims = dice.sample(everyone, min(len(everyone), dice.choice([1, 1, 2, 4])))
    for victim in victims:
        number = dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
        victim.signal(number)
        build.site.log(f"{number.name} to {victim}")
    return bool(victims)


def fill_the_disk(build: Build, _: object, last: Callable[[], object]) -> bool:
    filler = build.site.disk / f"filler.{threading.get_ident()}"
    with contextlib.suppress(OSError), open(filler, "wb", buffering=0) as file:
        while file.write(bytes(1 << 20)):
            pass
    last()
    filler.unlink()
    return True


def hide_the_root(build: Build, _: object, last: Callable[[], object]) -> bool:
    hidden = build.site.root.rename(build.site.disk / "hidden")
    last()
    # A program that made the root anew makes this fail.
    hidden.rename(build.site.root)
    return True


def hang_bjobs(build: Build, dice: random.Random, last: Callable[[], object]) -> bool:
    build.site.lsf(f"fault bjobs {dice.choice(['hang', 'hang', 'down', 'garbage'])}")
    last()
    build.site.lsf("fault bjobs none")
    return True


def fail_bsub(build: Build, dice: random.Random, last: Callable[[], object]) -> bool:
    build.site.lsf(f"fault bsub {dice.choice(['ghost', 'down', 'mute'])} 2")
    last()
    build.site.lsf("fault bsub none")
    return True


def lose_a_host(build: Build, dice: random.Random, _: object) -> bool:
    for _ in range(10):
        running = [job["id"] for job in json.loads(build.site.lsf("show"))["jobs"] if job["state"] == "RUN"]
        if running:
            build.site.lsf(f"job {dice.choice(running)} {dice.choice(['crash', 'rerun', 'requeue'])}")
            return True
        time.sleep(0.1)
    return False


def _on_agents(build: Build, only: str) -> list[Process]:
    found = [it for it in build.site.processes() if not it.is_cron and not it.is_on_cluster]
    guardians = [f"syguard:{it.pid}" for it in found if it.command.startswith(only)]
    return [it for it in found if it.command.startswith(only) or it.command.strip() in guardians]


def _abort(build: Build, number: int, has_controller: bool, only: str = "") -> bool:
    """A step that has not started yet, or has not reached the program `only`, is missed and goes on."""
    build.is_aborted, build.has_controller, build.is_green = True, has_controller, False
    victims: dict[int, Process] = {}
    while True:
        found = [it for it in _on_agents(build, only) if it.pid not in victims]
        victims.update({it.pid: it for it in found})
        if not found or number != signal.SIGKILL:
            break
        # Stopped first, so that none outlives another for long enough to react, or starts a child unseen.
        for victim in found:
            victim.signal(signal.SIGSTOP)
    for victim in victims.values():
        if victim.step_ended and not only:
            victim.step_ended.touch()
        victim.signal(number)
    return bool(victims)


def abort_the_build(build: Build, *_: object) -> bool:
    return _abort(build, signal.SIGTERM, has_controller=True)


def kill_the_agents(build: Build, *_: object) -> bool:
    return _abort(build, signal.SIGKILL, has_controller=False)


def kill_shard_plan_and_its_guardians(build: Build, *_: object) -> bool:
    return _abort(build, signal.SIGKILL, has_controller=False, only="shard-plan ")


def cancel_the_build(build: Build, *_: object) -> bool:
    return build.ask("shard-plan cancel --reason chaos", "operator").status == 0


WEIGHTS: dict[Fault, int] = {
    kill_a_process: 6,
    fill_the_disk: 4,
    hide_the_root: 4,
    hang_bjobs: 2,
    fail_bsub: 1,
    lose_a_host: 2,
    abort_the_build: 2,
    kill_the_agents: 2,
    kill_shard_plan_and_its_guardians: 2,
    cancel_the_build: 1,
}


@dataclass
class Strike:
    fault: Fault
    event: int
    delay: float
    lasts: float
    dice: random.Random
    has_landed: bool = False

    @property
    def kind(self) -> str:
        return self.fault.__name__.replace("_", " ")

    def __str__(self) -> str:
        return f"{self.kind} {self.delay} s after event {self.event}, for {self.lasts} s"

    def play(self, build: Build, is_over: threading.Event) -> None:
        while build.progress() < self.event:
            if is_over.wait(0.01):
                return
        if not is_over.wait(self.delay):
            build.site.log(f"fault: {self.kind}")
            self.has_landed = self.fault(build, self.dice, lambda: is_over.wait(self.lasts))
            build.site.log(f"end of the fault: {self.kind}")


def draw(dice: random.Random) -> list[Strike]:
    """One fault, or two of different kinds at about the same time."""
    faults = dict.fromkeys(dice.choices(list(WEIGHTS), list(WEIGHTS.values()), k=dice.choice([1, 1, 2])))
    event = dice.randrange(EVENTS)
    return [
        Strike(
            fault,
            event + dice.randrange(3),
            dice.choice([0, 0.005, 0.02, 0.1, 0.3]),
            dice.choice([0.05, 0.3, 1, 4]),
            random.Random(dice.random()),
        )
        for fault in faults
    ]


@contextlib.contextmanager
def striking(build: Build, strikes: list[Strike]) -> Iterator[None]:
    """Every fault has lifted when this ends."""
    is_over = threading.Event()
    with ThreadPoolExecutor(len(strikes)) as pool:
        played = [pool.submit(strike.play, build, is_over) for strike in strikes]
        try:
            yield
        finally:
            is_over.set()
    for strike in played:
        strike.result()
