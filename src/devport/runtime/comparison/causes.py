"""Go back from a disagreement to the place where the two runs parted."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher

from devport.runtime.comparison.agreement import Agreement
from devport.runtime.comparison.history import History
from devport.runtime.comparison.records import Operation, Place, Role, Value
from devport.runtime.comparison.results import Difference, Kind, LostCopy, Sample


@dataclass
class Causes:
    before: History
    after: History
    agreement: Agreement
    has_omissions: bool = False

    def difference(self, old: Operation, new: Operation) -> Difference:
        """For two operations that should have had the same outcome."""
        pair = self._differing_operands(old, new)
        old_values, new_values = ([pair[0]], [pair[1]]) if pair else (old.operands, new.operands)
        if not pair and len(old.operands) == len(new.operands):
            old_values = new_values = []
        old_origin = _origin(self.before, self.after, old_values)
        new_origin = _origin(self.after, self.before, new_values)
        related = self._related(new, old_values, new_values)
        kind = {"backward": Kind.LOSS, "grad": Kind.GRADIENT}.get(new.name, Kind.RESULT)
        if old_origin and new_origin:
            old, new, old_origin, new_origin = old_origin, new_origin, None, None
            pair = self._differing_operands(old, new)

        if pair:
            before, after = operand(old, pair[0]), operand(new, pair[1])
        else:
            before, after = _differing_outcomes(old, new)
        origin = old_origin or new_origin
        is_computed = origin is not None and origin.is_compared
        if pair and not is_computed and (lost := self.lost_copy(*pair)):
            return Difference(Kind.LOST_COPY, before, after, lost, related)
        before = _outcome(old_origin) if old_origin else before
        after = _outcome(new_origin) if new_origin else after
        is_of_input = bool(pair) and not is_computed
        return Difference(kind, before, after, related=related, is_of_input=is_of_input)

    def overwritten(self, new: Operation) -> Difference:
        then, now = new.operands
        lost = self.lost_copy(then._replace(storage=-1), now) or LostCopy(None, now.moved_at)
        subject = "an array that was kept"
        before, after = Sample(lost.before, subject, then), Sample(new.place, subject, now)
        return Difference(Kind.LOST_COPY, before, after, lost)

    def lost_copy(self, old: Value, new: Value) -> LostCopy | None:
        """The move that copied `old` in the original, if the port has changed it in place."""
        homes = {new.storage, *self.after.storages.get(new.key, ())}
        copies = [move for move in reversed(self.before.moves) if _copies(move)]
        of_value = [move for move in copies if move.operands[0].key == old.key]
        of_storage = [move for move in copies if old.storage in _storages(move)]
        # The move's record may be gone. A lost copy gives a value that the original had too.
        if self.has_omissions and not of_value:
            is_lost = new.moved_at and new.key in self.before.storages
            return LostCopy(None, new.moved_at) if is_lost else None
        kept = [
            move
            for move in reversed(self.after.moves)
            if not _copies(move) and move.operands[0].storage in homes
        ]
        for copy in sorted(of_value, key=lambda move: move not in of_storage) + of_storage:
            moved = copy.operands[0]
            if self.agreement.values(moved, new):
                continue
            same = [move for move in kept if self.agreement.values(moved, move.operands[0])]
            if same:
                return LostCopy(copy.place, _likest(copy.place, same).place)
            if homes & set(self.after.storages.get(moved.key, ())):
                return LostCopy(copy.place, None)
        return None

    def _differing_operands(self, old: Operation, new: Operation) -> tuple[Value, Value] | None:
        if len(old.operands) != len(new.operands):
            return None
        pairs = zip(old.operands, new.operands, strict=True)
        return next((pair for pair in pairs if not self.agreement.values(*pair)), None)

    def _related(
        self, new: Operation, old_values: list[Value], new_values: list[Value]
    ) -> tuple[Place, ...]:
        operations = [new, *(item.operation for item in self.after.ancestors(new_values))]
        operations += filter(None, (self.after.writers.get(item.storage) for item in new_values))
        # A write that no longer arrives is known only from the original.
        missed = filter(None, (self.before.writers.get(item.storage) for item in old_values))
        codes = {operation.code for operation in missed}
        operations += [item for item in self.after.writers.values() if item.code in codes][-1:]
        return tuple(dict.fromkeys(item.place for item in operations if item.place))


def operand(operation: Operation, value: Value) -> Sample:
    if operation.name == "backward":
        return Sample(operation.place, "the loss", value, operation.index)
    subject = f"an operand of {operation.name.strip('_')}"
    return Sample(operation.place, subject, value, operation.index)


def result(operation: Operation, value: Value) -> Sample:
    subject = f"the result of {operation.name.strip('_')}"
    return Sample(operation.place, subject, value, operation.index)


def _outcome(operation: Operation, position: int = 0) -> Sample:
    describe = result if operation.results else operand
    return describe(operation, operation.outcome[position])


def _differing_outcomes(old: Operation, new: Operation) -> tuple[Sample, Sample]:
    pairs = zip(old.outcome, new.outcome, strict=False)
    position = next((at for at, (a, b) in enumerate(pairs) if a.distance(b)), 0)
    return _outcome(old, position), _outcome(new, position)


def first_outcome(history: History, operation: Operation) -> Sample:
    """Of the earliest unsettled computation that led to the operation."""
    chain = [item.operation for item in history.ancestors(operation.operands)]
    computed = [item for item in chain if item.is_compared]
    return _outcome(min(computed, key=lambda item: item.index, default=operation))


def _origin(own: History, other: History, values: Iterable[Value]) -> Operation | None:
    """The earliest operation behind the values to make something that the other run never had."""
    candidates = (
        item.operation
        for item in own.ancestors(values)
        if not any(made.key in other.storages for made in item.operation.results)
        and not _changes_nothing(item.operation)
    )
    return min(candidates, key=lambda operation: operation.index, default=None)


def _changes_nothing(operation: Operation) -> bool:
    if not operation.operands:
        return False
    source, made = operation.operands[0], operation.results[0]
    return source.key == made.key or (operation.role is Role.MOVE and made.is_half)


def _storages(move: Operation) -> set[int]:
    return {value.storage for value in (*move.operands, *move.results)}


def _copies(move: Operation) -> bool:
    return len(_storages(move)) > 1


def _likest(place: Place | None, moves: list[Operation]) -> Operation:
    def likeness(move: Operation) -> float:
        if not place or not move.place:
            return 0.0
        return SequenceMatcher(None, place.text.strip(), move.place.text.strip()).ratio()

    return max(moves, key=likeness)
