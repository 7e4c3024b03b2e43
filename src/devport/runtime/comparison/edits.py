"""Find the edits that may lie behind a difference."""

import ast
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from devport.runtime.comparison.records import Place
from devport.runtime.comparison.results import Difference, Kind

PLACEMENT = ("device", "map_location", "non_blocking", "pin_memory", "weights_only")
DATA_SET_METHODS = ("__getitem__", "__iter__")


@dataclass(frozen=True)
class Hunk:
    """Lines that an edit replaced. They count from 1, and a range is empty if it has none."""

    path: Path
    old_numbers: range
    new_numbers: range
    old_lines: tuple[str, ...]
    new_lines: tuple[str, ...]


class Suspects(NamedTuple):
    hunks: list[Hunk]
    """The likeliest first."""
    is_clear: bool
    """Whether the first stands out from the others."""


class Bearing(IntEnum):
    """How near an edit is to the value that differs."""

    AT_THE_LINE = 0
    ON_ITS_WAY = 1
    ASSIGNS_AN_OPERAND = 2
    ELSEWHERE = 3
    ONLY_A_DEVICE = 4


def suspect_edits(difference: Difference, sources: Mapping[Path, tuple[str, str]]) -> Suspects:
    """`sources` has the old and the new text of each edited file, under its path in the port."""
    place, lost = difference.place, difference.lost_copy
    ranked: list[tuple[Bearing, int, Hunk]] = []
    for path, (old_text, new_text) in sources.items():
        old, new = _Source(old_text), _Source(new_text)
        own, related = _numbers(path, place), _numbers(path, *difference.related)
        operands = new.names_behind(own | related)
        for hunk in _hunks(path, old_text, new_text):
            lines = new.lines_affected(hunk.new_numbers)
            has_origin = _has_line(hunk, difference.before and difference.before.place)
            if difference.kind is Kind.LOST_COPY and lost:
                if lines & _numbers(path, lost.after) or _has_line(hunk, lost.before):
                    ranked.append((Bearing.AT_THE_LINE, 0, hunk))
                continue
            if old.effects(hunk.old_numbers) == new.effects(hunk.new_numbers):
                if not lines & (own | related):
                    continue
                bearing = Bearing.ONLY_A_DEVICE
            elif lines & own or has_origin:
                bearing = Bearing.AT_THE_LINE
            elif lines & related or (difference.is_of_input and lines & new.data_set_lines):
                bearing = Bearing.ON_ITS_WAY
            elif operands & (old.assigned(hunk.old_numbers) | new.assigned(hunk.new_numbers)):
                bearing = Bearing.ASSIGNS_AN_OPERAND
            else:
                bearing = Bearing.ELSEWHERE
            distance = min((abs(hunk.new_numbers.start - line) for line in own), default=1 << 30)
            ranked.append((bearing, distance, hunk))
    ranked.sort(key=lambda entry: entry[:2])
    bearings = [bearing for bearing, _, _ in ranked]
    is_near = bool(ranked) and bearings[0] < Bearing.ELSEWHERE
    is_only = len(ranked) == 1 and bearings[0] is not Bearing.ONLY_A_DEVICE
    is_clear = is_only or (is_near and bearings.count(bearings[0]) == 1)
    return Suspects([hunk for _, _, hunk in ranked], is_clear)


def _numbers(path: Path, *places: Place | None) -> set[int]:
    return {place.number for place in places if place and place.path == path}


def _has_line(hunk: Hunk, place: Place | None) -> bool:
    """For a line of the original, whose files may have been in another folder."""
    if not place or place.path.name != hunk.path.name or place.number not in hunk.old_numbers:
        return False
    return hunk.old_lines[place.number - hunk.old_numbers.start].rstrip() == place.text


def _hunks(path: Path, old_text: str, new_text: str) -> Iterator[Hunk]:
    old, new = (text.replace("\r\n", "\n").split("\n") for text in (old_text, new_text))
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new, False).get_opcodes():
        if tag == "equal":
            continue
        stretches = [(start, end, new_start, new_end)]
        if _is_line_for_line(old[start:end], new[new_start:new_end]):
            pairs = zip(range(start, end), range(new_start, new_end), strict=True)
            stretches = [(left, left + 1, right, right + 1) for left, right in pairs]
        for a, b, c, d in stretches:
            numbers = range(a + 1, b + 1), range(c + 1, d + 1)
            yield Hunk(path, *numbers, tuple(old[a:b]), tuple(new[c:d]))


def _is_line_for_line(old: list[str], new: list[str]) -> bool:
    """Whether neighbouring lines were each edited by themselves."""
    return len(old) == len(new) and all(
        SequenceMatcher(None, a, b).ratio() > 0.5 for a, b in zip(old, new, strict=True)
    )


class _Statement(NamedTuple):
    """A simple statement, or the head of a compound one."""

    lines: range
    effect: str | None
    """What it does, apart from choosing a device and a precision."""
    reads: set[str]
    assigns: set[str]


class _Source:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.statements: list[_Statement] | None = None
        self.data_set_lines: set[int] = set()
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt)]
            self.statements = sorted(map(_statement, nodes), key=lambda item: item.lines.start)
            for node in filter(_is_data_set, nodes):
                self.data_set_lines.update(range(node.lineno, (node.end_lineno or 0) + 1))

    def lines_affected(self, numbers: range) -> set[int]:
        return {*numbers, *(line for item in self._on(numbers) for line in item.lines)}

    def effects(self, numbers: range) -> list[str]:
        if self.statements is None:
            return [self.lines[number - 1] for number in numbers]
        return [item.effect for item in self._on(numbers) if item.effect]

    def assigned(self, numbers: range) -> set[str]:
        return {name for item in self._on(numbers) for name in item.assigns}

    def names_behind(self, numbers: set[int]) -> set[str]:
        """The names that these lines read, and those that their assignments read in turn."""
        statements = self.statements or []
        names = {name for item in statements if numbers & {*item.lines} for name in item.reads}
        return names.union(*(item.reads for item in statements if item.assigns & names))

    def _on(self, numbers: range) -> Iterator[_Statement]:
        for item in self.statements or []:
            if max(item.lines.start, numbers.start) < min(item.lines.stop, numbers.stop):
                yield item


def _statement(node: ast.stmt) -> _Statement:
    blocks = ast.stmt | ast.ExceptHandler | ast.match_case
    parts = [part for part in ast.iter_child_nodes(node) if not isinstance(part, blocks)]
    inside = [inner for part in parts for inner in ast.walk(part)]
    last = max((getattr(inner, "end_lineno", 0) for inner in inside), default=0)
    if not hasattr(node, "body"):
        last = node.end_lineno or 0
    reads, assigns = set[str](), set[str]()
    for inner in inside:
        if isinstance(inner, ast.Name | ast.Attribute):
            name = inner.id if isinstance(inner, ast.Name) else inner.attr
            (assigns if isinstance(inner.ctx, ast.Store) else reads).add(name)
    effect = None
    if not isinstance(node, ast.Import | ast.ImportFrom) and not _names_a_device(node):
        effect = " ".join([type(node).__name__, *map(_without_devices, parts)])
    return _Statement(range(node.lineno, max(last, node.lineno) + 1), effect, reads, assigns)


def _is_data_set(node: ast.stmt) -> bool:
    members = node.body if isinstance(node, ast.ClassDef) else []
    return any(getattr(member, "name", "") in DATA_SET_METHODS for member in members)


def _names_a_device(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(value=ast.Call(func=ast.Attribute(ast.Name("torch"), "device"))):
            return True
    return False


def _without_devices(node: object) -> str:
    match node:
        case ast.Call(func=ast.Attribute(moved, "cpu" | "cuda" | "float" | "half" | "bfloat16")):
            return _without_devices(moved)
        case ast.Call(func=ast.Attribute(moved, "to")) if not _names_a_dtype(node):
            return _without_devices(moved)
        case ast.keyword(arg=name) if name in PLACEMENT:
            return ""
        case ast.AST():
            fields = (_without_devices(value) for _, value in ast.iter_fields(node))
            return f"{type(node).__name__}({' '.join(filter(None, fields))})"
        case list():
            return " ".join(filter(None, map(_without_devices, node)))
    return repr(node)


def _names_a_dtype(call: ast.Call) -> bool:
    for argument in call.args:
        match argument:
            case ast.Attribute(value=ast.Name("torch")):
                return True
    return any(keyword.arg == "dtype" for keyword in call.keywords)
