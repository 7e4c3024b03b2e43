"""What is known of one run of the command, read from the probe's journal."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from devport.runtime.probe.tally import totals

from .limits import Stop
from .notes import Notes

# The program can write to the journal too.
MALFORMED = ValueError, LookupError, TypeError
NOTHING_STARTED = "NoProcess", "`spawn` was given `nprocs=0`, so it started nothing"
Relocate = Callable[[str], Path]
Events = dict[str, list[Any]]


class Line(NamedTuple):
    path: Path
    number: int


class Site(NamedTuple):
    """The user's own line, and the line in a library that it led to."""

    line: Line | None
    library: Line | None

    @property
    def innermost(self) -> Line | None:
        return self.library or self.line


Span = tuple[int, int, int, int]


class Frame(NamedTuple):
    """One of the user's own frames: where it failed, and what its operands were."""

    path: str
    line: int
    span: Span | None
    values: list[tuple[Span, Any]]


@dataclass(frozen=True)
class Raised:
    kind: str
    message: str
    site: Site
    frames: list[Frame]
    """The innermost first."""
    torch_files: list[str]
    """The frames of torch between the error and the site, innermost first."""
    cuda_is_default: bool
    """Whether the default tensor type was a CUDA one."""
    providers: Sequence[str] = ()
    """The top-level modules that the missing name or the refused argument belongs to."""
    is_on_import: bool = False
    """Whether a library was being imported."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass(frozen=True)
class Error:
    """An exception and its causes. It is fatal if it ended a process, a thread or a test."""

    chain: list[Raised]
    fatal: bool
    pid: int
    is_swallowed: bool = False
    """The program caught it, and left its work undone."""


class NotFinite(NamedTuple):
    what: str  # "loss" or "weights"
    steps: int  # taken until then
    line: Line | None


class Request(NamedTuple):
    site: Site
    rule: str


class Operations(NamedTuple):
    on_mps: int
    on_cpu: int


class Progress(NamedTuple):
    steps: int
    line: Line | None


@dataclass(frozen=True)
class Run:
    status: int | None
    """None when the time-out stopped the command."""
    interpreters: dict[int, str]
    imported_torch: bool
    used_gpu: bool
    needs: str | None
    """The versions that the mode needs, if the command's are older."""
    errors: list[Error]
    requests: list[Request]
    progress: Progress | None
    arguments: list[str]
    steps: int
    """Of optimizers, in the process that took the most."""
    on_simulated_mac: Operations | None = None

    # Only a trial has the rest.
    seconds: float = 0
    loaded: frozenset[Path] | None = None
    """The user's code files, unless the command's Python is too old to tell."""
    caught: list[Error] = field(default_factory=list)
    """The errors that the program only logged, and that did not keep it from its work."""
    has_crashed: bool = False
    """Python ended without a word, and a shell hid its status."""
    not_found: str | None = None
    """A program that a shell script did not find, in place of which nothing ran."""
    not_finite: list[NotFinite] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """The writes that a scratch copy could not contain."""
    bypassed: Path | None = None
    """An edited file that the command took from the user's folder, and not from the copy."""
    filled_disk: bool = False
    stop: Stop | None = None
    """The limit that ended it."""
    peak_memory: int = 0
    stopped_at_launcher: bool = False
    has_written: bool = False
    """Before it was stopped at a launcher."""
    notes: Notes = field(default_factory=Notes)


def library_of(line: Line | None) -> str:
    """The top-level module of an installed file."""
    found = re.search(r"(?:site|dist)-packages[/\\](\w+)", str(line.path) if line else "")
    return found[1] if found else ""


def read_line(place: list[Any] | None, relocate: Relocate) -> Line | None:
    return Line(relocate(place[0]), place[1]) if place else None


def read_events(journal: Path) -> Events:
    events = defaultdict(list)
    for order, text in enumerate(journal.read_bytes().split(b"\n")[:-1], 1):
        with suppress(*MALFORMED):
            event = json.loads(text) | {"order": order}
            events[event["event"]].append(event)
    return events


def read_run(events: Events, journal: Path, status: int | None, relocate: Relocate = Path) -> Run:
    def site(event: dict[str, Any]) -> Site:
        return _site(event, relocate)

    def error(event: dict[str, Any]) -> Error:
        return read_error(event, relocate)

    def idle(event: dict[str, Any]) -> Error:
        raised = Raised(*NOTHING_STARTED, site(event), _frames(event, relocate), [], False)
        return Error([raised], True, event["pid"])

    furthest = max(
        events["progress"],
        key=lambda answer: (answer["steps"], answer["has_torch"], -answer["pid"]),
        default=None,
    )
    return Run(
        status=status,
        interpreters={event["pid"]: event["python"] for event in events["start"]},
        imported_torch=bool(events["torch"]),
        used_gpu=bool(events["gpu used"]),
        needs=next((event["needs"] for event in events["too old"]), None),
        errors=[*_sound(idle, events["idle"]), *_sound(error, events["error"])],
        arguments=[str(argument) for event in events["torch"] for argument in event["arguments"]],
        requests=[Request(site(event), event["rule"]) for event in events["request"]],
        steps=max(Counter(event["pid"] for event in events["step"]).values(), default=0),
        progress=furthest and Progress(furthest["steps"], site(furthest).line),
        on_simulated_mac=Operations(*totals(str(journal))) if events["simulated mac"] else None,
    )


def read_error(event: dict[str, Any], relocate: Relocate) -> Error:
    chain = [
        Raised(**link | {"site": _site(link, relocate), "frames": _frames(link, relocate)})
        for link in event["chain"]
    ]
    return Error(chain, event["fatal"], event["pid"])


def _site(event: dict[str, Any], relocate: Relocate) -> Site:
    return Site(*(read_line(place, relocate) for place in event["site"]))


def _frames(event: dict[str, Any], relocate: Relocate) -> list[Frame]:
    return [_frame(frame, relocate) for frame in event["frames"]]


def _sound(read: Callable[[Any], Error], events: list[Any]) -> Iterator[Error]:
    for event in events:
        with suppress(*MALFORMED):
            yield read(event)


def _frame(given: dict[str, Any], relocate: Relocate) -> Frame:
    values = [(span, value) for place, value in given["values"] if (span := _span(place))]
    return Frame(str(relocate(given["path"])), int(given["line"]), _span(given["span"]), values)


def _span(given: Any) -> Span | None:
    match given:
        case [int(line), int(column), int(end_line), int(end_column)]:
            return line, column, end_line, end_column
    return None
