"""What every kind of sandbox offers."""

import os
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

from devport.files.links import is_junction
from devport.runtime.probe.trial import mirror

# By a path that the command sees: the file to put there, or None to leave nothing there.
Substitutes = Mapping[str, Path | None]


class Invocation(NamedTuple):
    command: Sequence[str]
    environment: Mapping[str, str]
    directory: str | None = None


class Sandbox(ABC):
    """A sandbox keeps a run's writes in `tree`, each under its whole real path."""

    name: ClassVar[str]
    is_enforced: ClassVar[bool] = True  # by the kernel, and not by the probe alone
    keeps_paths: ClassVar[bool]

    def __init__(self, scratch: Path, project: Path) -> None:
        self.scratch = scratch
        self.project = project
        self.tree = scratch / "tree"
        self.shared = scratch / "shared"  # the one real folder that the command may write to
        self.shared.mkdir(exist_ok=True)
        self._substitutes: Substitutes = {}

    @abstractmethod
    def is_available(self) -> bool: ...

    def prepare(self, invocation: Invocation, substitutes: Substitutes) -> Invocation:
        """Drop what the last run wrote, and return the next one's command as it is inside."""
        remove_tree(self.tree)
        self.tree.mkdir()
        self._substitutes = substitutes
        return self._prepare(invocation, substitutes)

    @abstractmethod
    def _prepare(self, invocation: Invocation, substitutes: Substitutes) -> Invocation: ...

    def launcher(self) -> list[str]:
        """What goes before a prepared command, so that the kernel confines it."""
        return []

    def make_writable(self, folders: Iterable[str]) -> bool:
        """Let later runs write in these folders. Return whether that is news."""
        return False

    def stored(self, path: str | Path) -> Path:
        """Where the command's writes to `path` are."""
        return Path(mirror.inside(str(self.tree), str(path)))

    def real_path(self, seen: str | Path) -> Path:
        """The user's path for one that the command saw."""
        path = Path(os.path.normpath(seen))
        is_in_copy = path.is_relative_to(self.tree)
        return Path(mirror.outside(str(self.tree), str(path))) if is_in_copy else path

    def written(self) -> Iterator[Path]:
        """The files and links that the last run made or changed, by their real paths."""
        for entry in entries_below(self.tree):
            path = mirror.outside(str(self.tree), entry.path)
            if entry.is_symlink():
                if not os.path.lexists(path) and path not in self._substitutes:
                    yield Path(path)
            elif self.has_written(Path(path)):
                yield Path(path)

    def has_written(self, path: Path) -> bool:
        stored, source = self.stored(path), self._substitutes.get(str(path), path)
        return os.path.isfile(stored) and _stamp(stored) != _stamp(source)


def _stamp(path: str | Path | None) -> tuple[int, int] | None:
    """A copy that the sandbox made has the size and the time of its source."""
    with suppress(OSError):
        if path is not None:
            status = os.stat(path)
            return status.st_size, status.st_mtime_ns
    return None


def entries_below(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Yield all that is below a scratch folder, whatever modes a run left, and follow no link."""
    folders = [str(folder)]
    for path in folders:
        with suppress(OSError):
            os.chmod(path, stat.S_IRWXU)
            for entry in list(os.scandir(path)):
                if entry.is_dir(follow_symlinks=False) and not is_junction(entry.path):
                    folders.append(entry.path)
                yield entry


def remove_tree(folder: Path) -> None:
    for _ in entries_below(folder):
        pass
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
