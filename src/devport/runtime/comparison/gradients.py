"""Compare optimizer steps, and find the operation at which a gradient was cut."""

import math
from collections.abc import Callable

from devport.runtime.comparison.agreement import Agreement
from devport.runtime.comparison.causes import operand, result
from devport.runtime.comparison.history import History
from devport.runtime.comparison.records import Operation, Parameter, Sketch, Step, Value
from devport.runtime.comparison.results import Difference, Kind, Sample

# Of all gradients together, at the first step after a drift began. Later ones have no bound.
MOST_DRIFT = 0.5
DETACHING = ("data", "detach", "detach_")


class Cuts:
    """Where autograd follows a value in one run only. It matters if that leads to the loss."""

    def __init__(self, before: History, after: History) -> None:
        self.before, self.after = before, after
        self.in_loss: Difference | None = None
        self._behind: dict[Sketch, Difference] = {}

    def follow(self, old: Operation, new: Operation) -> None:
        cut = self._inherited(new) or self._made(old, new)
        if not cut:
            return
        if new.name in ("backward", "grad"):
            self.in_loss = self.in_loss or cut
        elif any(value.tracks_gradient for value in (*old.results, *new.results)):
            self._behind |= dict.fromkeys((value.key for value in new.results), cut)

    def clear(self) -> None:
        self.in_loss = None
        self._behind.clear()

    def _inherited(self, new: Operation) -> Difference | None:
        if not self._behind:
            return None
        sources = [item.operation for item in self.after.ancestors(new.operands)]
        values = (value for source in (new, *sources) for value in source.operands)
        return next((self._behind[item.key] for item in values if item.key in self._behind), None)

    def _made(self, old: Operation, new: Operation) -> Difference | None:
        if len(old.operands) == len(new.operands):
            for a, b in zip(old.operands, new.operands, strict=True):
                if a.tracks_gradient != b.tracks_gradient:
                    samples = _detached(self.before, old, a), _detached(self.after, new, b)
                    related = (new.place,) if new.place else ()
                    return Difference(Kind.GRADIENT, *samples, related=related)
        for a, b in zip(old.results, new.results, strict=True):
            if a.tracks_gradient != b.tracks_gradient:
                return Difference(Kind.GRADIENT, result(old, a), result(new, b))
        return None


def _detached(history: History, operation: Operation, value: Value) -> Sample:
    producer = history.producer(value)
    if producer and producer.name in DETACHING and not value.tracks_gradient:
        return result(producer, value)
    return operand(operation, value)


def compare_steps(
    old: Step, new: Step, agreement: Agreement, cut: Difference | None, has_long_drifted: bool
) -> Difference | None:
    if len(old.parameters) != len(new.parameters):
        before = Sample(old.place, f"a step of {len(old.parameters)} parameters")
        after = Sample(new.place, f"a step of {len(new.parameters)} parameters")
        return Difference(Kind.WEIGHT, before, after)
    is_drifted = agreement.expected is not None
    gradients = _samples(old, new, "the gradient of", lambda parameter: parameter.gradient)
    if is_drifted and cut:
        return cut
    if is_drifted and not has_long_drifted and _overall_distance(gradients) > MOST_DRIFT:
        return Difference(Kind.GRADIENT, *max(gradients, key=_gap))
    for before, after in gradients:
        if not _gradients_agree(before.value, after.value, agreement, is_drifted):
            return Difference(Kind.GRADIENT, before, after)

    # A weight without a gradient is not stepped, and may never have been initialised.
    weights = _samples(old, new, "the value of", lambda item: item.gradient and item.weight)
    weights = [(before, after) for before, after in weights if before.value and after.value]
    unequal = [pair for pair in weights if _gap(pair)]
    if unequal and (option := _other_option(old, new, agreement)):
        return option
    for before, after in unequal:
        assert before.value and after.value
        if not is_drifted and not agreement.values(before.value, after.value):
            return Difference(Kind.WEIGHT, before, after)

    for before, after in (*gradients, *weights):
        if before.value and after.value:
            agreement.pair(before, after)
    for first, second in zip(old.parameters, new.parameters, strict=True):
        if agreement.expected and len(first.state) == len(second.state):
            for a, b in zip(first.state, second.state, strict=True):
                agreement.pair(Sample(old.place, "a moment", a), Sample(new.place, "a moment", b))
    return None


def _samples(
    old: Step, new: Step, subject: str, choose: Callable[[Parameter], Value | None]
) -> list[tuple[Sample, Sample]]:
    return [
        (
            Sample(old.place, f"{subject} parameter {position}", choose(first)),
            Sample(new.place, f"{subject} parameter {position}", choose(second)),
        )
        for position, (first, second) in enumerate(zip(old.parameters, new.parameters, strict=True))
    ]


def _gradients_agree(
    old: Value | None, new: Value | None, agreement: Agreement, is_drifted: bool
) -> bool:
    if old is None or new is None:
        return old is new
    return is_drifted or agreement.values(old, new)


def _gap(pair: tuple[Sample, Sample]) -> float:
    """The norm of the difference."""
    old, new = pair[0].value, pair[1].value
    distance = old.distance(new) if old and new else 0.0
    return distance and distance * (max(map(_norm, pair)) or 1.0)


def _norm(sample: Sample) -> float:
    return (sample.value.whole or sample.value.sample).norm if sample.value else 0.0


def _overall_distance(pairs: list[tuple[Sample, Sample]]) -> float:
    """Half precision can overflow, so what is not finite is left out."""
    gaps = filter(math.isfinite, map(_gap, pairs))
    return math.hypot(*gaps) / (math.hypot(*(max(map(_norm, pair)) for pair in pairs)) or 1.0)


def _other_option(old: Step, new: Step, agreement: Agreement) -> Difference | None:
    for first, second in zip(old.options, new.options, strict=False):
        for name in sorted(first.keys() & second.keys()):
            if agreement.has_other_numbers([*map(float, first[name])], second[name]):
                before, after = (", ".join(map(str, group[name])) for group in (first, second))
                return Difference(
                    Kind.WEIGHT,
                    Sample(old.place, f"a step with {name}={before}"),
                    Sample(new.place, f"a step with {name}={after}"),
                )
    return None
