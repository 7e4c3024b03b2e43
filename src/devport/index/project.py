"""The files around the one being checked: searched as bytes, and parsed only on demand."""

import ast
import os
import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice, takewhile
from typing import Any, TypeVar

from devport.errors import FileError
from devport.files import disk
from devport.files.discovery import CODE_SUFFIXES, ancestors
from devport.semantic.names import imported_name
from devport.syntax.parsing import load
from devport.syntax.tree import Module, module_of, parent
from devport.syntax.words import ONLY_WORDS, offsets_of_word

T = TypeVar("T")

# A tree takes some hundred times the memory of its source.
MAX_PARSED_BYTES = 700_000
LARGE_BYTES = 1_500_000
HUGE_BYTES = 15_000_000
SEARCHES_BEFORE_INDEX = 12
IMPORT = re.compile(rb"import[ (]+(?:(?<=\()[^)]*|[^#\n\\]*(?:\\\r?\n[^#\n\\]*)*)")
BEFORE_IMPORT = re.compile(rb"(?m)(?:^|[;:])[ \t\xef\xbb\xbf]*(?:from [\w.]+ +)?\Z")


class Project:
    def __init__(self, root: str, files: Iterable[str], unsaved: Mapping[str, bytes]) -> None:
        self.root = root
        self.files = list(files)
        self.code_files = [path for path in self.files if path.endswith(CODE_SUFFIXES)]
        self._unsaved = unsaved
        self._texts: dict[str, bytes] = {}
        self._modules: dict[str, Module | FileError] = {}
        self._searches = 0
        self._facts: dict[object, Any] = {}

    def data(self, path: str) -> bytes:
        return self._unsaved[path] if path in self._unsaved else disk.read(path)

    def code(self, path: str) -> bytes:
        """The bytes to search: the file's, or those of a notebook's code cells."""
        if path not in self._texts:
            data = self.data(path)
            self._texts[path] = load(path, data).text if path.endswith(".ipynb") else data
        return self._texts[path]

    def text(self, path: str) -> bytes:
        """As `code`, but empty for a file that cannot be read."""
        try:
            return self.code(path)
        except FileError:
            return b""

    def parse(self, path: str) -> Module:
        if path not in self._modules:
            try:
                self._modules[path] = Module(path, load(path, self.data(path)))
            except FileError as error:
                self._modules[path] = error
        module = self._modules[path] = self._modules.pop(path)
        if isinstance(module, FileError):
            raise module
        return module

    def modules(self, paths: Iterable[str]) -> Iterator[Module]:
        """Those of the files that parse."""
        for path in paths:
            try:
                yield self.parse(path)
            except FileError:
                continue

    @cached_property
    def _size(self) -> int:
        return sum(len(self.text(path)) for path in self.code_files)

    @property
    def is_large(self) -> bool:
        """In a large project everything leads to everything, so less of it is followed."""
        return self._size > LARGE_BYTES

    @property
    def max_files(self) -> int:
        """A name that stands in more files than this is too common to follow."""
        return 2 if self._size > HUGE_BYTES else 4 if self.is_large else 24

    def forget_trees(self, keep_bytes: int) -> None:
        """Keep the trees last used. Nodes are known by identity, so call it between files only."""
        for path, module in reversed(list(self._modules.items())):
            if isinstance(module, Module):
                keep_bytes -= module.outline.parsed_bytes
                if keep_bytes < 0:
                    del self._modules[path]
                    module.discard()

    def fact(self, key: object, compute: Callable[[], T]) -> T:
        """Remember something about the whole project. It must hold no nodes."""
        if key not in self._facts:
            self._facts[key] = compute()
        return self._facts[key]  # type: ignore[no-any-return]

    def containing(self, text: bytes) -> list[str]:
        return self.fact(
            text, lambda: [path for path in self.code_files if text in self.text(path)]
        )

    def naming(self, word: str) -> list[str]:
        """The code files in which `word` stands as a whole word."""
        return self.fact(("naming", word), lambda: self._naming(word.encode()))

    def _naming(self, word: bytes) -> list[str]:
        self._searches += 1
        if self._searches > SEARCHES_BEFORE_INDEX and word.translate(ONLY_WORDS) == word:
            return [self.code_files[index] for index in self._index.get(word, ())]

        def names(text: bytes) -> bool:
            return next(offsets_of_word(word, text), None) is not None

        return [path for path in self.containing(word) if names(self.text(path))]

    @cached_property
    def _index(self) -> dict[bytes, "array[int]"]:
        index: dict[bytes, array[int]] = defaultdict(partial(array, "I"))
        for number, path in enumerate(self.code_files):
            for word in set(self.text(path).translate(ONLY_WORDS).split()):
                index[word].append(number)
        return index

    def matching(self, word: str, pattern: str) -> list[str]:
        """The code files that name `word` and match `pattern`, where `{}` stands for the word."""

        def search() -> list[str]:
            paths = self.naming(word)
            expression = paths and re.compile(pattern.replace("{}", re.escape(word)).encode())
            return [path for path in paths if expression and expression.search(self.text(path))]

        return self.fact((word, pattern), search)

    def nearest(self, origin: str, word: str, pattern: str) -> list[str]:
        """Up to `max_files` of `matching`, the nearest to `origin` first."""

        def search() -> list[str]:
            near = nearest_first(self.naming(word), origin)[: 12 * self.max_files]
            expression = re.compile(pattern.replace("{}", re.escape(word)).encode())
            found = (path for path in near if expression.search(self.text(path)))
            return list(islice(found, self.max_files))

        return self.fact((origin, word, pattern), search)

    def surroundings(self, path: str, word: str, width: int) -> Iterator[bytes]:
        """The text around each use of a word, other than in an import."""
        text = self.text(path)
        for match in re.finditer(re.escape(word).encode() + rb"\b", text):
            line = text[text.rfind(b"\n", 0, match.start()) + 1 : match.start()]
            if b"import " not in line and (line.strip() or text.startswith(b"(", match.end())):
                yield text[max(0, match.start() - width) : match.end() + width // 4]

    def locate(self, name: str, importer: str) -> str | None:
        """The file of the module that `importer` would get under this name."""
        folder = os.path.dirname(importer)
        return self.fact(("locate", name, folder), lambda: self._locate(name, folder))

    def _locate(self, name: str, folder: str) -> str | None:
        words = [word for word in name.split(".") if word]
        if level := len(name) - len(name.lstrip(".")):
            bases = list(ancestors(folder))[level - 1 : level]
        elif not words or words[0] in sys.stdlib_module_names:
            return None
        else:
            bases = [each for each in ancestors(folder) if len(each) >= len(self.root)]
            bases += [os.path.join(self.root, "src"), os.path.dirname(self.root)]
        for base in bases:
            if found := self._importable.get(os.path.join(base, *words)):
                return found
        if level:
            return None
        # Research code often extends `sys.path`, so take a match anywhere, if it is the only one.
        ending = os.sep + os.path.join(*words)
        matches = [
            path
            for stem, path in self._importable.items()
            if stem.endswith(ending) and stem.removesuffix(ending) not in self._importable
        ]
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _importable(self) -> dict[str, str]:
        modules = (path for path in self.code_files if path.endswith(".py"))
        return {path[:-3].removesuffix(os.sep + "__init__"): path for path in modules}

    def is_package(self, folder: str) -> bool:
        return folder in self._importable

    def importers(self, path: str) -> list[str]:
        """The other files in which an import statement names this module."""
        if not path.endswith(".py"):
            return []
        name = module_name(path)

        def search() -> list[str]:
            return [each for each in self.naming(name) if name.encode() in self._imported_by(each)]

        return [each for each in self.fact(("importers", name), search) if each != path]

    def _imported_by(self, path: str) -> set[bytes]:
        def read() -> set[bytes]:
            text = self.text(path)
            starts = ((text.rfind(b"\n", 0, m.start()) + 1, m) for m in IMPORT.finditer(text))
            found = (
                text[at : m.end()] for at, m in starts if BEFORE_IMPORT.search(text, at, m.start())
            )
            return set(b" ".join(found).translate(ONLY_WORDS).split())

        return self.fact(("imported by", path), read)

    def files_imported_by(self, alias: ast.alias) -> list[str]:
        """The project's modules that this import runs, the innermost first."""
        name = alias.name if isinstance(parent(alias), ast.Import) else imported_name(alias)
        found = []
        while name.strip("."):
            found.append(self.locate(name, module_of(alias).path))
            name = name.rpartition(".")[0] if "." in name.lstrip(".") else ""
        return [path for path in found if path]


def module_name(path: str) -> str:
    return os.path.basename(os.path.splitext(path)[0].removesuffix(os.sep + "__init__"))


def nearest_first(paths: Iterable[str], origin: str) -> list[str]:
    rest, ordered = list(paths), []
    for place in (origin, *(os.path.join(each, "") for each in ancestors(os.path.dirname(origin)))):
        ordered += [path for path in rest if path.startswith(place)]
        rest = [path for path in rest if not path.startswith(place)]
    return ordered


def nearness(path: str, other: str) -> int:
    """How many folders two paths have in common."""
    pairs = zip(path.split(os.sep)[:-1], other.split(os.sep)[:-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
