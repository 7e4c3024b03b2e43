"""What a trial tells of the program besides its errors: its options, size and missing files."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
RealPath = Callable[[str], Path]


class Option(NamedTuple):
    """This is an option of the program's own, with the value that it had."""

    names: Sequence[str]
    value: Any
    form: str = "value"  # or "switch", "list", "positional" or "override", as in `model.width=8`
    sets: Any = None  # the value that a switch gives
    choices: Sequence[Any] = ()
    is_required: bool = False
    is_truthy: bool = False  # `type=bool`, for which "False" is true
    goes_first: bool = False  # what follows a subcommand is not its parser's
    is_default: bool = False  # the command may give another value

    @property
    def name(self) -> str:
        return max(self.names, key=len)


class Lookup(NamedTuple):
    """This is something that the program looked for, and did not find."""

    kind: str  # "file", "folder", "path", "pattern", "url" or "hub"
    name: str  # as the program spelled it
    path: str
    is_own: bool  # its own code looked, and not a library's
    source: tuple[Path, int] | None = None  # the user's line that led to it


class Loader(NamedTuple):
    length: int | None
    batch_size: int | None
    items: int | None


class Launch(NamedTuple):
    """This is a start of Python or of a launcher by a shell script."""

    words: Sequence[str]
    directory: str
    variables: Mapping[str, str]  # those that the script has set


@dataclass(frozen=True)
class Notes:
    options: list[Option] = field(default_factory=list)
    settings_files: list[Path] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    absent_folders: dict[str, Path] = field(default_factory=dict)
    """By the name of a file that it tried to make: its folder, which does not exist."""
    faked: list[str] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    """Those up to the first error."""
    loader: Loader | None = None
    """The one that was begun last before the first step."""
    step_seconds: float | None = None
    has_begun: bool = False
    """Whether it came as far as a loader or a forward pass."""
    usage_error: str = ""
    """What its parser said of the arguments."""
    trackers: dict[str, str] = field(default_factory=dict)
    """The variables that turn off those that it used."""
    uncompiled: list[str] = field(default_factory=list)


def read_notes(
    events: Mapping[str, list[Any]], real_path: RealPath, variables: Mapping[str, str]
) -> Notes:
    """`variables` are those that the command was started with."""

    def read_all(name: str, read: Callable[[Any], T], before: float = float("inf")) -> Iterator[T]:
        for event in events.get(name, []):
            with suppress(ValueError, LookupError, TypeError):  # the program can write there too
                yield from [read(event)] if event["order"] < before else []

    def first(name: str) -> float:
        return min(read_all(name, lambda event: float(event["order"])), default=float("inf"))

    def lookup(event: Any) -> Lookup:
        is_path = event["kind"] not in ("url", "hub")
        path = real_path(event["path"]) if is_path else event["path"]
        place = event["site"][0]
        line = (real_path(place[0]), int(place[1])) if place else None
        return Lookup(
            str(event["kind"]), str(event["name"]), str(path), bool(event["is_own"]), line
        )

    def launch(event: Any) -> Launch:
        own = {k: str(v) for k, v in event["variables"].items() if variables.get(k) != v}
        if "PYTHONPATH" in own:
            probe = variables["PYTHONPATH"].partition(os.pathsep)[0]
            folders = (f for f in own["PYTHONPATH"].split(os.pathsep) if f and f != probe)
            real = (str(real_path(f)) if os.path.isabs(f) else f for f in folders)
            own["PYTHONPATH"] = os.pathsep.join(real)
        return Launch(list(map(str, event["words"])), str(real_path(event["directory"])), own)

    parsed = read_all("options", lambda event: [Option(**given) for given in event["options"]])
    made = set(read_all("made", lambda event: str(event["name"])))
    filled = list(read_all("faked", lambda event: real_path(event["folder"])))
    lookups = (found for found in read_all("missing", lookup) if found.name not in made)
    loaders = read_all(
        "loader", lambda e: Loader(*(e[name] for name in Loader._fields)), first("step")
    )
    return Notes(
        options=list({option.name: option for options in parsed for option in options}.values()),
        settings_files=list(read_all("settings file", lambda event: real_path(event["path"]))),
        lookups=[x for x in lookups if not any(map(Path(x.path).is_relative_to, filled))],
        absent_folders=dict(
            read_all("no folder", lambda event: (str(event["name"]), real_path(event["folder"])))
        ),
        faked=list(dict.fromkeys(read_all("faked", lambda event: str(event["what"])))),
        launches=list(read_all("launch", launch, first("error"))),
        loader=[None, *loaders][-1],
        step_seconds=_step_seconds(
            list(read_all("step", lambda event: (event["pid"], float(event["time"])))),
            list(read_all("forward", lambda event: float(event["time"]))),
        ),
        has_begun=bool(events.get("loader") or events.get("forward")),
        usage_error=next(read_all("usage error", lambda event: str(event["message"])), ""),
        trackers=dict(read_all("tracker", lambda event: (str(event["name"]), str(event["value"])))),
        uncompiled=sorted(set(read_all("compiled", lambda event: str(event["path"])))),
    )


def _step_seconds(steps: list[tuple[int, float]], starts: list[float]) -> float | None:
    """The median. The first step counts only if it is the only one, since it includes a warm-up."""
    ends = [time for pid, time in steps if pid == steps[0][0]]
    times = ends if ends[1:] else [*starts[:1], *ends]
    gaps = sorted(later - earlier for earlier, later in pairwise(times))
    return gaps[(len(gaps) - 1) // 2] if gaps else None
