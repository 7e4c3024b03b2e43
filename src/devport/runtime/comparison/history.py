"""One run's records as the comparison goes through them, and what it remembers of them."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from devport.runtime.comparison.agreement import Labels, Recent
from devport.runtime.comparison.records import (
    Omission,
    Operation,
    Process,
    Role,
    Sketch,
    Step,
    Value,
)

LOOKAHEAD = 4000
MOST_MOVES = 20_000
MOST_STORAGES = 4


@dataclass(eq=False)
class Unpaired:
    """An operation with no counterpart. It is settled once it leads to a value that agrees."""

    operation: Operation
    sources: list["Unpaired"]
    gap: int | None
    """The stretch between two pairs in which it lies; None for a view, a move or a constant."""
    is_settled: bool = False


class History:
    def __init__(self, process: Process, labels: Labels) -> None:
        self.boundary: Step | Omission | None = None
        """What follows the last operation in sight; None at the end of the run."""
        self.unsettled: dict[int, Unpaired] = {}
        self.moves: deque[Operation] = deque(maxlen=MOST_MOVES)
        self.storages: Recent[Sketch, tuple[int, ...]] = Recent()
        """Where each value has been."""
        self.writers: Recent[int, Operation] = Recent()
        """What last wrote to each storage."""
        self._labels = labels
        self._producers: Recent[Sketch, Unpaired] = Recent()
        self._records = process.records()
        self._upcoming: deque[Operation] = deque()
        self._sees_boundary = False

    def head(self) -> Operation | None:
        """The next operation to compare, if one comes before the boundary."""
        while True:
            self._read_ahead()
            if not self._upcoming or self._upcoming[0].is_compared:
                return self._upcoming[0] if self._upcoming else None
            self.skip(None)

    def ahead(self, most: int) -> list[Operation]:
        return list(islice((item for item in self._upcoming if item.is_compared), most))

    def take(self) -> None:
        """Pass the head, which has a counterpart."""
        operation = self._pop()
        self.settle(operation.operands)
        for result in operation.results:
            self._producers.pop(result.key, None)

    def skip(self, gap: int | None) -> None:
        """Pass the head, which has none."""
        operation = self._pop()
        unpaired = Unpaired(operation, self._producers_of(operation.operands), gap)
        for result in operation.results:
            self._producers[result.key] = unpaired
        if gap is None:
            self._labels.follow(operation)
        else:
            self.unsettled[operation.index] = unpaired
        if operation.role is Role.MOVE:
            self.moves.append(operation)

    def cross_boundary(self) -> None:
        """Go on after the boundary, past any operations that are left before it."""
        while self.head():
            self.skip(None)
        if isinstance(self.boundary, Step):
            self._see(weight for weight, _, _ in self.boundary.parameters if weight)
        self.unsettled.clear()
        self.boundary, self._sees_boundary = None, False

    def settle(self, values: Iterable[Value]) -> None:
        for unpaired in list(self.ancestors(values)):
            unpaired.is_settled, unpaired.sources = True, []
            self.unsettled.pop(unpaired.operation.index, None)

    def ancestors(self, values: Iterable[Value]) -> Iterator[Unpaired]:
        """The unsettled operations that the values come of."""
        waiting, seen = self._producers_of(values), set()
        while waiting:
            unpaired = waiting.pop()
            if unpaired not in seen and not unpaired.is_settled:
                seen.add(unpaired)
                waiting += unpaired.sources
                yield unpaired

    def producer(self, value: Value) -> Operation | None:
        unpaired = self._producers.get(value.key)
        return unpaired.operation if unpaired else None

    def _producers_of(self, values: Iterable[Value]) -> list[Unpaired]:
        found = (self._producers.get(value.key) for value in values)
        return [unpaired for unpaired in found if unpaired and not unpaired.is_settled]

    def _pop(self) -> Operation:
        operation = self._upcoming.popleft()
        self._see([*operation.operands, *operation.results])
        if operation.role is Role.COMPUTE or operation.name in ("__setitem__", "copy_"):
            self.writers[operation.results[0].storage] = operation
        return operation

    def _see(self, values: Iterable[Value]) -> None:
        for value in values:
            known = self.storages.get(value.key, ())
            if value.storage not in known:
                self.storages[value.key] = (*known[: MOST_STORAGES - 1], value.storage)

    def _read_ahead(self) -> None:
        while not self._sees_boundary and len(self._upcoming) < LOOKAHEAD:
            record = next(self._records, None)
            if isinstance(record, Operation):
                self._upcoming.append(record)
            else:
                self.boundary, self._sees_boundary = record, True
