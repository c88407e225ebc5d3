"""What the daemon knows."""

from __future__ import annotations

import pwd
import subprocess
import time
from dataclasses import dataclass, field

HOST = "node1"
QUEUES = ("normal", "short", "long")


@dataclass
class Request:
    program: str
    args: list[str]
    env: dict[str, str]
    cwd: str
    umask: int
    uid: int
    stdin: str | None

    @property
    def user(self) -> str:
        try:
            return pwd.getpwuid(self.uid).pw_name
        except KeyError:
            return str(self.uid)


@dataclass
class Reply:
    stdout: str = ""
    stderr: str = ""
    status: int = 0
    #: Printed at once. The rest waits for as long as the file `held_by` exists.
    waiting: str = ""
    held_by: str = ""
    wants_stdin: bool = False


class Refusal(Exception):
    """Ends a command with a line on stderr."""

    def __init__(self, words: str, status: int = 255) -> None:
        super().__init__(words)
        self.reply = Reply(stderr=f"{words}\n", status=status)


@dataclass
class Settings:
    """Each is described in the README."""

    flavour: str = "volclava"
    slots: int = 16
    kill_interval: float = 10.0
    clean_period: float = 3600.0
    minute: float = 60.0
    next_id: int = 1
    esub: str = ""
    name_prefix: str = ""
    max_pend_jobs: int = 1_000_000
    reserve_per_task: str = "N"
    pre_exec: str = ""
    post_exec: str = ""
    requeue_exit: int = -1
    admin: str = "root"
    #: Shell text before the job's command, as a queue's JOB_STARTER.
    starter: str = ""


@dataclass
class Job:
    id: int
    name: str
    command: str
    options: dict[str, str]
    request: Request
    state: str = "PEND"
    #: Which of its commands runs, and which are still to come.
    step: str = ""
    steps: list[tuple[str, str]] = field(default_factory=list)
    process: subprocess.Popen[bytes] | None = None
    started: float = 0.0
    ended: float = 0.0
    not_before: float = 0.0
    pending_reason: str = ""
    exit_reason: str = ""
    #: As `Popen.returncode`: negative for a signal.
    code: int | None = None
    signals: list[tuple[float, int]] = field(default_factory=list)
    #: Only `bkill -r` ends it.
    stuck: bool = False
    requeue: bool = False
    #: Until then it shows as EXIT, although it has been requeued.
    seems_over_until: float = 0.0
    forgotten: bool = False
    events: list[str] = field(default_factory=list)

    @property
    def is_over(self) -> bool:
        return self.state in ("DONE", "EXIT")

    @property
    def shown_state(self) -> str:
        return "EXIT" if time.monotonic() < self.seems_over_until else self.state

    @property
    def queue(self) -> str:
        return self.options.get("q", QUEUES[0])

    def log(self, event: str) -> None:
        self.events.append(f"{time.strftime('%a %b %d %H:%M:%S')}: {event}")
