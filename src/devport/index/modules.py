"""Which file an import names, and which imports a file has. Neither needs a parse."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from devport.files.discovery import ancestors, is_within, suffix_of

IMPORT = re.compile(
    rb"import(?=[ \t(*\\])[ \t]*(\((?:[^)#]+|#[^\r\n]*)*|(?:[^#;\r\n\\]+|\\\r?\n)*)"
)
BEFORE_IMPORT = re.compile(
    rb"(?:\A|[;:\r\n])[ \t\xef\xbb\xbf]*(?:from[ \t]*([\w.\x80-\xff]+)[ \t\r\n\\]*)?\Z"
)
ALIAS = re.compile(rb"#[^\r\n]*|\bas\s+\w+|([\w.\x80-\xff]+)")
COMPUTED_IMPORTS = (
    b"import_module",
    b"runpy",
    b"_from_file_location",
    b"load_source",
    b"pkgutil",
    b"hydra",
    b"custom_imports",
    b"exec(",
    b"%run",
)


def imported_names(text: bytes) -> Iterator[str]:
    """All that may be modules: `a`, `a.b` and `a.b.c` for `from a.b import c`."""
    for match in IMPORT.finditer(text):
        start = max(0, text.rfind(b"\n", 0, max(0, match.start() - 40)))
        if before := BEFORE_IMPORT.search(text[start : match.start()]):
            package = os.fsdecode(before[1] or b"")
            yield from packages_of(package)
            for alias in map(os.fsdecode, filter(None, ALIAS.findall(match[1]))):
                dot = "" if package.endswith(".") else "."
                yield from [package + dot + alias] if package else packages_of(alias)


def computes_imports(text: bytes) -> bool:
    """Whether it imports by names that are known only when it runs."""
    is_by_name = b"__import__" in text and re.search(rb"""__import__(?!\(["']torch["']\))""", text)
    return bool(is_by_name) or any(each in text for each in COMPUTED_IMPORTS)


def packages_of(name: str) -> Iterator[str]:
    """The module and the packages that hold it, the innermost first."""
    yield from [name] if name else []
    while "." in name.lstrip("."):
        yield (name := name.rpartition(".")[0])


def module_name(path: str) -> str:
    return os.path.basename(_stem(path))


class ModuleFinder:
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
        bases = [each for each in ancestors(folder) if is_within(each, self._root)]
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
        return next(([self._by_stem[each]] for each in stems if each in self._by_stem), [])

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
