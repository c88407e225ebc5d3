"""Running tests."""

import logging
import os
import traceback
from contextlib import ExitStack
from typing import Any, Dict, Generator, List, Optional

import pytest

from ...protocol import MARK, REAL, Link, Task, variables_set
from .collector import Collector
from .inputs import Inputs
from .job import LONGEST_MESSAGE, LONGEST_TRACEBACK, Job, message_of, number_of_worker, text
from .output import LiveOutput, add_lines, crash_location, readable_output, traceback_of, whole_failure
from .units import Keeping, NextUnit, Unit, Units

# A worker that waits longer for memory lets go of its module's fixtures: a running test may wait for what they hold.
SECONDS_TO_KEEP_FIXTURES = 5.0


def unknown_dependency(error: BaseException) -> Optional[str]:
    """The test that has not run in this process, if that is why pytest-dependency raised this skip."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "checkDepend" and isinstance(error, pytest.skip.Exception):
            name = str(error).split(" depends on ", 1)[-1]
            return None if name in getattr(frame.f_locals.get("self"), "results", ()) else name
    return None


class Interruptions:
    """Lets the deputy interrupt a test that has passed a limit, and tells it which processes to spare."""

    link: Link
    is_in_phase = False
    has_overrun = False

    def interrupt(self, *_: object) -> None:
        __tracebackhide__ = True
        self.has_overrun = True
        if self.is_in_phase:
            pytest.fail("shard-plan has stopped it")

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        self.is_in_phase = True
        yield
        self.is_in_phase = False

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        if self.has_overrun:  # A plug-in tries it again, with no time left.
            pytest.fail("shard-plan has stopped it")
        yield from self.pytest_runtest_call()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        self.link.note(clearing_up=None)
        yield from self.pytest_runtest_call()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, None, None]:
        if fixturedef.scope == "function":
            yield
            return
        self.link.note(sharing=True)
        with variables_set({MARK: ""}):
            yield
        self.link.note(sharing=False)


class Worker:
    """Runs tests: pytest's only process, or one of xdist's workers."""

    def __init__(self, config: Any, job: Job) -> None:
        self.config, self.job = config, job
        self.name: str = getattr(config, "workerinput", {}).get("workerid", "gw0")
        self.collector = Collector(config, job, self.name == "gw0")
        self.reports: List[Any] = []
        self.tracebacks: List[str] = []
        self.unknown_dependency: Optional[str] = None
        self.failures = 0
        self.interruptions = Interruptions()
        self.link = Link(job.directory, number_of_worker(self.name), self.interruptions.interrupt)
        self.interruptions.link = self.link
        self.inputs = Inputs(config, self.link) if self.link.is_watched else None
        for plugin in filter(None, [self.collector, self.inputs]):
            config.pluginmanager.register(plugin)

    def pytest_runtest_makereport(self, call: Any) -> None:
        if call.excinfo:
            self.unknown_dependency = self.unknown_dependency or unknown_dependency(call.excinfo.value)
            if not call.excinfo.errisinstance(pytest.skip.Exception):
                self.tracebacks.append(traceback_of(call.excinfo.value))

    def pytest_runtest_logstart(self) -> None:
        # pytest-rerunfailures gives a failed try this outcome. Its failed subtests keep theirs, but no longer count.
        if any(report.outcome == "rerun" for report in self.reports):
            self.reports = [report for report in self.reports if report.outcome == "rerun"]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        if not hasattr(report, "context"):  # A child may report a subtest, as under pytest-forked.
            self.link.exit_if_forked()
        self.reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        units, waits = Units(self.link, self.collector, session.items), self.job.waits_for_memory
        places = {item.nodeid: place for place, item in enumerate(session.items)}
        plugins = self.config.pluginmanager.get_plugins()
        xdist = [plugin for plugin in plugins if type(plugin).__name__ == "WorkerInteractor"]
        while xdist and not self.job.starting_signal.exists():
            REAL.poll().poll(5)
        unit = [] if self.config.option.collectonly else units.take()
        while unit:
            following = NextUnit(units)
            # A wait for memory can be long, so it comes after the test's result, and not in its teardown.
            last: Any = Keeping(unit[-1][1].parent, unit[-1][1]) if waits else following
            # A fixture of any scope may be the simulation, so a seed shares none with another test.
            if unit[0][0]["id"] in self.job.seeded:
                self.tear_down_towards(session, None)
                last = None
            for (task, item), next_item in zip(unit, [*(item for _, item in unit[1:]), last]):
                for interactor in xdist:
                    interactor.item_index = places[item.nodeid]
                is_next_known = next_item is following and self.link.orders
                self.run(task, item, following.first_item() if is_next_known else next_item)
                if (session.shouldfail or session.shouldstop) and xdist:
                    return True
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
                if session.shouldstop:
                    raise session.Interrupted(session.shouldstop)
            unit = self.wait_for_memory(session, units) if waits else following.taken()
        return True

    def wait_for_memory(self, session: Any, units: Units) -> Unit:
        def let_go(seconds: float) -> None:
            if seconds > SECONDS_TO_KEEP_FIXTURES:
                self.tear_down_towards(session, Keeping(session))

        unit = units.take(let_go)
        self.tear_down_towards(session, unit[0][1] if unit else None)
        return unit

    def tear_down_towards(self, session: Any, item: Any) -> None:
        """Ends the wider fixtures that `item` does not share with the last test."""
        state = session._setupstate
        try:
            if hasattr(state, "_teardown_towards"):  # Before pytest 7.
                state._teardown_towards(item.listchain() if item else [])
            else:
                state.teardown_exact(item)
        except (KeyboardInterrupt, SystemExit, pytest.exit.Exception):
            raise
        except BaseException as error:
            traceback.print_exc()
            self.job.tell(problem=f"a fixture failed in its teardown: {text(error, LONGEST_MESSAGE)}")

    def run(self, task: Task, item: Any, next_item: Any) -> None:
        self.reports, self.tracebacks, self.unknown_dependency = [], [], None
        # These hooks cost a quick test a tenth of its time.
        if task["limits"] and not self.config.pluginmanager.is_registered(self.interruptions):
            self.config.pluginmanager.register(self.interruptions)
        is_live = bool(self.job.has_patterns or task["limits"])
        with self.link.running(task) as result, ExitStack() as stack:
            self.interruptions.has_overrun = False
            if is_live:
                output = LiveOutput(self.link.output_of(task))
                stack.callback(lambda: output.finish(self.reports))
                # Without pytest's handlers the log goes to stderr, which ours would prevent.
                if self.config.pluginmanager.has_plugin("logging-plugin"):
                    logging.getLogger().addHandler(output)
                    stack.callback(logging.getLogger().removeHandler, output)
            try:
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
            finally:
                self.link.exit_if_forked()
            if self.inputs:
                self.inputs.add_files_of(item)
        for report in (report for report in self.reports if report.outcome == "rerun"):
            failure = {"outcome": "failed", "message": message_of(report), "more": self.evidence("failed", None)}
            self.job.tell(result={**result, **failure, "overrun": None})
        failed = next((report for report in self.reports if report.failed), None)
        result.update(self.outcome(task, result["overrun"], failed), has_output=is_live, more={})
        if self.job.properties:
            recorded = (pair for report in self.reports for pair in report.user_properties)
            result["properties"] = [(name, str(value)) for name, value in recorded if name in self.job.properties]
        if result["outcome"] == "failed":
            ending = result["overrun"] or ("failed" if failed else result["message"])
            result.update(has_output=True, more=self.evidence(ending, failed))
            with REAL.open(self.link.output_of(task), "w") as file:
                add_lines(file, readable_output(self.reports))
        self.job.tell(result=result)

    def outcome(self, task: Task, overrun: Optional[str], failed: Any) -> Dict[str, str]:
        skipped = [report for report in self.reports if report.skipped and not hasattr(report, "context")]
        if overrun or failed:
            return {"outcome": "failed", "message": overrun or message_of(failed)}
        if self.unknown_dependency and (not task["is_grouped"] or task["id"] in self.job.parted):
            why = f"it depends on {self.unknown_dependency}, which did not run before it: give both one stage and group"
            return {"outcome": "failed", "message": why}
        if skipped:
            is_expected = hasattr(skipped[0], "wasxfail")
            return {"outcome": "skipped", "message": "expected to fail" if is_expected else message_of(skipped[0])}
        if any(report.when == "call" and report.passed for report in self.reports):
            return {"outcome": "passed"}
        return {"outcome": "failed", "message": "pytest did not call it, as under --setup-only"}

    def evidence(self, ending: str, failed: Any) -> Dict[str, str]:
        """Of the running test's failure. `whole` names a file with all that it said, if pytest has captured that."""
        found: Dict[str, str] = {}
        if failed:
            found.update(crash=crash_location(failed), traceback=text(failed.longreprtext, LONGEST_TRACEBACK))
        if getattr(self.config.option, "capture", None) == "fd":
            self.failures += 1
            found["whole"] = f"failure-{self.name}-{os.getpid()}-{self.failures}"
            with REAL.open(self.job.directory / found["whole"], "w") as file:
                for part in (ending, *whole_failure(self.tracebacks, self.reports)):
                    add_lines(file, part + "\n")
        return found
