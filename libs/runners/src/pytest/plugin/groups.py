"""Which tests must share a process: by xdist's rules, pytest-dependency's and pytest-order's."""

import inspect
import re
import sys
from collections import defaultdict
from functools import lru_cache
from typing import Any, Dict, Iterator, List, Optional, Set


def file_of(item: Any) -> str:
    return str(item.nodeid.split("::")[0])


def without_parameters(item: Any) -> str:
    file, separator, rest = item.nodeid.partition("::")
    return str(file + separator + rest.split("[")[0])


def xdist_group_of(item: Any, dist: str) -> Optional[str]:
    """The group that `--dist` gives it."""
    if dist == "loadfile":
        return file_of(item)
    return without_parameters(item).rsplit("::", 1)[0] if dist == "loadscope" else None


def marked_group_of(item: Any) -> Optional[str]:
    marks = item.iter_markers("xdist_group")
    names = {str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks}
    return "_".join(sorted(names)) or None


@lru_cache(maxsize=None)
def scope_of_depends_calls(module_name: str) -> Optional[str]:
    """How far this module's calls of pytest-dependency's `depends` may reach, if it has imported that."""
    plugin, module = sys.modules["pytest_dependency"], sys.modules.get(module_name)
    if module is None or not any(value is plugin or value is plugin.depends for value in vars(module).values()):
        return None
    try:
        return "session" if re.search(r"depends\([^)]*\b(session|package)\b", inspect.getsource(module)) else "module"
    except (OSError, TypeError):
        return "session"


def dependency_links(config: Any, items: List[Any]) -> Iterator[List[Any]]:
    """Each test that has dependencies, with them. pytest-dependency skips a test unless they passed in its process."""
    kinds = sys.modules["pytest_dependency"].DependencyManager.ScopeCls
    marks_all = str(config.getini("automark_dependency")).lower() in ("1", "y", "yes", "t", "true", "on")
    # By the node that is the scope, and by name; all of a scope's are also under the name None.
    known: Dict[Any, List[Any]] = defaultdict(list)
    for item in items:
        mark = item.get_closest_marker("dependency")
        for scope, kind in kinds.items() if mark or marks_all else ():
            usual = item.nodeid.split("::", {"module": 1, "class": 2}.get(scope, 0))[-1]
            for name in ((mark.kwargs.get("name") if mark else None) or usual, None):
                known[item.getparent(kind), name].append(item)
    for item in items:
        mark = item.get_closest_marker("dependency")
        wanted = (
            [(mark.kwargs.get("scope", "module"), name) for name in mark.kwargs.get("depends") or ()] if mark else []
        )
        # What a call of `depends` will name is unknown, so it may be any marked test in reach.
        fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).values()
        functions = [
            getattr(item, "function", None),
            *(fixture.func for overrides in fixtures for fixture in overrides),
        ]
        reaches = {scope_of_depends_calls(getattr(function, "__module__", None)) for function in functions}
        for scope, name in [*wanted, *((reach, None) for reach in reaches if reach)]:
            others = known[item.getparent(kinds[scope]), name] if scope in kinds else []
            if others or name:
                yield [item, *others]
            del others[1:]  # They are linked now, so one stands for all.


def order_links(config: Any, items: List[Any]) -> Iterator[List[Any]]:
    """The tests that pytest-order's markers put in an order."""
    by_name: Dict[str, List[Any]] = defaultdict(list)
    for item in items:
        for name in without_parameters(item).split("::")[1:]:
            by_name[name].append(item)
    numbered: Set[str] = set()
    for item in items:
        for mark in item.iter_markers("order"):
            if mark.args or "index" in mark.kwargs:
                numbered.add(file_of(item))
            for labels in filter(None, (mark.kwargs.get("before"), mark.kwargs.get("after"))):
                for label in labels if isinstance(labels, (list, tuple)) else [labels]:
                    path = str(label).split("[")[0]
                    named = [it for it in by_name[path.split("::")[-1]] if path in it.nodeid]
                    yield [item, *([it for it in named if file_of(it) == file_of(item)] or named)]
    # A number also places a test before or after the unmarked ones, so the rest of its file goes with it.
    is_by_file = getattr(config.option, "order_scope", None) in ("module", "class")
    chains: Dict[str, List[Any]] = defaultdict(list)
    for item in (item for item in items if file_of(item) in numbered):
        chains[file_of(item) if is_by_file else ""].append(item)
    yield from chains.values()


def groups_of(config: Any, items: List[Any], dist: str) -> Dict[str, str]:
    """Each grouped test's group. Groups that share a test are one, which has the least of their names."""
    # A name is a rank and a text. A name that the user gave ranks first, and a test's own id last.
    parents: Dict[Any, Any] = {}

    def root(name: Any) -> Any:
        while parents.setdefault(name, name) != name:
            parents[name] = parents[parents[name]]
            name = parents[name]
        return name

    def join(names: List[Any]) -> None:
        roots = {root(name) for name in names}
        parents.update(dict.fromkeys(roots, min(roots)))

    for item in items:
        for rank, name in enumerate([marked_group_of(item), xdist_group_of(item, dist)]):
            if name is not None:
                join([(rank, name), (2, item.nodeid)])
    for option, links in (("ignore_unknown_dependency", dependency_links), ("order_scope", order_links)):
        for linked in links(config, items) if hasattr(config.option, option) else ():
            join([(2, item.nodeid) for item in linked])
    return {item.nodeid: root((2, item.nodeid))[1] for item in items if (2, item.nodeid) in parents}
