"""Checking files round after round, until no fix is left to apply."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

from devport.evidence import Evidence
from devport.findings import Change, Problem
from devport.registry import rules_for
from devport.results import Action, Result
from devport.rounds import Progress, Round
from devport.settings import Settings
from devport.targets import Target, Targets

MAX_ROUNDS = 40
ENDLESS = f"still changes after {MAX_ROUNDS} passes, so it is left as it is; please report this"


@dataclass
class Pass:
    contents: dict[str, bytes]
    results: dict[str, Result] = field(default_factory=dict)  # the last for each file
    changes: dict[str, Change] = field(default_factory=dict)
    marks: dict[str, frozenset[Hashable]] = field(default_factory=dict)

    def take(self, path: str, result: Result) -> None:
        self.results[path] = result
        if result.problem and path in self.changes:
            self.contents[path] = self.changes.pop(path).before
            del self.marks[path]
        elif result.change:
            old, self.contents[path] = result.change
            earlier = self.changes.get(path) or Change(Path(path), old, old, ())
            fixed = (*earlier.fixed, *result.fixed)
            self.changes[path] = Change(earlier.path, earlier.before, self.contents[path], fixed)
            self.marks[path] = self.marks.get(path, frozenset()) | result.marks


def run_pass(
    targets: Targets, active: list[Target], action: Action, evidence: Evidence, progress: Progress
) -> Pass:
    """Every round sees the project as the last one left it, so the order of files is no matter."""
    done = Pass({**targets.unsaved, **evidence.plan.modules})
    converts = action is Action.FIX and any(_converts(target.settings) for target in active)
    for round_number in range(-converts, MAX_ROUNDS + 1):
        # A file that is still Python 2 would hide from the others what they depend on.
        work = Action.CONVERT if round_number < 0 else action
        results = Round(targets, active, done.contents, work, evidence).results(progress)
        for path, result in results.items():
            if result.change and round_number == MAX_ROUNDS:
                result = Result([], [], problem=Problem(Path(path), ENDLESS))
            done.take(path, result)
        active = [t for t in active if t.path in results and not done.results[t.path].problem]
        evidence = evidence._replace(marks=dict(done.marks))
        if work is Action.CONVERT:
            evidence = evidence._replace(converted=evidence.converted | set(done.changes))
        elif not any(result.change for result in results.values()):
            break
    return done


def _converts(settings: Settings) -> bool:
    return any(rule.converts_files for rule in rules_for(settings))
