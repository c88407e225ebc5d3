"""The job that shard-plan gives, and how to answer it."""

import json
import os
from pathlib import Path
from typing import Any, Dict, List, Optional, Set

from ...protocol import adopt_variables, tell

HERE = Path(__file__).resolve().parent
JOB_FILE = HERE / "shardyard-job.json"
IS_EMBEDDED = JOB_FILE.exists()
LONGEST_MESSAGE = 2000
LONGEST_TRACEBACK = 5000


class Job:
    """What shard-plan wants of this process."""

    def __init__(self, facts: Dict[str, Any]) -> None:
        # Whether somebody else listed the tests, so that they may lie where pytest would not look by itself.
        self.by_file: bool = facts.get("by_file", False)
        self.inventory: Optional[str] = facts.get("inventory")
        self.workers: int = facts.get("workers", 1)
        # The plan's seeds. A carried copy is given none.
        self.hash_seed: Optional[str] = facts.get("hash_seed")
        self.randomly_seed: int = facts.get("randomly_seed", 0)
        # Whether a free worker may have to wait until its next unit fits into memory.
        self.waits_for_memory: bool = facts.get("waits_for_memory", False)
        # Every test that may come.
        self.tests: List[str] = facts.get("tests", [])
        self.directory = Path(facts.get("directory", HERE))
        # It is there once xdist's workers may run tests.
        self.starting_signal = self.directory / "all-have-started"
        # For an id such as T#3, the test T.
        self.seeded: Dict[str, str] = facts.get("seeded", {})
        # For a test whose id tells only its place among the parameters: what `cases_of` gave when it was listed.
        self.cases: Dict[str, str] = facts.get("cases", {})
        # The ids that stand for a module or directory which skipped itself then.
        self.stand_ins: Set[str] = set(facts.get("stand_ins", ()))
        # If all other files are to be searched for tests: those of the stage's tests, and those of other listed ones.
        self.files_of_stage: Set[str] = set(facts.get("files_of_stage", ()))
        self.other_files: Set[str] = set(facts.get("other_files", ()))
        # The tests of whose group another stage has a part.
        self.parted: Set[str] = set(facts.get("parted", ()))
        self.has_patterns: bool = facts.get("has_patterns", False)
        # The names under which `record_property` gives a metric.
        self.properties: List[str] = facts.get("properties", [])

    def node_id(self, test: str) -> str:
        return self.seeded.get(test, test)

    def tell(self, **event: object) -> None:
        tell(self.directory, **event)


def embedded_job() -> Job:
    adopt_variables(HERE)
    return Job(json.loads(JOB_FILE.read_text(encoding="utf-8")))


def find_job(config: Any) -> Optional[Job]:
    if IS_EMBEDDED:
        return embedded_job()
    if config.getoption("shardyard_planned", False):
        return None
    if config.option.shardyard_collect:
        return Job({"inventory": config.option.shardyard_collect})
    # A pytest that a test starts inherits the variables, but not the job.
    is_nested = "SHARDYARD_PYTEST_ACTIVE" in os.environ and not hasattr(config, "workerinput")
    if is_nested or not os.environ.get("SHARDYARD_TESTS") or not os.environ.get("SHARDYARD_RESULTS"):
        return None
    if hasattr(config, "workerinput") and "shardyard" not in config.workerinput:
        return None
    os.environ["SHARDYARD_PYTEST_ACTIVE"] = "1"
    tests = Path(os.environ["SHARDYARD_TESTS"]).read_text(encoding="utf-8").split("\n")
    workers = int(os.environ.get("SHARDYARD_WORKERS", "1"))
    return Job({"tests": list(filter(None, tests)), "directory": os.environ["SHARDYARD_RESULTS"], "workers": workers})


def number_of_worker(name: str) -> int:
    return int("0" + "".join(filter(str.isdigit, name)))


def text(value: object, longest: int) -> str:
    """Valid Unicode, with its middle left out if it is too long."""
    whole = str(value).encode("utf-8", "replace").decode()
    return whole if len(whole) <= longest else f"{whole[: longest // 2]}\n[...]\n{whole[-longest // 2 :]}"


def message_of(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return text(report.longrepr[-1], LONGEST_MESSAGE)
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = str(report.longrepr).strip().splitlines() or [""]
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    return text(crash.message if crash else (marked or lines)[-1], LONGEST_MESSAGE)
