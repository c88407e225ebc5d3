"""Running tests."""

import io
import logging
import os
import traceback
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Dict, List, Optional, cast

import pytest

from .collector import Collector
from .inputs import DEPS, Inputs
from .job import CLOCK_TO_WALL, HERE, LONGEST_DETAIL, LONGEST_MESSAGE, REAL, Job, message_of, number_of_worker, text
from .output import LiveOutput, detail_of, end_of, readable_output, traceback_of, whole_failure
from .peaks import PeakMeter
from .seeded import variables_set
from .units import Keeping, NextUnit, Units
from .watchdog import Watch, Watchdog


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
        self.collector = Collector(config, job, given.get("shardyard_dist", dist), self.name == "gw0")
        config.pluginmanager.register(self.collector)
        self.reports: List[Any] = []
        self.tracebacks: List[str] = []
        self.unknown_dependency: Optional[str] = None
        # The variables that hold the running unit's seed.
        self.seed: Dict[str, str] = {}
        self.running = ""
        self.output_files = 0
        self.meter = PeakMeter(self.shared and self.shared / f"{self.name}.peak")
        self.watchdog = Watchdog(config, self.abandon) if job.timeouts or job.silence else None
        if self.watchdog:
            config.pluginmanager.register(self.watchdog)
        self.inputs = Inputs(config, self.name) if job.has_reuse else None
        self.deps_file = ""
        if self.inputs:
            config.pluginmanager.register(self.inputs)

    def pytest_runtest_makereport(self, call: Any) -> None:
        if call.excinfo:
            self.unknown_dependency = self.unknown_dependency or unknown_dependency(call.excinfo.value)
            if not call.excinfo.errisinstance(pytest.skip.Exception):
                self.tracebacks.append(traceback_of(call.excinfo.value))

    def pytest_runtest_logstart(self) -> None:
        # pytest-rerunfailures gives a failed try this outcome. Its failed subtests keep theirs, but no longer count.
        if any(report.outcome == "rerun" for report in self.reports):
            self.reports = [report for report in self.reports if report.outcome == "rerun"]

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        units = Units(self.collector, session.items, self.shared, number_of_worker(self.name))
        if self.job.batches is None:
            units.add([(test, self.collector.groups.get(test)) for test in self.job.tests])
        places = {item.nodeid: place for place, item in enumerate(session.items)}
        plugins = self.config.pluginmanager.get_plugins()
        xdist = [plugin for plugin in plugins if type(plugin).__name__ == "WorkerInteractor"]
        take = partial(self.take_assigned, session, units) if self.job.is_assigned else units.take
        unit = [] if self.config.option.collectonly else take()
        while unit:
            following = NextUnit(units)
            # A wait for memory can be long, so it comes after the test's result, and not in its teardown.
            last = Keeping(unit[-1].parent, unit[-1]) if self.job.is_assigned else following
            # A fixture of any scope may be the simulation, so a seed shares none with another test.
            self.seed = self.job.seed_of(self.collector.id_of(unit[0]))
            if self.seed:
                self.tear_down_towards(session, None)
            for item, next_item in zip(unit, [*unit[1:], None if self.seed else cast(Any, last)]):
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
            unit = take() if self.job.is_assigned else following.taken()
        return True

    def take_assigned(self, session: Any, units: Units) -> List[Any]:
        unit = units.take_assigned(self.meter.held_at_rest, lambda: self.tear_down_towards(session, Keeping(session)))
        self.tear_down_towards(session, unit[0] if unit else None)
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

    def run_within_limits(self, item: Any, next_item: Any, units: Units, copy: Optional[Path]) -> Optional[str]:
        """Says which limit the test exceeded, if any."""
        timeout, watch = self.job.timeouts.get(self.running), None
        with ExitStack() as stack:
            stack.enter_context(variables_set(self.seed))
            if self.inputs:
                self.deps_file = self.inputs.new_file()
                stack.enter_context(variables_set({DEPS: self.deps_file}))
            if copy or timeout or self.job.silence:
                output = LiveOutput(copy)
                stack.callback(lambda: output.finish(self.reports))
                # Without pytest's handlers the log goes to stderr, which ours would prevent.
                if self.config.pluginmanager.has_plugin("logging-plugin"):
                    logging.getLogger().addHandler(output)
                    stack.callback(logging.getLogger().removeHandler, output)
                if self.watchdog and (timeout or self.job.silence):
                    watch = Watch(timeout, self.job.silence, output)
                    stack.enter_context(self.watchdog.keeping(watch, lambda: units.is_waiting))
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        return watch.reason if watch else None

    def abandon(self, reason: str, last_output: str) -> None:
        """Ends this process, whose test cannot be interrupted. xdist or shard-plan starts another."""
        detail = text(end_of(f"{readable_output(self.reports)}\n{last_output}".strip()), LONGEST_DETAIL)
        self.job.tell(result={"id": self.running, "outcome": "failed", "message": reason, "detail": detail})
        self.job.tell(abandoned=self.running)
        if self.shared:
            REAL.open(self.shared / f"{self.name}.abandoned", "w").close()
        os._exit(1)

    def run(self, item: Any, next_item: Any, units: Units) -> None:
        test = self.collector.id_of(item)
        self.job.tell(start=test)
        self.note_running(test)
        self.reports, self.tracebacks, self.unknown_dependency, units.waited = [], [], None, 0.0
        self.output_files += 1
        copy = HERE / f"output-{self.name}-{self.output_files}" if self.job.has_patterns else None
        self.meter.begin_test()
        began = REAL.clock()
        started = began + CLOCK_TO_WALL
        exceeded = self.run_within_limits(item, next_item, units, copy)
        seconds = max(0.0, REAL.clock() - began - units.waited)
        self.note_running("")
        result: Dict[str, Any] = {"id": test, "started": started, "worker": units.worker}
        result["peak_bytes"] = self.meter.end_test()
        for report in (report for report in self.reports if report.outcome == "rerun"):
            failure = {"outcome": "failed", "message": message_of(report), "whole": self.keep_failure("failed")}
            self.job.tell(result={**result, **failure, "seconds": seconds})
        failed = [report for report in self.reports if report.failed]
        skipped = [report for report in self.reports if report.skipped and not hasattr(report, "context")]
        if exceeded:
            # The traceback shows only where the test waited, and matters if it printed nothing.
            detail = end_of(readable_output(self.reports)) or (failed[0].longreprtext if failed else "")
            result.update(outcome="failed", message=exceeded, detail=text(detail, LONGEST_DETAIL))
        elif failed:
            detail = detail_of(failed[0], readable_output(self.reports))
            result.update(outcome="failed", message=message_of(failed[0]), detail=detail)
        elif self.unknown_dependency and (test not in units.grouped or test in self.job.parted):
            message = (
                f"it depends on {self.unknown_dependency}, which did not run before it: give both one stage and group"
            )
            result.update(outcome="failed", message=message)
        elif skipped:
            is_expected = hasattr(skipped[0], "wasxfail")
            result.update(outcome="skipped", message="expected to fail" if is_expected else message_of(skipped[0]))
        elif any(report.when == "call" and report.passed for report in self.reports):
            result.update(outcome="passed")
        else:
            result.update(outcome="failed", message="pytest did not call it, as under --setup-only")
        result["seconds"] = seconds
        if result["outcome"] == "failed":
            result["whole"] = self.keep_failure(exceeded or ("failed" if failed else result["message"]))
        more = {"inputs": self.inputs.of_test(item, self.deps_file)} if self.inputs else {}
        if copy:
            # shard-plan matches the patterns, so that they mean the same for every runner.
            detail = text(end_of(readable_output(self.reports)), LONGEST_DETAIL)
            self.job.tell(unmatched={"result": result, "output": copy.name, "end": detail, **more})
        elif more:
            self.job.tell(unmatched={"result": result, **more})
        else:
            self.job.tell(result=result)

    def keep_failure(self, ending: str) -> Optional[str]:
        """Writes the running test's whole failure, and names the file; unless pytest has not captured it all."""
        if getattr(self.config.option, "capture", None) != "fd":
            return None
        self.output_files += 1
        path = self.job.events.with_name(f"failure-{self.name}-{os.getpid()}-{self.output_files}")
        with io.BufferedWriter(REAL.open(path, "w")) as file:
            for part in (ending, *whole_failure(self.tracebacks, self.reports)):
                file.write(part.encode("utf-8", "backslashreplace") + b"\n")
        return path.name

    def note_running(self, test: str) -> None:
        self.running = test
        if self.shared:
            with REAL.open(self.shared / self.name, "w") as file:
                file.write(test.encode())
