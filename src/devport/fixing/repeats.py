"""Tidying the imports that a fix has added beside ones that the file had."""

import ast
import re
from collections.abc import Iterator

from devport.syntax.source import Source, Splice

ALONE = re.compile(rb"(import [\w.]+|from [\w.]+ import \w+(, \w+)*)")


def without_repeats(old: ast.Module, new: ast.Module, source: Source) -> Iterator[Splice]:
    """An import that had to come earlier is moved, and a second one from a module is merged."""
    present = {ast.dump(node) for node in old.body if isinstance(node, ast.ImportFrom)}
    repeated = _repeated(old.body)
    for first, second in _repeated(new.body).values():
        if _key(first) in repeated or not ALONE.fullmatch(source.line(second.lineno)):
            continue
        removal = Splice(
            source.line_starts[second.lineno - 1], source.line_starts[second.lineno], b""
        )
        between = new.body[new.body.index(first) + 1 : new.body.index(second)]
        if any(_may_rebind(node, second) for node in between):
            continue
        if isinstance(second, ast.Import):
            yield removal
        elif ast.dump(first) in present and ast.dump(second) not in present:
            end = source.span(first.names[-1])[1]
            names = "".join(f", {alias.name}" for alias in second.names)
            yield from (Splice(end, end, names.encode()), removal)


def _key(statement: ast.Import | ast.ImportFrom) -> str:
    if isinstance(statement, ast.Import):
        return ast.unparse(statement)
    return "." * statement.level + (statement.module or "")


def _repeated(
    body: list[ast.stmt],
) -> dict[str, tuple[ast.Import | ast.ImportFrom, ast.Import | ast.ImportFrom]]:
    groups: dict[str, list[ast.Import | ast.ImportFrom]] = {}
    for statement in body:
        if isinstance(statement, ast.Import | ast.ImportFrom) and statement.names[0].name != "*":
            groups.setdefault(_key(statement), []).append(statement)
    return {key: (found[0], found[1]) for key, found in groups.items() if found[1:]}


def _may_rebind(statement: ast.stmt, later: ast.Import | ast.ImportFrom) -> bool:
    words = {alias.name.partition(".")[0] for alias in later.names}
    for node in ast.walk(statement):
        match node:
            case ast.alias(name=name, asname=word) if name == "*" or (word or name) in words:
                return True
            case ast.Name(id=word, ctx=ast.Store() | ast.Del()) if word in words:
                return True
            case ast.FunctionDef(name=word) | ast.ClassDef(name=word) if word in words:
                return True
    return False
