"""Tells the watcher what it cannot see by itself: for which tests this process is working."""

import os
import re
import sys
import sysconfig
from contextlib import contextmanager, suppress
from typing import Any, Dict, Generator, Iterator, List, Optional, Set

import pytest

from ...protocol import REAL, Link, mark
from .job import HERE

IMPORT_BY_TEXT = re.compile(r"\b(import_module|__import__)\b")


def path_of(node: Any) -> str:
    return str(getattr(node, "path", None) or node.fspath)


class Imports:
    """Which test files import others. To import a module that is loaded already makes no call that a watcher sees."""

    def __init__(self) -> None:
        self.seen: Set[str] = set()
        self.sources: Dict[str, str] = {}
        self.test_files: Set[str] = set()
        self.known: Dict[str, Set[str]] = {}
        folders = [sysconfig.get_path("stdlib"), os.path.dirname(os.__file__), str(HERE)]
        self.foreign = tuple(os.path.join(folder, "") for folder in folders)

    def look(self) -> None:
        for name, module in list(sys.modules.items()):
            # A lazy module must not be woken.
            try:
                file = object.__getattribute__(module, "__dict__").get("__file__")
            except AttributeError:
                continue
            if not isinstance(file, str) or file in self.seen:
                continue
            self.seen.add(file)
            is_launcher = name in ("__main__", "__mp_main__") and os.path.basename(file) in ("pytest", "py.test")
            if not (is_launcher or file.startswith(self.foreign) or re.search("/(site|dist)-packages/", file)):
                mark("muted")
                with suppress(OSError), REAL.open(file) as source:
                    self.sources[os.path.abspath(file)] = source.read().decode("latin-1")
                    self.known.clear()
                mark("usual")

    def needed_by(self, own: str) -> Set[str]:
        """Another test file counts only if a file that counts names it, or imports by a name that it computes."""
        if own not in self.known:
            others = (self.test_files - {own}) & set(self.sources)
            needed = set(self.sources) - others
            unread = list(needed)
            while unread and others:
                source = self.sources[unread.pop()]
                words = set(re.findall(r"\w+", re.sub(r"\bdef \w+", "", source)))
                takes_all = IMPORT_BY_TEXT.search(source)
                named = {it for it in others if takes_all or os.path.basename(it)[:-3] in ("__init__", *words)}
                others, needed = others - named, needed | named
                unread.extend(named)
            self.known[own] = needed & self.test_files | {own}
        return self.known[own]


class Inputs:
    """A test file counts only for its own tests, and pytest's search for tests counts for none."""

    def __init__(self, config: Any, link: Link) -> None:
        self.link, self.imports = link, Imports()
        self.modes = [("usual", "")]
        # What a conftest.py does counts, also if the search loads it. A pytest that hides this has no search.
        import_conftest = getattr(config.pluginmanager, "_importconftest", None)
        self.search = "search" if import_conftest else "usual"
        if import_conftest:
            config.pluginmanager._importconftest = self.in_mode("usual")(import_conftest)

    @contextmanager
    def in_mode(self, mode: str, path: str = "") -> Iterator[None]:
        self.modes.append((mode, path))
        mark(mode, path)
        try:
            yield
        finally:
            self.modes.pop()
            mark(*self.modes[-1])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, None, None]:
        file = collector.getparent(pytest.File)
        # Before pytest 8 a package is a file too, and imports its __init__.py as it searches.
        if isinstance(file, pytest.Package):
            mode = ("usual", "")
        elif file is None:
            mode = (self.search, "")
        else:
            mode = ("loading", path_of(file))
            mark("apart", path_of(file))
            self.imports.test_files.add(path_of(file))
        with self.in_mode(*mode):
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: Any) -> Generator[None, None, None]:
        if request.scope == "function":
            yield
            return
        with self.link.sharing():
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        # A fixture may be about to restore sys.modules.
        self.imports.look()

    def add_files_of(self, item: Any) -> None:
        """Call it when the test has ended, and its task has not."""
        self.imports.look()
        for path in self.imports.needed_by(path_of(item)):
            mark("reads", path)


def declared_inputs(item: Any) -> Optional[List[str]]:
    """The patterns of all its markers `shardyard`. One below the start is relative, as a container may mount that."""
    patterns: Set[str] = set()
    start = os.path.join(str(item.config.invocation_params.dir), "")
    for marker in item.iter_markers("shardyard"):
        own = marker.kwargs.get("inputs", [])
        if not isinstance(own, (list, tuple)) or not all(isinstance(it, (str, os.PathLike)) for it in own):
            raise pytest.UsageError(f'{item.nodeid}: write the marker as shardyard(inputs=["rtl/*.v"])')
        patterns.update(it[len(start) :] if it.startswith(start) else it for it in map(str, own))
    return sorted(patterns) or None
