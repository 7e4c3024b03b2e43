"""Checking files round after round, until no fix is left to apply."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from devport.engine.registry import plan_for, rules_for
from devport.engine.results import Action, Result
from devport.engine.rounds import Facts, Progress, Round
from devport.engine.targets import Target, Targets
from devport.evidence import Evidence, Plan
from devport.files.discovery import is_code
from devport.findings import Change, Problem
from devport.index.changes import Changes
from devport.index.project import Project

MAX_ROUNDS = 40
ENDLESS = f"still changes after {MAX_ROUNDS} passes, so it is left as it is; please report this"


@dataclass
class Pass:
    """Every round sees the project as the last one left it, so the order of files is no matter."""

    targets: Targets
    action: Action
    evidence: Evidence
    progress: Progress
    contents: dict[str, bytes]
    waiting: list[Target]
    results: dict[str, Result] = field(default_factory=dict)  # the last for each file
    changes: dict[str, Change] = field(default_factory=dict)
    marks: dict[str, frozenset[Hashable]] = field(default_factory=dict)
    facts: Facts = field(default_factory=dict)  # of the project as it is in `contents`
    rounds: int = 0

    def copy(self) -> "Pass":
        """The two share their facts, until one changes a file."""
        parts = ("contents", "results", "changes", "marks")
        return replace(self, **{name: getattr(self, name).copy() for name in parts})

    def convert(self) -> None:
        """A file that is still Python 2 would hide from the others what they depend on."""
        settings = {target.settings for target in self.waiting}
        if any(rule.converts_files for each in settings for rule in rules_for(each)):
            only = Round(self.targets, self.waiting, self.contents, Action.CONVERT, self.evidence)
            for path, result in only.results(self.progress).items():
                self._take(path, result)
            converted = self.evidence.converted | set(self.changes)
            self.evidence = self.evidence._replace(converted=converted)

    def step(self, known: Mapping[str, Result] = {}, codes: frozenset[str] | None = None) -> None:
        """One round, in which the files with a `known` result are not checked."""
        waiting = [t for t in self.waiting if t.path not in known and not self._has_problem(t.path)]
        evidence = self.evidence._replace(marks=dict(self.marks), codes=codes)
        last = Round(self.targets, waiting, self.contents, self.action, evidence, self.facts)
        roots = {target.root for target in self.waiting} - last.projects.keys()
        before = {root: self.targets.project(root, self.contents) for root in roots}
        for path, result in {**known, **last.results(self.progress)}.items():
            if result.change and self.rounds == MAX_ROUNDS:
                result = Result([], [], problem=Problem(Path(path), ENDLESS))
            self._take(path, result)
        self.rounds += 1
        partly_checked = waiting if codes else []
        changes = dict(self._changes_since(before | last.projects))
        outdated = (
            target
            for target in self.targets
            if target.root in changes
            and changes[target.root].affect(self.results[target.path].inputs)
        )
        self.waiting = list(dict.fromkeys([*outdated, *partly_checked]))
        if changes:
            self.facts = {
                root: changes[root].unaffected(facts) if root in changes else dict(facts)
                for root, facts in self.facts.items()
            }

    def finish(self) -> None:
        while self.waiting:
            self.step()

    def plan(self) -> Plan:
        roots = {target.path: target.root for target in self.targets if self.marks.get(target.path)}
        whole = Plan()
        for root in sorted(set(roots.values())):
            marks = {path: self.marks[path] for path in roots if roots[path] == root}
            project = Project(root, self.targets.files_of(root), self.contents, self.targets.cache)
            whole = whole.joined(plan_for(project, marks, self.targets.folders))
        return whole

    def under(self, plan: Plan, first_round: Mapping[str, Result]) -> "Pass":
        """Its first round again. Only the files that the plan names get other fixes."""
        again = self.copy()
        self.targets.planned.update(plan.modules)
        again.contents.update(plan.modules)
        again.evidence = self.evidence._replace(plan=plan)
        named = {*plan.styles, *(path for path, _ in plan.imports), *plan.modules}
        codes = frozenset(f.code for result in first_round.values() for f in result.fixed)
        again.step({path: first_round[path] for path in first_round.keys() - named}, codes)
        return again

    def _has_problem(self, path: str) -> bool:
        return path in self.results and self.results[path].problem is not None

    def _take(self, path: str, result: Result) -> None:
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

    def _changes_since(self, projects: dict[str, Project]) -> Iterator[tuple[str, Changes]]:
        for root, old in projects.items():
            changed = {p for p in old.files if self.contents.get(p) is not old.unsaved.get(p)}
            if not changed:
                continue
            before = {path: old.summarised(path) for path in changed if is_code(path)}
            yield root, Changes(self.targets.project(root, self.contents), changed, before)


def run_passes(targets: Targets, action: Action, evidence: Evidence, progress: Progress) -> Pass:
    """A fix is made again from the start if its marks show that the files should agree."""
    start = Pass(targets, action, evidence, progress, dict(targets.unsaved), list(targets))
    if action is Action.FIX:
        start.convert()
    first = start.copy()
    first.step()
    # Later rounds seldom change the plan, so they are made under that of the first.
    guess = first.plan()
    done = start.under(guess, first.results) if any(guess) else first.copy()
    early = dict(done.marks)
    done.finish()
    first.marks = {
        path: first.marks.get(path, frozenset()) | (marks - early.get(path, frozenset()))
        for path, marks in done.marks.items()
    }
    targets.planned.difference_update(guess.modules)
    if done.marks != early and (plan := first.plan()) != guess:
        done = start.under(plan, first.results)
        done.finish()
    targets.planned.update(done.evidence.plan.modules)
    return done
