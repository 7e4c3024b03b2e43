"""One run: check every file, repeat while fixes apply, and only then write."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from devport import workers
from devport.checker import Action, Result, check_file
from devport.errors import FileError
from devport.evidence import NO_EVIDENCE, Evidence, Switch
from devport.files import disk
from devport.findings import Change, Dormant, Finding, Note, Problem, Report
from devport.index.project import MAX_PARSED_BYTES, Project
from devport.rule import all_rules
from devport.settings import Settings
from devport.targets import Target, Targets

# Below this much code, starting workers costs more than it saves.
PARALLEL_BYTES = 800_000
MAX_ROUNDS = 40
RECURSION_LIMIT = 6000
ENDLESS = f"still changes after {MAX_ROUNDS} passes, so it is left as it is; please report this"
UNREAD = "not checked for age"
WORKER_DIED = "a worker process died while checking it, perhaps for want of memory"

Progress = Callable[[int, int], None]


def run(
    targets: Targets,
    action: Action,
    progress: Progress = lambda done, total: None,
    evidence: Evidence = NO_EVIDENCE,
) -> Report:
    """Every round sees the project as the last one left it, so the order of files is no matter."""
    report = Report(problems=list(targets.problems), files_checked=len(list(targets)))
    contents, active = dict(targets.unsaved), list(targets)
    changes: dict[str, Change] = {}
    converts = action is Action.FIX and any(_converts(target.settings) for target in targets)
    for round_number in range(-converts, MAX_ROUNDS + 1):
        # A file that is still Python 2 would hide from the others what they depend on.
        work = Action.CONVERT if round_number < 0 else action
        with room_for_trees():
            this_round = _Round(targets, active, contents, work, evidence)
            results = this_round.results(progress)
        for path, result in results.items():
            if result.change and round_number == MAX_ROUNDS:
                result = Result([], [], problem=Problem(Path(path), ENDLESS))
            if result.problem:
                report.problems.append(result.problem)
                if path in changes:
                    contents[path] = changes.pop(path).before
            elif result.change:
                old, contents[path] = result.change
                earlier = changes.get(path) or Change(Path(path), old, old, ())
                fixed = (*earlier.fixed, *result.fixed)
                changes[path] = Change(earlier.path, earlier.before, contents[path], fixed)
        active = [t for t in active if t.path in results and not results[t.path].problem]
        if work is Action.CONVERT:
            evidence = evidence._replace(converted=evidence.converted | set(changes))
        elif not any(result.change for result in results.values()):
            break
    report.findings = sorted((f for each in results.values() for f in each.left), key=_order)
    report.changes = [changes[path] for path in sorted(changes)]
    report.problems.sort(key=lambda problem: problem.path)
    report.assumptions = this_round.assumptions()
    return report


def fix_and_survey(targets: Targets, progress: Progress = lambda done, total: None) -> Report:
    """Fix, and then look at what the fix passed over, so that the verdict can tell of it."""
    report = run(targets, Action.FIX, progress)
    contents = targets.unsaved | {str(change.path): change.after for change in report.changes}
    results = _surveyed(targets, contents, progress)
    names = {rule.code: f"{rule.code} {rule.name}" for rule in all_rules()}
    aged = sorted((f for each in results.values() for f in each.left), key=_order)
    report.notes = [Note(f.path, f.line, names[f.code], f.message, f.cell) for f in aged]
    report.dormant = _dormant(results, report.findings)
    refused = {problem.path for problem in report.problems}
    for problem in (results[path].problem for path in sorted(results)):
        if problem and problem.path not in refused:
            note = Note(problem.path, problem.line or 1, UNREAD, problem.message, problem.cell)
            report.notes.append(note)
    return report


def survey(targets: Targets, evidence: Evidence) -> Report:
    """What is left to report, and what stays behind switches."""
    report = run(targets, Action.LINT, evidence=evidence)
    report.dormant = _dormant(_surveyed(targets, {}), report.findings)
    return report


def dormant_by_switch(targets: Targets) -> dict[Switch, list[Dormant]]:
    found: dict[Switch, list[Dormant]] = {}
    for _, result in sorted(_surveyed(targets, {}).items()):
        for switch, dormant in result.dormant:
            found.setdefault(switch, []).append(dormant)
    return found


def _surveyed(
    targets: Targets, contents: dict[str, bytes], progress: Progress = lambda done, total: None
) -> dict[str, Result]:
    with room_for_trees():
        return _Round(targets, list(targets), contents, Action.SURVEY).results(progress)


def _dormant(results: dict[str, Result], findings: list[Finding]) -> list[Dormant]:
    left = {(each.path, each.cell, each.line) for each in findings}
    dormant = (each for path in sorted(results) for _, each in results[path].dormant)
    return [each for each in dormant if (each.path, each.cell, each.line) not in left]


def _converts(settings: Settings) -> bool:
    return any(rule.converts_files and rule.applies(settings) for rule in all_rules())


def write(report: Report) -> None:
    """Save the changes. One that cannot be saved becomes a problem."""
    for change in list(report.changes):
        try:
            disk.replace(str(change.path), change.before, change.after)
        except FileError as error:
            report.changes.remove(change)
            report.problems.append(Problem(change.path, str(error)))


class _Round:
    def __init__(
        self,
        targets: Targets,
        active: list[Target],
        contents: dict[str, bytes],
        action: Action,
        evidence: Evidence = NO_EVIDENCE,
    ) -> None:
        roots = dict.fromkeys(target.root for target in active)
        self._projects = {root: Project(root, targets.files_of(root), contents) for root in roots}
        self._active = active
        self._action = action
        self._evidence = evidence

    def assumptions(self) -> list[str]:
        by_folder = {os.path.dirname(target.path): target for target in self._active}
        found = {
            rule.assumption(self._projects[root], path, settings)
            for path, root, settings in by_folder.values()
            for rule in all_rules()
            if rule.applies(settings)
        }
        return sorted(filter(None, found))

    def results(self, progress: Progress) -> dict[str, Result]:
        indices = range(len(self._active))
        size = sum(len(self._projects[root].text(path)) for path, root, _ in self._active)
        if len(indices) > 1 and size > PARALLEL_BYTES and workers.cores() > 1:
            gc.freeze()
            checked = workers.in_parallel(self, indices)
        else:
            checked = ((index, self(index)) for index in indices)
        results = {}
        for index, result in checked:
            path = self._active[index].path
            results[path] = result or Result([], [], problem=Problem(Path(path), WORKER_DIED))
            progress(len(results), len(indices))
        return results

    def __call__(self, index: int) -> Result:
        path, root, settings = self._active[index]
        for each in self._projects.values():
            each.forget_trees(MAX_PARSED_BYTES - len(each.text(path)) if each.root == root else 0)
        return check_file(path, self._projects[root], settings, self._action, self._evidence)


@contextmanager
def room_for_trees() -> Iterator[None]:
    """The collector would scan the growing trees again and again, for half of all the time."""
    was_enabled, limit = gc.isenabled(), sys.getrecursionlimit()
    gc.disable()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        gc.unfreeze()
        if was_enabled:
            gc.enable()


def _order(finding: Finding) -> tuple[Path, int, int, int, str]:
    return finding.path, finding.cell or 0, finding.line, finding.column, finding.code
