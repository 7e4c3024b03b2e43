"""The files around the one being checked: known by their summaries, and parsed on demand."""

import ast
import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from datetime import date
from functools import cached_property, wraps
from importlib import import_module
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from devport.errors import FileError
from devport.files import disk, history
from devport.files.discovery import is_code, suffix_of
from devport.index.distance import LARGE_PROGRAM, MAX_NAMESAKES
from devport.index.graph import ImportGraph
from devport.index.inputs import COMMITS, EVERY_FILE, Derived, Fact, Input, Links, Names
from devport.index.modules import COMPUTED_IMPORTS, ModuleFinder, module_name, packages_of
from devport.index.words import Lookup, WordIndex
from devport.semantic.names import imported_name
from devport.semantic.summary import ModuleSummary, Role, summary_of, summary_of_broken
from devport.syntax.parsing import load, parse
from devport.syntax.tree import Module, module_of, parent
from devport.syntax.words import nodes_by_type

T = TypeVar("T")
P = ParamSpec("P")

# For all workers together: the trees of some 60 MB of code. Past this, they are dropped and parsed
# again as needed.
MAX_OBJECTS = 24_000_000
FEW_OBJECTS = 200_000  # the limit while no tree is needed twice


_lasting: dict[str, Callable[..., Any]] = {}


def lasting(
    function: Callable[Concatenate["Project", P], T],
) -> Callable[Concatenate["Project", P], T]:
    """Make it a fact that is cached for the next run.

    It takes strings and numbers, and returns plain data and named tuples.
    """
    _lasting[name := f"{function.__module__}:{function.__name__}"] = function

    @wraps(function)
    def remembered(project: "Project", *arguments: Any) -> Any:
        return project.derive(Derived(name, arguments))

    return cast(Callable[Concatenate["Project", P], T], remembered)


class ContentCache:
    """What depends on a file's content alone, so that all states of a project share it."""

    def __init__(self) -> None:
        self.summaries: dict[str, ModuleSummary] = {}
        self._modules: dict[tuple[str, str], Module | FileError] = {}
        self._recent: set[tuple[str, str]] = set()  # those that the current file has used
        self.is_shared = False  # whether one serves for two files, or for its summary and a check

    def module(self, key: tuple[str, str], parse: Callable[[], Module]) -> Module | FileError:
        if key in self._modules:
            self.is_shared = self.is_shared or key not in self._recent
        else:
            try:
                self._modules[key] = parse()
            except FileError as error:
                self._modules[key] = error
        self._recent.add(key)
        return self._modules[key]

    def make_room(self, workers: int) -> None:
        """Nodes are known by identity, so call it between files only."""
        self._recent.clear()
        if gc.get_count()[0] > (MAX_OBJECTS / workers if self.is_shared else FEW_OBJECTS):
            self._modules.clear()
            self.is_shared = False
            gc.collect(0)  # all since the last time, as the collector is off

    def __getstate__(self) -> dict[str, object]:
        return vars(ContentCache()) | {"summaries": self.summaries}


class Project:
    """It notes in `inputs` all that is asked of it, so that an answer can be cached."""

    def __init__(
        self,
        root: str,
        files: Iterable[str],
        unsaved: Mapping[str, bytes],
        cache: ContentCache | None = None,
    ) -> None:
        self.root = root
        self.files = list(files)
        self.code_files = sorted(filter(is_code, self.files))
        self.finder = ModuleFinder(root, self.code_files)
        self.cache = cache or ContentCache()
        self.inputs: set[Input] = set()
        self.unsaved = dict(unsaved)
        self._data: dict[str, bytes | FileError] = {}
        self.digests: dict[str, str] = {}
        self._cells: dict[str, bytes] = {}
        self._facts: dict[object, Fact] = {}
        self.cached_fact: Callable[[Derived], Fact | None] = lambda _: None
        self.new_facts: dict[Derived, Fact] = {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A spawned worker starts from the summaries."""
        return Project, (self.root, self.files, self.unsaved, self.cache)

    def data(self, path: str) -> bytes:
        self.inputs.add(path)
        return self._read(path)

    def code(self, path: str) -> bytes:
        """The file's bytes, or those of a notebook's code cells."""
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
        if path not in self.digests:
            try:
                self.digests[path] = disk.digest_of(self._read(path))
            except FileError:
                return ""
            self.peek(path)  # which lets go of a notebook's outputs
        return self.digests[path]

    def answer(self, question: Input) -> object:
        """While this stays the same, so does all that was concluded from the input."""
        if question == COMMITS:
            return list(self._head)
        if isinstance(question, str) and question != EVERY_FILE:
            return self.digest(question)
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

    def summary(self, path: str) -> ModuleSummary:
        self.inputs.add(path)
        return self.summarised(path)

    def summarised(self, path: str) -> ModuleSummary:
        """As `summary`, for what notes by other means that its answer rests on the file."""
        if (key := self.summary_key(path)) not in self.cache.summaries:
            module = self._parsed(path)
            self.cache.summaries[key] = (
                summary_of(module.source, module.nodes)
                if isinstance(module, Module)
                else self.guessed(path)
            )
        return self.cache.summaries[key]

    def summarise_with_trees(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.summarised(path)
            self.cache.is_shared = True

    def summary_without_tree(self, path: str) -> ModuleSummary:
        """For a worker, whose trees would be of no use to the others."""
        try:
            source = load(path, self._read(path))
            return summary_of(source, nodes_by_type(parse(source)))
        except FileError:
            return self.guessed(path)

    def guessed(self, path: str) -> ModuleSummary:
        return summary_of_broken(self.peek(path).decode(errors="replace"))

    def summary_key(self, path: str) -> str:
        return self.digest(path) + suffix_of(path)

    @cached_property
    def all_summaries(self) -> dict[str, ModuleSummary]:
        return {path: self.summarised(path) for path in self.code_files}

    @cached_property
    def words(self) -> WordIndex:
        return WordIndex(self.all_summaries)

    def has_match(self, path: str, pattern: str, role: Role = Role.CODE) -> bool:
        """Whether the file has a word that matches a regular expression."""
        return _has(self, path, pattern, int(role), True)

    def has_word(self, path: str, word: str, role: Role = Role.CODE) -> bool:
        return _has(self, path, word, int(role), False)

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
        if isinstance(module := self._parsed(path), FileError):
            raise module
        return module

    def _parsed(self, path: str) -> Module | FileError:
        key = path, self.digest(path)
        return self.cache.module(key, lambda: Module(path, load(path, self._read(path))))

    def modules(self, paths: Iterable[str]) -> Iterator[Module]:
        """Those of the files that parse."""
        for path in paths:
            try:
                yield self.parse(path)
            except FileError:
                continue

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

    def derive(self, name: Derived) -> Any:
        self.inputs.add(name)
        return self.derived(name)[0]

    def derived(self, name: Derived) -> Fact:
        """As `derive`, with the fact's own inputs, and without noting it as one."""
        if name not in self._facts:
            self._facts[name] = self.cached_fact(name) or self._work_out(name)
        return self._facts[name]

    def _work_out(self, name: Derived) -> Fact:
        module = name.function.partition(":")[0]
        if name.function not in _lasting and module.startswith("devport"):
            import_module(module)
        outer, self.inputs = self.inputs, set()
        try:
            self.new_facts[name] = _lasting[name.function](self, *name.arguments), self.inputs
        except BaseException:
            outer |= self.inputs  # the error rests on them
            raise
        finally:
            self.inputs = outer
        return self.new_facts[name]

    def underlying(self, inputs: Iterable[Input]) -> set[Input]:
        """With each derived fact replaced by what it rests on."""
        found, frontier = set(inputs), set(inputs)
        while frontier:
            facts = (self.derived(name) for name in frontier if isinstance(name, Derived))
            frontier = set().union(*(own for _, own in facts)) - found
            found |= frontier
        return {source for source in found if not isinstance(source, Derived)}

    def locate(self, name: str, importer: str) -> str | None:
        """The file of the module that `importer` would get under this name, if that is clear."""
        found = self.finder.candidates(name, importer)
        return found[0] if len(found) == 1 else None

    def files_imported_by(self, alias: ast.alias) -> list[str]:
        """The project's modules that this import runs, the innermost first."""
        name = alias.name if isinstance(parent(alias), ast.Import) else imported_name(alias)
        found = (self.locate(each, module_of(alias).path) for each in packages_of(name))
        return [path for path in found if path]

    def imports_in(self, importer: Module, path: str) -> list[ast.alias]:
        """Those that run the file at `path`."""
        nodes = importer.containing(module_name(path))
        return [n for n in nodes if isinstance(n, ast.alias) and path in self.files_imported_by(n)]

    def imports_early(self, importer: str, path: str) -> bool:
        """Whether `importer` runs the file at `path` before any test or exit of its own."""
        summary = self.summary(importer)
        early = set(summary.imports).difference(summary.late_imports)
        return any(
            self.locate(module, importer) == path for n in early for module in packages_of(n)
        )

    @cached_property
    def graph(self) -> ImportGraph:
        return ImportGraph(self.all_summaries, self.finder)

    def importers(self, path: str) -> list[str]:
        """The other files with an import statement for this one."""
        self.inputs.add(Links(path))
        return self.graph.importers.get(path, [])

    def imports_of(self, path: str) -> list[str]:
        """The converse of `importers`."""
        self.inputs.add(Links(path))
        return self.graph.imports[path]

    def program_of(self, path: str) -> "FileSet":
        """The files that can run in one process with this one. No other bears on it."""
        self.inputs.add(Links(path))
        return FileSet(self, self.graph.loaded_by(self.graph.entry_points(path)))

    def is_in_large_program(self, path: str) -> bool:
        return len(self.program_of(path).members) > LARGE_PROGRAM

    def search_limit(self, path: str) -> int:
        """How many files a search by name alone may open, from this one."""
        return MAX_NAMESAKES if self.is_in_large_program(path) else LARGE_PROGRAM

    def can_search(self, paths: Sized, origin: str) -> bool:
        return len(paths) <= self.search_limit(origin)

    def representative(self, path: str) -> str:
        """A file with the same program, most often one for all of them, to share their facts."""
        members = self.program_of(path).members
        first = self.fact(("first", members), lambda: min(members & self.graph.imports.keys()))
        return first if self.program_of(first).members == members else path

    def loaders_of(self, path: str) -> "FileSet":
        """The file, and those that may import it, directly or not."""
        self.inputs.add(Links(path))
        return FileSet(self, self.graph.loaders(path))

    def may_be_imported(self, path: str) -> bool:
        loaders = self.loaders_of(path).members
        return any(node != path and node in self.graph.imports for node in loaders)

    @property
    def everything(self) -> "FileSet":
        self.inputs.add(EVERY_FILE)
        return self._everything

    @cached_property
    def _everything(self) -> "FileSet":
        return FileSet(self, frozenset(self.code_files))


@lasting
def _has(project: Project, path: str, word: str, roles: int, is_pattern: bool) -> bool:
    return Lookup(word, roles, is_pattern).finds(project.summary(path))


@dataclass(frozen=True)
class FileSet:
    """Some of a project's code files, to look up words in."""

    project: Project
    members: frozenset[str]

    def __contains__(self, path: object) -> bool:
        return path in self.members

    def __iter__(self) -> Iterator[str]:
        return filter(self.project.all_summaries.__contains__, self.members)

    def mentioning(self, *words: str, role: Role = Role.CODE) -> list[str]:
        """Those that have any of the words, in any of the roles."""
        return self._find([Lookup(word, int(role)) for word in words])

    def matching(self, pattern: str, role: Role = Role.CODE) -> list[str]:
        """As `mentioning`, for the words that match a regular expression."""
        return self._find([Lookup(pattern, int(role), is_pattern=True)])

    def defines(self, function: str) -> bool:
        self.project.inputs.add(lookup := Lookup(function, int(Role.FUNCTION)))
        return not self.project.words[lookup].isdisjoint(self.members)

    def computing_imports(self) -> list[str]:
        """Those that import by names that are known only when they run."""
        return self._find(COMPUTED_IMPORTS)

    def _find(self, lookups: list[Lookup]) -> list[str]:
        self.project.inputs.update(lookups)
        return list(self.project.words.among(self.members, *lookups))
