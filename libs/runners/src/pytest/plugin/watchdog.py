"""Stops a test that takes too long, or is silent for too long."""

import faulthandler
import os
import signal
import threading
from contextlib import contextmanager, suppress
from typing import Any, Callable, Generator, Iterator, Optional, Set

import pytest

from .job import REAL, Limit
from .output import LiveOutput
from .processes import TOKEN, own_children, stop_processes_of_test

# Not SIGALRM, which tests and pytest-timeout use.
INTERRUPT = signal.SIGRTMAX - 3
SECONDS_BETWEEN_LOOKS = 0.1
SECONDS_TO_OBEY = 3.0
SECONDS_TO_TEAR_DOWN = 60.0


class Watch:
    """The limits of one test, kept by a thread."""

    def __init__(self, timeout: Optional[Limit], silence: Optional[Limit], output: LiveOutput) -> None:
        self.timeout, self.silence, self.output = timeout, silence, output
        self.token = os.environ[TOKEN] = f"{os.getpid()}-{REAL.clock()}"
        self.spared: Set[int] = own_children()
        self.ended = threading.Event()
        self.is_in_phase = self.is_reported = False
        # Set once a limit is passed: what to say, and when to stop waiting for the test to end.
        self.reason: Optional[str] = None
        self.patience_ends = float("inf")

    def wait_for_limit(self, is_waiting: Callable[[], bool], postpone_last_resort: Callable[[float], None]) -> None:
        began = heard = looked = REAL.clock()
        progress = self.output.progress()
        while not self.reason and not self.ended.wait(SECONDS_BETWEEN_LOOKS):
            now, before, progress = REAL.clock(), progress, self.output.progress()
            # A teardown may wait for the next claim, which is not the test's time.
            if is_waiting():
                began, heard = began + now - looked, now
                postpone_last_resort(now - began)
            heard, looked = heard if progress == before else now, now
            for limit, since in ((self.silence, heard), (self.timeout, began)):
                if limit and now - since >= limit[0]:
                    self.reason = limit[1]

    def stop_test(self, thread: int, abandon: Callable[[str, str], None]) -> None:
        if not self.reason:
            return
        stop_processes_of_test(self.token, self.spared)
        if self.patience_ends == float("inf"):
            self.patience_ends = REAL.clock() + SECONDS_TO_OBEY
        if callable(signal.getsignal(INTERRUPT)):
            signal.pthread_kill(thread, INTERRUPT)
        while not self.ended.wait(SECONDS_BETWEEN_LOOKS):
            if REAL.clock() > self.patience_ends:
                stop_processes_of_test(self.token, self.spared)
                abandon(self.reason, self.output.so_far())
        stop_processes_of_test(self.token, self.spared)


class Watchdog:
    """The hooks that a watch needs. `abandon` ends this process, if a test does not end when it is interrupted."""

    def __init__(self, config: Any, abandon: Callable[[str, str], None]) -> None:
        self.abandon = abandon
        self.watch: Optional[Watch] = None
        # There is one such timer, which the project may be using.
        is_timer_used = config.pluginmanager.has_plugin("faulthandler") and config.getini("faulthandler_timeout")
        self.owns_timer = not float(is_timer_used or 0)
        with suppress(ValueError):  # Only the main thread may do this.
            signal.signal(INTERRUPT, self.interrupt)

    def interrupt(self, *_: object) -> None:
        __tracebackhide__ = True
        if self.watch and self.watch.reason and self.watch.is_in_phase and not self.watch.is_reported:
            pytest.fail(self.watch.reason)

    @contextmanager
    def keeping(self, watch: Watch, is_waiting: Callable[[], bool]) -> Iterator[None]:
        def set_last_resort(spent: float) -> None:
            # Native code that holds Python's lock keeps our thread from running, but not this timer.
            if watch.timeout and self.owns_timer:
                left = max(0.0, watch.timeout[0] - spent) + 2 * SECONDS_TO_TEAR_DOWN
                faulthandler.dump_traceback_later(min(left, 1e9), exit=True, file=2)

        def keep(test_thread: int) -> None:
            watch.wait_for_limit(is_waiting, set_last_resort)
            watch.stop_test(test_thread, self.abandon)

        self.watch = watch
        set_last_resort(0)
        thread = threading.Thread(target=keep, args=[threading.get_ident()], name="shardyard-watchdog", daemon=True)
        thread.start()
        try:
            yield
        finally:
            watch.ended.set()
            thread.join()
            self.watch = None
            os.environ.pop(TOKEN, None)
            if watch.timeout and self.owns_timer:
                faulthandler.cancel_dump_traceback_later()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        watch = self.watch
        if watch:
            watch.is_in_phase = True
        yield
        if watch:
            watch.is_in_phase = False

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        watch = self.watch
        if watch:
            watch.is_in_phase = False
        report = (yield).get_result()
        if watch and watch.reason and not watch.is_reported:
            watch.is_reported, watch.patience_ends = True, REAL.clock() + SECONDS_TO_TEAR_DOWN
            # It may have caught the interruption, or be expected to fail.
            if not report.failed:
                report.outcome, report.longrepr = "failed", watch.reason
                vars(report).pop("wasxfail", None)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, None, None]:
        """What a wider fixture has started also serves other tests, so it is spared."""
        watch = self.watch
        if not watch or fixturedef.scope == "function":
            yield
            return
        before, token = own_children(), os.environ.pop(TOKEN, None)
        yield
        if not watch.reason:
            watch.spared |= own_children() - before
        if token:
            os.environ[TOKEN] = token
