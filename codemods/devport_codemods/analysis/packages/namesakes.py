"""The project's own modules that have the name of a package for the GPU."""

import ast
import os
import re
from collections.abc import Callable
from functools import partial

from devport.index.flow import Flow
from devport.index.project import Project
from devport.semantic.branches import loops_around
from devport.semantic.names import qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Module,
    function_of,
    last_identifier,
    module_of,
    parent,
    statement_of,
    walk,
)
from devport.syntax.words import words_in
from devport_codemods.analysis.syntax import (
    call_given,
    full_name_of,
    is_stored,
    of_type,
    reads_among,
)


def may_be_own(
    alias: ast.alias, project: Project, flow: Flow, runs: Callable[[ast.AST], bool]
) -> bool:
    """Any folder may be on the path when it runs, as `PYTHONPATH` is not in the code."""
    importer, top = module_of(alias), full_name_of(alias).partition(".")[0]

    def look() -> set[str]:
        name = re.compile(rf"(.*){re.escape(os.sep + top)}(\.py$|{re.escape(os.sep)})")
        return {found[1] for path in project.code_files if (found := name.match(path))}

    for folder in project.fact(("namesakes", top), look):
        if any(_defines(folder, name, importer, project) for name in _names_taken(alias)):
            return True
    naming = project.program_of(importer.path).mentioning(top, role=Role.STRING | Role.TEXT)
    paths = (path for path in naming if project.has_word(path, "sys"))
    return any(_registers(module, top, flow, runs) for module in project.modules(paths))


def _names_taken(alias: ast.alias) -> list[str]:
    if isinstance(parent(alias), ast.ImportFrom) or "." in alias.name:
        return [full_name_of(alias)]
    reads = reads_among(module_of(alias).mentions(alias.asname or alias.name))
    return list(filter(None, map(qualified, map(parent, reads))))


def _defines(folder: str, name: str, importer: Module, project: Project) -> bool:
    """Not so a wrapper that imports the package of its own name."""
    script, (holder, _, word) = os.path.join(folder, "__main__.py"), name.rpartition(".")
    home = project.locate(name, script) or project.locate(holder, script)
    for module in project.modules([home] if home and home != importer.path else []):
        is_file = os.path.basename(module.path) == f"{holder}.py"
        if not (is_file and project.has_word(module.path, holder, Role.PACKAGE)):
            is_bound = word in ("*", *module.scope.bindings) or bool(module.star_imports)
            return is_bound or bool(project.locate(name, script))
    return False


def _registers(module: Module, package: str, flow: Flow, runs: Callable[[ast.AST], bool]) -> bool:
    """As `sys.modules["apex"] = shim` does."""
    tables = [
        node
        for word in ("modules", "meta_path")
        for node in module.mentions(word)
        if qualified(node) == f"sys.{word}" and runs(node)
    ]
    if not (changed := list(filter(_is_changed, tables))):
        return False
    strings = of_type(ast.Constant, module.containing(package))
    names = (string for string in strings if text_of(string).partition(".")[0] == package)
    carry = partial(flow.through_container, runs=bool)
    uses = (use for name in names for use in flow.aliases(name, bool, carry))
    return any(_may_be_key(use, table) for use in uses for table in changed)


def _is_changed(table: ast.AST) -> bool:
    is_called = last_identifier(parent(table)) in ("setdefault", "update", "append", "insert")
    return is_called or is_stored(parent(table)) or bool(call_given(table))


def _may_be_key(name: ast.AST, table: ast.AST) -> bool:
    """Whether this use of the string is beside the change, or is handed to the code with it."""
    if last_identifier(table) == "meta_path":
        return True  # the finder may be anywhere in the file
    function, statement = function_of(table), statement_of(name)
    lists = (loop.iter for loop in loops_around(table) if isinstance(loop, ast.For))
    if name in walk(*(around := [statement_of(table), *lists])):
        return True
    variables = {last_identifier(target) for target in getattr(statement, "targets", [])}
    is_passed = last_identifier(function) in words_in(statement)
    return is_passed or not variables.isdisjoint(words_in(*around))
