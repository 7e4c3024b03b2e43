"""Code that tries to import a package for the GPU, and so finds out whether it is installed."""

import ast

from devport.index.project import Project
from devport.semantic.branches import handlers_over
from devport.semantic.names import imported_name
from devport.syntax.tree import block_of, parent, scope_of
from devport_codemods.analysis.extensions.builds import extension_imported_by
from devport_codemods.data.gpu_packages import gpu_package


def package_imported_by(alias: ast.AST, project: Project) -> str:
    if not isinstance(alias, ast.alias):
        return ""
    is_plain = isinstance(parent(alias), ast.Import)
    if package := gpu_package(alias.name if is_plain else imported_name(alias)):
        return package
    extension = extension_imported_by(alias, project)
    return extension.name if extension else ""


def is_ruled_out(node: ast.AST, is_installed: bool, project: Project) -> bool:
    """Whether this part of a `try` is passed over because the import in it works, or fails."""

    def imports_one(block: list[ast.stmt]) -> bool:
        aliases = (alias for statement in block for alias in getattr(statement, "names", []))
        return any(package_imported_by(alias, project) for alias in aliases)

    holder = parent(node)
    if isinstance(node, ast.ExceptHandler):
        return is_installed and imports_one(holder.body)
    if is_installed or not isinstance(node, ast.stmt):
        return False
    block, index = block_of(node)
    if isinstance(holder, ast.Try) and block is holder.orelse:
        return imports_one(holder.body)
    return any(handlers_over(node)) and imports_one(block[:index])


def is_tried(read: ast.AST, project: Project) -> bool:
    """Whether a name is that of such an import."""
    bindings = scope_of(read).lookup(read.id) if isinstance(read, ast.Name) else []
    imports = (binding for binding in bindings if package_imported_by(binding, project))
    return any(any(handlers_over(binding)) for binding in imports)
