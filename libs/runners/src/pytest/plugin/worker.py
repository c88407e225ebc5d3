"""Running tests."""

import os
import traceback
from pathlib import Path
from typing import Any, Dict, Generator, List, Optional, cast

import pytest

from .groups import groups_of
from .job import CLOCK_TO_WALL, LONGEST_DETAIL, REAL, Job, message_of, text
from .listing import clash_among
from .units import NextUnit, Units


def unknown_dependency(error: BaseException) -> Optional[str]:
    """The test that has not run in this process, if that is why pytest-dependency raised this skip."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "checkDepend" and isinstance(error, pytest.skip.Exception):
            name = str(error).split(" depends on ", 1)[-1]
            return None if name in getattr(frame.f_locals.get("self"), "results", ()) else name
    return None


class Worker:
    """Runs tests: pytest's only process, or one of xdist's workers."""

    def __init__(self, config: Any, job: Job, dist: str) -> None:
        self.config, self.job = config, job
        given = getattr(config, "workerinput", {})
        self.shared = Path(given["shardyard"]) if given else None
        self.name: str = given.get("workerid", "gw0")
        self.dist: str = given.get("shardyard_dist", dist)
        self.files = {os.path.basename(test.split("::")[0]) for test in job.tests}
        self.reports: List[Any] = []
        self.skipped: Dict[str, str] = {}
        # A carried copy is given only ids, and finds their groups again.
        self.groups: Dict[str, str] = {}
        self.unknown_dependency: Optional[str] = None

    def is_needless(self, path: Path) -> Optional[bool]:
        """Importing a test module can take minutes, so those with none of our tests are left alone."""
        is_other = path.name not in self.files and path.name != "__init__.py" and "" not in self.files
        return True if is_other and path.suffix == ".py" and path.is_file() else None

    if int(pytest.__version__.split(".")[0]) >= 7:

        def pytest_ignore_collect(self, collection_path: Path) -> Optional[bool]:
            return self.is_needless(collection_path)

    else:

        def pytest_ignore_collect(self, path: Any) -> Optional[bool]:  # type: ignore[misc]
            return self.is_needless(Path(path))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: List[Any]) -> Generator[None, None, None]:
        yield
        if self.job.batches is None:
            self.groups = groups_of(self.config, items, self.dist)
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
        if call.excinfo:
            self.unknown_dependency = self.unknown_dependency or unknown_dependency(call.excinfo.value)

    def pytest_runtest_logstart(self) -> None:
        # pytest-rerunfailures gives a failed try this outcome. Its failed subtests keep theirs, but no longer count.
        if any(report.outcome == "rerun" for report in self.reports):
            self.reports = [report for report in self.reports if report.outcome == "rerun"]

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        units = Units(self.job, {item.nodeid: item for item in session.items}, self.skipped, self.shared)
        if self.job.batches is None:
            units.add([(test, self.groups.get(test)) for test in self.job.tests])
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
        self.reports, self.unknown_dependency, units.waited = [], None, 0.0
        began = REAL.clock()
        started = began + CLOCK_TO_WALL
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        seconds = max(0.0, REAL.clock() - began - units.waited)
        self.note_running("")
        result = {"id": item.nodeid, "started": started, "worker": int("0" + "".join(filter(str.isdigit, self.name)))}
        for report in (report for report in self.reports if report.outcome == "rerun"):
            self.job.tell(result={**result, "outcome": "failed", "seconds": seconds, "message": message_of(report)})
        failed = [report for report in self.reports if report.failed]
        skipped = [report for report in self.reports if report.skipped and not hasattr(report, "context")]
        if failed:
            detail = text(failed[0].longreprtext, LONGEST_DETAIL)
            result.update(outcome="failed", message=message_of(failed[0]), detail=detail)
        elif self.unknown_dependency and item.nodeid not in units.grouped:
            message = f"it depends on {self.unknown_dependency}, which did not run before it: give both one group"
            result.update(outcome="failed", message=message)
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
