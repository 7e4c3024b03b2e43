"""Which files can be in one program. A set of files is a number, with a bit for each."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from devport.files.discovery import is_within
from devport.index.modules import ModuleFinder, computes_imports, imported_names

Edges = Sequence[Sequence[int]]


class Imports(NamedTuple):
    files: list[int]
    are_computed: bool


def imports_in(path: str, text: bytes, finder: ModuleFinder, numbers: dict[str, int]) -> Imports:
    names = set(imported_names(text))
    files = {numbers[each] for name in names for each in finder.candidates(name, path)}
    return Imports(sorted(files - {numbers[path]}), computes_imports(text))


class ImportGraph:
    def __init__(self, paths: list[str], imports: list[Imports], finder: ModuleFinder) -> None:
        self._paths = paths
        self.imports = imports
        self._finder = finder

    def place_of(self, number: int) -> tuple[Sequence[int], int, int]:
        return self.importers[number], self.loaders[number], self.programs[number]

    @cached_property
    def importers(self) -> Edges:
        return _reversed([each.files for each in self.imports])

    @cached_property
    def loaded(self) -> list[int]:
        """For each file, itself and all that running it may import."""
        return _gathered(self._edges, self._own_bits)

    @cached_property
    def loaders(self) -> list[int]:
        """For each file, itself and all that may import it, directly or not."""
        return _gathered(_reversed(self._edges), self._own_bits)

    @cached_property
    def programs(self) -> list[int]:
        """For each file, all that its loaders may import."""
        return _gathered(_reversed(self._edges), self.loaded)

    @property
    def _own_bits(self) -> list[int]:
        return [1 << n if n < len(self._paths) else 0 for n in range(len(self._edges))]

    @cached_property
    def _edges(self) -> Edges:
        """A computed import may load any file in the folder that holds all of its users."""
        paths, edges = self._paths, [each.files for each in self.imports]
        users = _gathered(self.importers, [1 << number for number in range(len(paths))])
        folders: dict[str, int] = {}
        for number, bits in enumerate(users):
            if self.imports[number].are_computed:
                outermost = paths[(bits & -bits).bit_length() - 1], paths[bits.bit_length() - 1]
                folder = os.path.commonpath(list(map(self._finder.top_folder, outermost)))
                if folder not in folders:
                    folders[folder] = len(edges)
                    edges.append([n for n, path in enumerate(paths) if is_within(path, folder)])
                edges[number] = [*edges[number], folders[folder]]
        return [*edges, *self._packages()]

    def _packages(self) -> Iterable[list[int]]:
        """Somebody else's script may import any two modules of a package."""
        members: dict[str, list[int]] = {}
        for number, path in enumerate(self._paths):
            if self._finder.is_package(top := self._finder.top_folder(path)):
                members.setdefault(top, []).append(number)
        return members.values()


def _reversed(edges: Edges) -> Edges:
    back: list[list[int]] = [[] for _ in edges]
    for start, ends in enumerate(edges):
        for end in ends:
            back[end].append(start)
    return back


def _gathered(edges: Edges, own: list[int]) -> list[int]:
    """For each node, the bits of all that it leads to."""
    bits, order, has_grown = list(own), list(_ends_first(edges)), True
    while has_grown:
        has_grown = False
        for node in order:
            before = bits[node]
            for end in edges[node]:
                bits[node] |= bits[end]
            has_grown = has_grown or bits[node] != before
    return bits


def _ends_first(edges: Edges) -> Iterator[int]:
    """In this order one pass will do, but for circles."""
    seen: set[int] = set()
    trail = [(-1, iter(range(len(edges))))]
    while trail:
        node, ends = trail[-1]
        if (end := next((each for each in ends if each not in seen), None)) is not None:
            seen.add(end)
            trail.append((end, iter(edges[end])))
        elif trail.pop() and trail:
            yield node
