"""Failures that belong to no test. pytest blames some test or none, and a retry of that test would hide them."""

import ast
import inspect
import os
import textwrap
import traceback
from typing import Any, Generator, Optional

import pytest

from .job import LONGEST_MESSAGE, Job, text

FLOOR_ADVICE = "a shard runs only some tests, so check the floor after `coverage combine`, and give --cov-fail-under=0"


def wider_scope(error: BaseException) -> Optional[str]:
    """The scope of the fixture whose teardown raised this, if it is more than one test's."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_name == "finish")
    owners = (frame.f_locals.get("self") for frame in frames)
    scopes = [getattr(owner, "scope", None) for owner in owners if type(owner).__name__ == "FixtureDef"]
    scopes += [wider_scope(inner) for inner in getattr(error, "exceptions", ()) if isinstance(inner, BaseException)]
    return next((scope for scope in scopes if scope not in (None, "function")), None)


def judges_only_a_pass(hook: Any) -> bool:
    """Whether a `pytest_sessionfinish` both looks at the tests' verdict and can fail the session."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(hook)))))
    except (OSError, TypeError, SyntaxError):
        return False

    def name(node: Any) -> object:
        return getattr(node, "attr", None) or getattr(node, "id", None)

    def fails(node: Any) -> bool:
        if isinstance(node, ast.Assign) and name(node.targets[0]) == "exitstatus":
            return name(node.value) != "OK" and 0 not in dict(ast.iter_fields(node.value)).values()
        return isinstance(node, (ast.Raise, ast.Assert)) or name(node) in ("exit", "_exit", "fail")

    read = [name(node) for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)]
    return ("exitstatus" in read or "testsfailed" in read) and any(map(fails, nodes))


class Problems:
    """Watches one process: pytest's only one, xdist's controller, or a worker."""

    def __init__(self, config: Any, job: Job) -> None:
        self.config, self.job = config, job
        self.failures = 0
        self.session: Any = None
        # The status that the tests gave the session.
        self.status: Any = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, None, None]:
        if fixturedef.scope == "function":
            yield
            return
        # Finalizers run last to first, so these two enclose the fixture's. shard-plan notices if only one is told.
        teardown = [f"{os.getpid()}-{id(fixturedef)}", f"{fixturedef.argname}, a fixture of the {fixturedef.scope}"]
        fixturedef.addfinalizer(lambda: self.job.tell(teardown_ends=teardown))
        yield
        fixturedef.addfinalizer(lambda: self.job.tell(teardown_begins=teardown))

    def check_teardown(self, error: BaseException) -> None:
        scope = wider_scope(error)
        if scope:
            self.job.tell(problem=f"a fixture of the {scope} failed in its teardown: {text(error, LONGEST_MESSAGE)}")

    def pytest_runtest_makereport(self, call: Any) -> None:
        # A fixture with parameters is torn down in the setup of the test that needs the next one.
        if call.excinfo:
            self.check_teardown(call.excinfo.value)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self.check_teardown(excinfo.value)

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.job.tell(problem=f"pytest had an internal error: {text(excinfo.value, LONGEST_MESSAGE)}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        self.failures += report.failed

    pytest_collectreport = pytest_runtest_logreport

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> Generator[None, None, None]:
        if session.testsfailed > self.failures:
            self.job.tell(problem=self.missed_floor() or "a plug-in failed pytest's session, apart from any test")
        for hook in self.config.hook.pytest_sessionfinish.get_hookimpls() if self.failures else ():
            if hook.plugin_name.endswith("conftest.py") and judges_only_a_pass(hook.function):
                file = os.path.relpath(hook.plugin_name, self.config.rootpath)
                self.job.tell(problem=f"tests failed, so pytest_sessionfinish in {file} may have left out its checks")
        self.session, self.status = session, session.exitstatus
        if self.status == 1:
            # An equal status that is another object shows whether a hook sets 1 for a reason of its own.
            self.status = session.exitstatus = int.__new__(pytest.ExitCode, 1)
            vars(self.status).update(vars(pytest.ExitCode.TESTS_FAILED))
        self.job.tell(finishing=True)
        yield
        self.job.tell(finishing=False)

    def missed_floor(self) -> Optional[str]:
        coverage = self.config.pluginmanager.get_plugin("_cov")
        total, floor = (coverage.cov_total, coverage.options.cov_fail_under) if coverage else (None, None)
        if total is None or not floor or total >= floor:
            return None
        return f"the coverage of {total:.1f}% is below the floor of {floor:g}%: {FLOOR_ADVICE}"

    def check_ending(self, error: Optional[BaseException]) -> None:
        """Called once pytest has ended, with what it raised."""
        if self.session is None:
            return
        status = self.session.exitstatus
        if error is not None and not isinstance(error, pytest.UsageError):
            if not isinstance(error, SystemExit) or error.code:
                self.job.tell(problem=f"pytest failed at the end of its session: {text(repr(error), LONGEST_MESSAGE)}")
        elif status and (status != self.status or (status == 1 and status is not self.status)):
            self.job.tell(problem=f"a hook such as pytest_sessionfinish set pytest's status to {int(status)}")
