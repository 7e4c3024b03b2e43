"""Throw-away copies of a git revision and of the working tree. The checkout is only read."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click

from devport.files import links

# An untracked file or folder beyond this (a data set, a virtual environment) is linked instead.
MOST_FILES = 2000
MOST_BYTES = 64 << 20
SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Copy:
    checkout: Path
    root: Path
    directory: Path
    """The copy of the working directory."""
    traces: Path
    is_working_tree: bool

    def argument(self, word: str) -> str:
        """A word of the command, with a path into the checkout turned to the copy."""
        path = Path(word)
        if not path.is_absolute():
            return word
        path = path.parent.resolve() / path.name
        if not path.is_relative_to(self.checkout):
            return word
        return str(self.root / path.relative_to(self.checkout))

    def relocate(self, filename: str) -> Path:
        """The file to show for one that ran."""
        path = Path(os.path.normpath(filename))
        if self.is_working_tree and path.is_relative_to(self.root):
            return self.checkout / path.relative_to(self.root)
        return path


class Checkout:
    def __init__(self) -> None:
        found = _git(Path.cwd(), "rev-parse", "--show-toplevel")
        self.root = Path(found.rstrip("\n")).resolve()
        untracked = self._list("--others", "--directory")
        staged = self._list("--stage")
        submodules = [row.partition("\t")[2] for row in staged if row.startswith(SUBMODULE_MODE)]
        self._common = [Path(name) for name in untracked + submodules]
        self.linked = [name for name in self._common if _is_large(self.root / name)]
        self.left_out: set[Path] = set()

    def commit(self, revision: str) -> str:
        try:
            wanted = f"{revision}^{{commit}}"
            return _git(self.root, "rev-parse", "--verify", "--end-of-options", wanted).strip()
        except click.UsageError:
            raise click.UsageError(f"--against: git knows no revision {revision!r}") from None

    def adds(self, commit: str, text: str) -> bool:
        """Whether the working tree has `text` on a line that the commit lacks."""
        lines = _git(
            self.root, "diff", "--no-ext-diff", "--no-color", commit, "--", "*.py"
        ).splitlines()
        return any(line.startswith("+") and text in line for line in lines)

    def edited(self, commit: str) -> list[Path]:
        """The tracked files that differ from the commit."""
        names = _git(self.root, "diff", "--name-only", "--no-renames", "-z", commit, "--")
        return [Path(name) for name in names.split("\0")[:-1]]

    def copy_revision(self, commit: str, folder: Path) -> Copy:
        copy = self._clone(folder, is_working_tree=False)
        _git(copy.root, "checkout", "--quiet", "--detach", commit)
        self._fill(copy, self._common)
        return copy

    def copy_working_tree(self, folder: Path) -> Copy:
        copy = self._clone(folder, is_working_tree=True)
        _git(copy.root, "read-tree", "HEAD")
        self._fill(copy, [*self._common, *map(Path, self._list("--cached"))])
        return copy

    def _list(self, *options: str) -> list[str]:
        return _git(self.root, "ls-files", "-z", *options).split("\0")[:-1]

    def _clone(self, folder: Path, is_working_tree: bool) -> Copy:
        parent, traces = folder / "tree", folder / "traces"
        root = parent / self.root.name
        traces.mkdir(parents=True)
        _git(folder, "clone", "--quiet", "--shared", "--no-checkout", str(self.root), str(root))
        for neighbour in self.root.parent.iterdir():  # so that `../data` is still found
            if neighbour != self.root:
                self._bring_neighbour(neighbour, parent / neighbour.name)
        directory = root / Path.cwd().resolve().relative_to(self.root)
        return Copy(self.root, root, directory, traces, is_working_tree)

    def _bring_neighbour(self, source: Path, target: Path) -> None:
        try:
            links.link(source, target)
        except OSError:
            self.left_out.add(source)
            with suppress(OSError):
                if source.is_file() and not _is_large(source):
                    shutil.copy2(source, target)
                    self.left_out.remove(source)

    def _fill(self, copy: Copy, names: Iterable[Path]) -> None:
        for name in names:
            self._bring(self.root / name, copy.root / name, link=name in self.linked)
        copy.directory.mkdir(parents=True, exist_ok=True)

    def _bring(self, source: Path, target: Path, link: bool) -> None:
        """Add to a copy; what the revision has put there stays."""
        if source.name == ".git":
            return
        is_folder = source.is_dir() and not source.is_symlink()
        if is_folder and (target.is_dir() or not link) and not target.is_symlink():
            if not target.is_file():
                target.mkdir(parents=True, exist_ok=True)
                for child in source.iterdir():
                    self._bring(child, target / child.name, link)
        elif not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            if link:
                _link_or_copy(source, target)
            elif source.is_symlink():
                _copy_link(source, target)
            elif source.is_file():
                shutil.copy2(source, target)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        links.link(source, target)
    except OSError:
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)


def _copy_link(source: Path, target: Path) -> None:
    try:
        shutil.copy2(source, target, follow_symlinks=False)
    except OSError:
        if source.is_file():  # a hard link would let the run write to the checkout
            shutil.copy2(source, target)
        elif source.is_dir():
            _link_or_copy(source.resolve(), target)


def _is_large(path: Path) -> bool:
    if path.is_symlink():
        return False
    size = 0
    for count, file in enumerate(path.rglob("*") if path.is_dir() else [path]):
        size += file.lstat().st_size if file.exists() else 0
        if count > MOST_FILES or size > MOST_BYTES:
            return True
    return False


def _git(directory: Path, *arguments: str) -> str:
    # Inside a git hook these point at the user's repository, and would win over `directory`.
    pointers = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    environment = {name: value for name, value in os.environ.items() if name not in pointers}
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.longpaths=true", *arguments]
    try:
        done = subprocess.run(command, cwd=directory, env=environment, capture_output=True)
    except FileNotFoundError:
        raise click.UsageError("--against needs git, which is not on PATH") from None
    if done.returncode:
        raise click.UsageError(f"--against: git says {os.fsdecode(done.stderr).strip()!r}")
    return os.fsdecode(done.stdout)
