"""The folders whose modules a project may list and load, where a new one would be a plugin."""

import ast
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from devport.files.discovery import ancestors, is_within, suffix_of
from devport.index.exposure import runs_code
from devport.index.modules import computes_imports
from devport.index.project import Project
from devport.semantic.names import call_taking, called_word, qualified, text_of
from devport.syntax.tree import Module, last_identifier, parent, walk
from devport_codemods.analysis.syntax import find, of_type

LISTS_MODULES = {"iter_modules", "walk_packages"}
LISTS_SUBFOLDERS = {"walk", "fwalk", "rglob", "walk_packages"}
LISTS_FILES = {"listdir", "scandir", "iterdir", "glob", "iglob", "contents", "resource_listdir"}
LISTING = LISTS_MODULES | LISTS_SUBFOLDERS | LISTS_FILES
OTHER_LOADERS = ("SourceFileLoader", "load_module", "exec_module", "execfile", "pydoc")
PYTHON_FILES = re.compile(r"(.*\*.*)?\.py|py")
WORKING_FOLDER = re.compile(r"\./?|(\./)?\w*\*.*")
NO_PLUGINS = ("_", "setup.py")
OWN_PLACE = {"__file__", "__path__", "__package__", "__spec__"}


class Scan(NamedTuple):
    """The folders that one file may list modules in."""

    folders: set[str]
    descends: bool

    def covers(self, folder: str) -> bool:
        return not self.folders.isdisjoint(ancestors(folder) if self.descends else [folder])


class PluginFolders:
    """It errs towards yes, since the price of that is only a helper in another place."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[str, bool] = {}

    def __contains__(self, folder: str) -> bool:
        if folder not in self._known:
            is_scanned = any(scan.covers(folder) for scan in self._scans)
            self._known[folder] = is_scanned or self._has_plugin(folder)
        return self._known[folder]

    @cached_property
    def _listers(self) -> list[Module]:
        paths = set(self._project.everything.mentioning(*LISTING))
        paths = {path for path in paths if os.path.basename(path) != "setup.py"}
        return [module for module in self._project.modules(sorted(paths)) if _listings(module)]

    @cached_property
    def _scans(self) -> list[Scan]:
        return list(filter(None, map(self._scan_by, self._listers)))

    def _scan_by(self, lister: Module) -> Scan | None:
        """Nothing, if what it lists is data."""
        project, is_loader = self._project, lister.path in self._loaders
        lists_code = bool(_listings(lister) & LISTS_MODULES)
        lists_code = lists_code or any(map(PYTHON_FILES.fullmatch, map(text_of, walk(lister.tree))))
        # A package may fill its `__all__` from a listing, which `import *` then loads.
        if not (lists_code or is_loader or lister.path.endswith("__init__.py")):
            return None
        folders = self._folders_named_near(lister)
        # Without a loader, such a listing only copies the scripts beside the results.
        if self._runs_with_a_loader(lister) and any(map(_lists_working_folder, walk(lister.tree))):
            folders |= {project.root, os.path.dirname(lister.path)}
        if lists_code and is_loader and not folders:
            return Scan({project.root}, descends=True)
        return Scan(folders, _descends(lister))

    def _folders_named_near(self, lister: Module) -> set[str]:
        """By the file, by those that may pass it a folder, or in a constant that it imports."""
        project = self._project
        modules = [lister, *project.modules(project.importers(lister.path))]
        words = {word for module in modules for word in _possible_folder_names(module.tree)}
        aliases = find(ast.alias, lister.tree)
        imported = {path for alias in aliases for path in project.files_imported_by(alias)[:1]}
        for module in project.modules(sorted(imported)):
            constants = of_type(ast.Assign, module.tree.body)
            words.update(_possible_folder_names(*constants))
        named = {folder for folder in self._folders if os.path.basename(folder) in words}
        return named | {os.path.dirname(m.path) for m in modules if _names_own_folder(m)}

    @cached_property
    def _folders(self) -> set[str]:
        parents = {os.path.dirname(path) for path in self._project.code_files}
        above = (folder for inner in parents for folder in ancestors(inner))
        return {folder for folder in above if is_within(folder, self._project.root)}

    def _has_plugin(self, folder: str) -> bool:
        """A module that nothing imports or starts, for a folder that is named only at run time."""
        project = self._project
        if not any(map(self._runs_with_a_loader, self._listers)):
            return False
        inside = (path for path in project.code_files if os.path.dirname(path) == folder)
        public = (path for path in inside if not os.path.basename(path).startswith(NO_PLUGINS))
        sources = (path for path in public if suffix_of(path) == ".py")
        unimported = [path for path in sources if not project.importers(path)]
        return not all(
            module.has_main or (folder == project.root and runs_code(module))
            for module in project.modules(unimported)
        )

    def _runs_with_a_loader(self, lister: Module) -> bool:
        return any(path in self._project.program_of(lister.path) for path in self._loaders)

    @cached_property
    def _loaders(self) -> set[str]:
        """The files that import by names that are known only when they run."""
        project = self._project
        named = set(project.everything.mentioning(*OTHER_LOADERS))
        computing = (path for path in project.code_files if computes_imports(project.summary(path)))
        return named.union(computing)


def _listings(module: Module) -> set[str]:
    """The functions that it may list a folder with, under whatever name it imports them."""
    nodes = (node for word in LISTING for node in module.mentions(word))
    return set(map(last_identifier, nodes)) & LISTING


def _descends(lister: Module) -> bool:
    has_wildcard_folder = any(re.search(r"\*[*/]", text_of(node)) for node in walk(lister.tree))
    return has_wildcard_folder or bool(_listings(lister) & LISTS_SUBFOLDERS)


def _possible_folder_names(*code: ast.AST) -> Iterator[str]:
    """The parts of paths and dotted names, and the packages that are used as values."""
    for node in walk(*code):
        if (text := text_of(node)) and not re.search(r"\s", text):
            yield from re.split(r"[/\\.]", text)
        elif isinstance(node, ast.Name | ast.Attribute):
            holder = parent(node)
            is_located = isinstance(holder, ast.Attribute) and holder.attr in OWN_PLACE
            if is_located or call_taking(node):
                yield qualified(node).rpartition(".")[2]


def _names_own_folder(module: Module) -> bool:
    names = find(ast.Name, module.tree)
    is_package = module.path.endswith("__init__.py")
    return any(name.id in OWN_PLACE or (is_package and name.id == "__name__") for name in names)


def _lists_working_folder(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    word = called_word(node)
    if word not in {*LISTING, "Path"}:
        return word in ("getcwd", "cwd")
    if not node.args:
        return word in ("listdir", "scandir", "Path")
    given = node.args[0].elts if isinstance(node.args[0], ast.List) else node.args[:1]
    is_on_a_path = word in ("glob", "rglob") and not qualified(node.func).startswith("glob.")
    return not is_on_a_path and any(map(WORKING_FOLDER.fullmatch, map(text_of, given)))
