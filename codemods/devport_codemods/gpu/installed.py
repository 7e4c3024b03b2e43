"""Code that tries to import a package for the GPU, and so finds out whether it is installed."""

import ast

from devport.semantic.names import imported_name
from devport.syntax.tree import block_of, parent, scope_of
from devport_codemods.facts.gpu_packages import gpu_package


def package_imported_by(alias: ast.AST) -> str:
    if not isinstance(alias, ast.alias):
        return ""
    is_plain = isinstance(parent(alias), ast.Import)
    return gpu_package(alias.name if is_plain else imported_name(alias))


def imports_gpu_package(statement: ast.stmt) -> bool:
    return any(map(package_imported_by, getattr(statement, "names", [])))


def is_ruled_out(node: ast.AST, is_installed: bool) -> bool:
    """Whether this part of a `try` is passed over because the import in it works, or fails."""
    attempt = parent(node)
    if not isinstance(attempt, ast.Try):
        return False
    places = [n for n, each in enumerate(attempt.body) if imports_gpu_package(each)]
    if not places or not isinstance(node, ast.stmt):
        return is_installed and bool(places)
    block, index = block_of(node)
    is_after = block is attempt.orelse or (block is attempt.body and index > places[0])
    return is_after and not is_installed


def is_tried(read: ast.AST) -> bool:
    """Whether a name is that of such an import."""
    bindings = scope_of(read).lookup(read.id) if isinstance(read, ast.Name) else []
    aliases = filter(package_imported_by, bindings)
    return any(isinstance(parent(parent(each)), ast.Try) for each in aliases)
