"""Read what `probe/recording` wrote, one record at a time."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

HALVES = ("float16", "bfloat16")


class Place(NamedTuple):
    """A line of the user's code, with the text that it had in that run."""

    path: Path
    number: int
    text: str
    span: tuple[int, int, int, int] | None = None
    """Of a move's call: line, column, end line and end column, as `ast` counts them."""
    library: tuple[str, int] | None = None
    """The line of an installed package that it led to."""

    @property
    def code(self) -> object:
        """Equal in both runs, unless the line was edited."""
        return self.text.strip(), self.library


class Sketch(NamedTuple):
    norm: float
    first_projection: float
    second_projection: float
    not_finite: float


class Value(NamedTuple):
    """The fingerprint of a tensor."""

    dtype: str
    shape: tuple[int, ...]
    sample: Sketch
    whole: Sketch | None
    storage: int
    tracks_gradient: bool
    moved_at: Place | None
    """The last move of its storage that made no copy."""

    @property
    def key(self) -> Sketch:
        """The same for the same elements, whatever their dtype and shape."""
        return self.sample

    @property
    def is_half(self) -> bool:
        return self.dtype in HALVES

    @property
    def is_discrete(self) -> bool:
        return "float" not in self.dtype and "complex" not in self.dtype

    def distance(self, other: "Value") -> float:
        """An estimate of the norm of the difference, relative to the larger norm."""
        if self.shape != other.shape and _squeezed(self.shape) != _squeezed(other.shape):
            return math.inf
        own, theirs = self.sample, other.sample
        if self.whole and other.whole:
            own, theirs = self.whole, other.whole
        if own == theirs:
            return 0.0
        if not math.isclose(own.not_finite, theirs.not_finite):
            return math.inf
        gap = max(abs(a - b) for a, b in zip(own[:3], theirs[:3], strict=True))
        return gap / (max(own.norm, theirs.norm) or 1.0)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


class Role(Enum):
    COMPUTE = "compute"
    READ = "read"
    """The operand leaves torch: it is printed, saved, tested or differentiated."""
    PREPARE = "prepare"
    """A view, a copy or a constant, which matters only through its uses."""
    MOVE = "move"
    OVERWRITE = "overwrite"
    """An array that the program kept has changed, from the first operand to the second."""


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    role: Role
    name: str
    place: Place | None
    constants: list[Any]
    operands: list[Value]
    results: list[Value]
    index: int

    @property
    def is_compared(self) -> bool:
        return self.role not in (Role.PREPARE, Role.MOVE)

    @property
    def outcome(self) -> list[Value]:
        return self.results or self.operands

    @property
    def call(self) -> object:
        """The same each time that a loop of this run comes to it."""
        return self.name, self.place

    @property
    def code(self) -> object:
        """The same in both runs, unless its line was edited."""
        return self.name, self.place and self.place.code


class Parameter(NamedTuple):
    weight: Value | None
    gradient: Value | None
    state: list[Value]


class Step(NamedTuple):
    ordinal: int
    """Among the steps of all optimizers of the process."""
    number: int
    """Among those of its own optimizer."""
    place: Place | None
    options: list[dict[str, list[float]]]
    parameters: list[Parameter]

    @property
    def dtypes(self) -> set[str]:
        return {weight.dtype for weight, _, _ in self.parameters if weight}


class Omission:
    """Records are missing here, because the run was long."""


Record = Operation | Step | Omission


class Process:
    def __init__(self, sites: Path, relocate: Callable[[str], Path]) -> None:
        self.file = sites.with_suffix(".records")
        self.name = ""
        self.places: list[Place | None] = []
        self.autocast: Place | None = None
        self.uses_autocast = False
        for kind, *details in _lines(sites):
            if kind == "process":
                self.name = details[0]
            elif kind == "site":
                self.places.append(_place(relocate, *details))
            elif not self.uses_autocast:
                self.uses_autocast, self.autocast = True, self.places[details[0]]

    def records(self) -> Iterator[Record]:
        for index, (kind, *details) in enumerate(_lines(self.file)):
            if kind == "omission":
                yield Omission()
            elif kind == "step":
                ordinal, number, site, options, given = details
                parameters = [self._parameter(*parameter) for parameter in given]
                yield Step(ordinal, number, self.places[site], options, parameters)
            else:
                name, site, constants, *tensors = details
                operands, results = (list(map(self._value, group)) for group in tensors)
                place = self.places[site]
                yield Operation(Role(kind), name, place, constants, operands, results, index)

    def _parameter(self, weight: Any, gradient: Any, state: list[Any]) -> Parameter:
        return Parameter(
            weight and self._value(weight),
            gradient and self._value(gradient),
            list(map(self._value, state)),
        )

    def _value(self, given: list[Any]) -> Value:
        dtype, shape, sample, whole, storage, tracks_gradient, site = given
        # A forked process inherits tensors with the numbers of its parent's sites.
        moved_at = self.places[site] if site is not None and site < len(self.places) else None
        sketches = Sketch(*sample), whole and Sketch(*whole)
        return Value(dtype, tuple(shape), *sketches, storage, bool(tracks_gradient), moved_at)


@dataclass(frozen=True)
class Recording:
    """The folder that a run was given for its values, and how that run ended."""

    folder: Path
    is_whole: bool
    """Whether it ended by itself and without an error, so that nothing was still to come."""
    relocate: Callable[[str], Path] = Path
    """Gives the path to report for a file that ran."""

    @cached_property
    def processes(self) -> dict[tuple[str, int], Process]:
        """By name, and by the order in which those of one name started."""
        found: dict[tuple[str, int], Process] = {}
        namesakes: Counter[str] = Counter()
        for sites in sorted(self.folder.glob("*.sites")):
            process = Process(sites, self.relocate)
            if process.file.exists() and process.file.stat().st_size:
                found[process.name, namesakes[process.name]] = process
                namesakes[process.name] += 1
        return found

    @property
    def files(self) -> set[Path]:
        """Those in which it computed."""
        processes = self.processes.values()
        return {place.path for process in processes for place in process.places if place}


def _place(
    relocate: Callable[[str], Path], line: Any, text: str, library: Any, span: Any
) -> Place | None:
    if not line:
        return None
    span = tuple(span) if span and None not in span else None
    return Place(relocate(line[0]), line[1], text, span, library and tuple(library))


def _lines(file: Path) -> Iterator[list[Any]]:
    with file.open("rb") as lines:
        for line in lines:
            try:
                yield json.loads(line)
            except ValueError:  # the process was killed, or the disk was full, as it wrote
                return
