"""What a test has printed and logged, and how that explains its failure."""

import logging
import os
import re
import sys
import traceback
from collections import deque
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Deque, List, Optional, Tuple

from .job import LONGEST_DETAIL, REAL, text

ERROR_LINE = re.compile(
    r"^.*?(?:\b(?:UVM_)?(?:ERROR|FATAL)\b(?! *: *0\s*$)|\bCRITICAL\b|(?:Error|Fatal|Exception)(?::| \(|-\[)"
    r"|\b(?:error|fatal):|syntax error|\*[EF],|[Aa]ssertion.{0,200}?fail|Segmentation fault|Abnormal program).*",
    re.MULTILINE,
)
# What pytest's usual format puts before a record.
RECORD_PREFIX = re.compile(r"^(DEBUG|INFO|WARNING|ERROR|CRITICAL) +(\S+):\S+:\d+ ", re.MULTILINE)
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Which of these frames a traceback has depends on how pytest was started.
PYTEST_FRAME = re.compile(r'[ |]*File "[^"]*/(_pytest|pluggy|xdist)/')
MOST_ERROR_LINES = 10
LAST_LINES = 20
LONGEST_LINE = 300
LONGEST_END = 2500


def shown_prefix(found: Any) -> str:
    # cocotb-test logs each line that the simulator prints, at a level that says only which stream it came from.
    level, logger = found.groups()
    return f"{level} {logger}: " if level in ("ERROR", "CRITICAL") and logger != "cocotb" else ""


def captured(reports: List[Any]) -> List[Tuple[str, str]]:
    """The titles and texts. Each report repeats those of the phases before it."""
    return [section for section in reports[-1].sections if section[0].startswith("Captured ")] if reports else []


def readable_output(reports: List[Any]) -> str:
    parts = ((title, COLOUR.sub("", content).rstrip()) for title, content in captured(reports))
    return "\n".join(RECORD_PREFIX.sub(shown_prefix, part) if " log " in title else part for title, part in parts)


def end_of(output: str) -> str:
    lines = output.rstrip()[-LONGEST_END:].splitlines()[-LAST_LINES:]
    return "\n".join(["The end of its output:", *lines]) if lines else ""


def crash_location(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if not crash:
        return ""
    first_line = str(crash.message).partition("\n")[0][:LONGEST_LINE]
    path = report.location[0] if str(crash.path).endswith(report.location[0]) else crash.path
    return f"{path}:{crash.lineno}: {first_line}"


def detail_of(report: Any, output: str) -> str:
    """The error lines of the output, the place of the crash, pytest's traceback, and the output's end."""
    if not output.strip():
        return text(report.longreprtext, LONGEST_DETAIL)
    errors = [found.group().strip()[:LONGEST_LINE] for found in islice(ERROR_LINE.finditer(output), MOST_ERROR_LINES)]
    lead, end = "\n".join([*errors, crash_location(report)]).strip(), end_of(output)
    traceback = text(report.longreprtext, max(1000, LONGEST_DETAIL - len(lead) - len(end) - 20))
    return text("\n\n".join(filter(None, [lead, traceback, end])), LONGEST_DETAIL)


def traceback_of(error: BaseException) -> str:
    """Python's own: pytest's depends on --tb, and cuts the arguments that it shows at any character."""
    parts = traceback.format_exception(type(error), error, error.__traceback__)
    return "".join(part for part in parts if not PYTEST_FRAME.match(part))


def whole_failure(tracebacks: List[str], reports: List[Any]) -> List[str]:
    """All that a failed test has said, from which shard-plan tells whether two failures are the same."""
    parts = list(tracebacks)
    for report in (report for report in reports if report.failed):
        parts.append(report.when if hasattr(report.longrepr, "reprtraceback") else str(report.longrepr))
    for title, content in dict.fromkeys(section for report in reports for section in captured([report])):
        # cocotb-test logs a simulator's two streams at two levels, and they interleave by chance.
        records = RECORD_PREFIX.sub("\0\\g<0>", COLOUR.sub("", content)).split("\0") if " log " in title else [content]
        parts += [title, *sorted((it.rstrip("\n") for it in records), key=lambda it: it.partition(" ")[0])]
    return parts


class LiveOutput(logging.Handler):
    """Follows a test's log and captured streams. `copy` gets them bare, for shard-plan to match its patterns."""

    def __init__(self, copy: Optional[Path]) -> None:
        super().__init__()
        self.copy = REAL.open(copy, "w") if copy else None
        self.records = 0
        self.last_records: Deque[str] = deque(maxlen=LAST_LINES)

    def emit(self, record: logging.LogRecord) -> None:
        self.records += 1
        try:
            message = self.format(record)
        except Exception:
            return  # pytest's own handler fails the test for that.
        self.last_records.append(message)
        self.add_to_copy(message)

    def add_to_copy(self, lines: str) -> None:
        if self.copy:
            rest = memoryview(lines.encode("utf-8", "replace") + (b"" if lines.endswith("\n") else b"\n"))
            while rest:
                rest = rest[self.copy.write(rest) :]

    def finish(self, reports: List[Any]) -> None:
        for title, content in captured(reports):
            if " log " not in title:
                self.add_to_copy(content)
        if self.copy:
            self.copy.close()
        self.copy = None

    def progress(self) -> List[int]:
        """Changes whenever the test prints or logs."""
        sizes = [self.records]
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            with suppress(OSError, ValueError, AttributeError):
                sizes.append(os.fstat(descriptor).st_size)
                sizes.append(stream.buffer.tell())  # The fixture capsys keeps its text in memory.
        return sizes

    def so_far(self) -> str:
        """The end of what the running phase has printed, which pytest has yet to read."""
        parts = []
        for descriptor in (1, 2):
            with suppress(OSError):
                start = max(0, os.fstat(descriptor).st_size - LONGEST_END)
                parts.append(os.pread(descriptor, LONGEST_END, start).decode("utf-8", "replace").rstrip())
        return "\n".join(filter(None, [*parts, *self.last_records]))
