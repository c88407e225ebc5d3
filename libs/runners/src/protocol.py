"""A long-lived worker's side of the executor's protocol, which libs/exec/src/crew describes. It runs on Python 3.6."""

import atexit
import io
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable, Dict, Iterator, List, Optional

# Taken now, since tests patch these while we run between their steps. Neither freezegun nor time-machine fakes this
# clock.
REAL = SimpleNamespace(
    clock=partial(time.clock_gettime, time.CLOCK_MONOTONIC),
    open=io.FileIO,
    open_descriptor=os.open,
    read=os.read,
    stat=os.stat,
    pid=os.getpid,
    exit=os._exit,
    poll=select.poll,
    loads=json.loads,
    dumps=json.dumps,
)
# Added to that clock, this gives the seconds since 1970.
CLOCK_TO_WALL = time.clock_gettime(time.CLOCK_REALTIME) - REAL.clock()
INTERRUPT, EXIT = 61, 60
# By this variable the deputy knows a task's processes whose parents have ended.
MARK = "SHARDYARD_TASK"
DEPS = "SHARDYARD_DEPS"
METRICS = "SHARDYARD_METRICS"
Task = Dict[str, Any]


def adopt_variables(directory: Path) -> None:
    """Sets those of shard-plan's variables that a wrapper has not passed on."""
    for name, value in json.loads((directory / "variables.json").read_text(encoding="utf-8")).items():
        os.environ.setdefault(name, value)
    if os.getpid() == 1 and is_watched(directory):
        atexit.unregister(mark)
        atexit.register(mark, "exiting")


def at_start(name: str) -> List[bytes]:
    """The `cmdline` or `environ` with which this process began. A conftest may have changed Python's copies since."""
    try:
        return Path("/proc/self", name).read_bytes().split(b"\0")[:-1]
    except OSError:
        return []


def start_again(directory: Path, working_directory: str, changes: Dict[str, str]) -> None:
    """Does so if some variables must change, or if a wrapper lies between us and shard-plan, which wants us watched."""
    front = []
    if (directory / "check.json").exists() and os.environ.get("SHARDYARD_WATCHED") != directory.name:
        # Our program may not run here.
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.check_call([str(directory / "deputy"), "__watch"], stderr=subprocess.DEVNULL)
            front = [str(directory / "deputy"), "__watch", str(directory / "trace-0.jsonl")]
            ours = {name: value for name, value in os.environ.items() if name.startswith("SHARDYARD_")}
            changes = {**ours, **changes, "SHARDYARD_WATCHED": directory.name, DEPS: f"{directory}/trace-0.deps"}
    words = [*front, sys.executable, *map(os.fsdecode, at_start("cmdline")[1:])]
    if changes and len(words) > len(front) + 1:
        variables = dict(os.fsdecode(it).partition("=")[::2] for it in at_start("environ") if it.find(b"=") > 0)
        os.chdir(working_directory)
        os.execve(words[0], words, {**variables, **changes})


def is_watched(directory: Path) -> bool:
    return (directory / "watch.json").exists()


def mark(verb: str, argument: object = "") -> None:
    """Speaks to the watcher, whose side is libs/reuse/src/watcher/marks.rs."""
    with suppress(OSError, ValueError):
        REAL.stat(f"/dev/null/shardyard/{verb}/{argument}")


def tell(directory: Path, **event: object) -> None:
    # One write to a file that is closed at once: lines never mix, and an NFS server has them if we are killed.
    with REAL.open(f"{directory}/events.jsonl", "a") as file:
        file.write(REAL.dumps(event).encode() + b"\n")


@contextmanager
def variables_set(variables: Dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def exists(path: str) -> bool:
    """Storage that does not answer raises an error."""
    with suppress(FileNotFoundError):
        return bool(REAL.stat(path))
    return False


def own_bytes(name: bytes) -> int:
    with suppress(OSError, IndexError), REAL.open("/proc/self/status") as status:
        return int(status.read(4096).partition(name)[2].split(None, 1)[0]) << 10
    return 0


class Link:
    """One worker's line to the executor, and to its own deputy."""

    def __init__(self, directory: Path, worker: int, interrupt: Callable[..., None]) -> None:
        self.directory, self.worker, self.pid = directory, worker, REAL.pid()
        self.orders: List[Optional[List[Task]]] = []
        self.offset, self.waited = 0, 0.0
        self.is_limited, self.is_watched = False, is_watched(directory)
        # The running task's $SHARDYARD_DEPS.
        self.deps = ""
        self.is_sharing = False
        self.bell = REAL.poll()
        with suppress(OSError):
            os.mkfifo(f"{directory}/.bell-{worker}")
        with suppress(OSError):
            self.bell.register(os.open(f"{directory}/.bell-{worker}", os.O_RDWR), select.POLLIN)
        self.deputy: Any = None
        ours, theirs = socket.socketpair()
        with ours, theirs, suppress(OSError, subprocess.CalledProcessError):
            words = [str(directory / "deputy"), os.readlink("/proc/self")]
            subprocess.check_call(words, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            ours.setblocking(True)
            self.deputy = REAL.open(ours.detach(), "r+", closefd=False)  # It stays open until we end.
            with suppress(ValueError):  # Only the main thread may do this.
                signal.signal(INTERRUPT, interrupt)
                signal.signal(EXIT, lambda *_: REAL.exit(1))
            self.to_deputy(False, socket=f"socket:[{os.fstat(self.deputy.fileno()).st_ino}]")

    def exit_if_forked(self) -> None:
        """A child that a test has forked may return from it. It must not speak for the worker."""
        if REAL.pid() != self.pid:
            REAL.exit(1)

    def to_deputy(self, waits: bool, **request: object) -> Any:
        """Gives its reply if we wait for one."""
        with suppress(OSError, ValueError, AttributeError):
            self.deputy.write(b"?" * waits + REAL.dumps(request).encode() + b"\n")
            return REAL.loads(self.deputy.read(4096)) if waits else {}
        if self.is_limited:
            tell(self.directory, cut="shard-plan's deputy has ended, so nothing holds the tests to their timeouts")
            REAL.exit(1)
        return {}

    def note(self, **request: object) -> None:
        """For what only matters to a task with limits."""
        if self.is_limited:
            self.to_deputy(True, **request)

    def take(self, says_held: bool = False, after_a_while: Callable[[float], None] = lambda _: None) -> List[Task]:
        """The next unit; none at the end."""
        self.exit_if_forked()
        if not self.orders:
            began = REAL.clock()
            self.note(waiting=True)
            held = own_bytes(b"RssAnon:") + self.to_deputy(True, held=None).get("held", 0) if says_held else 0
            tell(self.directory, free={"worker": self.worker, "held": held, "has_deputy": bool(self.deputy)})
            self.ring()
            while not self.orders:
                for descriptor, _ in self.bell.poll(20):
                    REAL.read(descriptor, 4096)
                self.read_orders()
                after_a_while(REAL.clock() - began)
            self.note(waiting=False)
            self.waited += REAL.clock() - began
        return [] if self.orders[0] is None else self.orders.pop(0) or []

    def ring(self) -> None:
        path, without_waiting = f"{self.directory}/.bell", os.O_WRONLY | os.O_NONBLOCK
        with suppress(OSError), REAL.open(REAL.open_descriptor(path, without_waiting), "w") as bell:
            bell.write(b"\n")

    def read_orders(self) -> None:
        try:
            with REAL.open(f"{self.directory}/.orders-{self.worker}") as file:
                file.seek(self.offset)
                lines = file.readall().partition(b"\0")[0].split(b"\n")[:-1]
        except FileNotFoundError:
            lines = []
        self.offset += sum(map(len, lines)) + len(lines)
        self.orders += map(REAL.loads, lines)
        if not lines and (exists(f"{self.directory}/.stop") or not exists(f"{self.directory}")):
            self.orders.append(None)

    def output_of(self, task: Task) -> str:
        return f"{self.directory}/.output-{task['number']}"

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """What a watched worker does meanwhile serves its later tasks too."""
        if self.is_sharing or not self.deps:
            yield
            return
        self.is_sharing = True
        mark("share")
        try:
            with variables_set({DEPS: f"{self.deps}-shared"}):
                yield
        finally:
            self.is_sharing = False
            mark("unshare")

    @contextmanager
    def running(self, task: Task, sweeps: bool = False) -> Iterator[Dict[str, Any]]:
        """Gives the start of the task's result, which is complete afterwards. `sweeps` stops what it leaves running."""
        tell(self.directory, start=task["id"])
        self.is_limited, self.waited = bool(task["limits"]), 0.0
        own_mark = f"{self.pid}-{REAL.clock()}"
        begin = {"id": task["id"], "number": task["number"], "limits": task["limits"], "mark": f"{MARK}={own_mark}"}
        self.to_deputy(self.is_limited, begin=begin)
        # The kernel knows the exact peaks of this process and of its largest child. This resets the first.
        child_before, own = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, b"VmRSS:"
        with suppress(OSError), REAL.open("/proc/self/clear_refs", "r+") as file:
            file.write(b"5")
            own = b"VmHWM:"
        began = REAL.clock()
        result = {"id": task["id"], "started": began + CLOCK_TO_WALL, "worker": self.worker}
        variables = {**task["variables"], MARK: own_mark, METRICS: f"{self.directory}/.metrics-{task['number']}"}
        if self.is_watched:
            variables[DEPS] = self.deps = f"{self.directory}/trace-0.deps-{task['number']}"
            mark("begin", task["number"])
        with variables_set(variables):
            yield result
        result["seconds"] = max(0.0, REAL.clock() - began - self.waited)
        result["overrun"] = self.to_deputy(self.is_limited or sweeps, end=sweeps).get("overrun")
        self.is_limited, self.deps = False, ""
        if self.is_watched:
            mark("end")
        child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        if self.deputy:
            result["peak_bytes"] = max(own_bytes(own), child << 10 if child > child_before else 0) or None
