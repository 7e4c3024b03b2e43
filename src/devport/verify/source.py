"""The source text around a line, as evidence of what went wrong there."""

import ast
import linecache
import warnings
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from devport.errors import FileError
from devport.files import disk

from .run import Line


class Surroundings(NamedTuple):
    statement: str = ""
    definitions: str = ""
    """What the file assigns to the names in the statement."""
    condition: str = ""
    """The test of the nearest `if` around the statement, with its definitions."""


def read_from(contents: Mapping[str, bytes]) -> None:
    """From now on, take these for the contents of their files, as a trial does."""
    linecache.clearcache()
    for path, data in contents.items():
        with suppress(SyntaxError, ValueError):
            lines = decode_source(data).split("\n")
            linecache.cache[path] = len(data), None, [line + "\n" for line in lines], path


def versions(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> dict[Path, tuple[str, str]]:
    """The two texts of each file that differs. What a side does not name is as it is on disk."""
    found = {}
    for path in sorted({*old, *new}):
        with suppress(FileError):
            before, after = (side[path] if path in side else disk.read(path) for side in (old, new))
            if before != after and b"\0" not in before:
                found[Path(path)] = before.decode(errors="replace"), after.decode(errors="replace")
    return found


def text_of(line: Line) -> str:
    return linecache.getline(str(line.path), line.number).rstrip()


def surroundings(line: Line | None) -> Surroundings:
    if line is None:
        return Surroundings()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse("".join(linecache.getlines(str(line.path))))
    except (SyntaxError, ValueError):
        return Surroundings(text_of(line).strip())
    around = [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.stmt) and node.lineno <= line.number <= (node.end_lineno or 0)
    ]
    if not around:
        return Surroundings(text_of(line).strip())
    statement = around[-1]
    is_compound = hasattr(statement, "body")
    tests = [node.test for node in around if isinstance(node, ast.If)][-1:]
    return Surroundings(
        statement=text_of(line).strip() if is_compound else ast.unparse(statement),
        definitions=_definitions(module, getattr(statement, "test", statement)),
        condition=" ".join(f"{ast.unparse(test)} {_definitions(module, test)}" for test in tests),
    )


def _definitions(module: ast.Module, user: ast.AST) -> str:
    names = {ast.unparse(n) for n in ast.walk(user) if isinstance(n, ast.Name | ast.Attribute)}
    return "\n".join(
        ast.unparse(node.value)
        for node in ast.walk(module)
        if isinstance(node, ast.Assign) and names & set(map(ast.unparse, node.targets))
    )
