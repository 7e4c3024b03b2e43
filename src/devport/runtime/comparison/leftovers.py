"""Judge the operations that have no counterpart, and have led to no value that agrees."""

from devport.runtime.comparison.causes import Causes, first_outcome
from devport.runtime.comparison.history import Unpaired
from devport.runtime.comparison.records import Operation, Role
from devport.runtime.comparison.results import Difference, Kind


class Leftovers:
    def __init__(self, causes: Causes) -> None:
        self.causes, self.before, self.after = causes, causes.before, causes.after
        self.gap = 0
        """The number of the stretch since the last pair."""
        self._paired: set[object] = set()
        self._asides: dict[object, Difference] = {}
        """What the original alone does on its way, such as a benchmark for GPUs."""

    def note_pair(self, old: Operation, new: Operation) -> None:
        self._paired |= {old.call, new.call}
        self.gap += 1

    def difference(self) -> Difference | None:
        """A result that only one run has is a difference if the program looks at it."""
        if difference := self.mismatch(only_read=False):
            return difference
        for item in filter(_reads_own_result, self.before.unsettled.values()):
            missing = Difference(Kind.COURSE, first_outcome(self.before, item.operation), None)
            if self._is_past_the_end(item) or item.operation.call in self._paired:
                return missing
            self._asides.setdefault(item.operation.call, missing)
        for item in filter(_reads_own_result, self.after.unsettled.values()):
            # A port may add a check or a message of its own, but not repeat one more often.
            if item.operation.call in self._paired:
                return Difference(Kind.COURSE, None, first_outcome(self.after, item.operation))
        return None

    def mismatch(self, only_read: bool) -> Difference | None:
        """Two operations that stand in each other's place, and have different outcomes."""
        by_gap: dict[object, Operation] = {}
        by_code: dict[object, Operation] = {}
        for item in self.after.unsettled.values():
            if item.operation.role is Role.OVERWRITE:
                return self.causes.overwritten(item.operation)
            by_gap.setdefault((item.gap, item.operation.role), item.operation)
            by_code.setdefault(item.operation.code, item.operation)
        for item in self.before.unsettled.values():
            old = item.operation
            new = by_code.get(old.code) or by_gap.get((item.gap, old.role))
            is_wanted = old.role is Role.READ or not only_read
            if new and is_wanted and not self.causes.agreement.operations(old, new):
                return self.causes.difference(old, new)
        return None

    def unfinished(self) -> Difference | None:
        """What the original computes after the port has ended, even if nothing reads it."""
        for item in self.before.unsettled.values():
            if item.operation.role is Role.COMPUTE and self._is_past_the_end(item):
                return Difference(Kind.COURSE, first_outcome(self.before, item.operation), None)
        return None

    def skipped_turn(self) -> Difference | None:
        """A line that the port turned out to run at other times is no aside."""
        return next((found for call, found in self._asides.items() if call in self._paired), None)

    def aside(self) -> str | None:
        for missing in self._asides.values():
            if missing.before and (place := missing.before.place):
                return f"only the original runs {place.path.name}:{place.number}"
        return None

    def _is_past_the_end(self, item: Unpaired) -> bool:
        is_new = any(value.key not in self.after.storages for value in item.operation.outcome)
        return is_new and item.gap == self.gap and self.after.boundary is None


def _reads_own_result(unpaired: Unpaired) -> bool:
    if unpaired.operation.role is not Role.READ:
        return False
    waiting = list(unpaired.sources)
    while waiting:
        source = waiting.pop()
        if source.gap is not None and not source.is_settled:
            return True
        waiting += source.sources[:1]
    return False
