"""Linux: a mount namespace in which the file system is copy-on-write, at its usual paths."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from devport.runtime.isolation.sandbox import Invocation, Sandbox, Substitutes, remove_tree

LAUNCHER = Path(__file__).with_name("enter_overlay.py")
PLAN = "mounts.json"
MOST_FOLDERS = 300
MOST_ENTRIES = 200  # of one folder; the rest are taken for more of a data set


class Overlay(Sandbox):
    name = "overlay"
    keeps_paths = True

    def is_available(self) -> bool:
        if sys.platform != "linux":
            return False
        self.prepare(Invocation([], os.environ), {})
        return subprocess.run(self.launcher(), capture_output=True).returncode == 0

    def launcher(self) -> list[str]:
        return [sys.executable, "-I", "-S", str(LAUNCHER), str(self.scratch / PLAN)]

    def make_writable(self, folders: Iterable[str]) -> bool:
        new = set(map(_nearest_folder, folders)) - self._likely_folders
        self._likely_folders.update(new)
        return bool(new)

    def _prepare(self, invocation: Invocation, substitutes: Substitutes) -> Invocation:
        work, plan = self.scratch / "work", self.scratch / PLAN
        remove_tree(work)
        work.mkdir()
        words = (word.rpartition("=")[2] for word in invocation.command[1:])
        named = (_nearest_folder(word) for word in words if os.sep in word)
        edited = (_nearest_folder(os.path.dirname(path)) for path in substitutes)
        document = {
            "scratch": str(self.scratch),
            "project": str(self.project),
            "folders": sorted({*self._likely_folders, *named, *edited}),
            "substitutes": {path: file and str(file) for path, file in substitutes.items()},
        }
        plan.write_text(json.dumps(document), encoding="ascii")
        return invocation

    @cached_property
    def _likely_folders(self) -> set[str]:
        """Where a command may well write, though a folder on the way is another user's.

        Without root, the kernel cannot copy such a folder, so the launcher makes it beforehand.
        """
        usual = (self.project, os.curdir, Path.home(), tempfile.gettempdir(), "/var/tmp")
        found = {_nearest_folder(str(path)) for path in usual}
        folders = [str(self.project)]
        for folder in islice(folders, MOST_FOLDERS):
            with suppress(OSError), os.scandir(folder) as entries:
                status = os.stat(folder)
                if (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
                    found.add(folder)
                for entry in islice(entries, MOST_ENTRIES):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.is_symlink() and entry.is_dir():
                        found.add(os.path.realpath(entry.path))
        return found


def _nearest_folder(path: str) -> str:
    path = os.path.realpath(path)
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path
