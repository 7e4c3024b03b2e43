"""Making drafts: fix the files that the command loads, and leave out a fix that did harm."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from devport import runner
from devport.errors import FileError
from devport.findings import Change, Finding
from devport.ignores import Ignores
from devport.interpreter import room_for_trees
from devport.reports.progress import progress_bar
from devport.results import Action
from devport.rule import Hazard
from devport.syntax.parsing import load
from devport.syntax.source import Source
from devport.syntax.tree import Module
from devport.targets import Targets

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
        change = next((change for change in draft.changes if change.path == path), None)
        if change is None or path.suffix != ".py":
            return
        old, new = change.before.splitlines(keepends=True), change.after.splitlines(keepends=True)
        was, now = _edit_around(old, new, line - 1)
        numbers = {Source(old[index]).text.strip(): index for index in was}
        static = (finding for edit in draft.edits if not edit.reason for finding in edit.findings)
        on_line = (f for f in static if f.path == path and _text_of(f) in numbers)
        for finding in {finding.code: finding for finding in on_line}.values():
            index = numbers[_text_of(finding)]
            with suppress(FileError):
                if draft.has_edits_from_runs:
                    text = b"".join(
                        [*new[: now.start], *old[was.start : was.stop], *new[now.stop :]]
                    )
                    silenced = _silenced(path, text, now.start + index - was.start + 1, finding)
                    reverted = _without(draft, path, set(numbers))
                    reverted = reverted.with_edit(Edit([Change(path, change.after, silenced, ())]))
                else:
                    text = replace(draft, edits=()).contents.get(str(path), change.before)
                    comment = Change(path, text, _silenced(path, text, index + 1, finding), ())
                    reverted = replace(draft, ignores=(*draft.ignores, comment))
                yield Reversal(self.fixed(reverted, draft.scope), finding)


def _edit_around(old: Sequence[bytes], new: Sequence[bytes], index: int) -> tuple[range, range]:
    """The indices of the replaced lines, and of those that took their place and hold `index`."""
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new, False).get_opcodes():
        if tag == "replace" and new_start <= index < new_end:
            if end - start == new_end - new_start:
                return range(start + index - new_start, start + index - new_start + 1), range(
                    index, index + 1
                )
            return range(start, end), range(new_start, new_end)
    return range(0), range(0)


def _text_of(finding: Finding) -> bytes:
    return finding.source_line.strip().encode()


def _silenced(path: Path, data: bytes, line: int, finding: Finding) -> bytes:
    with room_for_trees():
        module = Module(str(path), load(str(path), data))
        statements: list[ast.stmt] = list(module.statements_on([line]))
        if module.outline.error or not statements:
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
