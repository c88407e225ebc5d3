"""What each test reads, for a stage with `reuse`."""

import os
import re
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict, Generator, List, Optional, Set

import pytest

from ...protocol import REAL, variables_set
from .job import HERE

DEPS = "SHARDYARD_DEPS"
IMPORT_BY_TEXT = re.compile(r"\b(import_module|__import__)\b")


def from_start(config: Any, path: object) -> str:
    """Relative if it is below the directory that pytest started in, which a container may mount anywhere."""
    start, whole = os.path.join(str(config.invocation_params.dir), ""), str(path)
    return whole[len(start) :] if whole.startswith(start) else whole


def path_of(node: Any) -> str:
    return str(getattr(node, "path", None) or node.fspath)


def own_files(config: Any, source: str) -> List[str]:
    """A test file, the conftest.py files that pytest loads for it, and the configuration."""
    cut = getattr(config.pluginmanager, "_confcutdir", None)
    above = Path(str(cut)).parents if cut else ()
    conftests = [folder / "conftest.py" for folder in Path(source).parents if folder not in above]
    files = [source, *conftests, getattr(config, "inipath", None) or getattr(config, "inifile", None)]
    return [str(file) for file in files if file and os.path.isfile(str(file))]


class Imports:
    """The project's modules that this process has imported. Which test needs one cannot be known, so all do."""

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
                with suppress(OSError), REAL.open(file) as source:
                    self.sources[os.path.abspath(file)] = source.read().decode("latin-1")
                    self.known.clear()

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
                named = {it for it in others if takes_all or Path(it).stem in words or it.endswith("__init__.py")}
                others, needed = others - named, needed | named
                unread.extend(named)
            self.known[own] = needed
        return self.known[own]


class Inputs:
    """Gives each test a $SHARDYARD_DEPS of its own, and one to each fixture that outlives a test."""

    def __init__(self, config: Any, worker: str) -> None:
        self.config, self.worker, self.count = config, worker, 0
        self.imports = Imports()
        self.own: Dict[str, List[str]] = {}
        # What is listed outside any test counts for all. The first is where conftest.py wrote, before we were called.
        self.of_process = [str(HERE / "deps"), self.new_file()]
        self.of_collection: Set[str] = set()
        os.environ[DEPS] = self.of_process[1]
        # The name of each file's fixture; the files of fixtures that are torn down; and the running test's fixtures.
        self.of_fixtures: Dict[str, str] = {}
        self.ended: List[str] = []
        self.requested: Set[str] = set()

    def new_file(self) -> str:
        self.count += 1
        return str(HERE / f"deps-{self.worker}-{os.getpid()}-{self.count}")

    @staticmethod
    def content(file: str) -> str:
        """A character for each byte. shard-plan parses it."""
        try:
            with REAL.open(file) as opened:
                return str(opened.read().decode("latin-1"))
        except FileNotFoundError:
            return ""
        except OSError:
            return "\0"

    def pytest_collectstart(self, collector: Any) -> None:
        if isinstance(collector, pytest.Module):
            self.imports.test_files.add(path_of(collector))

    def pytest_collectreport(self) -> None:
        self.of_collection.update(map(self.content, self.of_process))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, None, None]:
        if request.scope == "function":
            yield
            return
        file = self.new_file()
        self.of_fixtures[file] = fixturedef.argname
        fixturedef.addfinalizer(lambda: self.ended.append(file))
        with variables_set({DEPS: file}):
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: Any) -> None:
        # A fixture may be about to restore sys.modules.
        self.imports.look()
        self.requested = set(getattr(getattr(item, "_request", None) or item, "fixturenames", ()))

    def of_test(self, item: Any, file: str) -> Dict[str, Any]:
        """Call it when the test has ended. It may have reached a fixture that it did not request, through another."""
        source = path_of(item)
        if source not in self.own:
            self.own[source] = own_files(self.config, source)
        requested = [it for it, name in self.of_fixtures.items() if name in self.requested]
        listed = self.of_collection.union(map(self.content, [file, *self.of_process, *requested]))
        nearby = {self.content(it) for it in self.of_fixtures if it not in requested}
        while self.ended:
            self.of_fixtures.pop(self.ended.pop(), None)
        self.imports.look()
        read = sorted(from_start(self.config, it) for it in self.imports.needed_by(source).union(self.own[source]))
        return {"listed": sorted(listed - {""}), "listed_nearby": sorted(nearby - {""}), "read": read}


def declared_inputs(item: Any) -> Optional[List[str]]:
    """The patterns of all its markers `shardyard`."""
    patterns: Set[str] = set()
    for mark in item.iter_markers("shardyard"):
        own = mark.kwargs.get("inputs", [])
        if not isinstance(own, (list, tuple)) or not all(isinstance(it, (str, os.PathLike)) for it in own):
            raise pytest.UsageError(f'{item.nodeid}: write the marker as shardyard(inputs=["rtl/*.v"])')
        patterns.update(from_start(item.config, it) for it in own)
    return sorted(patterns) or None
