"""Which file an import names."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from devport.files.discovery import ancestors, is_within, suffix_of
from devport.index.words import Lookup
from devport.semantic.summary import ModuleSummary, Role

# Words of code that imports by names that are known only when it runs.
LOADERS = "import_module runpy spec_from_file_location load_source pkgutil hydra custom_imports"
COMPUTED_IMPORTS = [
    *(Lookup(word, int(Role.CODE)) for word in LOADERS.split()),
    Lookup("__import__", int(Role.VALUE)),
    Lookup("exec", int(Role.CALLED)),
    Lookup("%run", int(Role.TEXT)),
]


def computes_imports(summary: ModuleSummary) -> bool:
    return any(summary.words.get(word, 0) & roles for word, roles, _ in COMPUTED_IMPORTS)


def packages_of(name: str) -> Iterator[str]:
    """The module and the packages that hold it, the innermost first."""
    yield from [name] if name else []
    while "." in name.lstrip("."):
        yield (name := name.rpartition(".")[0])


def module_name(path: str) -> str:
    return os.path.basename(_stem(path))


class ModuleFinder:
    """This resolves the name of a module to the project's files."""

    def __init__(self, root: str, files: Sequence[str]) -> None:
        self._root = root
        self._files = files
        self._known: dict[tuple[str, str], list[str]] = {}

    def is_package(self, folder: str) -> bool:
        return folder in self._by_stem

    def top_folder(self, path: str) -> str:
        """The outermost package that holds the file, or else its folder."""
        folder = os.path.dirname(path)
        while self.is_package(folder) and self.is_package(os.path.dirname(folder)):
            folder = os.path.dirname(folder)
        return folder

    def candidates(self, name: str, importer: str) -> list[str]:
        """The file that `importer` gets under this name; several if `sys.path` would decide."""
        key = name, os.path.dirname(importer)
        if key not in self._known:
            self._known[key] = self._find(*key)
        return self._known[key]

    def _find(self, name: str, folder: str) -> list[str]:
        words = [word for word in name.split(".") if word]
        if words and words[-1] not in self._by_last_word:
            return []
        if level := len(name) - len(name.lstrip(".")):
            return self._first(list(ancestors(folder))[level - 1 : level], words)
        if not words or words[0] in sys.stdlib_module_names:
            return [] if self.is_package(folder) or not words else self._first([folder], words)
        bases = [outer for outer in ancestors(folder) if is_within(outer, self._root)]
        bases += [os.path.join(self._root, "src"), os.path.dirname(self._root)]
        if found := self._first(bases, words):
            return found
        # A download of the package `tool` may be in the folder `tool-main`.
        if words[1:] and os.path.basename(self._root).startswith(f"{words[0]}-"):
            return self._first([self._root], words[1:])
        # Research code often extends `sys.path`.
        ending = os.sep + os.path.join(*words)
        return [
            self._by_stem[stem]
            for stem in self._by_last_word[words[-1]]
            if stem.endswith(ending) and not self.is_package(stem.removesuffix(ending))
        ]

    def _first(self, bases: list[str], words: list[str]) -> list[str]:
        stems = (os.sep.join([base, *words]) for base in bases)
        return next(([self._by_stem[stem]] for stem in stems if stem in self._by_stem), [])

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        return {_stem(path): path for path in self._files if suffix_of(path) == ".py"}

    @cached_property
    def _by_last_word(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for stem in self._by_stem:
            found[stem.rpartition(os.sep)[2]].append(stem)
        return found


def _stem(path: str) -> str:
    return path.rpartition(".")[0].removesuffix(os.sep + "__init__")
