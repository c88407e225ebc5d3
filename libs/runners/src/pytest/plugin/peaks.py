"""Each test's peak of memory: that of its worker and of the processes below it, together."""

import mmap
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Optional

from .footprint import ANSWER, COUNT, bytes_in, held_by, processes_below
from .job import HERE, IS_EMBEDDED, REAL


def sampled_peak(shared: Any) -> int:
    """Of the worker's last test, from the content of the file that it shares with its sampler."""
    if len(shared) < COUNT.size + ANSWER.size:
        return 0
    test, peak = ANSWER.unpack_from(shared, COUNT.size)
    return int(peak) if test == COUNT.unpack_from(shared)[0] else 0


def largest_ended_child() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10


class PeakMeter:
    """The kernel knows the worker's own peak. Its children are watched by a process that is none of them, since tests
    would notice one more thread or child. With `path`, others can read what that saw after the worker's death."""

    def __init__(self, path: Optional[Path]) -> None:
        self.pid, self.tests, self.own_before, self.child_before = os.getpid(), 0, 0, 0
        self.shared: Any = bytearray(COUNT.size + ANSWER.size)
        with suppress(OSError, ValueError):
            # /proc may number processes as an outer namespace does.
            self.pid = int(os.readlink("/proc/self"))
            if IS_EMBEDDED:
                self.start_sampler(path)

    def start_sampler(self, path: Optional[Path]) -> None:
        with open(path, "w+b") if path else tempfile.TemporaryFile() as file:
            os.write(file.fileno(), self.shared)
            self.shared = mmap.mmap(file.fileno(), 0)
            sampler = [sys.executable, "-IS", str(HERE / "sampler"), str(self.pid), str(file.fileno())]
            in_background = ["/bin/sh", "-c", '"$@" </dev/null >/dev/null 2>&1 &', "sh"]
            subprocess.call([*in_background, *sampler], pass_fds=[file.fileno()])

    def own(self, name: bytes) -> int:
        return bytes_in(self.pid, "status", name)

    def begin_test(self) -> None:
        self.tests += 1
        COUNT.pack_into(self.shared, 0, self.tests)
        self.own_before, self.child_before = 0, largest_ended_child()
        try:
            # This sets the kernel's peak back to the present size.
            with REAL.open("/proc/self/clear_refs", "r+") as file:
                file.write(b"5")
        except OSError:
            self.own_before = self.own(b"VmHWM:")

    def end_test(self) -> Optional[int]:
        own, child = self.own(b"VmHWM:"), largest_ended_child()
        own = own if own > self.own_before else self.own(b"VmRSS:")
        return max(own, child if child > self.child_before else 0, sampled_peak(self.shared)) or None

    def held_at_rest(self) -> int:
        """Without the libraries, which all workers share."""
        return (self.own(b"RssAnon:") or self.own(b"VmRSS:")) + held_by(processes_below(self.pid))
