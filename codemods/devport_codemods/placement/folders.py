"""The folders from which a file can import a new module, however the file is started."""

import ast
import os
import sys
from collections.abc import Iterator
from itertools import takewhile

from devport.files.discovery import ancestors, is_within, suffix_of
from devport.fixing.header import Header
from devport.index.exposure import has_definitions, runs_code
from devport.index.modules import module_name, packages_of
from devport.index.packaging import is_library
from devport.index.project import Project
from devport.semantic.names import imported_name, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import Module, last_identifier, module_of, parent, walk
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.syntax import find
from devport_codemods.placement.plugin_folders import PluginFolders

# A folder, and what stands before the name of a module there: nothing, "pkg." or "..".
ImportRoute = tuple[str, str]
# Within its own folder: one for when the file is part of a package, and one for when it is not.
EITHER_WAY = (".", "")
LOADS_BY_PATH = r"spec_from_file_location|load_source|SourceFileLoader|run_path|exec|fromfile"
SHORTENS_PATH = ("sys.path.pop", "sys.path.remove")
MAX_IMPORTERS = 40


class HelperPlacement:
    """A file imports a helper only in a way that works wherever the file itself can be loaded."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._plugin_folders = PluginFolders(project)

    def of(self, path: str, is_long: bool) -> dict[str, tuple[str, ...]]:
        """By folder, how to import from it. `is_long`: the helper is too long for the file."""
        module = next(self._project.modules([path] if suffix_of(path) == ".py" else []), None)
        if module is None or _must_stand_alone(module):
            return {}
        found: dict[str, tuple[str, ...]] = {}
        for folder, prefix in self._shown_by_imports(module):
            found.setdefault(folder, (prefix,))
        if not self._may_be_loaded_by_path(module):
            packages = self._within_its_package(module)
            for folder, prefix in packages:
                found.setdefault(folder, (prefix,))
            if self._project.importers(path) or (is_long and not found):
                found.setdefault(os.path.dirname(path), EITHER_WAY)
            # The folder above its outermost package is either a package too, or on `sys.path`.
            for top, prefix in packages[-1:] if is_long else ():
                found.setdefault(os.path.dirname(top), (f".{prefix}", ""))
        return {folder: found[folder] for folder in found if self._can_hold(folder, path)}

    def _can_hold(self, folder: str, user: str) -> bool:
        """Only packages are installed."""
        is_shipped = self._project.finder.is_package(folder) or not is_library(self._project, user)
        return is_shipped and folder not in self._plugin_folders

    def _may_be_loaded_by_path(self, module: Module) -> bool:
        """Its folder is then neither a package nor on `sys.path`."""
        project, path = self._project, module.path
        loaders, name = project.everything.matching(LOADS_BY_PATH), module_name(path)
        naming = project.modules(p for p in loaders if project.summary(p).has(name, Role.TEXT))
        if any(f"{name}.py" in text_of(node) for m in naming for node in m.containing(name)):
            return True
        if os.path.dirname(path) in self._plugin_folders:
            return bool(loaders)
        if project.importers(path) or runs_code(module):
            return False
        if not has_definitions(module):
            return True
        return bool(project.loaders_of(path).matching(LOADS_BY_PATH))

    def _shown_by_imports(self, module: Module) -> Iterator[ImportRoute]:
        """Where its first imports work, another one beside them will."""
        header, body = Header(module).statements, module.tree.body
        for statement in takewhile(lambda top: top in header or _is_plain(top), body):
            if isinstance(statement, ast.ImportFrom) and statement.level:
                folders = list(ancestors(os.path.dirname(module.path)))[: statement.level]
                yield from ((folder, "." * level) for level, folder in enumerate(folders, 1))
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in filter(self._is_surely_own, statement.names):
                    yield from self._along(alias)

    def _is_surely_own(self, alias: ast.alias) -> bool:
        """`datasets` may be an installed package, although the project has a `datasets.py`."""
        project, here = self._project, module_of(alias).path
        found = project.files_imported_by(alias)[:1]
        if not found or alias.name == "*" or "." in alias.name:
            return bool(found)
        is_beside = os.path.dirname(found[0]) == os.path.dirname(here)
        if is_beside and "." not in (getattr(parent(alias), "module", None) or ""):
            others = project.finder.candidates(module_name(found[0]), os.path.dirname(here))
            folders = map(os.path.dirname, set(others) - set(found))
            return not any(is_within(here, folder) for folder in folders)
        if isinstance(parent(alias), ast.Import):
            return False
        return module_name(found[0]) == alias.name or project.summary(found[0]).has(alias.name)

    def _along(self, alias: ast.alias) -> Iterator[ImportRoute]:
        """The folder in which an absolute import starts, and the packages that it goes through."""
        project = self._project
        whole = alias.name if isinstance(parent(alias), ast.Import) else imported_name(alias)
        for name in packages_of(whole):
            if path := project.locate(name, module_of(alias).path):
                words = name.split(".")[: None if path.endswith("__init__.py") else -1]
                folders = list(ancestors(os.path.dirname(path)))[: len(words) + 1][::-1]
                for depth, folder in list(enumerate(folders))[is_library(project, path) :]:
                    yield folder, "".join(f"{word}." for word in words[:depth])
                return

    def _within_its_package(self, module: Module) -> list[ImportRoute]:
        """The relative imports that every way of importing the file leaves open.

        An absolute one would fail for whoever imports the project from the folder above.
        """
        first, *others = list(self._starts(module)) or [[]]
        return [route for route in first if all(route in routes for routes in others)]

    def _starts(self, module: Module) -> Iterator[list[ImportRoute]]:
        project, path, folder = self._project, module.path, os.path.dirname(module.path)
        importers = project.importers(path)
        is_many = len(importers) > MAX_IMPORTERS
        if is_many or (runs_code(module) and not path.endswith("__init__.py")):
            yield []
            return
        if project.finder.is_package(folder) and (is_library(project, path) or not importers):
            yield self._up_to(self._top_of(path), folder)
        for importer in importers:
            modules = list(project.modules([importer]))
            aliases = (alias for module in modules for alias in module.find(ast.alias))
            found = [alias for alias in aliases if path in project.files_imported_by(alias)]
            yield from (self._left_by(alias, path) for alias in found) if found else [[]]

    def _left_by(self, alias: ast.alias, path: str) -> list[ImportRoute]:
        folder = os.path.dirname(path)
        if getattr(parent(alias), "level", 0):
            top = self._top_of(path) if self._project.finder.is_package(folder) else folder
            return self._up_to(top, folder)
        packages = [top for top, prefix in self._along(alias) if prefix and is_within(folder, top)]
        return self._up_to(packages[0], folder) if packages else []

    def _top_of(self, path: str) -> str:
        """The outermost package, or an inner one that some file imports by its bare name."""
        project, top = self._project, self._project.finder.top_folder(path)
        for folder in takewhile(lambda up: len(up) > len(top), ancestors(os.path.dirname(path))):
            name = os.path.basename(folder)
            importers = project.everything.mentioning(name, role=Role.PACKAGE)
            is_beside = os.path.dirname(folder) in map(os.path.dirname, importers)
            if name not in sys.stdlib_module_names and is_beside:
                return folder
        return top

    @staticmethod
    def _up_to(top: str, folder: str) -> list[ImportRoute]:
        inside = (outer for outer in ancestors(folder) if len(outer) >= len(top))
        return [(place, "." * level) for level, place in enumerate(inside, 1)]


def _must_stand_alone(module: Module) -> bool:
    """Whether tools run it apart from the project, or it shortens `sys.path` after its imports."""
    if os.path.basename(module.path) in ("setup.py", "conftest.py"):
        return True
    calls = find(ast.Call, *Header(module).statements)
    shortens_path = any(qualified(call.func) in SHORTENS_PATH for call in calls)
    return shortens_path or b"# /// script" in module.source.text


def _is_plain(statement: ast.stmt) -> bool:
    """Whether it cannot be what a helper is needed for."""
    nodes = list(walk(statement))
    is_simple = isinstance(statement, ast.Assign | ast.Expr)
    is_simple = is_simple and not any(isinstance(node, ast.Call | ast.Tuple) for node in nodes)
    words = map(last_identifier, nodes)
    return is_simple and not any(map(heuristics.may_need_a_helper, words))
