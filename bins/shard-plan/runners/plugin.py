"""shardyard's pytest plug-in: it lists tests, and runs exactly the planned ones in the plan's order.

shard-plan's runner `pytest` loads this file by itself, as the conftest.py of a directory that also holds the job.

A project may carry a copy instead, and load it with `-p`. Then `--shardyard-collect FILE` writes the inventory, and
under `shard-plan run` the copy runs the tests in $SHARDYARD_TESTS and reports to $SHARDYARD_RESULTS.

Under xdist the controller schedules nothing. Each free worker takes the next unit from one shared list, so the
order holds and no test waits behind a long one.
"""

from __future__ import annotations

import fcntl
import glob
import io
import json
import os
import shutil
import tempfile
import time
import traceback
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Generator, cast

import pytest

HERE = Path(__file__).resolve().parent
JOB_FILE = HERE / "shardyard-job.json"
IS_EMBEDDED = JOB_FILE.exists()
# The workers' cursor file holds their place in eight bytes. A ninth tells them to stop, as after --maxfail.
STOP_AT = 8
LONGEST_MESSAGE = 2000
LONGEST_DETAIL = 8000
# Taken now, since tests patch these while we run between their steps. The namespace hides them from freezegun.
REAL = SimpleNamespace(
    wall=time.time, clock=time.monotonic, sleep=time.sleep, open=io.FileIO, loads=json.loads, dumps=json.dumps
)


class Job:
    """What shard-plan wants of this process."""

    def __init__(self, facts: dict[str, Any]) -> None:
        # Whether somebody else listed the tests, so that they may lie where pytest would not look by itself.
        self.by_file: bool = facts.get("by_file", False)
        self.inventory: str | None = facts.get("inventory")
        self.workers: int = facts.get("workers", 1)
        # Every test that may come. Which of them do is in `batches`: a list of [id, group] on each line, then null.
        self.tests: list[str] = facts.get("tests", [])
        self.batches = HERE / "batches.jsonl" if IS_EMBEDDED else None
        self.events = Path(facts.get("events", HERE / "events.jsonl"))

    def tell(self, **event: object) -> None:
        # One write to a file that is closed at once: lines never mix, and an NFS server has them if we are killed.
        with REAL.open(self.events, "a") as file:
            file.write(REAL.dumps(event).encode() + b"\n")


def find_job(config: Any) -> Job | None:
    if IS_EMBEDDED:
        return Job(json.loads(JOB_FILE.read_text(encoding="utf-8")))
    if config.getoption("shardyard_planned", False):
        return None
    if config.option.shardyard_collect:
        return Job({"inventory": config.option.shardyard_collect})
    # A pytest that a test starts inherits the variables, but not the job.
    is_nested = "SHARDYARD_PYTEST_ACTIVE" in os.environ and not hasattr(config, "workerinput")
    if is_nested or not os.environ.get("SHARDYARD_TESTS") or not os.environ.get("SHARDYARD_RESULTS"):
        return None
    if hasattr(config, "workerinput") and "shardyard" not in config.workerinput:
        return None
    os.environ["SHARDYARD_PYTEST_ACTIVE"] = "1"
    tests = Path(os.environ["SHARDYARD_TESTS"]).read_text(encoding="utf-8").split("\n")
    events = os.path.join(os.environ["SHARDYARD_RESULTS"], "events.jsonl")
    workers = int(os.environ.get("SHARDYARD_WORKERS", "1"))
    return Job({"tests": [test for test in tests if test], "events": events, "workers": workers})


def without_ours(config: Any, args: list[str]) -> list[str]:
    return [arg for arg in args if (config.invocation_params.dir / arg).name != HERE.name]


def pytest_addoption(parser: Any, pluginmanager: Any) -> None:
    if not IS_EMBEDDED:
        parser.addoption("--shardyard-collect", metavar="FILE", help="write shardyard's inventory to FILE, run nothing")
        return
    parser.addoption("--shardyard-planned", action="store_true", help="makes pytest fail if this plug-in is not loaded")
    config = pluginmanager.get_plugin("pytestconfig")
    known = config.known_args_namespace
    if not without_ours(config, known.file_or_dir):
        # Our directory was the only path, which kept pytest from loading the conftests that it loads when given none.
        known.file_or_dir = []
        config.pytest_load_initial_conftests(config)


def default_paths(config: Any, job: Job) -> list[str]:
    """Where to look if no path was given."""
    files = [config.rootpath / name for name in sorted({test.split("::")[0] for test in job.tests})]
    if job.by_file and files and all(file.is_file() for file in files):
        return [str(file) for file in files]
    patterns = config.getini("testpaths") if config.invocation_params.dir == config.rootpath else []
    if config.option.pyargs and patterns:
        return list(patterns)
    found = [path for pattern in patterns for path in sorted(glob.glob(pattern, recursive=True))]
    return found or [str(config.invocation_params.dir)]


JOBS: dict[int, Job] = {}


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Generator[None, None, None]:
    job = find_job(config)
    if job:
        JOBS[id(config)] = job
        if IS_EMBEDDED:
            config.args = without_ours(config, config.args) or default_paths(config, job)
        config.option.loadgroup = False  # It would add "@group" to the ids.
        if job.inventory:
            config.option.collectonly = True
        elif job.workers > 1 and not hasattr(config, "workerinput") and hasattr(config.option, "numprocesses"):
            config.option.numprocesses = job.workers
    yield


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "shard(number): keep this test on that shard, counted from 0")
    config.addinivalue_line("markers", "xdist_group(name): keep these tests on one worker, in order")
    job = JOBS.pop(id(config), None)
    if not job:
        return
    has_xdist = hasattr(config.option, "numprocesses")
    if job.workers > 1 and not has_xdist:
        raise pytest.UsageError(f"the plan has {job.workers} workers: install pytest-xdist, or plan with one worker")
    # The hooks of a conftest apply only below its directory, so these are plug-ins of their own.
    if job.inventory:
        config.pluginmanager.register(Lister(job.inventory))
    elif has_xdist and config.option.dist != "no" and config.option.tx and not config.option.collectonly:
        config.pluginmanager.register(Controller(config, job))
    else:
        config.pluginmanager.register(Worker(config, job))


def group_of(item: Any) -> str | None:
    marks = item.iter_markers("xdist_group")
    names = {str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks}
    return "_".join(sorted(names)) or None


def pin_of(item: Any) -> int | None:
    mark = item.get_closest_marker("shard")
    if mark is None:
        return None
    number = next(iter([*mark.args, *mark.kwargs.values()]), None)
    if not isinstance(number, int) or isinstance(number, bool) or number < 0:
        raise pytest.UsageError(f"{item.nodeid}: the marker shard needs a number from 0, not {number!r}")
    return number + 1


def text(value: object, longest: int) -> str:
    """Valid Unicode, with its middle left out if it is too long."""
    whole = str(value).encode("utf-8", "replace").decode()
    return whole if len(whole) <= longest else f"{whole[: longest // 2]}\n[...]\n{whole[-longest // 2 :]}"


def message_of(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return text(report.longrepr[-1], LONGEST_MESSAGE)
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = str(report.longrepr).strip().splitlines() or [""]
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    return text(crash.message if crash else (marked or lines)[-1], LONGEST_MESSAGE)


def clash_among(items: list[Any]) -> str | None:
    """Says so if two tests have one id, since only one of them could run. Overlapping paths merely repeat a test."""
    firsts: dict[str, Any] = {}
    for item in items:
        first = firsts.setdefault(item.nodeid, item)
        files = [getattr(it, "path", None) or it.fspath for it in (first, item)]
        is_twin = first is not item and first.parent is item.parent and not isinstance(item, pytest.Function)
        if is_twin or files[0] != files[1]:
            remedy = "rename one" if is_twin else "give pytest a --rootdir that holds both"
            return f"two tests have the id {item.nodeid}, in {files[0]} and {files[1]}: {remedy}"
    return None


def wider_scope(error: BaseException) -> str | None:
    """The scope of the fixture whose teardown raised this, if it is more than one test's."""
    frames = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    scopes = [getattr(owner, "scope", None) for owner in frames if type(owner).__name__ == "FixtureDef"]
    scopes += [wider_scope(inner) for inner in getattr(error, "exceptions", ()) if isinstance(inner, BaseException)]
    return next((scope for scope in scopes if scope not in (None, "function")), None)


class Lister:
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        if session.testsfailed:
            raise session.Interrupted("tests that cannot be collected would be left out of the plan")
        clash = clash_among(session.items)
        if clash:
            raise pytest.UsageError(clash)
        lines = []
        for item in session.items:
            tags = sorted({mark.name for mark in item.iter_markers()})
            test = {"id": item.nodeid, "tags": tags or None, "group": group_of(item), "pin": pin_of(item)}
            lines.append(json.dumps({key: value for key, value in test.items() if value is not None}) + "\n")
        Path(self.path).write_text("".join(lines), encoding="utf-8")


class Units:
    """The list from which workers take tests. `shared` is a directory that holds the place which they have reached."""

    def __init__(self, job: Job, items: dict[str, Any], skipped: dict[str, str], shared: Path | None) -> None:
        # `skipped` has the modules and directories that skipped themselves, each with its reason.
        self.job, self.items, self.skipped, self.shared = job, items, skipped, shared
        self.cursor = os.open(shared / "cursor", os.O_RDWR) if shared else None
        self.place = self.offset = self.batches = 0
        self.units: list[list[str]] = []
        self.waited = 0.0
        self.is_complete = job.batches is None
        if job.batches is None:
            self.add([(test, group_of(items[test]) if test in items else None) for test in job.tests])

    def add(self, batch: list[tuple[str, str | None]]) -> None:
        groups: dict[str, list[str]] = {}
        for test, group in batch:
            if group is None or self.shared is None or group not in groups:
                self.units.append([])
            unit = groups.setdefault(group, self.units[-1]) if group is not None and self.shared else self.units[-1]
            unit.append(test)

    def read(self) -> None:
        if self.job.batches is None:
            return
        with REAL.open(self.job.batches) as file:
            file.seek(self.offset)
            whole_lines = file.readall().split(b"\n")[:-1]
        for line in whole_lines:
            self.offset += len(line) + 1
            self.batches += 1
            batch = REAL.loads(line)
            self.is_complete = batch is None
            self.add(batch or [])

    def advance(self) -> list[str] | None:
        if self.cursor is not None:
            fcntl.flock(self.cursor, fcntl.LOCK_EX)
        try:
            if self.cursor is not None:
                self.place = int.from_bytes(os.pread(self.cursor, 8, 0), "little")
            if self.place >= len(self.units) and not self.is_complete:
                self.read()
            if self.place >= len(self.units):
                return None
            self.place += 1
            if self.cursor is not None:
                os.pwrite(self.cursor, self.place.to_bytes(8, "little"), 0)
            return self.units[self.place - 1]
        finally:
            if self.cursor is not None:
                fcntl.flock(self.cursor, fcntl.LOCK_UN)

    def items_of(self, unit: list[str]) -> list[Any]:
        for test in (test for test in unit if test not in self.items):
            for holder, reason in self.skipped.items():
                if test.startswith((f"{holder}::", f"{holder}/")):
                    self.job.tell(result={"id": test, "outcome": "skipped", "message": reason})
        return [self.items[test] for test in unit if test in self.items]

    def take(self) -> list[Any]:
        """The next unit's items, asking shard-plan for another claim if need be; none at the end."""
        asked, began = None, REAL.clock()
        while self.cursor is None or not os.pread(self.cursor, 1, STOP_AT):
            unit = self.advance()
            items = self.items_of(unit or [])
            if items or (unit is None and self.is_complete):
                self.waited += REAL.clock() - began
                return items
            if unit is None and asked != self.batches:
                asked = self.batches
                self.job.tell(want=asked)
            elif unit is None:
                REAL.sleep(min(0.1, 0.002 + (REAL.clock() - began) / 10))
        return []


class NextUnit:
    """Stands for pytest's `nextitem`. The next unit is taken only when teardown asks which fixtures are to stay."""

    def __init__(self, units: Units) -> None:
        self._units = units
        self._unit: list[Any] | None = None

    def taken(self) -> list[Any]:
        if self._unit is None:
            self._unit = self._units.take()
        return self._unit

    def __bool__(self) -> bool:
        return bool(self.taken())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.taken()[0] if self else None, name)


class Worker:
    """Runs tests: pytest's only process, or one of xdist's workers."""

    def __init__(self, config: Any, job: Job) -> None:
        self.config, self.job = config, job
        given = getattr(config, "workerinput", {})
        self.shared = Path(given["shardyard"]) if given else None
        self.name: str = given.get("workerid", "gw0")
        self.files = {os.path.basename(test.split("::")[0]) for test in job.tests}
        self.reports: list[Any] = []
        self.skipped: dict[str, str] = {}

    def is_needless(self, path: Path) -> bool | None:
        """Importing a test module can take minutes, so those with none of our tests are left alone."""
        is_other = path.name not in self.files and path.name != "__init__.py" and "" not in self.files
        return True if is_other and path.suffix == ".py" and path.is_file() else None

    if int(pytest.__version__.split(".")[0]) >= 7:

        def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
            return self.is_needless(collection_path)

    else:

        def pytest_ignore_collect(self, path: Any) -> bool | None:  # type: ignore[misc]
            return self.is_needless(Path(path))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, None, None]:
        yield
        planned = set(self.job.tests)
        clash = clash_among([item for item in items if item.nodeid in planned])
        if clash:
            self.job.tell(problem=clash)
        by_id = {item.nodeid: item for item in reversed(items)}
        items[:] = [by_id.pop(test) for test in self.job.tests if test in by_id]
        if by_id:
            self.config.hook.pytest_deselected(items=list(by_id.values()))

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.job.tell(cut=f"pytest cannot collect {report.nodeid}: {message_of(report)}")
        elif report.skipped:
            self.skipped[report.nodeid] = message_of(report)

    def pytest_runtest_makereport(self, call: Any) -> None:
        # pytest blames whichever test came last, and a retry of that one alone would hide it.
        scope = wider_scope(call.excinfo.value) if call.when == "teardown" and call.excinfo else None
        if scope:
            error = text(call.excinfo.value, LONGEST_MESSAGE)
            self.job.tell(problem=f"a fixture of the {scope} failed in its teardown: {error}")

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.job.tell(problem=f"pytest had an internal error: {text(excinfo.value, LONGEST_MESSAGE)}")

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        units = Units(self.job, {item.nodeid: item for item in session.items}, self.skipped, self.shared)
        places = {item.nodeid: place for place, item in enumerate(session.items)}
        plugins = self.config.pluginmanager.get_plugins()
        xdist = [plugin for plugin in plugins if type(plugin).__name__ == "WorkerInteractor"]
        unit = [] if self.config.option.collectonly else units.take()
        while unit:
            following = NextUnit(units)
            for item, next_item in zip(unit, [*unit[1:], cast(Any, following)]):
                for interactor in xdist:
                    interactor.item_index = places[item.nodeid]
                if next_item is following and self.shared is None and units.is_complete:
                    next_item = next(iter(following.taken()), None)
                self.run(item, next_item, units)
                if (session.shouldfail or session.shouldstop) and xdist:
                    return True
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
                if session.shouldstop:
                    raise session.Interrupted(session.shouldstop)
            unit = following.taken()
        return True

    def run(self, item: Any, next_item: Any, units: Units) -> None:
        self.job.tell(start=item.nodeid)
        self.note_running(item.nodeid)
        self.reports, units.waited = [], 0.0
        started, began = REAL.wall(), REAL.clock()
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        seconds = max(0.0, REAL.clock() - began - units.waited)
        self.note_running("")
        result = {"id": item.nodeid, "started": started, "worker": int("0" + "".join(filter(str.isdigit, self.name)))}
        # pytest-rerunfailures gives its failed tries this outcome.
        for report in (report for report in self.reports if report.outcome == "rerun"):
            self.job.tell(result={**result, "outcome": "failed", "seconds": seconds, "message": message_of(report)})
        failed = [report for report in self.reports if report.failed]
        skipped = [report for report in self.reports if report.skipped and not hasattr(report, "context")]
        if failed:
            detail = text(failed[0].longreprtext, LONGEST_DETAIL)
            result.update(outcome="failed", message=message_of(failed[0]), detail=detail)
        elif skipped:
            is_expected = hasattr(skipped[0], "wasxfail")
            result.update(outcome="skipped", message="expected to fail" if is_expected else message_of(skipped[0]))
        elif any(report.when == "call" and report.passed for report in self.reports):
            result.update(outcome="passed")
        else:
            result.update(outcome="failed", message="pytest did not call it, as under --setup-only")
        self.job.tell(result={**result, "seconds": seconds})

    def note_running(self, test: str) -> None:
        if self.shared:
            with REAL.open(self.shared / self.name, "w") as file:
                file.write(test.encode())


class Controller:
    """xdist's controller, with a scheduler that only watches."""

    has_pending = False

    def __init__(self, config: Any, job: Job) -> None:
        self.config, self.job = config, job
        self.shared = Path(tempfile.mkdtemp(prefix="shardyard-"))
        (self.shared / "cursor").touch()
        self.nodes: list[Any] = []
        self.living: set[Any] = set()
        self.collected = 0

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["shardyard"] = str(self.shared)
        self.living.add(node)

    def pytest_testnodedown(self, node: Any) -> None:
        self.living.discard(node)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self) -> Controller:
        return self

    def pytest_unconfigure(self) -> None:
        shutil.rmtree(self.shared, ignore_errors=True)

    @property
    def collection_is_completed(self) -> bool:
        return self.collected == len(self.config.option.tx)

    @property
    def tests_finished(self) -> bool:
        session = self.config.pluginmanager.get_plugin("dsession")
        if self.living and (session.shuttingdown or getattr(session, "shouldstop", False)):
            with open(self.shared / "cursor", "r+b") as cursor:
                os.pwrite(cursor.fileno(), b"!", STOP_AT)
        return not self.living

    def add_node(self, node: Any) -> None:
        self.nodes.append(node)

    def add_node_collection(self, *_: object) -> None:
        self.collected += 1

    def schedule(self) -> None:
        """The workers help themselves."""

    def remove_node(self, node: Any) -> str | None:
        """Gives the test that the worker died in, if it did."""
        self.nodes = [other for other in self.nodes if other is not node]
        running = self.shared / node.gateway.id
        test = running.read_bytes().decode() if running.exists() else ""
        if test:
            self.job.tell(result={"id": test, "outcome": "failed", "message": "its pytest worker crashed"})
        return test or None
