"""Which files a project has, found as git would find them."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from devport.errors import FileError
from devport.files import disk, manifests
from devport.files.data import MAX_ALIKE, without_data
from devport.files.git import THIS_REPOSITORY, GitError, git
from devport.files.links import is_junction
from devport.files.paths import working_folder

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

CODE_SUFFIXES = (".py", ".ipynb")
CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".sh", ".bash", ".sbatch", ".slurm")
SUFFIXES = CODE_SUFFIXES + CONFIG_SUFFIXES
INSTALLED = {"site-packages", "dist-packages"}
NEVER_ENTERED = {".git", ".hg", ".tox", ".nox", ".eggs", ".ipynb_checkpoints", "node_modules"}
MAX_DEPTH = 100
PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg")

IgnoreRules = tuple[tuple[str, "GitIgnoreSpec"], ...]


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()


def is_code(path: str) -> bool:
    return suffix_of(path) in CODE_SUFFIXES


def is_read(path: str) -> bool:
    return suffix_of(path) in SUFFIXES or manifests.is_named_as_one(path)


def ancestors(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def holds(folder: str, *names: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def repository_of(folder: str) -> str | None:
    return next((root for root in _possible_roots(folder) if holds(root, ".git")), None)


def root_of(folder: str, is_whole: bool = False) -> str:
    """The folder whose other files are consulted for a file in `folder`, or for all of them."""
    if repository := repository_of(folder):
        return repository
    candidates, here = _possible_roots(folder), working_folder()
    if marked := next((root for root in candidates if holds(root, *PROJECT_MARKS)), None):
        return marked
    if here in candidates and _is_a_program(here, folder if is_whole else here):
        return here
    return next((root for root in candidates if not holds(root, "__init__.py")), candidates[-1])


def _is_a_program(here: str, part: str) -> bool:
    """Whether `here` has code of its own that imports `part`, and is no mere shelf of projects."""
    name = "" if part == here else os.path.relpath(part, here).split(os.sep)[0]
    pattern = re.compile(rf"(import|from) {re.escape(name)}".encode())
    for path in glob.iglob(os.path.join(glob.escape(here), "*.py")):
        with suppress(FileError):
            if not name or pattern.search(disk.read(path)):
                return True
    return False


def _possible_roots(folder: str) -> list[str]:
    roots, home = [folder], os.path.expanduser("~")
    for root in ancestors(os.path.dirname(folder)):
        if root == home or os.path.basename(root) in INSTALLED:
            break
        roots.append(root)
    return roots


class Listing:
    """A listing has the files below a folder, and the folders that could not be listed."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.unreadable: dict[str, str] = {}
        self.repositories = [folder]
        found = dict(self._below(folder, ()))

        def is_there(path: str) -> bool:
            return os.path.lexists(path) and not _is_ignored(path, found[path])

        # Data goes first, since there can be too much of it to ask anything about each file.
        programs = [path for path in found if suffix_of(path) not in MAX_ALIKE and is_there(path)]
        others = (path for path in found if suffix_of(path) in MAX_ALIKE)
        files = [*programs, *filter(is_there, without_data(folder, programs, others))]
        self.files = sorted({*files, *manifests.included_by(files, folder)})

    def _below(self, folder: str, rules: IgnoreRules) -> Iterator[tuple[str, IgnoreRules]]:
        if self._is_too_deep(folder):
            return
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError as error:
            self.unreadable[folder] = f"cannot be listed: {error.strerror}"
            return
        if ".git" in entries:
            self.repositories.append(folder)
            if (known := _ask_git(folder)) is not None:
                yield from self._sift(folder, known)
                return
        if ".gitignore" in entries and entries[".gitignore"].is_file():
            rules = (*rules, (folder, _ignore_file(entries[".gitignore"].path)))
        for entry in entries.values():
            if entry.is_dir(follow_symlinks=False):
                if not _is_foreign(entry.path) and not _is_ignored(entry.path + os.sep, rules):
                    yield from self._below(entry.path, rules)
            elif is_read(entry.path):
                yield entry.path, rules

    def _is_too_deep(self, folder: str) -> bool:
        names = folder[len(self.folder) :].split(os.sep)
        if too_deep := len(names) > MAX_DEPTH + 1:
            first = self.folder + os.sep.join(names[: MAX_DEPTH + 2])
            self.unreadable[first] = (
                f"lies deeper than the limit of {MAX_DEPTH} folders; exclude it"
            )
        return too_deep

    def _sift(self, repository: str, names: set[str]) -> Iterator[tuple[str, IgnoreRules]]:
        @cache
        def is_entered(folder: str) -> bool:
            if folder == repository:
                return True
            if self._is_too_deep(folder):
                return False
            is_own = not os.path.islink(folder) and not _is_foreign(folder)
            return is_own and is_entered(folder.rpartition(os.sep)[0])

        for name in names:
            path = repository + os.sep + name.rstrip("/").replace("/", os.sep)
            if is_read(path):
                if is_entered(path.rpartition(os.sep)[0]):
                    yield path, ()
            elif os.path.isdir(path) and is_entered(path):
                yield from self._below(path, ())


def _ask_git(repository: str) -> set[str] | None:
    """Only git knows which of the ignored files are tracked all the same."""
    try:
        listed = git(repository, *THIS_REPOSITORY, "ls-files", "-z", "-co", "--exclude-standard")
    except GitError:
        return None
    return set(listed.split("\0")) - {""}


def _is_foreign(folder: str) -> bool:
    name = os.path.basename(folder)
    if name in NEVER_ENTERED or name in INSTALLED:
        return True
    return holds(folder, "pyvenv.cfg", "conda-meta") or is_junction(folder)


def patterns(lines: list[str]) -> "GitIgnoreSpec":
    """Git passes over a pattern that makes no sense; pathspec raises."""
    from pathspec import GitIgnoreSpec

    def makes_sense(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:
            return False
        return True

    return GitIgnoreSpec.from_lines(filter(makes_sense, lines))


def _ignore_file(path: str) -> "GitIgnoreSpec":
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return patterns(file.read().splitlines())
    except OSError:
        return patterns([])


def _is_ignored(path: str, rules: IgnoreRules) -> bool:
    for folder, spec in reversed(rules):
        is_ignored = spec.check_file(path[len(folder) + 1 :]).include
        if is_ignored is not None:
            return is_ignored
    return False
