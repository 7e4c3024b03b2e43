"""Making drafts: fix the files that the command loads, and leave out a fix that did harm."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from devport.engine import runner
from devport.engine.ignores import Ignores
from devport.engine.interpreter import room_for_trees
from devport.engine.results import Action
from devport.engine.targets import Targets
from devport.errors import FileError
from devport.findings import Change, Finding
from devport.reports.progress import progress_bar
from devport.rule import Hazard
from devport.syntax.parsing import load
from devport.syntax.source import Source
from devport.syntax.tree import Module

from .draft import Draft, Edit
from .scope import imported_by


class Reversal(NamedTuple):
    draft: Draft
    finding: Finding  # whose fix it lacks


class Editor:
    def __init__(self, targets: Targets, base: Mapping[str, bytes] | None = None) -> None:
        """`base` has the contents to start from, where they are not those on disk."""
        self.targets = targets
        self.base = dict(base or {})
        self.paths = {target.path for target in targets} | set(self.base)

    def targets_of(self, draft: Draft) -> Targets:
        return self.targets.only(draft.scope, self.base | draft.contents)

    def widened(self, draft: Draft, paths: Iterable[str]) -> Draft:
        """With these files fixed as well, and those that they import."""
        new = self.paths.intersection(paths) - draft.scope
        if not new:
            return draft
        everything = self.targets.only(self.paths, self.base)
        return self.fixed(draft, draft.scope | new | imported_by(new, everything))

    def fixed(self, draft: Draft, scope: Iterable[str]) -> Draft:
        """Files that are fixed in one go agree best, so it starts again unless a run gave edits."""
        edits = draft.edits if draft.has_edits_from_runs else ()
        start = replace(draft, scope=frozenset(self.paths.intersection(scope)), edits=edits)
        with progress_bar() as progress:
            report = runner.run(self.targets_of(start), Action.FIX, progress, draft.evidence)
        return replace(
            start.with_edit(Edit(report.changes)),
            problems=tuple(report.problems),
            assumptions=tuple(sorted({*draft.assumptions, *report.assumptions})),
        )

    def reversals(self, draft: Draft, path: Path, line: int) -> Iterator[Reversal]:
        """The draft without each of the fixes on that line. An ignore comment takes its place."""
        static = (change for edit in draft.edits if not edit.reason for change in edit.changes)
        for change in static:
            if change.path == path and path.suffix == ".py" and str(path) in draft.contents:
                yield from self._reversals_in(change, draft, line)

    def _reversals_in(self, change: Change, draft: Draft, line: int) -> Iterator[Reversal]:
        path, latest = change.path, draft.contents[str(change.path)]
        old, new, current = (
            data.splitlines(True) for data in (change.before, change.after, latest)
        )
        kept, shift = _kept_around(new, current, line - 1)
        was, now = _edit_around(old, new, line - 1 - shift)
        if not now or now.start not in kept or now[-1] not in kept:  # a run's edit has changed it
            return
        numbers = {Source(old[index]).text.strip(): index for index in was}
        on_line = (finding for finding in change.fixed if _text_of(finding) in numbers)
        for finding in {(f.code, _text_of(f)): f for f in on_line}.values():
            index = numbers[_text_of(finding)]
            with suppress(FileError):
                if draft.has_edits_from_runs:
                    start, stop = now.start + shift, now.stop + shift
                    text = b"".join([*current[:start], *old[was.start : was.stop], *current[stop:]])
                    silenced = _silenced(path, text, start + index - was.start + 1, finding)
                    reverted = _without(draft, path, set(numbers))
                    reverted = reverted.with_edit(Edit([Change(path, latest, silenced, ())]))
                else:
                    silenced = _silenced(path, change.before, index + 1, finding)
                    comment = Change(path, change.before, silenced, ())
                    reverted = replace(draft, ignores=(*draft.ignores, comment))
                yield Reversal(self.fixed(reverted, draft.scope), finding)


def _kept_around(old: Sequence[bytes], new: Sequence[bytes], index: int) -> tuple[range, int]:
    """The old indices of the unchanged lines around `new[index]`, and how far they have moved."""
    for start, new_start, size in SequenceMatcher(None, old, new, False).get_matching_blocks():
        if new_start <= index < new_start + size:
            return range(start, start + size), new_start - start
    return range(0), 0


def _edit_around(old: Sequence[bytes], new: Sequence[bytes], index: int) -> tuple[range, range]:
    """The indices of the replaced lines, and of those that took their place and hold `index`."""
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new, False).get_opcodes():
        if tag == "replace" and new_start <= index < new_end:
            if end - start == new_end - new_start:
                before = start + index - new_start
                return range(before, before + 1), range(index, index + 1)
            return range(start, end), range(new_start, new_end)
    return range(0), range(0)


def _text_of(finding: Finding) -> bytes:
    return finding.source_line.strip().encode()


def _silenced(path: Path, data: bytes, line: int, finding: Finding) -> bytes:
    with room_for_trees():
        module = Module(str(path), load(str(path), data))
        statements: list[ast.stmt] = list(module.statements_on([line]))
        if not statements:
            raise FileError("cannot take an ignore comment")
        wanted = [(Hazard(statements[-1], ""), finding.code)]
        return module.source.edited(list(Ignores(module.source, module).additions(wanted)))


def _without(draft: Draft, path: Path, lines: set[bytes]) -> Draft:
    """The draft no longer lists the fixes of these lines."""

    def unlisted(change: Change) -> Change:
        fixed = (f for f in change.fixed if f.path != path or _text_of(f) not in lines)
        return replace(change, fixed=tuple(fixed))

    edits = (edit._replace(changes=list(map(unlisted, edit.changes))) for edit in draft.edits)
    return replace(draft, edits=tuple(edits))
