"""The definitions of a field: in a class, in a record, or by its name alone in the project."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice

from devport.index.distance import MAX_NAMESAKES, nearest_first
from devport.index.project import Project, lasting
from devport.index.symbols import Symbols
from devport.semantic import heuristics
from devport.semantic.bindings import Oracle, assigned_value, reaching
from devport.semantic.calls import fields_of, is_decorated, is_self, makes_record
from devport.semantic.definitions import Definition, Kind, Topic, returns_of
from devport.semantic.names import argument, calls_to
from devport.semantic.options import options_in
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    class_of,
    dotted,
    inner_scope,
    last_identifier,
    module_of,
    parent,
    scope_of,
)
from devport.syntax.words import words_in


class Fields:
    """This finds the definitions of a field."""

    def __init__(self, symbols: Symbols, topic: Topic, oracle: Oracle) -> None:
        self._symbols = symbols
        self._project = symbols.project
        self._topic = topic
        self._oracle = oracle

    def in_classes(self, classes: Iterable[ast.ClassDef], word: str) -> Iterator[Definition]:
        for class_ in classes:
            for member in inner_scope(class_).bindings.get(word, []):
                yield from self._of_member(class_, member)
            stores = filter(_is_own_store, module_of(class_).mentions(word, class_))
            yield from self._lasting(store for store in stores if class_of(store) is class_)

    def _of_member(self, class_: ast.ClassDef, member: ast.AST) -> Iterator[Definition]:
        if isinstance(member, Function):
            if is_decorated(member, "property", "cached_property"):
                yield from returns_of(member)
        elif value := assigned_value(member):
            yield Definition(Kind.DEFAULT, member, value)
        word = last_identifier(member)
        if isinstance(parent(member), ast.AnnAssign) and self._topic.covers(word):
            position = fields_of(class_).index(word) if word in fields_of(class_) else None
            given = (
                argument(parent(reference), word, position)
                for reference in self._symbols.references(class_) or []
            )
            yield from (Definition(Kind.ARGUMENT, value, value) for value in given if value)

    def by_name(
        self, read: ast.AST, holder: ast.expr, word: str, is_settings: bool
    ) -> Iterator[Definition]:
        """For a holder whose class is not known. An option of this name outweighs the rest."""
        reader, is_covered = module_of(read), self._topic.covers(word)
        may_be_settings = not is_self(holder) and (is_covered or is_settings)
        options = list(self.options(reader, word)) if may_be_settings else []
        yield from options
        yield from self.stores(reader, word, from_outside=bool(options))
        if may_be_settings and is_covered and not options:
            for nodes in self._giving(reader, word, Role.DECLARED):
                yield from _declared_fields(nodes, word)

    def stores(self, reader: Module, word: str, from_outside: bool) -> Iterator[Definition]:
        for nodes in self._giving(reader, word, Role.STORED):
            stores = [n for n in nodes if _is_store(n) and not (from_outside and _is_own_store(n))]
            yield from self._lasting(s for s in stores if self._may_be_of_any_holder(s, word))

    def _may_be_of_any_holder(self, store: ast.AST, word: str) -> bool:
        """Most classes have a `self.device`, which says nothing of another object's."""
        owner = class_of(store) if word in self._topic.intrinsic and _is_own_store(store) else None
        if owner is None or heuristics.is_settings(owner.name):
            return True
        return _has_clue([assigned_value(store)], self._topic.clue)

    def may_be_known(self, read: ast.AST, holder: ast.expr, word: str) -> bool:
        """Whether a field whose name says nothing is worth the search for its holder."""
        if is_named_like_settings(holder):
            return True
        program = self._project.program_of(path := module_of(read).path)
        is_rare = len(program.mentioning(word, role=Role.STORED)) <= MAX_NAMESAKES
        return is_rare and self._project.can_search(program.mentioning(word), path)

    def files_storing(self, reader: Module, word: str) -> list[str]:
        roles = Role.STORED | Role.RECORDED | Role.FUNCTION
        return self._project.loaders_of(reader.path).mentioning(word, role=roles)

    def _giving(self, reader: Module, word: str, role: Role) -> Iterator[list[ast.AST]]:
        """Where each file gives it a value. Unless it is a rare flag, one that shows the clue."""
        program = self._project.program_of(reader.path)
        paths = program.mentioning(word, role=role)
        is_rare = self._topic.covers(word) and len(paths) <= MAX_NAMESAKES
        if not (is_rare and role is Role.STORED):
            narrower = Role.GIVEN_A_HINT if role is Role.STORED else Role.RECORDED
            paths = sorted(set(paths).intersection(program.mentioning(word, role=narrower)))
        test = bool if is_rare else partial(self._shows_clue, word, role)
        for module in self._near(reader, paths, MAX_NAMESAKES, test):
            yield module.mentions(word)

    def _shows_clue(self, word: str, role: Role, path: str) -> bool:
        return _shows_clue(self._project, path, word, role is Role.STORED, self._topic.clue)

    def _lasting(self, stores: Iterable[ast.AST]) -> Iterator[Definition]:
        """The stores that their own function does not overwrite."""
        at_exit = cache(partial(reaching, read=None, oracle=self._oracle))
        for store in stores:
            name = dotted(store)
            if not name or store in at_exit(name, scope_of(store))[0]:
                yield Definition(Kind.STORE, store, assigned_value(store))

    def options(self, reader: Module, word: str) -> Iterator[Definition]:
        paths = self._project.program_of(reader.path).mentioning(word, role=Role.OPTION)
        for module in self._near(reader, paths, self._project.search_limit(reader.path)):
            presets = [argument(call, word) for call in calls_to(module, "set_defaults")]
            yield from (Definition(Kind.OPTION, preset, preset) for preset in presets if preset)
            for option in [] if any(presets) else options_in(module.tree):
                if option.name == word and option.default:
                    yield Definition(Kind.OPTION, option.call, option.default)

    def _near(
        self, reader: Module, paths: list[str], limit: int, test: Callable[[str], bool] = bool
    ) -> Iterator[Module]:
        """A script with options of its own does not run with those of another."""
        project, own_path = self._project, reader.path
        if not project.importers(own_path) and options_in(reader.tree):
            paths = [path for path in paths if path == own_path or project.importers(path)]
        chosen = filter(test, nearest_first(paths, own_path))
        return project.modules(islice(chosen, limit))


@lasting
def _shows_clue(project: Project, path: str, word: str, is_stored: bool, clue: str) -> bool:
    modules = project.modules([path] if project.has_match(path, clue) else [])
    nodes = [node for module in modules for node in module.mentions(word)]
    if is_stored:
        values = [assigned_value(node) for node in nodes if _is_store(node)]
    else:
        values = [definition.value for definition in _declared_fields(nodes, word)]
    return _has_clue(values, clue)


def _has_clue(values: list[ast.expr | None], clue: str) -> bool:
    return any(map(re.compile(clue).fullmatch, words_in(*filter(None, values))))


def is_named_like_settings(holder: ast.AST) -> bool:
    while isinstance(holder, ast.Attribute | ast.Subscript):
        if not last_identifier(holder):
            return False  # `args[0]`
        if heuristics.is_settings(last_identifier(holder)):
            return True
        holder = holder.value
    return heuristics.is_settings(last_identifier(holder)) and not _is_loop_variable(holder)


def _is_loop_variable(node: ast.AST) -> bool:
    """As in `for arg in args`."""
    bindings = scope_of(node).lookup(node.id) if isinstance(node, ast.Name) else []
    loops = map(parent, bindings)
    is_looped = any(isinstance(loop, ast.For | ast.comprehension) for loop in loops)
    return is_looped and last_identifier(node) == "arg"


def in_record(node: ast.AST, word: str) -> Iterator[Definition]:
    """The field in a dictionary or in a call such as `Namespace(...)`."""
    if isinstance(node, ast.Dict):
        items = zip(node.keys, node.values, strict=True)
        values = [value for key, value in items if last_identifier(key) == word]
    else:
        values = list(filter(None, [argument(node, word)])) if makes_record(node) else []
    return (Definition(Kind.DEFAULT, value, value) for value in values)


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)


def _is_own_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and _is_store(node) and is_self(node.value)


def _declared_fields(mentions: list[ast.AST], word: str) -> Iterator[Definition]:
    for node in mentions:
        if not isinstance(node, ast.Name) or not isinstance(scope_of(node).node, ast.ClassDef):
            yield from in_record(parent(node), word)
        elif isinstance(node.ctx, ast.Store) and (value := assigned_value(node)):
            yield Definition(Kind.DEFAULT, value, value)
