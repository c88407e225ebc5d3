"""What a test has printed and logged, and how that explains its failure."""

import logging
import re
import traceback
from typing import Any, List, Tuple

from ...protocol import REAL

# What pytest's usual format puts before a record.
RECORD_PREFIX = re.compile(r"^(DEBUG|INFO|WARNING|ERROR|CRITICAL) +(\S+):\S+:\d+ ", re.MULTILINE)
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Which of these frames a traceback has depends on how pytest was started.
PYTEST_FRAME = re.compile(r'[ |]*File "[^"]*/(_pytest|pluggy|xdist)/')
LONGEST_LINE = 300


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


def crash_location(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if not crash:
        return ""
    first_line = str(crash.message).partition("\n")[0][:LONGEST_LINE]
    path = report.location[0] if str(crash.path).endswith(report.location[0]) else crash.path
    return f"{path}:{crash.lineno}: {first_line}"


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


def add_lines(file: Any, lines: str) -> None:
    rest = memoryview(lines.encode("utf-8", "backslashreplace") + (b"" if lines.endswith("\n") else b"\n"))
    while rest:
        rest = rest[file.write(rest) :]


class LiveOutput(logging.Handler):
    """Writes a test's log as it comes, and then its streams, for the limit of silence and the patterns."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.file = REAL.open(path, "a")

    def emit(self, record: logging.LogRecord) -> None:
        try:
            add_lines(self.file, self.format(record))
        except Exception:
            return  # pytest's own handler fails the test for a bad record.

    def finish(self, reports: List[Any]) -> None:
        with self.file:
            for content in (content for title, content in captured(reports) if " log " not in title):
                add_lines(self.file, content)
