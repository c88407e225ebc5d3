"""A worker's units as pytest's items, and what stands for the next item while it is not known."""

from typing import Any, Callable, List, Optional, Tuple

from ...protocol import Link, Task
from .collector import Collector

Unit = List[Tuple[Task, Any]]


class Units:
    def __init__(self, link: Link, collector: Collector, items: List[Any]) -> None:
        self.link, self.collector = link, collector
        self.items = {collector.id_of(item): item for item in items}

    def take(self, after_a_while: Callable[[float], None] = lambda _: None) -> Unit:
        """Nothing at the end. A task that pytest has no item for is skipped if its module is, or has no result."""
        while True:
            tasks = self.link.take(self.collector.job.waits_for_memory, after_a_while)
            for test in (task["id"] for task in tasks if task["id"] not in self.items):
                reason = self.collector.why_skipped(test)
                if reason is not None:
                    self.collector.job.tell(result={"id": test, "outcome": "skipped", "message": reason})
            unit = [(task, self.items[task["id"]]) for task in tasks if task["id"] in self.items]
            if unit or not tasks:
                return unit


class Keeping:
    """Stands for pytest's `nextitem` while a worker may wait for long. The fixtures of `node` and above it stay."""

    def __init__(self, node: Any, last_item: Any = None) -> None:
        self._node, self._like = node, last_item or node

    def listchain(self) -> List[Any]:
        return list(self._node.listchain())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._like, name)


class NextUnit:
    """Stands for pytest's `nextitem`. The next unit is taken only when teardown asks which fixtures are to stay."""

    def __init__(self, units: Units) -> None:
        self._units = units
        self._unit: Optional[Unit] = None

    def taken(self) -> Unit:
        if self._unit is None:
            self._unit = self._units.take()
        return self._unit

    def first_item(self) -> Any:
        return self.taken()[0][1] if self else None

    def __bool__(self) -> bool:
        return bool(self.taken())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.first_item(), name)
