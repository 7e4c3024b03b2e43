"""When a value of the original and one of the port count as the same.

Both runs use the CPU's kernels, so as a rule their values are equal to the last bit. After an
expected difference they *drift* apart, by an amount that no tolerance could bound. Two values then
agree if they come of the same operations on values that agreed, which a shared *label* says.
"""

import itertools
import math
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from devport.runtime.comparison.records import Operation, Role, Sketch, Value
from devport.runtime.comparison.results import Difference, Kind, Sample

TOLERANCES = {"float64": 1e-10, "complex128": 1e-10, "float16": 4e-3, "bfloat16": 3e-2}
FLOAT32_TOLERANCE = 1e-5
# For a drifted value whose way cannot be followed, such as one that went through NumPy.
SLACK = {Kind.ROUNDING: 1e-3, Kind.PRECISION: 5e-2}
# These also depend on tensors that are not among their operands.
HIDDEN_OPERANDS = ("grad", "TorchScript")
# How far these advance the generator depends on their dtype.
DRAWS = frozenset({
    "bernoulli", "bernoulli_", "dropout", "exponential_", "kaiming_uniform_", "multinomial",
    "normal", "normal_", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "random_", "randperm", "uniform_",
})  # fmt: skip
LIMITS = ("max", "min")  # of a dtype, which the probe records by name
MOST_DIMENSIONS = 8

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V], Generic[K, V]):
    """A dictionary that forgets what was set longest ago, which bounds the memory."""

    capacity = 100_000

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self.capacity:
            self.popitem(last=False)


class Labels(Recent[Sketch, Hashable]):
    """Of one run's drifted values. A label that is an `int` was given to a pair of values."""

    def of(self, value: Value) -> Hashable:
        return self.get(value.key, value.key)

    def follow(self, operation: Operation) -> None:
        """Label the results of a view or a cast, which have no counterpart to be paired with."""
        operands = operation.operands
        has_limit = any(constant in LIMITS for constant in operation.constants)
        for position, result in enumerate(operation.results):
            if operands and result.key == operands[0].key:
                continue
            if (operation.role is Role.MOVE or operation.name == "copy_") and result.is_half:
                if operands:
                    self[result.key] = self.of(operands[0])
            elif has_limit or any(operand.key in self for operand in operands):
                recipe = (operation.name, position, *operation.constants, *map(self.of, operands))
                self[result.key] = ("derived", hash(recipe))


class Agreement:
    def __init__(self, allows_narrowing: bool) -> None:
        """With autocast, the port may rightly have half precision where the original has not."""
        self.before, self.after = Labels(), Labels()
        self.expected: Difference | None = None
        self.escaped = 0.0
        """The largest drift among the values that have left torch."""
        self._allows_narrowing = allows_narrowing
        self._generators_differ = False
        self._pairs: Recent[tuple[Sketch, Sketch], None] = Recent()
        self._numbers = itertools.count()

    @property
    def slack(self) -> float:
        return max(SLACK[self.expected.kind], 4 * self.escaped) if self.expected else 0.0

    def values(self, old: Value, new: Value, is_drifted: bool = False) -> bool:
        distance = old.distance(new)
        if not distance or (old.key, new.key) in self._pairs:
            return True
        if new.is_half and not old.is_half and not self._allows_narrowing:
            return False
        labels = self.before.of(old), self.after.of(new)
        is_labelled = old.key in self.before or new.key in self.after
        if is_labelled and labels[0] == labels[1]:
            return True
        if isinstance(labels[0], int) and isinstance(labels[1], int) and not is_drifted:
            return False  # each has a counterpart, and it is not the other
        if old.is_discrete:
            return False
        tolerance = max(
            TOLERANCES.get(old.dtype, FLOAT32_TOLERANCE),
            TOLERANCES[new.dtype] if new.is_half else 0.0,
            self.slack if is_drifted or is_labelled or self.escaped else 0.0,
        )
        return distance <= tolerance

    def all_values(self, old: list[Value], new: list[Value], is_drifted: bool = False) -> bool:
        pairs = zip(old, new, strict=False)
        return len(old) == len(new) and all(self.values(*pair, is_drifted) for pair in pairs)

    def operations(self, old: Operation, new: Operation) -> bool:
        """Whether they have the same outcome, however each is spelled."""
        if old.role is not new.role or len(old.outcome) != len(new.outcome):
            return False
        if _are_equal(old.outcome, new.outcome):
            return True
        if old.role is not Role.COMPUTE:
            return self.all_values(old.outcome, new.outcome)
        if old.name == new.name and self.all_values(old.operands, new.operands):
            if self.has_other_numbers(old.constants, new.constants):
                return False
            if len(old.constants) == len(new.constants) and self._explains(old, new):
                return True
        is_drifted = any(operand.key in self.before for operand in old.operands)
        return self.all_values(old.results, new.results, is_drifted)

    def hides_other_numbers(self, old: Operation, new: Operation) -> bool:
        """Whether it is one call with another constant, whose effect might pass for drift."""
        return (
            self.expected is not None
            and old.name == new.name
            and self.has_other_numbers(old.constants, new.constants)
            and self.all_values(old.operands, new.operands)
        )

    def note_draw(self, old: Operation, new: Operation) -> None:
        if old.name in DRAWS and old.results[0].dtype != new.results[0].dtype:
            self._generators_differ = True

    def pair(self, old: Sample, new: Sample) -> None:
        """Remember that two values agree."""
        assert old.value and new.value
        if not old.value.distance(new.value):
            return
        keys = old.value.key, new.value.key
        if keys not in self._pairs:
            self._pairs[keys] = None
        self.before[keys[0]] = self.after[keys[1]] = next(self._numbers)
        is_precision = self._differ_in_precision(old.value, new.value)
        if not self.expected or (is_precision and self.expected.kind is Kind.ROUNDING):
            self.expected = Difference(Kind.PRECISION if is_precision else Kind.ROUNDING, old, new)

    def note_escape(self, old: Value, new: Value) -> None:
        distance = old.distance(new)
        self.escaped = max(self.escaped, 1.0 if distance and old.is_discrete else min(distance, 1))

    def _differ_in_precision(self, old: Value, new: Value) -> bool:
        if old.dtype != new.dtype:
            return old.is_half or (new.is_half and self._allows_narrowing)
        return not self.expected and old.distance(new) > FLOAT32_TOLERANCE and not old.is_half

    def _explains(self, old: Operation, new: Operation) -> bool:
        """Whether a drift that is known accounts for any difference in the results of one call."""
        constants = zip(old.constants, new.constants, strict=True)
        if not all(a == b or self._are_close(a, b) for a, b in constants):
            return False
        results = zip(old.results, new.results, strict=True)
        return (
            not _are_equal(old.operands, new.operands)
            or old.constants != new.constants
            or (self.expected is not None and old.name in HIDDEN_OPERANDS)
            or (self._generators_differ and old.name in DRAWS)
            or any(a.dtype != b.dtype and self._differ_in_precision(a, b) for a, b in results)
        )

    def has_other_numbers(self, old: list[Any], new: list[Any]) -> bool:
        """Small integers do not count: `dim=-1` and `dim=1` may be the same."""
        return len(old) == len(new) and any(
            isinstance(a, int | float)
            and isinstance(b, int | float)
            and (isinstance(a + b, float) or abs(a) > MOST_DIMENSIONS)
            and a != b
            and not self._are_close(a, b)
            for a, b in zip(old, new, strict=True)
        )

    def _are_close(self, old: object, new: object) -> bool:
        if not isinstance(old, float) or not isinstance(new, float):
            return False
        if math.isnan(old):
            return math.isnan(new)
        return math.isclose(old, new, rel_tol=self.slack if self.escaped else 1e-9)


def _are_equal(old: list[Value], new: list[Value]) -> bool:
    return len(old) == len(new) and not any(map(Value.distance, old, new))
