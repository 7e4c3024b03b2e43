"""The files around the one being checked: searched as bytes, and parsed only on demand."""

import ast
import glob
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

from devport.analysis.names import imported_name
from devport.analysis.tree import Module, module_of, parent
from devport.errors import FileError
from devport.files import disk
from devport.files.discovery import CODE_SUFFIXES, ancestors, holds
from devport.files.parsing import load

T = TypeVar("T")

# A tree takes some fifty times the memory of its source.
MAX_PARSED_BYTES = 1_200_000


class Project:
    def __init__(self, root: str, files: Iterable[str], unsaved: Mapping[str, bytes]) -> None:
        self.root = root
        self.files = list(files)
        self.code_files = [path for path in self.files if path.endswith(CODE_SUFFIXES)]
        self._unsaved = unsaved
        self._texts: dict[str, bytes] = {}
        self._modules: dict[str, Module | FileError] = {}
        self._containing: dict[bytes, list[str]] = {}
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

    def forget_old_trees(self) -> bool:
        """Bound the memory. Nodes are told apart by identity, so call it between files only."""
        sizes = {path: len(self.text(path)) for path in self._modules}
        total = sum(sizes.values())
        if total <= MAX_PARSED_BYTES:
            return False
        for path, size in sizes.items():
            if total > MAX_PARSED_BYTES // 2:
                del self._modules[path]
                total -= size
        return True

    def fact(self, key: object, compute: Callable[[], T]) -> T:
        """Remember something about the whole project. It must hold no nodes."""
        if key not in self._facts:
            self._facts[key] = compute()
        return self._facts[key]  # type: ignore[no-any-return]

    def containing(self, word: bytes) -> list[str]:
        if word not in self._containing:
            self._containing[word] = [path for path, text in self._all_code if word in text]
        return self._containing[word]

    @cached_property
    def _all_code(self) -> list[tuple[str, bytes]]:
        return [(path, self.text(path)) for path in self.code_files]

    def matching(self, word: str, pattern: str) -> list[str]:
        """The code files that hold `word` and match `pattern`, where `{}` stands for the word."""

        def search() -> list[str]:
            expression = re.compile(pattern.replace("{}", re.escape(word)).encode())
            holding = self.containing(word.encode())
            return [path for path in holding if expression.search(self.text(path))]

        return self.fact((word, pattern), search)

    def naming(self, word: str) -> list[str]:
        return self.matching(word, r"{}\b(?<!\w{})")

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

    def is_installable(self, folder: str) -> bool:
        """Whether the folder has packaging, or is where a package was installed."""

        def look() -> bool:
            described = self.text(os.path.join(folder, "pyproject.toml"))
            is_built = re.search(rb"(?m)^\[(project|build-system|tool\.poetry)\]", described)
            is_installed = any(glob.iglob("*.dist-info", root_dir=folder))
            return bool(is_built) or is_installed or holds(folder, "setup.py")

        return len(folder) >= len(self.root) and self.fact(("installable", folder), look)

    def importers(self, path: str) -> list[str]:
        """The other files in which an import statement names this module."""
        name = module_name(path)
        pattern = r"(?m)^[^#\n]*\b(?:import|from)\b(?:[^#\n(]*|[^#\n(]*\([^)]*)\b{}\b"

        def search() -> list[str]:
            others = (each for each in self.naming(name) if each != path)
            expression = re.compile(pattern.replace("{}", re.escape(name)).encode())
            return [each for each in others if expression.search(self.text(each))]

        return self.fact(("importers", path), search) if path.endswith(".py") else []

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
    return sorted(paths, key=lambda path: (path != origin, -nearness(path, origin)))


def nearness(path: str, other: str) -> int:
    """How many folders two paths have in common."""
    return os.path.commonprefix([path, other]).count(os.sep)
