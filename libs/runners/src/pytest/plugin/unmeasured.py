"""Keeps the embedded plug-in, which lies in the project only while it runs, out of the project's coverage data."""

import re
import sys
from functools import wraps
from typing import Any, Callable

# Also those of other shards, which coverage.py can find when it searches for files that never ran.
EMBEDDED_FILE = re.compile(r"/shardyard_[0-9a-f]{16}/(conftest|__init__)\.py$")


def without_embedded_files(record: Callable[..., None]) -> Callable[..., None]:
    def kept(value: Any) -> Any:
        if isinstance(value, dict):
            return {file: measured for file, measured in value.items() if not EMBEDDED_FILE.search(file)}
        return [file for file in value if not EMBEDDED_FILE.search(file)] if isinstance(value, list) else value

    @wraps(record)
    def filtered(*args: Any, **named: Any) -> None:
        record(*map(kept, args), **named)

    return filtered


def hide_from_coverage() -> None:
    """Measuring begins before we are loaded, too early for `omit`. So this filters what CoverageData is given."""
    data = getattr(sys.modules.get("coverage.data"), "CoverageData", None)
    if data is None or hasattr(data, "hides_shardyard"):
        return
    data.hides_shardyard = True
    for name in ("add_lines", "add_arcs", "touch_files"):
        if hasattr(data, name):
            setattr(data, name, without_embedded_files(getattr(data, name)))
