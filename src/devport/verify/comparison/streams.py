"""Compare what one process of each run recorded.

Operations are paired by their values and not by their names, so a port may spell a computation as
it likes. One without a counterpart is no difference if it leads to a value that agrees.
"""

import math
from dataclasses import dataclass, field, replace

from . import alignment
from .agreement import Agreement
from .causes import Causes, first_outcome, operand, result
from .gradients import Cuts, compare_steps
from .history import History, Unpaired
from .records import Omission, Operation, Process, Role, Step
from .results import Comparison, Difference, Kind, Sample

MOST_UNSETTLED = 20_000
# Once a value that left torch has drifted this far, the program may rightly act otherwise.
DECISIVE_DRIFT = 0.1
LONG_RUN = "the runs were too long to record whole"
DIVERGED = "the expected difference then changed the program's course"


@dataclass
class Noise:
    """The operations in which the original differs from itself, as when it averages timings."""

    indices: set[int] = field(default_factory=set)
    is_known: bool = True
    """False while the original is compared with itself, to find them."""


class Streams:
    def __init__(
        self, old: Process, new: Process, are_whole: tuple[bool, bool], noise: Noise
    ) -> None:
        self.noise = noise
        self.agreement = Agreement(allows_narrowing=old.uses_autocast or new.uses_autocast)
        self.before = History(old, self.agreement.before)
        self.after = History(new, self.agreement.after)
        self.causes = Causes(self.before, self.after, self.agreement)
        self.cuts = Cuts(self.before, self.after)
        self.are_whole = are_whole
        self.found = Comparison(autocast=old.autocast, process=new.name)
        self.operations = self.losses = self.steps = self.operations_at_step = 0
        self.gap = 0
        self.paired: set[object] = set()
        self.asides: dict[object, Difference] = {}
        """What the original alone does on the way, such as a benchmark that is for GPUs only."""
        self.common_lines = {place.code for place in old.places if place}
        """Those of the original, and those of the port that have done as the original did."""
        self.has_long_drifted = False
        self.limit: str | None = None

    def compare(self) -> Comparison:
        difference = self._first_difference() or self._skipped_turn()
        if difference and self._may_follow_from_drift(difference):
            difference, self.limit = None, DIVERGED
        return replace(
            self.found,
            steps=self.steps,
            operations=self.operations,
            losses=self.losses,
            operations_after_steps=self.operations - self.operations_at_step,
            difference=difference,
            expected=self.agreement.expected,
            limit=self.limit,
        )

    def _skipped_turn(self) -> Difference | None:
        """A line that the port runs at other times is no aside. The others limit the claim."""
        for call, missing in self.asides.items():
            if call in self.paired:
                return missing
            if missing.before and (place := missing.before.place):
                self.limit = (
                    self.limit or f"only the original runs {place.path.name}:{place.number}"
                )
        return None

    def _first_difference(self) -> Difference | None:
        while True:
            if difference := self._compare_operations():
                return self._unsettled_pair(only_read=True) or difference
            old, new = self.before.boundary, self.after.boundary
            if isinstance(old, Omission) or isinstance(new, Omission):
                self.limit, self.causes.has_omissions = LONG_RUN, True
                # The labels of drifted values would be missing from here on.
                if self.agreement.expected:
                    return None
                self._reach_common_step()
                old, new = self.before.boundary, self.after.boundary
                if isinstance(old, Step) and isinstance(new, Step) and old.dtypes != new.dtypes:
                    return None
            if not isinstance(old, Step) or not isinstance(new, Step):
                return self._compare_endings()
            if difference := self._unsettled_difference() or self._compare_steps(old, new):
                return difference

    def _compare_operations(self) -> Difference | None:
        """Up to the next step, omission or end, on both sides."""
        while (old := self.before.head()) and (new := self.after.head()):
            is_same = self.agreement.operations(old, new)
            if is_same and (
                old.code != new.code or self.agreement.all_values(old.operands, new.operands)
            ):
                self._pair(old, new)
                continue
            if self._skips_noise(old, new):
                continue
            if is_same:
                return self._difference(old, new)
            skips = alignment.skips(self.before, self.after, self.agreement)
            if not skips:
                return self._difference(old, new)
            for history, count in zip((self.before, self.after), skips, strict=True):
                for _ in range(count):
                    history.head()
                    history.skip(self.gap)
            if len(self.before.unsettled) + len(self.after.unsettled) > MOST_UNSETTLED:
                if difference := self._unsettled_difference():
                    return difference
                self.before.unsettled.clear()
                self.after.unsettled.clear()
        for history in (self.before, self.after):
            while history.head():
                history.skip(self.gap if len(history.unsettled) < MOST_UNSETTLED else None)
        return None

    def _skips_noise(self, old: Operation, new: Operation) -> bool:
        if not self.noise.is_known and old.code == new.code:
            self.noise.indices.add(old.index)
        if old.index not in self.noise.indices:
            return False
        self.before.skip(None)
        if old.name == new.name:
            self.after.skip(None)
        return True

    def _pair(self, old: Operation, new: Operation) -> None:
        self.cuts.follow(old, new)
        for a, b in zip(old.operands, new.operands, strict=False):
            if a.distance(b) and self.agreement.values(a, b):
                self.agreement.pair(operand(old, a), operand(new, b))
                if old.role is Role.READ and old.name != "backward":
                    self.agreement.note_escape(a, b)
        for a, b in zip(old.results, new.results, strict=True):
            if a.distance(b):
                self.agreement.pair(result(old, a), result(new, b))
                self.agreement.note_draw(old, new)
        self.paired |= {old.call, new.call}
        if new.place:
            self.common_lines.add(new.place.code)
        self.before.take()
        self.after.take()
        self.gap += 1
        self.operations += 1
        self.losses += old.name == "backward"

    def _compare_steps(self, old: Step, new: Step) -> Difference | None:
        cut = self.cuts.in_loss
        if difference := compare_steps(old, new, self.agreement, cut, self.has_long_drifted):
            return difference
        self.has_long_drifted = self.agreement.expected is not None
        self.steps, self.operations_at_step = max(self.steps, old.number), self.operations
        self.cuts.clear()
        self.before.cross_boundary()
        self.after.cross_boundary()
        return None

    def _reach_common_step(self) -> None:
        """Or the end of one run. The two need not have left out the same records."""
        self.before.unsettled.clear()
        self.after.unsettled.clear()
        while True:
            old, new = _ordinal(self.before.boundary), _ordinal(self.after.boundary)
            if old and new and (old == new or math.inf in (old, new)):
                return
            behind = self.before if old <= new else self.after
            behind.cross_boundary()
            while behind.head():
                behind.skip(None)

    def _compare_endings(self) -> Difference | None:
        """At least one run has no further record."""
        old, new = self.before.boundary, self.after.boundary
        old_is_cut = old is None and not self.are_whole[0]
        new_is_cut = new is None and not self.are_whole[1]
        if old_is_cut or new_is_cut:
            return self._unsettled_pair(only_read=True)
        if difference := self._unsettled_difference():
            return difference
        if isinstance(old, Step) or isinstance(new, Step):
            before, after = (
                Sample(step.place, "an optimizer step") if isinstance(step, Step) else None
                for step in (old, new)
            )
            return Difference(Kind.COURSE, before, after)
        if self.agreement.expected and self.cuts.in_loss:
            return self.cuts.in_loss
        unfinished = (
            item.operation
            for item in self.before.unsettled.values()
            if item.operation.role is Role.COMPUTE and self._is_past_the_end(item)
        )
        if operation := next(unfinished, None):
            return Difference(Kind.COURSE, first_outcome(self.before, operation), None)
        return None

    def _unsettled_difference(self) -> Difference | None:
        """A result that only one run has is a difference if the program looks at it."""
        if difference := self._unsettled_pair(only_read=False):
            return difference
        for item in self.before.unsettled.values():
            if _reads_own_result(item):
                missing = Difference(Kind.COURSE, first_outcome(self.before, item.operation), None)
                if self._is_past_the_end(item) or item.operation.call in self.paired:
                    return missing
                self.asides.setdefault(item.operation.call, missing)
        for item in self.after.unsettled.values():
            # A port may add a check or a message of its own, but not repeat one more often.
            if item.operation.call in self.paired and _reads_own_result(item):
                return Difference(Kind.COURSE, None, first_outcome(self.after, item.operation))
        return None

    def _is_past_the_end(self, item: Unpaired) -> bool:
        """Whether the original goes on to a new value after the port has ended."""
        is_new = any(value.key not in self.after.storages for value in item.operation.outcome)
        return is_new and item.gap == self.gap and self.after.boundary is None

    def _unsettled_pair(self, only_read: bool) -> Difference | None:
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
            if new and is_wanted and not self.agreement.operations(old, new):
                return self._difference(old, new)
        return None

    def _difference(self, old: Operation, new: Operation) -> Difference:
        difference = self.causes.difference(old, new)
        if old.name == new.name == "grad" and not difference.lost_copy:
            return self.cuts.in_loss or replace(difference, kind=Kind.GRADIENT)
        return difference

    def _may_follow_from_drift(self, difference: Difference) -> bool:
        """A drifted value has decided something, such as a sampled token, out of torch's sight."""
        if self.agreement.escaped < DECISIVE_DRIFT or difference.kind is Kind.LOST_COPY:
            return False
        place = difference.place
        return place is None or place.code in self.common_lines


def _ordinal(boundary: Step | Omission | None) -> float:
    if boundary is None:
        return math.inf
    return boundary.ordinal if isinstance(boundary, Step) else 0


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
