"""Compare what one process of each run recorded.

Operations are paired by their values and not by their names, so a port may spell a computation as
it likes. One without a counterpart is no difference if it leads to a value that agrees.
"""

import math
from dataclasses import dataclass, field, replace

from devport.runtime.comparison import alignment
from devport.runtime.comparison.agreement import Agreement
from devport.runtime.comparison.causes import Causes, operand, result
from devport.runtime.comparison.gradients import Cuts, compare_steps
from devport.runtime.comparison.history import History
from devport.runtime.comparison.leftovers import Leftovers
from devport.runtime.comparison.records import Omission, Operation, Process, Role, Step
from devport.runtime.comparison.results import Comparison, Difference, Kind, Sample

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
        self.leftovers = Leftovers(self.causes)
        self.cuts = Cuts(self.before, self.after)
        self.are_whole = are_whole
        self.found = Comparison(autocast=old.autocast, process=new.name)
        self.operations = self.losses = self.steps = self.operations_at_step = 0
        self.common_lines = {place.code for place in old.places if place}
        """Those of the original, and those of the port that have done as the original did."""
        self.has_long_drifted = False
        self.limit: str | None = None

    def compare(self) -> Comparison:
        difference = self._first_difference() or self.leftovers.skipped_turn()
        if difference and difference.kind is Kind.GRADIENT:
            difference = self.cuts.in_loss or difference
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
            limit=self.limit or self.leftovers.aside(),
        )

    def _first_difference(self) -> Difference | None:
        while True:
            if difference := self._compare_operations():
                return self.leftovers.mismatch(only_read=True) or difference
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
            if difference := self.leftovers.difference() or self._compare_steps(old, new):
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
                return self.causes.difference(old, new)
            skips = alignment.skips(self.before, self.after, self.agreement)
            if not skips:
                return self.causes.difference(old, new)
            for history, count in zip((self.before, self.after), skips, strict=True):
                for _ in range(count):
                    history.head()
                    history.skip(self.leftovers.gap)
            if len(self.before.unsettled) + len(self.after.unsettled) > MOST_UNSETTLED:
                if difference := self.leftovers.difference():
                    return difference
                self.before.unsettled.clear()
                self.after.unsettled.clear()
        for history in (self.before, self.after):
            while history.head():
                history.skip(
                    self.leftovers.gap if len(history.unsettled) < MOST_UNSETTLED else None
                )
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
        self.leftovers.note_pair(old, new)
        if new.place:
            self.common_lines.add(new.place.code)
        self.before.take()
        self.after.take()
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
            return self.leftovers.mismatch(only_read=True)
        if difference := self.leftovers.difference():
            return difference
        if isinstance(old, Step) or isinstance(new, Step):
            before, after = (
                Sample(step.place, "an optimizer step") if isinstance(step, Step) else None
                for step in (old, new)
            )
            return Difference(Kind.COURSE, before, after)
        if self.agreement.expected and self.cuts.in_loss:
            return self.cuts.in_loss
        return self.leftovers.unfinished()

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
