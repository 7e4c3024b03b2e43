"""The edits of each `fix` and `port`, kept outside the project so that `undo` can revert them."""

import base64
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from devport.errors import FileError
from devport.files import disk
from devport.files.discovery import is_within, repository_of
from devport.files.paths import working_folder
from devport.findings import Change

FORMAT = 1
MOST_RECORDS = 200


class Record(NamedTuple):
    """A record holds the files that one command changed, as they were before and after."""

    file: Path
    command: str
    changes: list[Change]


def folder() -> Path:
    state = os.environ.get("DEVPORT_STATE_DIR") or user_state_path("devport", appauthor=False)
    return Path(state, "history")


def record(command: str, changes: Sequence[Change]) -> str | None:
    """Call it before writing, so that a kill half-way can be undone. It may return a warning."""
    if not changes:
        return None
    header = {
        "format": FORMAT,
        "command": command,
        "directory": working_folder(),
        "paths": [str(change.path) for change in changes],
    }
    contents = [
        [None if change.is_new else _encoded(change.before), _encoded(change.after)]
        for change in changes
    ]
    text = f"{json.dumps(header)}\n{json.dumps(contents)}\n"
    try:
        folder().mkdir(0o700, parents=True, exist_ok=True)
        disk.save(str(folder() / f"{time.time_ns()}-{os.getpid()}.jsonl"), text.encode())
        for old in _newest_first()[MOST_RECORDS:]:
            old.unlink(missing_ok=True)
    except (OSError, FileError) as error:
        reason = f"cannot be written: {error.strerror}" if isinstance(error, OSError) else error
        return f"`devport undo` will not know of these edits: {folder()} {reason}."
    return None


def last_record() -> Record | None:
    """The latest for the project that the working folder is in. Raises `FileError`."""
    for file in _newest_first():
        with file.open("rb") as lines:
            try:
                header = json.loads(lines.readline())
                if _concerns_this_project(header["directory"], header["paths"]):
                    changes = _changes(header["paths"], json.loads(lines.readline()))
                    return Record(file, header["command"], list(changes))
            except (ValueError, LookupError, TypeError) as error:
                raise FileError(f"{file} is damaged; delete it to go on") from error
    return None


def edited_since(record: Record) -> list[Path]:
    return [
        change.path
        for change in record.changes
        if _content(change.path) not in (change.after, None if change.is_new else change.before)
    ]


def still_applied(record: Record) -> list[Change]:
    return [change for change in record.changes if _content(change.path) == change.after]


def forget(record: Record) -> None:
    """Also remove what a kill in the middle of a write left beside the files."""
    for parent in {change.path.parent for change in record.changes}:
        for leftover in parent.glob(disk.TEMPORARY):
            leftover.unlink(missing_ok=True)
    record.file.unlink()


def _newest_first() -> list[Path]:
    return sorted(folder().glob("*.jsonl"), reverse=True)


def _concerns_this_project(directory: str, paths: list[str]) -> bool:
    """A folder that holds several projects is none of them."""
    here = working_folder()
    project = repository_of(here) or here
    is_below_directory = is_within(here, directory) and any(is_within(p, here) for p in paths)
    is_in_project = is_within(directory, project) and project == repository_of(directory)
    return directory == here or is_below_directory or is_in_project


def _changes(paths: list[str], contents: list[list[str]]) -> Iterator[Change]:
    for path, (before, after) in zip(paths, contents, strict=True):
        old, new = base64.b64decode(before or ""), base64.b64decode(after)
        yield Change(Path(path), old, new, (), is_new=before is None)


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _content(path: Path) -> bytes | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.read_bytes()
    return None
