"""Manifests, the files that say what to install: which they are, and which others they include."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum

from devport.errors import FileError
from devport.files import disk

LIST_SUFFIXES = (".txt", ".in", ".pip")
NAMED_LIKE_A_LIST = re.compile(
    r"(?:requirements?[^/\\]*|(?<![a-z])(?:reqs?|constraints)(?![a-z])[^/\\]*"
    r"|[/\\](?:reqs|requirements?)[/\\][^/\\]+)\.(?:txt|in|pip)\Z"
)
INCLUDE = re.compile(
    r"""(?<![^\r\n])[ \t]*(?:- +["']?)?(?:-[rc]|--(?:requirement|constraint)[ =])"""
    r"""[ \t]*(?:file:)?["']?([^\r\n#"']+\.(?:txt|in|pip))\b"""
)
CONDA_SECTION = re.compile(r"dependencies(?<![^\r\n]dependencies)[ \t]*:")
CONDA_CONTENT = re.compile(r"(?m)^channels:|^[ \t]*-[ \t]+(?:python|pip|pytorch)(?![\w-])")
NAMED_LIKE_CONDA = re.compile(r"(?i)(?:env|conda)[^/\\]*\.ya?ml\Z")


class Format(IntEnum):
    """The formats are in the order in which a user would try them."""

    PIP = 0
    PYPROJECT = 1
    SETUP_PY = 2
    SETUP_CFG = 3
    CONDA = 4


BY_NAME = {
    "pyproject.toml": Format.PYPROJECT,
    "setup.py": Format.SETUP_PY,
    "setup.cfg": Format.SETUP_CFG,
}


def is_named_as_one(path: str) -> bool:
    """Those that their suffix alone would not bring into a project."""
    lower = path.lower()
    # A data set can hold a million text files, so the pattern is the last to be tried.
    if lower.endswith(LIST_SUFFIXES) and ("req" in lower or "constraints" in lower):
        return bool(NAMED_LIKE_A_LIST.search(lower))
    return path.endswith(os.sep + "setup.cfg")


def format_of(path: str, data: bytes) -> Format | None:
    """A text file is in a project only if it is named like a list of requirements, or included."""
    if path.lower().endswith(LIST_SUFFIXES):
        return Format.PIP
    if path.lower().endswith((".yml", ".yaml")):
        text = decoded(data)
        is_for_conda = CONDA_SECTION.search(text) and (
            _is_named_like_conda(path) or CONDA_CONTENT.search(text)
        )
        return Format.CONDA if is_for_conda else None
    found = BY_NAME.get(os.path.basename(path))
    return None if found is Format.SETUP_PY and b"install_requires" not in data else found


def encoding_of(data: bytes) -> str:
    """PowerShell's `>` writes UTF-16, and pip reads that."""
    return json.detect_encoding(data)


def decoded(data: bytes) -> str:
    return data.decode(encoding_of(data), errors="replace")


def beside(path: str, name: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(path), name.replace("\\", "/")))


def included_by(paths: Iterable[str], root: str) -> set[str]:
    """The lists within `root` that `-r` and `-c` lead to, under whatever name."""
    pending = [path for path in paths if is_named_as_one(path) or _is_named_like_conda(path)]
    found: set[str] = set()
    for path in pending:
        with suppress(FileError):
            named = {beside(path, name) for name in INCLUDE.findall(decoded(disk.read(path)))}
            inside = (path for path in named - found if path.startswith(os.path.join(root, "")))
            files = filter(os.path.isfile, inside)
            new = [file for file in files if os.path.realpath(file) == file]
            found.update(new)
            pending += new
    return found


def _is_named_like_conda(path: str) -> bool:
    return path.endswith("ml") and bool(NAMED_LIKE_CONDA.search(os.path.basename(path)))
