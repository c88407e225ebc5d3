"""The inventory."""

import gc
import json
import os
from pathlib import Path
from typing import Any, Dict, List, Optional

import pytest

from .cases import cases_of
from .groups import groups_of
from .inputs import declared_inputs, path_of
from .job import HERE, IS_EMBEDDED
from .seeds import own_hash_seed


def tags_of(item: Any) -> List[str]:
    return sorted({mark.name for mark in item.iter_markers()})


def pin_of(item: Any) -> Optional[int]:
    mark = item.get_closest_marker("shard")
    if mark is None:
        return None
    number = next(iter([*mark.args, *mark.kwargs.values()]), None)
    if not isinstance(number, int) or isinstance(number, bool) or number < 0:
        raise pytest.UsageError(f"{item.nodeid}: the marker shard needs a number from 0, not {number!r}")
    return number + 1


def own_rules_of(item: Any) -> Dict[str, Any]:
    """What the markers `shardyard` say, of which the closest wins. shard-plan checks the values."""
    rules: Dict[str, Any] = {}
    for mark in item.iter_markers("shardyard"):
        given = {key: value for key, value in mark.kwargs.items() if key != "inputs"}
        is_plain = all(isinstance(value, (int, float, str)) for value in given.values())
        if mark.args or not is_plain or not set(given) <= {"timeout", "seeds", "memory", "watch"}:
            form = 'shardyard(timeout="20m", seeds=5, memory="4G", inputs=["rtl/*.v"], watch=False)'
            raise pytest.UsageError(f"{item.nodeid}: write the marker as {form}, or with some of these")
        rules = {**given, **rules}
    return rules


def clash_among(items: List[Any]) -> Optional[str]:
    """Says so if two tests have one id, since only one of them could run. Overlapping paths merely repeat a test."""
    firsts: Dict[str, Any] = {}
    for item in items:
        first = firsts.setdefault(item.nodeid, item)
        files = [path_of(it) for it in (first, item)]
        is_twin = first is not item and first.parent is item.parent and not isinstance(item, pytest.Function)
        if is_twin or files[0] != files[1]:
            remedy = "rename one" if is_twin else "give pytest a --rootdir that holds both"
            return f"two tests have the id {item.nodeid}, in {files[0]} and {files[1]}: {remedy}"
    return None


class Lister:
    def __init__(self, config: Any, path: str, dist: str) -> None:
        self.config, self.path, self.dist = config, os.path.abspath(path), dist
        self.skipped: List[str] = []
        self.coverage_floor = None

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped:
            self.skipped.append(report.nodeid or ".")

    def pytest_collection_finish(self) -> None:
        # A listing covers next to nothing, so pytest-cov must neither judge nor report it.
        coverage = self.config.pluginmanager.get_plugin("_cov")
        if coverage and not coverage.options.no_cov:
            self.coverage_floor = coverage.options.cov_fail_under
            coverage.options.cov_fail_under, coverage.options.cov_report = None, {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        if session.testsfailed:
            raise session.Interrupted("tests that cannot be collected would be left out of the plan")
        clash = clash_among(session.items)
        if clash:
            raise pytest.UsageError(clash)
        groups, cases = groups_of(self.config, session.items, self.dist), cases_of(self.config, session.items)
        tests: List[Dict[str, Any]] = []
        for item in session.items:
            test = {"id": item.nodeid, "tags": tags_of(item) or None, "group": groups.get(item.nodeid)}
            test.update(own_rules_of(item), pin=pin_of(item), inputs=declared_inputs(item), case=cases.get(item.nodeid))
            tests.append({key: value for key, value in test.items() if value is not None})
        tests += [{"id": holder, "is_stand_in": True} for holder in self.skipped]
        option = self.config.option
        # A carried copy may be run without the options that it lists with.
        if tests and not (option.keyword or option.markexpr or option.deselect or "::" in " ".join(self.config.args)):
            tests[0]["first_of"] = len({test["id"] for test in tests})
        Path(self.path).write_text("".join(json.dumps(test) + "\n" for test in tests), encoding="utf-8")
        if IS_EMBEDDED:
            notes = {
                "hash_seed": own_hash_seed(),
                "uses_randomly": hasattr(self.config.option, "randomly_seed"),
                "has_coverage_floor": bool(self.coverage_floor),
                "has_xdist": hasattr(option, "numprocesses"),
            }
            (HERE / "notes.json").write_text(json.dumps(notes), encoding="utf-8")
            # At its end pytest would search all that it has collected for garbage, several times.
            getattr(gc, "freeze", gc.disable)()
