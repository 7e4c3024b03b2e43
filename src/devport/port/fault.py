"""What a run failed on, and whether the next one got past it."""

import os
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from enum import Enum, auto
from itertools import accumulate

from devport.findings import Change
from devport.syntax.source import Source
from devport.verify.faults import errors_behind
from devport.verify.run import Frame, Run

from .shortage import shortage_of

NUMBER = re.compile(r"0x[0-9a-f]+|\d+")
Span = tuple[int, int]


class Outcome(Enum):
    PAST = auto()
    SAME = auto()
    UNCLEAR = auto()  # it fails in the edited code, or sooner: the edit's doing, or a second fault


def has_failed(run: Run) -> bool:
    return bool(run.status or errors_behind(run) or run.stopped_at_launcher or shortage_of(run))


def outcome(before: Run, after: Run, changes: Sequence[Change]) -> Outcome:
    if not has_failed(after):
        return Outcome.PAST
    if not errors_behind(before) or not errors_behind(after):
        return Outcome.UNCLEAR
    old, new = errors_behind(before)[0], errors_behind(after)[0]
    is_alike = NUMBER.sub("", str(old)) == NUMBER.sub("", str(new))
    is_same_place, is_edited = old.site == new.site, False
    if old.frames and new.frames:
        is_same_place, is_edited = _compare(old.frames[0], new.frames[0], changes)
    if is_same_place and is_alike:
        return Outcome.SAME
    is_unclear = is_same_place or is_edited or after.steps < before.steps
    return Outcome.UNCLEAR if is_unclear else Outcome.PAST


def _compare(old: Frame, new: Frame, changes: Sequence[Change]) -> tuple[bool, bool]:
    """Whether the new failure is at the old one's place, and whether it is in edited code."""
    change = next(
        (change for change in changes if str(change.path) == os.path.realpath(new.path)), None
    )
    if change is None:
        return old[:3] == new[:3], False
    before, after = Source(change.before), Source(change.after)
    start, end = _span(after, new)
    first, last = (_offset_before(before.text, after.text, offset) for offset in (start, end))
    is_edited = before.text[first:last].split() != after.text[start:end].split()
    if old.path != new.path:
        return False, is_edited
    was = _span(before, old)
    overlaps = first < was[1] and was[0] < last
    return overlaps if is_edited else (first, last) == was, is_edited


def _span(source: Source, frame: Frame) -> Span:
    def offset(line: int, column: int) -> int:
        return source.line_starts[min(line, len(source.line_starts)) - 1] + column

    line, column, end_line, end_column = frame.span or (frame.line, 0, frame.line + 1, 0)
    return offset(line, column), offset(end_line, end_column)


def _offset_before(before: bytes, after: bytes, offset: int) -> int:
    """Where a place in the edited text was. It goes by lines first, as that is far quicker."""
    base = 0
    for split in (re.compile(rb"[^\n]*\n?"), re.compile(rb"\w+|\s+|.")):
        old, new = split.findall(before), split.findall(after)
        starts, new_starts = ([0, *accumulate(map(len, parts))] for parts in (old, new))
        for kind, a, a_end, b, b_end in SequenceMatcher(None, old, new, False).get_opcodes():
            if new_starts[b] <= offset <= new_starts[b_end]:
                base, offset = base + starts[a], offset - new_starts[b]
                if kind == "equal":
                    return base + offset
                before, after = b"".join(old[a:a_end]), b"".join(new[b:b_end])
                break
    return base + min(offset, len(before))
