"""A whole site in one temporary directory: a small shared disk, a cluster, agents' workspaces, and cron."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterator, Mapping

TESTS = Path(__file__).resolve().parents[2] / "tests"
EXAMPLE = TESTS / "examples/fpga"
# It only bounds a failing round, so it is generous.
DEADLINE = 240.0
CRON = (
    "orphan-reaper --grace 2s",
    # What is remembered stays long enough for the next build to reuse it.
    "prune --keep 1 --days 0 --tree artifacts --tree builds --tree images --tree agents; prune --days 30s",
)

# These wrap the example's tests and tools. They write the ledger, and fail the test that the file `bug` names.
CONFTEST = """
import pytest
def note(event, item):
    with open({ledger!r}, "a") as ledger:
        ledger.write(f"{{event}} {{item.nodeid}}\\n")
@pytest.fixture(autouse=True)
def bug(request):
    note("start", request.node)
    assert open({bug!r}).read() != request.node.nodeid
def pytest_runtest_makereport(item, call):
    if call.when == "call" and call.excinfo is None:
        note("pass", item)
"""
FLOW = """#!/bin/sh
echo "start $SHARDYARD_TEST" >>{ledger}
[ "$(cat {bug})" != "$SHARDYARD_TEST" ] && "$0.real" || exit 1
echo "pass $SHARDYARD_TEST" >>{ledger}
"""
# The iCE40 tools are stand-ins here, since their bitstreams show their designs. A long place and route outlasts
# its build. So does this one, if its step has ended: then only being stopped ends it.
NEXTPNR = """#!/bin/sh
echo "tool $SHARDYARD_TEST" >>{ledger}
sleep 0.4
while [ -e "$CHAOS_STEP_ENDED" ]; do sleep 1; done
exec {nextpnr} "$@"
"""
# What the wrappers use is no input.
REUSE = """reuse = true
ignore = {{ paths = ["{ledger}", "{ended}/**"], env = ["CHAOS_STEP_ENDED"] }}
"""


class Broken(Exception):
    """A promise was broken."""


def expect(holds: object, promise: str) -> None:
    if not holds:
        raise Broken(f"expected {promise}")


def wait_until(happened: Callable[[], object], seconds: float = DEADLINE) -> bool:
    end = time.monotonic() + seconds
    while not happened():
        if time.monotonic() > end:
            return False
        time.sleep(0.2)
    return True


@dataclass
class Process:
    pid: int
    command: str
    is_cron: bool
    is_on_cluster: bool
    # The file whose existence says that its step has ended.
    step_ended: Path | None = field(repr=False)

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)


@dataclass
class Ran:
    status: int
    stdout: str


class Site:
    def __init__(self) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="shardyard-chaos-"))
        self.disk, self.ledger, self.bug = self.dir / "disk", self.dir / "ledger", self.dir / "bug"
        self.root = self.disk / "root"
        self.builds = self.images = 0
        self._is_kept = False
        self._stop = threading.Event()
        # When each run of cron began, its command, and how it went.
        self._cron_runs: list[tuple[float, str, Ran]] = []
        self._cron = [threading.Thread(target=self._repeat, args=(text,), daemon=True) for text in CRON]
        # PATH is all that passes into the image, so a directory on it is what marks our processes.
        self._mark = self.dir / "bin"
        programs = Path(os.environ["SHARDYARD_BIN"]).resolve()
        stand_ins = EXAMPLE / "stand-ins"
        path = [self._mark, programs, stand_ins, stand_ins / "eda", TESTS / "lsf-double/bin", "/usr/bin", "/bin"]
        self.env = {
            "PATH": ":".join(map(str, path)),
            "LSF_DOUBLE": str(self.dir / "lsf"),
            "SHARDYARD_ROOT": str(self.root),
            "SHARDYARD_LEASE": "30s",
            "SHARDYARD_ENGINE": "podman",
            "SHARDYARD_LSF_POLL": "1s",
            "SHARDYARD_LSF_TIMEOUT": "20s",
        }

    def __enter__(self) -> Site:
        for made in (self.disk, self._mark, self.dir / "ended"):
            made.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", self.disk], check=True)
        self.root.mkdir()
        python = shlex.quote(os.environ.get("SHARDYARD_TEST_PYTHON", sys.executable))
        coverage = f'#!/bin/sh\nPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec {python} -m coverage "$@"\n'
        self._script(self._mark / "coverage", coverage)
        self._script(self._mark / "nextpnr-ice40", self._filled(NEXTPNR))
        self.lsf("set slots=3 kill_interval=1")
        for thread in self._cron:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self.lsf("stop")
        for process in self.processes():
            process.signal(signal.SIGKILL)
        for thread in self._cron:
            thread.join()
        subprocess.run(["umount", "--lazy", self.disk], check=True)
        if not self._is_kept:
            shutil.rmtree(self.dir, ignore_errors=True)

    def keep(self) -> str:
        """Keeps the directory, with a copy of the disk, and gives the log of the last round."""
        self._is_kept = True
        subprocess.run(["cp", "-a", self.disk, self.dir / "disk-copy"], stderr=subprocess.DEVNULL)
        last_round = (self.dir / "log").read_text(errors="replace").rpartition("] seed ")[2]
        return f"seed {last_round}\nEverything is kept in {self.dir}"

    def _filled(self, script: str) -> str:
        nextpnr = EXAMPLE / "stand-ins/eda/nextpnr-ice40"
        paths = {"ledger": self.ledger, "bug": self.bug, "ended": self.dir / "ended", "nextpnr": nextpnr}
        return script.format(**{name: shlex.quote(str(path)) for name, path in paths.items()})

    @staticmethod
    def _script(path: Path, text: str) -> None:
        # Another thread's fork could inherit a descriptor of ours, and make the script busy.
        subprocess.run(["sh", "-c", 'cat >"$0" && chmod +x "$0"', path], input=text.encode(), check=True)

    def workspace(self, agent: str) -> Path:
        """An agent's checkout. As on Jenkins, it keeps whatever earlier builds left."""
        workspace = self.dir / "agents" / agent / "workspace"
        if not workspace.exists():
            workspace.parent.mkdir(parents=True)
            subprocess.run(["cp", "-R", EXAMPLE, workspace], check=True)
            (workspace / "conftest.py").write_text(CONFTEST.format(ledger=str(self.ledger), bug=str(self.bug)))
            for script in ("ci/synthesise", "ci/route"):
                (workspace / script).rename(workspace / f"{script}.real")
                self._script(workspace / script, self._filled(FLOW))
            config = workspace / "shardyard.toml"
            config.write_text(config.read_text().replace("reuse = true\n", self._filled(REUSE)))
        return workspace

    def log(self, text: str) -> None:
        with open(self.dir / "log", "a") as log:
            log.write(f"[{time.monotonic() % 1000:7.2f}] {text}\n")

    def run(self, text: str, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> Ran:
        """Runs shell text. Its output goes to files, since an orphan would hold a pipe open."""
        cwd = cwd or self.dir
        env = {**self.env, "HOME": str(cwd.parent if cwd != self.dir else cwd), **(env or {})}
        with tempfile.TemporaryFile(dir=self.dir) as out, tempfile.TemporaryFile(dir=self.dir) as err:
            words, quiet = ["sh", "-ec", text], subprocess.DEVNULL
            shell = subprocess.Popen(
                words, cwd=cwd, env=env, stdin=quiet, stdout=out, stderr=err, start_new_session=True
            )
            try:
                status: int | None = shell.wait(DEADLINE)
            except subprocess.TimeoutExpired:
                status = None
            stdout, stderr = (os.pread(file.fileno(), 1 << 20, 0).decode(errors="replace") for file in (out, err))
        if status != 0 or cwd != self.dir or (text == CRON[0] and stdout):
            self.log(f"{cwd.parent.name}: {text} -> {status}\n{stdout[-3000:]}{stderr[-3000:]}".rstrip())
        if status is None:
            raise Broken(f"{text!r} is stuck; these run: {self.processes()}")
        expect("panicked at" not in stdout + stderr, f"no panic from {text!r}")
        return Ran(status, stdout)

    def lsf(self, words: str) -> str:
        return subprocess.run(["lsf-double", *words.split()], env=self._unmarked(), capture_output=True).stdout.decode()

    def _unmarked(self) -> dict[str, str]:
        return {**self.env, "PATH": self.env["PATH"].partition(":")[2]}

    def processes(self) -> list[Process]:
        """Those that this site's builds and cron have started, and no others."""
        found = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                environment = Path(f"/proc/{pid}/environ").read_bytes()
                if os.fsencode(f"{self._mark}:") in environment:
                    command = Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
                    is_cron, is_on_cluster = b"CHAOS_CRON=" in environment, b"LSB_JOBID=" in environment
                    ended = os.fsdecode(environment.partition(b"CHAOS_STEP_ENDED=")[2].partition(b"\0")[0])
                    step_ended = Path(ended) if ended else None
                    found.append(Process(int(pid), command[:150], is_cron, is_on_cluster, step_ended))
        return found

    def _repeat(self, text: str) -> None:
        while not self._stop.wait(0.6):
            start = time.monotonic()
            try:
                self._cron_runs.append((start, text, self.run(text, env={"CHAOS_CRON": "1"})))
            except Broken as why:
                self._cron_runs.append((float("inf"), f"{text}: {why}", Ran(-1, "")))

    @contextlib.contextmanager
    def cron_must_be_quiet(self) -> Iterator[None]:
        """With no fault about, neither program fails, and the reaper finds nothing to stop."""
        since = time.monotonic()
        yield
        for start, text, ran in self._cron_runs:
            is_quiet = ran.status == 0 and not (text == CRON[0] and ran.stdout)
            expect(start < since or is_quiet, f"{text!r} to be quiet in a clean build, not {ran}")
