"""Telling data from settings, without reading either."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from devport.errors import FileError
from devport.files import disk

MAX_SETTINGS_BYTES = 256 << 10
# More than this together make a data set. People write much YAML by hand, and little JSON.
MAX_ALIKE = {".json": 100, ".yaml": 1000, ".yml": 1000, ".toml": 1000}
MAX_ALIKE_BYTES = 2 << 20
NAMED_LIKE_SETTINGS = re.compile(
    r"(?<![a-z])(?:conf(?:igs?|igurations?|s)?|cfgs?|opt(?:ion)?s?|h?params|settings?|args)(?![a-z])"
)
ENDING = re.compile(rb"\.(?:json|ya?ml|toml)\b")
NAME_BEFORE = re.compile(rb"[\w.\x80-\xff-]*\Z")


def without_data(root: str, programs: list[str], others: Iterable[str]) -> Iterator[str]:
    """Those of the YAML, JSON and TOML files that the programs can be reading as settings."""
    named: set[str] | None = None
    for (_, suffix), paths in _groups(root, programs, others).items():
        if len(paths) > MAX_ALIKE[suffix] or sum(map(_size, paths)) > MAX_ALIKE_BYTES:
            named = _names_in(programs) if named is None else named
            paths = [
                path
                for path in paths
                if path.rpartition(os.sep)[2] in named
                or NAMED_LIKE_SETTINGS.search(path[len(root) :].lower())
            ]
        yield from (path for path in paths if _size(path) <= MAX_SETTINGS_BYTES)


def _groups(
    root: str, programs: list[str], others: Iterable[str]
) -> dict[tuple[str, str], list[str]]:
    """By suffix and folder. A folder with no program in or below it counts with its subfolders."""
    group_folders = {root: root}
    for folder in map(os.path.dirname, programs):
        while folder not in group_folders:
            group_folders[folder], folder = folder, os.path.dirname(folder)
    inhabited = set(group_folders)

    def group_folder(folder: str) -> str:
        if folder not in group_folders:
            above = os.path.dirname(folder)
            group_folders[folder] = folder if above in inhabited else group_folder(above)
        return group_folders[folder]

    groups: dict[tuple[str, str], list[str]] = {}
    for path in others:
        key = group_folder(path.rpartition(os.sep)[0] or root), path[path.rfind(".") :].lower()
        groups.setdefault(key, []).append(path)
    return groups


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def _names_in(programs: list[str]) -> set[str]:
    names = set()
    for path in programs:
        with suppress(FileError):
            for ending in ENDING.finditer(text := disk.read(path)):
                if name := NAME_BEFORE.search(text, max(0, ending.start() - 100), ending.start()):
                    names.add(os.fsdecode(name[0] + ending[0]))
    return names
