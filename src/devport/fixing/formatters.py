"""Keeping a file as Ruff or Black would have it, if that is how it was. Ruff does the work."""

import subprocess
from codecs import BOM_UTF8
from difflib import SequenceMatcher
from functools import cache, partial

from devport.fixing.conventions import BLACKS_LENGTH, Conventions

DEFAULT_LENGTH = 120

# The line above, which tells blank hunks apart, the old text and the new.
Hunk = tuple[bytes, bytes, bytes]


def as_formatted_before(
    path: str, before: bytes, after: bytes, conventions: Conventions
) -> bytes | None:
    """None if no formatter had left the file alone."""
    if conventions.as_black:
        like_black = partial(_ruff, path, ["format", *conventions.as_black])
        if (old := like_black(before)) and _are_alike(before, old):
            return _except_for(_hunks(before, old), _hunks(after, like_black(after) or after))
    is_formatted = _ruff(path, ["format", *_length_for_ruff(conventions)], before) == before
    return as_new_file(path, after, conventions) if is_formatted else None


def as_new_file(path: str, data: bytes, conventions: Conventions) -> bytes:
    return _ruff(path, ["format", *_length_for_ruff(conventions)], data) or data


def as_statement(code: str, length: int) -> str | None:
    """In brackets, on lines of this length. Its strings keep their quotes."""
    settings = (f"line-length={length}", "target-version='py38'", "format.quote-style='preserve'")
    command = ["format", "--isolated", *(f"--config={setting}" for setting in settings)]
    formatted = _ruff("statement.py", command, code.encode())
    return formatted.decode() if formatted else None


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
    options = ["--no-cache", "--no-force-exclude", "--stdin-filename", path, "-"]
    mark = BOM_UTF8 if data.startswith(BOM_UTF8) else b""  # Ruff would drop it
    arguments = [_ruff_program(), *command, *options]
    done = subprocess.run(arguments, input=data.removeprefix(mark), capture_output=True)
    return None if done.returncode else mark + done.stdout


@cache
def _ruff_program() -> str:
    from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

    return str(find_ruff_bin())


def _hunks(old: bytes, new: bytes) -> list[Hunk]:
    """All of the two texts, the parts that are equal too."""
    left, right = old.splitlines(keepends=True), new.splitlines(keepends=True)
    hunks = []
    for _, start, end, new_start, new_end in SequenceMatcher(None, left, right).get_opcodes():
        text = b"".join(left[start:end])
        above = left[start - 1] if start and not text.strip() else b""
        hunks.append((above, text, b"".join(right[new_start:new_end])))
    return hunks


def _except_for(quirks: list[Hunk], hunks: list[Hunk]) -> bytes:
    """Where Ruff differed from the project's Black before the edit, the file stays as it is."""
    return b"".join(old if (above, old, new) in quirks else new for above, old, new in hunks)


def _are_alike(first: bytes, second: bytes) -> bool:
    lines = set(first.splitlines())
    return len(lines - set(second.splitlines())) <= max(3, len(lines) // 10)
