"""Which files import each other, and so can be in one program."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from devport.files.discovery import is_within
from devport.index.modules import ModuleFinder, computes_imports, packages_of
from devport.semantic.summary import ModuleSummary

Edges = Mapping[str, list[str]]
# Two kinds of node are no file, and stand for an unseen importer of all the files in a folder.
ANY_IN_FOLDER, USER_OF_PACKAGE = "folder:", "package:"
CACHED_SETS = 256


class ImportGraph:
    """The graph works out sets of files on demand, as all together grow quadratically."""

    def __init__(self, summaries: Mapping[str, ModuleSummary], finder: ModuleFinder) -> None:
        self._finder = finder
        self.imports = {path: self._resolved(path, found) for path, found in summaries.items()}
        self.importers = _reversed(self.imports)
        self._users = _Closures(self.importers)
        self._edges = dict(self.imports)
        for path, summary in summaries.items():
            if finder.is_package(top := finder.top_folder(path)):
                self._edges.setdefault(USER_OF_PACKAGE + top, []).append(path)
            if computes_imports(summary):
                self._edges[path] = [*self._edges[path], self._folder_loaded_by(path)]
        self._back = _reversed(self._edges)
        self._sources = self._edges.keys() - self._back.keys()
        self.loaded_by = lru_cache(CACHED_SETS)(_Closures(self._edges).of_all)
        self.loaders = _Closures(self._back).of
        self.entry_points = lru_cache(CACHED_SETS)(self._entry_points)

    def _entry_points(self, path: str) -> frozenset[str]:
        """A few nodes from which all of the file's program is loaded."""
        loaders = self.loaders(path)
        sources = loaders & self._sources
        return sources if loaders <= self.loaded_by(sources) else loaders

    def moved_since(self, old: "ImportGraph") -> set[str]:
        """The nodes whose imports, importers, loaders or program may differ from those in `old`."""
        moved: set[str] = set()
        for node in self._edges.keys() | old._edges.keys():
            ends, old_ends = self._edges.get(node, []), old._edges.get(node, [])
            if ends == old_ends:
                continue
            moved |= {node} | set(ends) ^ set(old_ends)
            if gained := self._from(node) ^ old._from(node):
                moved |= gained
                for entry in self.entry_points(node) | old.entry_points(node):
                    loaded, old_loaded = self._from(entry), old._from(entry)
                    moved |= loaded | old_loaded if loaded != old_loaded else set()
        return moved

    def _from(self, node: str) -> frozenset[str]:
        return self.loaded_by(frozenset([node]))

    def _resolved(self, path: str, summary: ModuleSummary) -> list[str]:
        names = {module for name in summary.imports for module in _modules_run_by(name)}
        return sorted(
            {file for name in names for file in self._finder.candidates(name, path)} - {path}
        )

    def _folder_loaded_by(self, path: str) -> str:
        """A computed import may load any file in the folder that holds all of its users."""
        users = self._users.of(path)
        folder = os.path.commonpath([self._finder.top_folder(end(users)) for end in (min, max)])
        if (node := ANY_IN_FOLDER + folder) not in self._edges:
            self._edges[node] = [file for file in self.imports if is_within(file, folder)]
        return node


def _modules_run_by(name: str) -> Iterator[str]:
    """All that may be modules: `.a.b`, `.a` and, if it is written alone, `.`."""
    dots = name[: len(name) - len(name.lstrip("."))]
    yield from packages_of(name)
    if dots and "." not in name.removeprefix(dots):
        yield dots


def _reversed(edges: Edges) -> Edges:
    back: dict[str, list[str]] = defaultdict(list)
    for start, ends in edges.items():
        for end in ends:
            back[end].append(start)
    return back


class _Closures:
    """This caches all that the edges lead to. Most searches soon come to a known node."""

    def __init__(self, edges: Edges) -> None:
        self._edges = edges
        self._known: dict[str, frozenset[str]] = {}

    def of(self, start: str) -> frozenset[str]:
        self._known[start] = self._known.pop(start, frozenset()) or self.of_all([start])
        if len(self._known) > CACHED_SETS:
            del self._known[next(iter(self._known))]
        return self._known[start]

    def of_all(self, starts: Iterable[str]) -> frozenset[str]:
        parts: list[frozenset[str]] = []
        found, frontier = set[str](), set(starts)
        while frontier:
            for node in frontier & self._known.keys():
                if node not in found:
                    parts.append(self._known[node])
                    found |= parts[-1]
            frontier -= found
            found |= frontier
            frontier = set().union(*filter(None, map(self._edges.get, frontier))) - found
        # The files of a cycle share one set.
        return next((part for part in parts if len(part) == len(found)), None) or frozenset(found)
