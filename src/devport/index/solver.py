"""Remembering answers to questions that lead to each other, whatever is asked first.

An answer that rests on a circle, or on a search that was cut short, depends on where the search
began. So it is kept only for the outermost question, and only the others are kept for good.
"""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

MAX_DEPTH = 400
ROUNDS_BEFORE_WIDENING = 2
MAX_ROUNDS = 6


class Solver:
    """What all the questions that can lead to each other share."""

    def __init__(self) -> None:
        self.depth = 0
        self.deepest = 0
        self.doubts = 0
        self.round = 0
        self.is_settled = True
        self.tentative: dict[object, Any] = {}
        self.guesses: dict[object, Any] = {}
        self.under_way: dict[object, bool] = {}  # and whether it has been asked again


class Query(Generic[K, V]):
    """A function with a memory.

    `unknown` is the answer when the search goes too deep, of which each level uses up `weight`.
    It is also what a question gets that leads back to itself, unless there is a `first_guess`:
    then the guess is improved in rounds, with `widen` to make them end.
    """

    def __init__(
        self,
        solver: Solver,
        work_out: Callable[[K], V],
        unknown: V,
        weight: int = 4,
        first_guess: V | None = None,
        widen: Callable[[V, V], V] | None = None,
    ) -> None:
        self._solver = solver
        self._work_out = work_out
        self._unknown = unknown
        self._weight = weight
        self._first_guess = unknown if first_guess is None else first_guess
        self._widen = widen
        self._sure: dict[K, tuple[V, int]] = {}  # with the depth that it took
        self._outermost: dict[K, V] = {}

    def __call__(self, key: K) -> V:
        solver = self._solver
        if (known := self._sure.get(key)) and solver.depth + known[1] <= MAX_DEPTH:
            solver.deepest = max(solver.deepest, solver.depth + known[1])
            return known[0]
        if not solver.depth:
            if key not in self._outermost:
                self._outermost[key] = self._settle(key)
            solver.doubts += key not in self._sure
            return self._outermost[key]
        entry = self, key
        if entry in solver.under_way:
            solver.under_way[entry] = True
            answer = solver.guesses.get(entry, self._first_guess)
        elif entry in solver.tentative or solver.depth + self._weight > MAX_DEPTH:
            answer = solver.tentative.get(entry, self._unknown)
        else:
            return self._answer(key)
        solver.doubts += 1
        return answer  # type: ignore[no-any-return]

    def _settle(self, key: K) -> V:
        solver = self._solver
        try:
            for solver.round in range(MAX_ROUNDS):
                solver.is_settled = True
                solver.tentative.clear()
                answer = self._answer(key)
                if solver.is_settled:
                    return answer
            return self._widen(answer, answer) if self._widen else self._unknown
        finally:
            solver.guesses.clear()

    def _answer(self, key: K) -> V:
        solver, entry = self._solver, (self, key)
        doubts, deepest = solver.doubts, solver.deepest
        solver.depth = solver.deepest = solver.depth + self._weight
        solver.under_way[entry] = False
        try:
            answer = self._work_out(key)
        finally:
            solver.depth -= self._weight
            was_guessed = solver.under_way.pop(entry)
        if solver.doubts == doubts:
            self._sure[key] = answer, solver.deepest - solver.depth
        else:
            solver.tentative[entry] = answer
        solver.deepest = max(deepest, solver.deepest)
        if was_guessed and self._widen:
            guess = solver.guesses.get(entry, self._first_guess)
            is_late = solver.round >= ROUNDS_BEFORE_WIDENING
            better = self._widen(guess, answer) if is_late and answer != guess else answer
            solver.guesses[entry] = better
            solver.is_settled = solver.is_settled and better == guess
        return answer


class Memo(Generic[K, V]):
    """A function that asks queries. Its answer is remembered if all of theirs are kept for good."""

    def __init__(self, solver: Solver, work_out: Callable[[K], V]) -> None:
        self._solver = solver
        self._work_out = work_out
        self._sure: dict[K, tuple[V, int]] = {}  # with the depth that it took

    def __call__(self, key: K) -> V:
        solver = self._solver
        if (known := self._sure.get(key)) and solver.depth + known[1] <= MAX_DEPTH:
            solver.deepest = max(solver.deepest, solver.depth + known[1])
            return known[0]
        doubts, deepest = solver.doubts, solver.deepest
        solver.deepest = solver.depth
        answer = self._work_out(key)
        if solver.doubts == doubts:
            self._sure[key] = answer, solver.deepest - solver.depth
        solver.deepest = max(deepest, solver.deepest)
        return answer
