"""Code that tries to import a package for the GPU, and so finds out whether it is installed."""

import ast

from devport.semantic.branches import handlers_over
from devport.semantic.names import imported_name
from devport.syntax.tree import block_of, parent, scope_of
from devport_codemods.data.gpu_packages import gpu_package


def package_imported_by(alias: ast.AST) -> str:
    if not isinstance(alias, ast.alias):
        return ""
    is_plain = isinstance(parent(alias), ast.Import)
    return gpu_package(alias.name if is_plain else imported_name(alias))


def imports_gpu_package(statement: ast.stmt) -> bool:
    return any(map(package_imported_by, getattr(statement, "names", [])))


def is_ruled_out(node: ast.AST, is_installed: bool) -> bool:
    """Whether this part of a `try` is passed over because the import in it works, or fails."""
    holder = parent(node)
    if isinstance(node, ast.ExceptHandler):
        return is_installed and any(map(imports_gpu_package, holder.body))
    if is_installed or not isinstance(node, ast.stmt):
        return False
    block, index = block_of(node)
    if isinstance(holder, ast.Try) and block is holder.orelse:
        return any(map(imports_gpu_package, holder.body))
    return any(handlers_over(node)) and any(map(imports_gpu_package, block[:index]))


def is_tried(read: ast.AST) -> bool:
    """Whether a name is that of such an import."""
    bindings = scope_of(read).lookup(read.id) if isinstance(read, ast.Name) else []
    return any(any(handlers_over(each)) for each in filter(package_imported_by, bindings))
