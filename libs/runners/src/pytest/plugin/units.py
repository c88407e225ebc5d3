"""The list from which workers take their tests."""

import fcntl
import os
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from .collector import Collector
from .job import REAL

# The workers' cursor file holds their place in eight bytes. A ninth tells them to stop, as after --maxfail.
STOP_AT = 8
# A worker that waits longer for memory lets go of its module's fixtures: a running test may wait for what they hold.
SECONDS_TO_KEEP_FIXTURES = 5.0


class Units:
    """The list from which workers take tests. `shared` is a directory that holds the place which they have reached."""

    def __init__(self, collector: Collector, items: List[Any], shared: Optional[Path], worker: int) -> None:
        self.collector, self.job, self.shared = collector, collector.job, shared
        self.items = {collector.id_of(item): item for item in items}
        self.cursor = os.open(shared / "cursor", os.O_RDWR) if shared else None
        self.worker = worker
        self.place = self.offset = self.batches = 0
        self.units: List[List[str]] = []
        self.waited = 0.0
        self.is_waiting = False
        self.is_complete = self.job.batches is None
        self.grouped: Set[str] = set()

    def add(self, batch: List[Tuple[str, Optional[str]]]) -> None:
        groups: Dict[str, List[str]] = {}
        self.grouped.update(test for test, group in batch if group is not None)
        # One worker can keep the inventory's order, unless another seed would end a group's fixtures midway.
        gathers = bool(self.shared or self.job.seeded)
        for test, group in batch:
            if group is None or not gathers or group not in groups:
                self.units.append([])
            unit = groups.setdefault(group, self.units[-1]) if group is not None and gathers else self.units[-1]
            unit.append(test)

    def read(self) -> None:
        if self.job.batches is None:
            return
        with REAL.open(self.job.batches) as file:
            file.seek(self.offset)
            whole_lines = file.readall().split(b"\n")[:-1]
        for line in whole_lines:
            self.offset += len(line) + 1
            self.batches += 1
            batch = REAL.loads(line)
            self.is_complete = batch is None
            if batch and batch[0] in (None, self.worker):
                self.add(batch[1])

    def advance(self) -> Optional[List[str]]:
        if self.cursor is not None:
            fcntl.flock(self.cursor, fcntl.LOCK_EX)
        try:
            if self.cursor is not None:
                self.place = int.from_bytes(os.pread(self.cursor, 8, 0), "little")
            if self.place >= len(self.units) and not self.is_complete:
                self.read()
            if self.place >= len(self.units):
                return None
            self.place += 1
            if self.cursor is not None:
                os.pwrite(self.cursor, self.place.to_bytes(8, "little"), 0)
            return self.units[self.place - 1]
        finally:
            if self.cursor is not None:
                fcntl.flock(self.cursor, fcntl.LOCK_UN)

    def items_of(self, unit: List[str]) -> List[Any]:
        for test in (test for test in unit if test not in self.items):
            reason = self.collector.why_skipped(test)
            if reason is not None:
                self.job.tell(result={"id": test, "outcome": "skipped", "message": reason})
        return [self.items[test] for test in unit if test in self.items]

    def take(self) -> List[Any]:
        """The next unit's items, asking shard-plan for another claim if need be; none at the end."""
        self.is_waiting = True
        try:
            return self.wait_for_unit()
        finally:
            self.is_waiting = False

    def wait_for_unit(self) -> List[Any]:
        asked, began = None, REAL.clock()
        while self.cursor is None or not os.pread(self.cursor, 1, STOP_AT):
            unit = self.advance()
            items = self.items_of(unit or [])
            if items or (unit is None and self.is_complete):
                self.waited += REAL.clock() - began
                return items
            if unit is None and asked != self.batches:
                asked = self.batches
                self.job.tell(want=asked)
            elif unit is None:
                REAL.sleep(min(0.1, 0.002 + (REAL.clock() - began) / 10))
        return []

    def take_assigned(self, held: Callable[[], int], let_go: Callable[[], None]) -> List[Any]:
        """The items that shard-plan gives us, once they fit beside the bytes that we have `held`; none at the end."""
        items: List[Any] = []
        while not items:
            self.job.tell(worker_is_free=[self.worker, held()])
            began = REAL.clock()
            while not self.units:
                if self.is_complete or (self.cursor is not None and os.pread(self.cursor, 1, STOP_AT)):
                    return []
                if REAL.clock() - began > SECONDS_TO_KEEP_FIXTURES:
                    let_go()
                REAL.sleep(min(0.03, 0.002 + (REAL.clock() - began) / 10))
                self.read()
            items = self.items_of(self.units.pop(0))
        return items


class Keeping:
    """Stands for pytest's `nextitem` where the next test is not known yet. The fixtures of `node` and above it stay."""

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
        self._unit: Optional[List[Any]] = None

    def taken(self) -> List[Any]:
        if self._unit is None:
            self._unit = self._units.take()
        return self._unit

    def __bool__(self) -> bool:
        return bool(self.taken())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.taken()[0] if self else None, name)
