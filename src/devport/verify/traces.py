"""Compare the devices and dtypes of what two runs did on the simulated GPU."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .run import Line, Relocate, read_line


class Operand(NamedTuple):
    dtype: str
    device: str
    origin: Line | None
    """The line that put it on its device, or gave it its dtype."""

    def __str__(self) -> str:
        return f"{self.dtype.removeprefix('torch.')} on {self.device}".lstrip()


class Operation(NamedTuple):
    name: str
    operands: list[Operand]
    line: Line | None

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(map(str, self.operands))})"


class Stream(NamedTuple):
    """One thread's trace. The operations sort before the cards that were used."""

    is_about_cards: bool
    in_background: bool
    worker: str
    namesake: int


@dataclass(frozen=True)
class Difference:
    worker: str
    before: Operation | None
    after: Operation | None


@dataclass(frozen=True)
class Comparison:
    agreed: int
    difference: Difference | None


class Trace:
    def __init__(self, folder: Path, is_whole: bool, relocate: Relocate) -> None:
        """A run that was stopped, or failed for a reason of its own, leaves no whole trace."""
        self.is_whole = is_whole
        self.streams: dict[Stream, Path] = {}
        self._relocate = relocate
        namesakes: Counter[tuple[bool, bool, str]] = Counter()
        for file in sorted(folder.iterdir()):
            for text in itertools.islice(_whole_lines(file), 1):
                header = json.loads(text)
                key = (header["subject"] == "cards", header["in_background"], header["worker"])
                self.streams[Stream(*key, namesakes[key])] = file
                namesakes[key] += 1

    def operations(self, stream: Stream) -> Iterator[Operation]:
        if stream in self.streams:
            known: dict[bytes, Operation] = {}  # training repeats itself
            for text in itertools.islice(_whole_lines(self.streams[stream]), 1, None):
                if text not in known:
                    known[text] = self._read(text)
                yield known[text]

    def _read(self, text: bytes) -> Operation:
        name, operands, place = json.loads(text)
        line = read_line(place, self._relocate)
        given = [Operand(dtype, on, read_line(at, self._relocate)) for dtype, on, at in operands]
        return Operation(name, given, line)


def compare(before: Trace, after: Trace) -> Comparison:
    agreed = 0
    for stream in sorted(before.streams | after.streams):
        for old, new in itertools.zip_longest(before.operations(stream), after.operations(stream)):
            if old is None or new is None:
                shorter = before if old is None else after
                if stream.in_background or not shorter.is_whole:
                    break
            if _essence(old) != _essence(new):
                return Comparison(agreed, Difference(stream.worker, old, new))
            agreed += not stream.is_about_cards
    return Comparison(agreed, None)


def _essence(operation: Operation | None) -> object:
    return operation and (operation.name, [operand[:2] for operand in operation.operands])


def _whole_lines(file: Path) -> Iterator[bytes]:
    with file.open("rb") as lines:
        yield from (line for line in lines if line.endswith(b"\n"))
