"""One run: check every file, repeat while fixes apply, and only then write."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from devport import workers
from devport.checker import Action, Result, check_file
from devport.errors import FileError
from devport.files import disk
from devport.files.discovery import CODE_SUFFIXES
from devport.findings import Change, Finding, Note, Problem, Report
from devport.index.project import MAX_PARSED_BYTES, Project
from devport.syntax.parsing import load
from devport.targets import Target, Targets

# Below this much code, starting workers costs more than it saves.
PARALLEL_BYTES = 800_000
MAX_ROUNDS = 40
RECURSION_LIMIT = 6000
ENDLESS = f"still changes after {MAX_ROUNDS} passes, so it is left as it is; please report this"
WORKER_DIED = "a worker process died while checking it, perhaps for want of memory"

Progress = Callable[[int, int], None]


def run(
    targets: Targets,
    action: Action,
    progress: Progress = lambda done, total: None,
) -> Report:
    """Every round sees the project as the last one left it, so the order of files is no matter."""
    report = Report(problems=list(targets.problems), files_checked=len(list(targets)))
    contents, active = dict(targets.unsaved), list(targets)
    changes: dict[str, Change] = {}
    for round_number in range(MAX_ROUNDS + 1):
        with _room_for_trees():
            results = _Round(targets, active, contents, action).results(progress)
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
        if not any(result.change for result in results.values()):
            break
    report.findings = sorted((f for each in results.values() for f in each.left), key=_order)
    report.changes = [changes[path] for path in sorted(changes)]
    report.problems.sort(key=lambda problem: problem.path)
    if action is Action.FIX:
        report.notes = [note for target in targets for note in _notes(target.path, contents)]
    return report


def _notes(path: str, contents: dict[str, bytes]) -> Iterator[Note]:
    from devport_codemods.age import faults_in

    with suppress(FileError):
        if path.endswith(CODE_SUFFIXES):
            source = load(path, contents[path] if path in contents else disk.read(path))
            for fault, offset in faults_in(source.text):
                line, _, cell = source.position(offset)
                yield Note(Path(path), line, fault.topic, fault.advice, cell)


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
        self, targets: Targets, active: list[Target], contents: dict[str, bytes], action: Action
    ) -> None:
        roots = dict.fromkeys(target.root for target in active)
        self._projects = {root: Project(root, targets.files_of(root), contents) for root in roots}
        self._active = active
        self._action = action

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
        return check_file(path, self._projects[root], settings, self._action)


@contextmanager
def _room_for_trees() -> Iterator[None]:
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
