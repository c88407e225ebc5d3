"""xdist's side of running tests."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, List, Optional, Set

import pytest

from .job import Job, number_of_worker
from .peaks import sampled_peak
from .units import STOP_AT


class Controller:
    """xdist's controller, with a scheduler that only watches."""

    has_pending = False

    def __init__(self, config: Any, job: Job, dist: str) -> None:
        self.config, self.job, self.dist = config, job, dist
        self.shared = Path(tempfile.mkdtemp(prefix="shardyard-"))
        (self.shared / "cursor").touch()
        self.nodes: List[Any] = []
        self.living: Set[Any] = set()
        self.collected = 0

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput.update(shardyard=str(self.shared), shardyard_dist=self.dist)
        self.living.add(node)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self.living.discard(node)
        running = self.shared / node.gateway.id
        # xdist replaces such a worker, and ends with status 0.
        if error and running.exists() and not running.read_bytes():
            self.job.tell(problem="a pytest worker crashed outside any test")
        if self.job.is_assigned:
            self.job.tell(worker_is_gone=number_of_worker(node.gateway.id))

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self) -> "Controller":
        return self

    def pytest_unconfigure(self) -> None:
        shutil.rmtree(self.shared, ignore_errors=True)

    @property
    def collection_is_completed(self) -> bool:
        return self.collected == len(self.config.option.tx)

    @property
    def tests_finished(self) -> bool:
        session = self.config.pluginmanager.get_plugin("dsession")
        if self.living and (session.shuttingdown or getattr(session, "shouldstop", False)):
            with open(self.shared / "cursor", "r+b") as cursor:
                os.pwrite(cursor.fileno(), b"!", STOP_AT)
        return not self.living

    def add_node(self, node: Any) -> None:
        self.nodes.append(node)

    def add_node_collection(self, *_: object) -> None:
        self.collected += 1

    def schedule(self) -> None:
        """The workers help themselves."""

    def remove_node(self, node: Any) -> Optional[str]:
        """Gives the test that the worker died in, if it did."""
        self.nodes = [other for other in self.nodes if other is not node]
        running = self.shared / node.gateway.id
        test = running.read_bytes().decode() if running.exists() else ""
        # It has ended in good order if the test called `pytest.exit`.
        has_crashed = not hasattr(node, "workeroutput")
        # A worker that gives up on a test has told its result.
        if test and not running.with_suffix(".abandoned").exists():
            samples = running.with_suffix(".peak")
            peak = sampled_peak(samples.read_bytes()) if samples.exists() else 0
            message = "its pytest worker crashed" if has_crashed else "it ended its pytest worker"
            self.job.tell(result={"id": test, "outcome": "failed", "message": message, "peak_bytes": peak or None})
        return self.job.node_id(test) if test and has_crashed else None
