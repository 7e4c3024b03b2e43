"""Caching the answers to queries that lead to each other.

An answer that rests on a cycle, or on a truncated search, depends on where the search began: a
cycle can have several fixed points. So it is kept only for the outermost query, and only the
others are final.
"""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

MAX_DEPTH = 400
ROUNDS_BEFORE_WIDENING = 2
MAX_ROUNDS = 6

Invocation = tuple["Query[Any, Any]", Any]


class Solver:
    """This holds the state of all the queries that can lead to each other."""

    def __init__(self) -> None:
        self.depth = 0
        self.deepest = 0
        self.doubts = 0  # how often an answer was given that may not be final
        self.round = 0
        self.is_settled = True
        self.tentative: dict[Invocation, Any] = {}
        self.guesses: dict[Invocation, Any] = {}
        self.under_way: dict[Invocation, bool] = {}  # and whether it has been asked again


class Query(Generic[K, V]):
    """A query is a function whose answers are cached, and which may lead back to itself.

    `unknown` is the answer when the search goes too deep, of which each level uses up `weight`.
    A call that leads back to itself gets `first_guess`, or else `unknown`. If there is a `widen`
    to make them end, the guess is improved in rounds.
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
        self._final: dict[K, tuple[V, int]] = {}  # with the depth that it took
        self._outermost: dict[K, V] = {}

    def __call__(self, key: K) -> V:
        solver = self._solver
        if (known := self._final.get(key)) and solver.depth + known[1] <= MAX_DEPTH:
            solver.deepest = max(solver.deepest, solver.depth + known[1])
            return known[0]
        if not solver.depth:
            if key not in self._outermost:
                self._outermost[key] = self._settle(key)
            solver.doubts += key not in self._final
            return self._outermost[key]
        invocation = self, key
        if invocation in solver.under_way:
            solver.under_way[invocation] = True
            answer: V = solver.guesses.get(invocation, self._first_guess)
        elif invocation in solver.tentative or solver.depth + self._weight > MAX_DEPTH:
            answer = solver.tentative.get(invocation, self._unknown)
        else:
            return self._answer(key)
        solver.doubts += 1
        return answer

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
        solver, invocation = self._solver, (self, key)
        doubts, deepest = solver.doubts, solver.deepest
        solver.depth = solver.deepest = solver.depth + self._weight
        solver.under_way[invocation] = False
        try:
            answer = self._work_out(key)
        finally:
            solver.depth -= self._weight
            was_guessed = solver.under_way.pop(invocation)
        if solver.doubts == doubts:
            self._final[key] = answer, solver.deepest - solver.depth
        else:
            solver.tentative[invocation] = answer
        solver.deepest = max(deepest, solver.deepest)
        if was_guessed and self._widen:
            guess = solver.guesses.get(invocation, self._first_guess)
            is_late = solver.round >= ROUNDS_BEFORE_WIDENING
            better = self._widen(guess, answer) if is_late and answer != guess else answer
            solver.guesses[invocation] = better
            solver.is_settled = solver.is_settled and better == guess
        return answer


class Memo(Generic[K, V]):
    """This wraps a function that asks queries. Its answer is cached if all of theirs are final."""

    def __init__(self, solver: Solver, work_out: Callable[[K], V]) -> None:
        self._solver = solver
        self._work_out = work_out
        self._final: dict[K, tuple[V, int]] = {}  # with the depth that it took

    def __call__(self, key: K) -> V:
        solver = self._solver
        if (known := self._final.get(key)) and solver.depth + known[1] <= MAX_DEPTH:
            solver.deepest = max(solver.deepest, solver.depth + known[1])
            return known[0]
        doubts, deepest = solver.doubts, solver.deepest
        solver.deepest = solver.depth
        answer = self._work_out(key)
        if solver.doubts == doubts:
            self._final[key] = answer, solver.deepest - solver.depth
        solver.deepest = max(deepest, solver.deepest)
        return answer
