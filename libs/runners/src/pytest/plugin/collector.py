"""Finding the planned tests in a worker, and those that the plan lacks."""

import os
from pathlib import Path
from typing import Any, Dict, Generator, List, Optional

import pytest

from .cases import cases_of
from .groups import file_of
from .job import Job, message_of
from .listing import clash_among, tags_of
from .seeded import fresh_copy


def is_within(test: str, holder: str) -> bool:
    return test == holder or holder == "." or test.startswith((f"{holder}::", f"{holder}/"))


class Collector:
    """Leaves pytest with just the job's tests. Only the first worker looks for others."""

    def __init__(self, config: Any, job: Job, is_first: bool) -> None:
        self.config, self.job, self.is_first = config, job, is_first
        self.files = {job.node_id(test).split("::")[0] for test in job.tests}
        self.names = set(map(os.path.basename, self.files))
        self.stand_ins = job.stand_ins.intersection(job.tests)
        # The modules and directories that skipped themselves, each with its reason.
        self.skipped: Dict[str, str] = {}
        self.has_failed = False
        # The planned id of each item, by the item's identity: the seeds of a test share its node id.
        self.planned_ids: Dict[int, str] = {}

    def is_wanted(self, file: str) -> bool:
        """Whether it is for this run to say what tests the file has."""
        if file in self.files or any(is_within(file, it) for it in self.stand_ins):
            return True
        return self.is_first and bool(self.job.files_of_stage) and file not in self.job.files_of_stage

    def is_needless(self, path: Path) -> Optional[bool]:
        if path.suffix != ".py" or path.name in self.names or path.name == "__init__.py" or "" in self.names:
            return None
        return True if path.is_file() and not self.is_wanted(os.path.relpath(path, self.config.rootpath)) else None

    if int(pytest.__version__.split(".")[0]) >= 7:

        def pytest_ignore_collect(self, collection_path: Path) -> Optional[bool]:
            return self.is_needless(collection_path)

    else:

        def pytest_ignore_collect(self, path: Any) -> Optional[bool]:  # type: ignore[misc]
            return self.is_needless(Path(path))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        report, file = (yield).get_result(), file_of(collector)
        # Another stage's module may need another machine.
        if report.failed and file in self.job.other_files and file not in self.files:
            report.outcome, report.longrepr = "passed", None

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.has_failed = True
            self.job.tell(cut=f"pytest cannot collect {report.nodeid}: {message_of(report)}")
        elif report.skipped:
            self.skipped[report.nodeid or "."] = message_of(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: List[Any]) -> Generator[None, None, None]:
        yield
        planned = set(map(self.job.node_id, self.job.tests))
        clash = clash_among([item for item in items if item.nodeid in planned])
        if clash:
            self.job.tell(problem=clash)
        by_id = {item.nodeid: item for item in reversed(items)}
        by_case = {case: by_id[it] for it, case in cases_of(self.config, items).items()} if self.job.cases else {}
        items.clear()
        for test in self.job.tests:
            item = by_case.get(self.job.cases.get(test, "")) or by_id.get(self.job.node_id(test))
            if item is not None:
                items.append(fresh_copy(item) if test in self.job.seeded else item)
                self.planned_ids[id(items[-1])] = test
        others = [item for node_id, item in reversed(list(by_id.items())) if node_id not in planned]
        if others:
            self.config.hook.pytest_deselected(items=others)
        if others and self.is_first:
            self.job.tell(found=[(item.nodeid, tags_of(item)) for item in others if self.is_wanted(file_of(item))])

    def id_of(self, item: Any) -> str:
        return self.planned_ids.get(id(item)) or str(item.nodeid)

    def why_skipped(self, test: str) -> Optional[str]:
        """Of a planned test that pytest has no item for. With no reason it has no result."""
        reasons = [reason for holder, reason in self.skipped.items() if is_within(self.job.node_id(test), holder)]
        if not reasons and test in self.stand_ins and not self.has_failed:
            return "it skipped itself where the plan was made"
        return next(iter(reasons), None)
