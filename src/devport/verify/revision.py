"""A git revision, as the contents by which its files differ from the working tree's."""

import os
from pathlib import Path

import click

from devport.files.git import GitError, git

from .trials import Link

NO_FILE, LINK, SUBMODULE = "000000", "120000", "160000"


class Revision:
    """Untracked and ignored files belong to both."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self.root = Path(git(Path.cwd(), "rev-parse", "--show-toplevel").rstrip("\n")).resolve()
            self._commit = self._find()
            self.contents = self._read()
        except GitError as error:
            raise click.UsageError(f"--against: {error}") from None

    def _find(self) -> str:
        wanted = f"{self.name}^{{commit}}"
        try:
            return git(self.root, "rev-parse", "--verify", "--end-of-options", wanted).strip()
        except GitError:
            raise GitError(f"git knows no revision {self.name!r}") from None

    def _read(self) -> dict[str, bytes | Link | None]:
        # `git diff` would write to the index.
        listed = git(self.root, "diff-index", "--raw", "--no-renames", "-z", self._commit, "--")
        fields = listed.split("\0")[:-1]
        contents: dict[str, bytes | Link | None] = {}
        for heading, name in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode = heading.lstrip(":").split()[:2]
            path, blob = str(self.root / name), f"{self._commit}:{name}"
            if old_mode == NO_FILE and new_mode != SUBMODULE:
                contents[path] = None
            elif old_mode == LINK:
                contents[path] = Link(git(self.root, "cat-file", "blob", blob))
            elif SUBMODULE not in (old_mode, new_mode):
                contents[path] = os.fsencode(git(self.root, "cat-file", "--filters", blob))
        return contents
