"""The project's own modules that have the name of a package for the GPU."""

import ast
import os
import re
from collections.abc import Callable

from devport.index.project import Project
from devport.semantic.names import qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import Module, last_identifier, module_of, parent
from devport_codemods.analysis.syntax import call_given, full_name_of, is_stored, reads_among


def may_be_own(alias: ast.alias, project: Project, runs: Callable[[ast.AST], bool]) -> bool:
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
    return any(_registers(module, top, runs) for module in project.modules(paths))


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


def _registers(module: Module, package: str, runs: Callable[[ast.AST], bool]) -> bool:
    """As `sys.modules["apex"] = shim` does."""
    tables = [
        node
        for word in ("modules", "meta_path")
        for node in module.mentions(word)
        if qualified(node) == f"sys.{word}" and runs(node)
    ]
    changes = ("setdefault", "update", "append", "insert")
    is_changed = any(
        is_stored(parent(table)) or last_identifier(parent(table)) in changes or call_given(table)
        for table in tables
    )
    names = (text_of(node).partition(".")[0] for node in module.containing(package))
    return is_changed and package in names
