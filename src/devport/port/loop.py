"""Run, mend what the run failed on, and run again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from devport.errors import CannotWrite, FileError
from devport.evidence import NO_EVIDENCE, Evidence
from devport.files import disk
from devport.findings import Change, Finding, Problem
from devport.interrupts import interrupts_held_back
from devport.targets import Targets
from devport.verify.faults import errors_behind
from devport.verify.run import Raised, Run

from .attempts import Attempt, options_for
from .fault import Outcome, has_failed, outcome
from .obstacles import is_missing

MAX_RUNS = 40


class Mend(NamedTuple):
    attempt: Attempt
    error: Raised


class _Stop(NamedTuple):
    """A failed run, and what is yet to be tried for it."""

    run: Run
    attempts: Iterator[Attempt]
    findings: list[Finding]


@dataclass
class Loop:
    targets: Targets
    launch: Callable[[], Run]
    on_attempt: Callable[[Mend], None] = lambda mend: None
    on_taking_back: Callable[[Mend], None] = lambda mend: None
    runs: int = 0
    last: Run | None = None  # of the files as they now are
    mends: list[Mend] = field(default_factory=list)
    taken_back: list[Mend] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # on the fault that it stopped at
    # The stop before each of the latest mends, while no run has shown that they help.
    _unproven: list[_Stop] = field(default_factory=list)

    @property
    def evidence(self) -> Evidence:
        switches = (name for each in self.mends for name in each.attempt.switches_on)
        return NO_EVIDENCE._replace(switches_on=frozenset(switches))

    def go(self) -> None:
        """If it is interrupted, the last edit stays: most likely the user saw the program work."""
        stop = self._stop_at(self._run())
        while has_failed(stop.run):
            attempt = next(stop.attempts, None) if self.runs < MAX_RUNS else None
            if attempt is None and not self._unproven:
                return
            stop = self._try(attempt, stop) if attempt else self._take_back()

    def _try(self, attempt: Attempt, stop: _Stop) -> _Stop:
        mend = Mend(attempt, errors_behind(stop.run)[0])
        with interrupts_held_back():
            _write(attempt.changes, disk.apply, disk.undo)
            self.mends.append(mend)
            self._unproven.append(stop)
        self.on_attempt(mend)
        run = self._run()
        result = outcome(stop.run, run, attempt.changes)
        if result is Outcome.SAME:
            return self._take_back()
        if result is Outcome.PAST or is_missing(run):
            self._unproven.clear()
        return self._stop_at(run)

    def _take_back(self) -> _Stop:
        with interrupts_held_back():
            mend, stop = self.mends[-1], self._unproven.pop()
            _write(mend.attempt.changes[::-1], disk.undo, disk.apply)
            self.taken_back.append(self.mends.pop())
            self.last, self.findings = stop.run, stop.findings
        self.on_taking_back(mend)
        return stop

    def _run(self) -> Run:
        self.runs += 1
        return self.launch()

    def _stop_at(self, run: Run) -> _Stop:
        self.last, self.findings, errors = run, [], errors_behind(run)
        if not errors:
            return _Stop(run, iter(()), [])
        attempts, self.findings = options_for(errors, run.arguments, self.targets, self.evidence)
        return _Stop(run, iter(attempts), self.findings)


def _write(
    changes: Sequence[Change], do: Callable[[Change], None], undo: Callable[[Change], None]
) -> None:
    """All of them, or none."""
    with ExitStack() as undoing:
        for each in changes:
            try:
                do(each)
            except FileError as error:
                raise CannotWrite(Problem(each.path, str(error))) from error
            undoing.callback(undo, each)
        undoing.pop_all()
