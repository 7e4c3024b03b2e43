"""Keeping a file as Ruff or Black would have it, if that is how it was."""

import os
import re
import subprocess
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from devport.files.discovery import ancestors, is_within
from devport.index.project import Project

DEFAULT_LENGTH = 120
BLACKS_LENGTH = 88
CONFIGS = ("ruff.toml", ".ruff.toml", "pyproject.toml", "setup.cfg", ".flake8", "tox.ini")
OTHER_CONFIGS = (".pylintrc", ".style.yapf", ".editorconfig", ".pre-commit-config.yaml")
LENGTH = re.compile(rb"""(?m)^[^#\n]*?(?:line[-_]length|column_limit)["']?[ =]+["']?(\d{2,3})\b""")
TABLE = rb"(?ms)^\[tool\.%b\].*?(?=^\[|\Z)"

Formatter = Callable[[bytes], bytes | None]


class Conventions(NamedTuple):
    length: int | None
    black: bytes | None  # its settings, if the project uses it


def conventions_for(project: Project, path: str) -> Conventions:
    folders = [each for each in ancestors(os.path.dirname(path)) if is_within(each, project.root)]
    names = (*CONFIGS, *OTHER_CONFIGS)
    texts = [project.text(os.path.join(folder, name)) for folder in folders for name in names]
    ruffs, tables = (
        [found[0] for text in texts if (found := re.search(TABLE % tool, text))]
        for tool in (b"ruff", b"black")
    )
    lengths = (int(found[1]) for found in map(LENGTH.search, [*ruffs, *tables, *texts]) if found)
    hooks = [text for text in texts if re.search(rb"id: black", text)]
    return Conventions(next(lengths, None), next(iter(tables + hooks), None))


def as_formatted_before(
    path: str, before: bytes, after: bytes, conventions: Conventions
) -> bytes | None:
    """None if no formatter had left the file alone."""
    ruff: Formatter = partial(_ruff, path, ["format", *_length_for_ruff(conventions)])
    black: Formatter = partial(_black, conventions)
    by_ruff = ruff(before)
    # Black is slow, and can only agree with a file with which Ruff all but agrees.
    may_be_blacks = conventions.black is not None or (by_ruff and _are_alike(before, by_ruff))
    used = [black] if may_be_blacks and black(before) == before else []
    if by_ruff == before:
        used.insert(0 if conventions.black is not None else len(used), ruff)
    for formatter in used:
        after = formatter(after) or after
    return after if used else None


def as_new_file(path: str, data: bytes, conventions: Conventions) -> bytes:
    return _ruff(path, ["format", *_length_for_ruff(conventions)], data) or data


def as_sorted_before(path: str, before: bytes, after: bytes, own_modules: list[str]) -> bytes:
    """`own_modules` are not on disk yet, which is where Ruff would look for them."""
    known = ["--config", f"lint.isort.known-first-party={own_modules}"] if own_modules else []
    sort = partial(_ruff, path, ["check", "--select", "I001", "--fix-only", *known])
    return (sort(before) == before and sort(after)) or after


def _length_for_ruff(conventions: Conventions) -> list[str]:
    """Ruff finds its own settings, but not that another tool wants shorter lines."""
    is_short = (conventions.length or BLACKS_LENGTH) < BLACKS_LENGTH
    return ["--line-length", str(conventions.length)] if is_short else []


def _ruff(path: str, command: list[str], data: bytes) -> bytes | None:
    from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

    options = ["--no-cache", "--no-force-exclude", "--stdin-filename", path, "-"]
    done = subprocess.run([find_ruff_bin(), *command, *options], input=data, capture_output=True)
    return None if done.returncode else done.stdout


def _black(conventions: Conventions, data: bytes) -> bytes | None:
    import black

    def is_on(option: str) -> bool:
        pattern = option.replace("-", "[-_]") + r"(?! *= *false)"
        return bool(re.search(pattern.encode(), conventions.black or b""))

    own_length = LENGTH.search(conventions.black or b"")
    mode = black.Mode(
        line_length=int(own_length[1]) if own_length else BLACKS_LENGTH,
        string_normalization=not is_on("skip-string-normalization"),
        magic_trailing_comma=not is_on("skip-magic-trailing-comma"),
        preview=is_on("preview"),
    )
    try:
        text, encoding, newline = black.decode_bytes(data, mode)
        return black.format_str(text, mode=mode).replace("\n", newline).encode(encoding)
    except ValueError:
        return None


def _are_alike(first: bytes, second: bytes) -> bool:
    lines = set(first.splitlines())
    return len(lines - set(second.splitlines())) <= max(3, len(lines) // 10)
