"""The files around the one being checked: searched as bytes, and parsed only on demand."""

import ast
import glob
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from devport.errors import FileError
from devport.files import disk, history
from devport.files.discovery import is_code, suffix_of
from devport.index.graph import ImportGraph, Imports, imports_in
from devport.index.modules import ModuleFinder, packages_of
from devport.index.search import Search, Searcher
from devport.semantic.names import imported_name
from devport.syntax.parsing import load
from devport.syntax.tree import Module, module_of, parent

T = TypeVar("T")

# A tree takes some hundred times the memory of its source.
MAX_PARSED_BYTES = 700_000
# One step of a search opens no more than this, its largest file aside. What lies beyond is unknown.
MAX_FILES = 12
MAX_OPENED_BYTES = 200_000


class Names(NamedTuple):
    """Those in a folder that match a regular expression."""

    folder: str
    pattern: str

    def found(self) -> list[str]:
        matches = re.compile(self.pattern).fullmatch
        return sorted(filter(matches, glob.iglob("*", root_dir=self.folder)))


class Links(NamedTuple):
    """A file's place in the graph of imports."""

    path: str


# All that an answer can rest on, besides the list of files. A string is a file's content, or this.
Input = str | Search | Names | Links
COMMITS = "HEAD"


class Project:
    def __init__(self, root: str, files: Iterable[str], unsaved: Mapping[str, bytes]) -> None:
        self.root = root
        self.files = list(files)
        self.code_files = sorted(filter(is_code, self.files))
        self.numbers = {path: number for number, path in enumerate(self.code_files)}
        self.finder = ModuleFinder(root, self.code_files)
        self.searcher = Searcher(self.code_files, self.peek)
        self.known_imports: dict[int, Imports] = {}
        self.inputs: set[Input] = set()
        self.unsaved = unsaved
        self._data: dict[str, bytes | FileError] = {}
        self._digests: dict[str, str] = {}
        self._cells: dict[str, bytes] = {}
        self._modules: dict[str, Module | FileError] = {}
        self._facts: dict[object, tuple[Any, set[Input]]] = {}
        self._sets: dict[int, FileSet] = {}

    def data(self, path: str) -> bytes:
        self.inputs.add(path)
        return self._read(path)

    def code(self, path: str) -> bytes:
        """The bytes to search: the file's, or those of a notebook's code cells."""
        self.inputs.add(path)
        return self._code(path)

    def text(self, path: str) -> bytes:
        """As `code`, but empty for a file that cannot be read."""
        self.inputs.add(path)
        return self.peek(path)

    def peek(self, path: str) -> bytes:
        """As `text`, for what notes by other means that its answer rests on the file."""
        try:
            return self._code(path)
        except FileError:
            return b""

    def digest(self, path: str) -> str:
        """Nothing, for a file that cannot be read."""
        if path not in self._digests:
            try:
                self._digests[path] = disk.digest_of(self._read(path))
            except FileError:
                return ""
            self.peek(path)  # which lets go of a notebook's outputs
        return self._digests[path]

    def answer(self, question: Input) -> object:
        """While this stays the same, so does all that was concluded from the input."""
        if question == COMMITS:
            return list(self._head)
        if isinstance(question, str):
            return self.digest(question)
        if isinstance(question, Search):
            return list(self.searcher(question))
        return self.fact(question, question.found) if isinstance(question, Names) else None

    def _read(self, path: str) -> bytes:
        if path not in self._data:
            try:
                self._data[path] = self.unsaved[path] if path in self.unsaved else disk.read(path)
            except FileError as error:
                self._data[path] = error
        if isinstance(data := self._data[path], FileError):
            raise data
        return data

    def _code(self, path: str) -> bytes:
        if suffix_of(path) != ".ipynb":
            return self._read(path)
        if path not in self._cells:
            self._cells[path] = load(path, self._read(path)).text
            del self._data[path]  # its outputs may be a thousand times its code
        return self._cells[path]

    def are_few(self, paths: Collection[str]) -> bool:
        """Whether one step of a search may open them all."""
        if len(paths) > MAX_FILES:
            return False
        return sum(sorted(len(self.text(path)) for path in paths)[:-1]) <= MAX_OPENED_BYTES

    def first_few(self, paths: list[str]) -> list[str]:
        few = paths[:MAX_FILES]
        while not self.are_few(few):
            few.pop()
        return few

    def names_in(self, folder: str, pattern: str) -> list[str]:
        self.inputs.add(names := Names(folder, pattern))
        return self.fact(names, names.found)

    def head(self) -> history.Head:
        self.inputs.add(COMMITS)
        return self._head

    @cached_property
    def _head(self) -> history.Head:
        return history.head_of(self.root)

    def first_commit_date(self) -> date | None:
        if not self.head().commit:
            return None
        return self.fact("first commit", lambda: history.first_commit_date(self.root))

    def date_of_code(self, path: str) -> date | None:
        """By its commits. This costs far more than the date of the first."""
        if not self.head().commit:
            return None
        return self.fact(("date", path), lambda: history.date_of_code(self.root, path))

    def parse(self, path: str) -> Module:
        self.inputs.add(path)
        if path not in self._modules:
            try:
                self._modules[path] = Module(path, load(path, self._read(path)))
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

    def forget_trees(self, keep_bytes: int) -> None:
        """Keep the trees last used. Nodes are known by identity, so call it between files only."""
        for path, module in reversed(list(self._modules.items())):
            if isinstance(module, Module):
                keep_bytes -= module.outline.parsed_bytes
                if keep_bytes < 0 or module.outline.error:
                    del self._modules[path]
                    module.discard()

    def fact(self, key: object, compute: Callable[[], T]) -> T:
        """Remember something beyond the check of one file. It must hold no nodes."""
        if key not in self._facts:
            outer, self.inputs = self.inputs, set()
            try:
                self._facts[key] = compute(), self.inputs
            finally:
                outer |= self.inputs
                self.inputs = outer
        value, inputs = self._facts[key]
        self.inputs |= inputs
        return value  # type: ignore[no-any-return]

    def locate(self, name: str, importer: str) -> str | None:
        """The file of the module that `importer` would get under this name, if that is clear."""
        found = self.finder.candidates(name, importer)
        return found[0] if len(found) == 1 else None

    def files_imported_by(self, alias: ast.alias) -> list[str]:
        """The project's modules that this import runs, the innermost first."""
        name = alias.name if isinstance(parent(alias), ast.Import) else imported_name(alias)
        found = (self.locate(each, module_of(alias).path) for each in packages_of(name))
        return [path for path in found if path]

    def imports_of(self, number: int) -> Imports:
        if number not in self.known_imports:
            path = self.code_files[number]
            found = imports_in(path, self.peek(path), self.finder, self.numbers)
            self.known_imports[number] = found
        return self.known_imports[number]

    @cached_property
    def graph(self) -> ImportGraph:
        imports = list(map(self.imports_of, range(len(self.code_files))))
        return ImportGraph(self.code_files, imports, self.finder)

    def importers(self, path: str) -> list[str]:
        """The other files with an import statement for this one."""
        return [self.code_files[each] for each in self.graph.importers[self._linked(path)]]

    def program_of(self, path: str) -> "FileSet":
        """The files that can run in one process with this one. No other bears on it."""
        return self._set(self.graph.programs[self._linked(path)])

    def loaders_of(self, path: str) -> "FileSet":
        """The file, and those that may import it, directly or not."""
        return self._set(self.graph.loaders[self._linked(path)])

    def may_be_imported(self, path: str) -> bool:
        return self.graph.loaders[self._linked(path)].bit_count() > 1

    @property
    def everything(self) -> "FileSet":
        return self._set((1 << len(self.code_files)) - 1)

    def _linked(self, path: str) -> int:
        self.inputs.add(Links(path))
        return self.numbers[path]

    def _set(self, bits: int) -> "FileSet":
        if bits not in self._sets:
            self._sets[bits] = FileSet(self, bits)
        return self._sets[bits]


class FileSet:
    """Some of a project's code files, to search in."""

    def __init__(self, project: Project, bits: int) -> None:
        self._project = project
        self._bits = bits
        self._found: dict[Search, list[str]] = {}

    def __contains__(self, path: str) -> bool:
        return bool(self._bits >> self._project.numbers[path] & 1)

    def containing(self, part: str, pattern: str = "") -> list[str]:
        return self._find(Search(part, False, pattern))

    def naming(self, word: str, pattern: str = "") -> list[str]:
        """Those with the whole word, which also match `pattern`, where `{}` stands for the word."""
        return self._find(Search(word, True, pattern))

    def defines(self, function: str) -> bool:
        return bool(self.containing(f"def {function}("))

    def _find(self, search: Search) -> list[str]:
        project = self._project
        project.inputs.add(search)
        if search not in self._found:
            numbers = (each for each in project.searcher(search) if self._bits >> each & 1)
            self._found[search] = [project.code_files[each] for each in numbers]
        return self._found[search]
