"""The definitions of a field: in a class, in a record, or by its name alone in the project."""

import ast
import re
from collections.abc import Iterable, Iterator

from devport.index.project import nearest_first, nearness
from devport.index.symbols import Symbols
from devport.semantic.bindings import Oracle, assigned_value, reaching
from devport.semantic.calls import fields_of, is_decorated, is_self, makes_record
from devport.semantic.definitions import Definition, Kind, Topic, returns_of
from devport.semantic.names import argument, called_word
from devport.semantic.options import option_of
from devport.syntax.tree import (
    Function,
    Module,
    class_of,
    dotted,
    inner_scope,
    module_of,
    parent,
    scope_of,
    word_of,
)

SETTINGS = re.compile(
    r"(?i)(^|_)(args?|arguments|opts?|options?|cfgs?|conf|configs?|configuration|h?params?"
    r"|hps?|flags|settings)$"
)
MANY_FILES = 12
OPTION_MAKERS = (b".add_arg", b".add_option", b'.add("-', b".add('-", b"DEFINE_")
STORE_PATTERN = r"""{}(?:(?<=\.{})|["']\])\s*(?::[^=\n]+)?=[^=]"""
FIELD_PATTERN = r"""{}(?<![.\w]{})["']?\s*[:=][^=]"""


class Fields:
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
            yield from self._lasting(each for each in stores if class_of(each) is class_)

    def _of_member(self, class_: ast.ClassDef, member: ast.AST) -> Iterator[Definition]:
        if isinstance(member, Function):
            yield from (
                returns_of(member) if is_decorated(member, "property", "cached_property") else ()
            )
        elif value := assigned_value(member):
            yield Definition(Kind.DEFAULT, member, value)
        if isinstance(parent(member), ast.AnnAssign) and self._topic.covers(
            word := word_of(member)
        ):
            position = fields_of(class_).index(word) if word in fields_of(class_) else None
            given = (
                argument(parent(each), word, position)
                for each in self._symbols.references(class_) or []
            )
            yield from (Definition(Kind.ARGUMENT, each, each) for each in given if each)

    def by_name(self, read: ast.AST, holder: ast.expr, word: str) -> Iterator[Definition]:
        """For a holder whose class is not known. An option of this name outweighs the rest."""
        reader, is_covered = module_of(read), self._topic.covers(word)
        may_be_settings = not is_self(holder) and (is_covered or is_named_like_settings(holder))
        options = list(self.options(reader, word)) if may_be_settings else []
        yield from options
        yield from self.stores(reader, word, from_outside=bool(options))
        if may_be_settings and is_covered and not options:
            paths = self._project.nearest(reader.path, word, self._narrowed(FIELD_PATTERN, word))
            for module in self._near(reader, paths):
                yield from _declared_fields(module, word)

    def stores(self, reader: Module, word: str, from_outside: bool) -> Iterator[Definition]:
        paths = self._project.matching(word, self._narrowed(STORE_PATTERN, word))
        for module in self._near(reader, paths):
            stores = filter(_is_store, module.mentions(word))
            yield from self._lasting(s for s in stores if not (from_outside and _is_own_store(s)))

    def _narrowed(self, pattern: str, word: str) -> str:
        is_common = self._project.is_large and len(self._project.naming(word)) > MANY_FILES
        needs_clue = is_common or not self._topic.covers(word)
        return f"{pattern}.*{self._topic.clue}" if needs_clue else pattern

    def _lasting(self, stores: Iterable[ast.AST]) -> Iterator[Definition]:
        """The stores that their own function does not overwrite."""
        for store in stores:
            name = dotted(store)
            if not name or store in reaching(name, scope_of(store), None, self._oracle)[0]:
                yield Definition(Kind.STORE, store, assigned_value(store))

    def options(self, reader: Module, word: str) -> Iterator[Definition]:
        spelling = re.escape(word).replace("_", "[-_]").encode()

        def search() -> list[str]:
            quoted = re.compile(spelling + rb"""["'/ =]""")
            return [p for p in self._files_with_options() if quoted.search(self._project.text(p))]

        for module in self._near(reader, self._project.fact(("option", word), search)):
            nodes = list(module.nodes_near(spelling))
            presets = [
                argument(each, word) for each in nodes if called_word(each) == "set_defaults"
            ]
            yield from (Definition(Kind.OPTION, each, each) for each in presets if each)
            for option in filter(None, map(option_of, [] if any(presets) else nodes)):
                if option.name == word and option.default:
                    yield Definition(Kind.OPTION, option.call, option.default)

    def _files_with_options(self) -> list[str]:
        found = (path for maker in OPTION_MAKERS for path in self._project.containing(maker))
        return self._project.fact("files with options", lambda: sorted(set(found)))

    def _near(self, reader: Module, paths: list[str]) -> Iterator[Module]:
        """Of these files, those that can be in one program with the reader."""
        project, home = self._project, reader.path
        if paths and (importers := project.importers(home)):
            floor = nearness(nearest_first(importers, home)[-1], home)
            paths = [path for path in paths if nearness(path, home) >= floor]
        elif paths and home in self._files_with_options():
            paths = [path for path in paths if path == home or project.importers(path)]
        return project.modules(nearest_first(paths, home)[: project.max_files])


def is_named_like_settings(holder: ast.AST) -> bool:
    while isinstance(holder, ast.Attribute | ast.Subscript):
        if SETTINGS.search(word_of(holder)):
            return True
        holder = holder.value
    return bool(SETTINGS.search(word_of(holder)))


def in_record(node: ast.AST, word: str) -> Iterator[Definition]:
    """The field in a dictionary or in a call such as `Namespace(...)`."""
    if isinstance(node, ast.Dict):
        values = [v for key, v in zip(node.keys, node.values, strict=True) if word_of(key) == word]
    else:
        values = list(filter(None, [argument(node, word)])) if makes_record(node) else []
    return (Definition(Kind.DEFAULT, each, each) for each in values)


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)


def _is_own_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and _is_store(node) and is_self(node.value)


def _declared_fields(module: Module, word: str) -> Iterator[Definition]:
    for node in module.mentions(word):
        if not isinstance(node, ast.Name) or not isinstance(scope_of(node).node, ast.ClassDef):
            yield from in_record(parent(node), word)
        elif isinstance(node.ctx, ast.Store) and (value := assigned_value(node)):
            yield Definition(Kind.DEFAULT, value, value)
