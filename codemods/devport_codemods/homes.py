"""The folders from which a file can import a new module, however the file is started."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from itertools import takewhile

from devport.files.discovery import ancestors, is_within, suffix_of
from devport.fixing.header import Header
from devport.index.exposure import has_definitions, runs_code
from devport.index.modules import module_name, packages_of
from devport.index.packaging import is_library
from devport.index.project import Project
from devport.semantic.names import imported_name
from devport.syntax.tree import Module, module_of, parent

# A folder, and what stands before the name of a module there: nothing, "pkg." or "..".
Route = tuple[str, str]
# Within its own folder: one for when the file is part of a package, and one for when it is not.
EITHER_WAY = (".", "")
LOADS_BY_PATH = r"_from_file_location|load_source|SourceFileLoader|run_path|exec\(|fromfile\("
LISTS_ITS_FOLDER = re.compile(rb"listdir|scandir|iter_modules|walk_packages|glob\(")
MAX_IMPORTERS = 40


class Homes:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._given: dict[str, list[Route]] = {}

    def of(self, path: str) -> dict[str, tuple[str, ...]]:
        """By folder, how to import from it; the file's own habits come first."""
        module = next(self._project.modules([path] if suffix_of(path) == ".py" else []), None)
        shown = list(self._shown_by_imports(module)) if module else []
        if module is None or self._may_stand_alone(module, shown):
            return {}
        found: dict[str, tuple[str, ...]] = {}
        for folder, prefix in [*shown, *self._given_by_starters(path)]:
            found.setdefault(folder, (prefix,))
        found.setdefault(os.path.dirname(path), EITHER_WAY)
        return {folder: way for folder, way in found.items() if self._can_hold(folder, path)}

    def _can_hold(self, folder: str, user: str) -> bool:
        """Only packages are installed, and some take every module in them for a plug-in."""
        project = self._project
        if not project.finder.is_package(folder):
            return not is_library(project, user)
        return not LISTS_ITS_FOLDER.search(project.text(os.path.join(folder, "__init__.py")))

    def _may_stand_alone(self, module: Module, shown: list[Route]) -> bool:
        """Whether it may be run by its path or copied elsewhere, and so have no neighbours."""
        project, name = self._project, os.path.basename(module.path)
        if name in ("setup.py", "conftest.py") or b"# /// script" in module.source.text:
            return True
        if shown:
            return False
        if project.everything.containing(name, LOADS_BY_PATH):
            return True
        if project.importers(module.path) or runs_code(module):
            return False
        if not has_definitions(module):
            return True
        return bool(project.loaders_of(module.path).containing("", LOADS_BY_PATH))

    def _shown_by_imports(self, module: Module) -> Iterator[Route]:
        """Where its first imports work, another one beside them will."""
        header, body = Header(module).statements, module.tree.body
        for statement in takewhile(lambda each: each in header or _is_plain(each), body):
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
            return not any(is_within(here, os.path.dirname(e)) for e in set(others) - set(found))
        if isinstance(parent(alias), ast.Import):
            return False
        return module_name(found[0]) == alias.name or alias.name.encode() in project.text(found[0])

    def _along(self, alias: ast.alias) -> Iterator[Route]:
        """The folder in which an absolute import starts, and the packages that it goes through."""
        project = self._project
        whole = alias.name if isinstance(parent(alias), ast.Import) else imported_name(alias)
        for name in packages_of(whole):
            if path := project.locate(name, module_of(alias).path):
                words = name.split(".")[: None if path.endswith("__init__.py") else -1]
                folders = list(ancestors(os.path.dirname(path)))[: len(words) + 1][::-1]
                for depth, folder in list(enumerate(folders))[is_library(project, path) :]:
                    yield folder, "".join(f"{each}." for each in words[:depth])
                return

    def _given_by_starters(self, path: str) -> list[Route]:
        """What every way of starting or importing the file leaves open."""
        if path not in self._given:
            self._given[path] = []
            first, *others = list(self._starts(path)) or [[]]
            self._given[path] = [each for each in first if all(each in way for way in others)]
        return self._given[path]

    def _starts(self, path: str) -> Iterator[list[Route]]:
        project, folder = self._project, os.path.dirname(path)
        importers, is_member = project.importers(path), project.finder.is_package(folder)
        module = next(project.modules([path]), None)
        if module is None or len(importers) > MAX_IMPORTERS:
            yield []
            return
        is_script = runs_code(module) and not path.endswith("__init__.py")
        if is_script or not (importers or is_member):
            yield [(folder, "")] if folder == project.root and not is_member else []
        if is_member and (is_library(project, path) or not (importers or is_script)):
            yield self._up_to(self._top_of(path), folder)
        for importer in importers:
            modules = list(project.modules([importer]))
            nodes = (each for m in modules for each in m.nodes_near(rb"\bimport\b"))
            aliases = (each for each in nodes if isinstance(each, ast.alias))
            found = [each for each in aliases if path in project.files_imported_by(each)]
            yield from (self._left_by(each, path) for each in found) if found else [[]]

    def _left_by(self, alias: ast.alias, path: str) -> list[Route]:
        folder = os.path.dirname(path)
        if getattr(parent(alias), "level", 0):
            inherited = self._given_by_starters(module_of(alias).path)
            absolute = [each for each in inherited if not each[1].startswith(".")]
            top = self._top_of(path) if self._project.finder.is_package(folder) else folder
            return [*self._up_to(top, folder), *absolute]
        routes = [each for each in self._along(alias) if each[0] in ancestors(folder)]
        packages = [each for each, prefix in routes if prefix]
        return [*(self._up_to(packages[0], folder) if packages else []), *routes]

    def _top_of(self, path: str) -> str:
        """The outermost package, or an inner one that some file imports by its bare name."""
        project, top = self._project, self._project.finder.top_folder(path)
        for folder in takewhile(
            lambda each: len(each) > len(top), ancestors(os.path.dirname(path))
        ):
            name = os.path.basename(folder)
            importers = project.everything.naming(name, r"(?m)^[ \t]*(import|from) {}\b")
            is_beside = (os.path.dirname(each) == os.path.dirname(folder) for each in importers)
            if name not in sys.stdlib_module_names and any(is_beside):
                return folder
        return top

    @staticmethod
    def _up_to(top: str, folder: str) -> list[Route]:
        inside = (each for each in ancestors(folder) if len(each) >= len(top))
        return [(each, "." * level) for level, each in enumerate(inside, 1)]


def _is_plain(statement: ast.stmt) -> bool:
    """Whether it cannot be what a helper is needed for."""
    is_simple = isinstance(statement, ast.Assign | ast.Expr)
    return is_simple and not re.search(r"(?i)cuda|device|\(", ast.unparse(statement))
