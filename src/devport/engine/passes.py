"""Checking files round after round, until no fix is left to apply."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from devport.engine.registry import rules_for
from devport.engine.results import Action, Result
from devport.engine.rounds import Progress, Round
from devport.engine.targets import Target, Targets
from devport.evidence import Evidence
from devport.files.discovery import is_code
from devport.findings import Change, Problem
from devport.index.changes import Changes
from devport.settings import Settings

MAX_ROUNDS = 40
ENDLESS = f"still changes after {MAX_ROUNDS} passes, so it is left as it is; please report this"


@dataclass
class Pass:
    contents: dict[str, bytes]
    results: dict[str, Result] = field(default_factory=dict)  # the last for each file
    changes: dict[str, Change] = field(default_factory=dict)
    marks: dict[str, frozenset[Hashable]] = field(default_factory=dict)

    def has_problem(self, path: str) -> bool:
        return path in self.results and self.results[path].problem is not None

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
    if action is Action.FIX and any(_converts(target.settings) for target in active):
        # A file that is still Python 2 would hide from the others what they depend on.
        results = Round(targets, active, done.contents, Action.CONVERT, evidence).results(progress)
        for path, result in results.items():
            done.take(path, result)
        evidence = evidence._replace(converted=evidence.converted | set(done.changes))
    waiting = active
    for number in range(MAX_ROUNDS + 1):
        waiting = [target for target in waiting if not done.has_problem(target.path)]
        evidence = evidence._replace(marks=dict(done.marks))
        last = Round(targets, waiting, done.contents, action, evidence)
        for path, result in last.results(progress).items():
            if result.change and number == MAX_ROUNDS:
                result = Result([], [], problem=Problem(Path(path), ENDLESS))
            done.take(path, result)
        if not (waiting := list(_outdated(targets, active, done, last))):
            break
    return done


def _outdated(targets: Targets, active: list[Target], done: Pass, last: Round) -> Iterator[Target]:
    """The files whose results rest on something that the last round has changed."""
    for root, old in last.projects.items():
        changed = {p for p in old.files if done.contents.get(p) is not old.unsaved.get(p)}
        if not changed:
            continue
        before = {path: old.summarised(path) for path in changed if is_code(path)}
        changes = Changes(targets.project(root, done.contents), changed, before)
        for target in active:
            if target.root == root and changes.affect(done.results[target.path].inputs):
                yield target


def _converts(settings: Settings) -> bool:
    return any(rule.converts_files for rule in rules_for(settings))
