"""Several NFS clients, reached through the operator's own commands. Every time is read on this machine's clock."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
import uuid
from typing import Callable, Iterator, Mapping

# It only bounds a failing check, so it is generous.
DEADLINE = 600.0


class Failed(Exception):
    """A promise was broken."""


class Skipped(Exception):
    """The operator gave no command for something that the check needs."""


def wait_until(what: str, happened: Callable[[], object], seconds: float = DEADLINE) -> None:
    end = time.monotonic() + seconds
    while not happened():
        if time.monotonic() > end:
            raise Failed(f"gave up after {seconds:.0f} s of waiting until {what}")
        time.sleep(0.05)


class Job:
    """Shell text that runs on a client. Its output does not travel by NFS, so it arrives during an outage too."""

    def __init__(self, words: list[str], shown: str) -> None:
        self.shown = shown
        # Each line of stdout, and when it arrived.
        self.lines: list[tuple[float, str]] = []
        self._stderr = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=self._stderr, start_new_session=True
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self.lines.append((time.monotonic(), line.decode(errors="replace").rstrip("\r\n")))

    @property
    def stdout(self) -> str:
        return "".join(f"{line}\n" for _, line in self.lines)

    @property
    def stderr(self) -> str:
        return os.pread(self._stderr.fileno(), 1 << 20, 0).decode(errors="replace")

    def has_ended(self) -> bool:
        return self._process.poll() is not None and not self._reader.is_alive()

    def times(self, text: str) -> list[float]:
        """When each line that holds `text` arrived."""
        return [at for at, line in self.lines if text in line]

    def wait_for(self, text: str, seconds: float = DEADLINE) -> float:
        """Waits for a line of stdout that holds `text`, and gives the time at which it arrived."""
        wait_until(f"{self.shown} prints {text!r}", lambda: self.times(text) or self.has_ended(), seconds)
        if not self.times(text):
            raise Failed(f"{self.shown} ended without printing {text!r}:\n{self.stdout}{self.stderr}")
        return self.times(text)[0]

    def wait(self, expect: int | None = 0, seconds: float = DEADLINE) -> int:
        """Waits for the end, and gives the exit status, which must be `expect` unless that is None."""
        wait_until(f"{self.shown} ends", self.has_ended, seconds)
        status = self._process.returncode
        if expect is not None and status != expect:
            raise Failed(f"{self.shown} exited {status}, not {expect}:\n{self.stdout}{self.stderr}")
        return status

    def abandon(self) -> None:
        """Ends our side of the connection only, so a check's commands must end by themselves."""
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Cluster:
    """Commands run in `self.dir`, a new shared directory, with the programs on PATH and SHARDYARD_ROOT below it."""

    def __init__(self, on: str, clients: int, mount: str, programs: str | None, controls: Mapping[str, str]) -> None:
        self.clients = list(range(1, clients + 1))
        self.dir = f"{mount}/shardyard-check-{uuid.uuid4().hex[:12]}"
        self.root = f"{self.dir}/root"
        self._on, self._programs, self._controls = on, programs, controls
        self._jobs: list[Job] = []

    def __enter__(self) -> Cluster:
        self._start(1, f"mkdir {shlex.quote(self.dir)} {shlex.quote(self.root)}", "mkdir").wait()
        return self

    def __exit__(self, *_: object) -> None:
        for job in self._jobs:
            job.abandon()
        own = shlex.quote(self.dir)
        self._start(1, f"rm -rf {own} || {{ chmod -R u+w {own}; rm -rf {own}; }}", "rm").wait(expect=None)

    def _start(self, client: int, text: str, shown: str) -> Job:
        job = Job(["sh", "-c", f'{self._on} "$@"', "sh", str(client), text], f"client {client}'s {shown!r}")
        self._jobs.append(job)
        return job

    def start(self, client: int, text: str) -> Job:
        """Starts POSIX shell text on a client."""
        path = f'PATH={shlex.quote(self._programs)}:"$PATH" ' if self._programs else ""
        setup = f"export {path}SHARDYARD_ROOT={shlex.quote(self.root)}; cd {shlex.quote(self.dir)} || exit 99"
        return self._start(client, f"{setup}\n{text}", text if len(text) < 200 else f"{text[:200]}...")

    def run(self, client: int, text: str, expect: int | None = 0) -> str:
        """Runs shell text on a client, and gives its stdout. Its status must be `expect`, unless that is None."""
        job = self.start(client, text)
        job.wait(expect)
        return job.stdout

    def write(self, name: str, content: str) -> None:
        """Puts a small text file into the shared directory."""
        self.run(1, f"printf %s {shlex.quote(content)} >{shlex.quote(name)}")

    @staticmethod
    def expect(holds: object, promise: str) -> None:
        if not holds:
            raise Failed(f"expected {promise}")

    def needs(self, *controls: str) -> None:
        """Skips the check unless the operator gave these commands, named as their options are."""
        absent = [f"--{name}" for name in controls if name not in self._controls]
        if absent:
            raise Skipped(f"needs {' and '.join(absent)}")

    def control(self, name: str, *arguments: int) -> None:
        self.needs(name)
        words = ["sh", "-c", f'{self._controls[name]} "$@"', "sh", *map(str, arguments)]
        if subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).returncode:
            raise Failed(f"the command for --{name} failed")

    @contextlib.contextmanager
    def _between(self, begin: str, end: str, client: int) -> Iterator[None]:
        self.needs(begin, end)
        self.control(begin, client)
        try:
            yield
        finally:
            self.control(end, client)

    def cut(self, client: int) -> contextlib.AbstractContextManager[None]:
        """Within `with`, the client cannot reach the server."""
        return self._between("cut", "heal", client)

    def crashed(self, client: int) -> contextlib.AbstractContextManager[None]:
        """Within `with`, the client is off. It is started again afterwards."""
        return self._between("crash", "boot", client)

    @contextlib.contextmanager
    def clock_shifted(self, client: int, seconds: int) -> Iterator[None]:
        self.control("shift-clock", client, seconds)
        try:
            yield
        finally:
            self.control("shift-clock", client, -seconds)
