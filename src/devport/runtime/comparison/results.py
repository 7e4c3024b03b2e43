"""What a comparison of two runs has found."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from devport.runtime.comparison.records import Place, Value


class Kind(Enum):
    RESULT = "result"
    LOSS = "loss"
    GRADIENT = "gradient"
    WEIGHT = "weight"
    COURSE = "course"
    """One run takes a step, or computes a result, that the other does not."""
    LOST_COPY = "lost copy"
    PRECISION = "precision"
    """One run has half precision where the other has more."""
    ROUNDING = "rounding"
    """The same formula was worked out in another order."""


class Sample(NamedTuple):
    """What one run has where the two part."""

    place: Place | None
    subject: str
    """Such as "the result of div" or "the gradient of parameter 2"."""
    value: Value | None = None
    position: int | None = None
    """Among the records of its process; None at a step, which comes after its operations."""


class LostCopy(NamedTuple):
    before: Place | None
    """The move that copied in the original."""
    after: Place | None
    """The move that no longer does, with its span. None if the port does not reach a move."""


@dataclass(frozen=True)
class Difference:
    kind: Kind
    before: Sample | None
    after: Sample | None
    """None on the side that has nothing further."""
    lost_copy: LostCopy | None = None
    related: tuple[Place, ...] = ()
    """Other lines of the port that had a part in the value."""
    is_of_input: bool = False
    """No recorded operation made the value that differs, so it may come from a data set."""

    @property
    def place(self) -> Place | None:
        return self.after.place if self.after else None


@dataclass(frozen=True)
class Comparison:
    """The counts are of what agreed, up to the difference if there is one."""

    steps: int = 0
    operations: int = 0
    losses: int = 0
    operations_after_steps: int = 0
    difference: Difference | None = None
    """The first that is not expected."""
    expected: Difference | None = None
    """The first that is. What follows from it is no difference; anything else still is."""
    unrepeatable: Difference | None = None
    """Where the original parts from itself, if it does so no later than from the port."""
    limit: str | None = None
    """Why only a part of what both runs did was compared."""
    autocast: Place | None = None
    """Where the original asks for autocast, which is off on the simulated GPU."""
    process: str = ""
    """The one in which they differ."""

    @property
    def agrees(self) -> bool:
        """Something was compared, and all of it is the same or differs as expected."""
        return bool(self.steps or self.operations) and not (self.difference or self.unrepeatable)
