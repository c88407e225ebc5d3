"""xdist's side of running tests."""

from typing import Any, List, Set

import pytest

from .job import Job, number_of_worker


class Controller:
    """xdist's controller, with a scheduler that only watches: shard-plan gives the workers their tests."""

    has_pending = False

    def __init__(self, config: Any, job: Job) -> None:
        self.config, self.job = config, job
        self.nodes: List[Any] = []
        self.living: Set[Any] = set()
        self.collected = 0
        self.has_had_enough = False

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["shardyard"] = True
        self.living.add(node)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self.living.discard(node)
        self.schedule()
        self.job.tell(gone={"worker": number_of_worker(node.gateway.id), "has_crashed": bool(error), "of": "pytest"})

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self) -> "Controller":
        return self

    @property
    def collection_is_completed(self) -> bool:
        return self.collected == len(self.config.option.tx)

    @property
    def tests_finished(self) -> bool:
        session = self.config.pluginmanager.get_plugin("dsession")
        if not self.has_had_enough and self.living and (session.shuttingdown or getattr(session, "shouldstop", False)):
            self.has_had_enough = True
            self.job.tell(enough=None)
            self.schedule()
        return not self.living

    def add_node(self, node: Any) -> None:
        self.nodes.append(node)

    def add_node_collection(self, *_: object) -> None:
        self.collected += 1

    def schedule(self) -> None:
        """As under xdist itself, no test runs while a worker starts: pytest-cov erases all workers' data there."""
        self.job.starting_signal.touch()

    def remove_node(self, node: Any) -> None:
        self.nodes = [other for other in self.nodes if other is not node]
