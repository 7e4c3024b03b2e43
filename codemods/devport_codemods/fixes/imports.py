"""Rewriting an import of which some names are gone."""

import ast
from collections.abc import Mapping
from copy import copy

from devport.fixing.edits import Edit, Rewrite, Unwrap, stands_alone
from devport.syntax.tree import module_of
from devport_codemods.analysis.syntax import of_type

Import = ast.Import | ast.ImportFrom


def local_name_of(alias: ast.alias) -> str:
    return alias.asname or alias.name


def importing(name: str, word: str) -> str:
    """The statement that binds `word` to what has this full name."""
    module, dot, last = name.rpartition(".")
    module = module or dot
    statement = f"from {module} import {last}" if module else f"import {last}"
    return statement if word == last else f"{statement} as {word}"


def uses_of(alias: ast.alias) -> list[ast.Name]:
    mentions = module_of(alias).mentions(local_name_of(alias).partition(".")[0])
    return list(of_type(ast.Name, mentions))


def replaced(statement: Import, replacements: Mapping[ast.alias, str]) -> Edit:
    """Each of these names gives way to a statement, or to nothing."""
    lines = [line for line in replacements.values() if line]
    if kept := [alias for alias in statement.names if alias not in replacements]:
        lines.insert(0, only(statement, kept))
    if not lines and stands_alone(statement):
        return Unwrap(statement)
    return Rewrite(statement, "\n".join(merged(lines)) or "pass")


def only(statement: Import, names: list[ast.alias]) -> str:
    """The code of the statement with just these of its names."""
    part = copy(statement)
    part.names = names
    return ast.unparse(part)


def merged(lines: list[str]) -> list[str]:
    """With one `from` import for each module."""
    names: dict[str, list[str]] = {}
    for line in lines:
        start, separator, name = line.partition(" import ")
        names.setdefault(start + separator, []).append(name)
    return [start + ", ".join(dict.fromkeys(imported)) for start, imported in names.items()]
