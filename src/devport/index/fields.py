"""The definitions of a field: in a class, in a record, or by its name alone in the project."""

import ast
import re
from collections.abc import Iterable, Iterator

from devport.index.distance import nearest_first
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
    once_per_node,
    parent,
    scope_of,
    word_of,
)

SETTINGS = re.compile(
    r"(?i)(^|_)(args?|arguments|opts?|options?|cfgs?|conf|configs?|configuration|h?params|hparam"
    r"|hps?|flags|settings)$"
)
OPTION_MAKERS = (".add_arg", ".add_option", '.add("-', ".add('-", "DEFINE_")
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
            for nodes in self._giving(reader, word, FIELD_PATTERN):
                yield from _declared_fields(nodes, word)

    def stores(self, reader: Module, word: str, from_outside: bool) -> Iterator[Definition]:
        for nodes in self._giving(reader, word, STORE_PATTERN):
            stores = filter(_is_store, nodes)
            yield from self._lasting(s for s in stores if not (from_outside and _is_own_store(s)))

    def may_be_known(self, read: ast.AST, holder: ast.expr, word: str) -> bool:
        """Whether a field whose name says nothing is worth the search for its holder."""
        if is_named_like_settings(holder):
            return True
        paths = self._project.program_of(module_of(read).path).naming(word)
        return self._project.are_few(paths)

    def is_stored(self, reader: Module, word: str) -> bool:
        return bool(self._project.loaders_of(reader.path).naming(word, r"{}\s*[:=(]"))

    def _giving(self, reader: Module, word: str, pattern: str) -> Iterator[list[ast.AST]]:
        """Where each file gives it a value. Unless it is a rare switch, one that shows the clue."""
        program = self._project.program_of(reader.path)
        is_rare = self._topic.covers(word) and self._project.are_few(program.naming(word, pattern))
        paths = program.naming(word, pattern if is_rare else f"{pattern}.*{self._topic.clue}")
        for module in self._near(reader, paths):
            yield module.mentions_by(word, pattern)

    def _lasting(self, stores: Iterable[ast.AST]) -> Iterator[Definition]:
        """The stores that their own function does not overwrite."""
        for store in stores:
            name = dotted(store)
            if not name or store in reaching(name, scope_of(store), None, self._oracle)[0]:
                yield Definition(Kind.STORE, store, assigned_value(store))

    def options(self, reader: Module, word: str) -> Iterator[Definition]:
        spelling = re.escape(word).replace("_", "[-_]")
        program = self._project.program_of(reader.path)
        quoted = rf"""{spelling}["'/](?<=["'-]{spelling}.)|set_defaults\([^)]*{spelling}"""
        paths = {path for maker in OPTION_MAKERS for path in program.containing(maker, quoted)}
        for module in self._near(reader, sorted(paths)):
            nodes = list(module.nodes_near(spelling.encode()))
            presets = [
                argument(each, word) for each in nodes if called_word(each) == "set_defaults"
            ]
            yield from (Definition(Kind.OPTION, each, each) for each in presets if each)
            for option in filter(None, map(option_of, [] if any(presets) else nodes)):
                if option.name == word and option.default:
                    yield Definition(Kind.OPTION, option.call, option.default)

    def _near(self, reader: Module, paths: list[str]) -> Iterator[Module]:
        """A script with options of its own does not run with those of another."""
        project, home = self._project, reader.path
        if not project.importers(home) and _has_options(reader.tree):
            paths = [path for path in paths if path == home or project.importers(path)]
        return project.modules(project.first_few(nearest_first(paths, home)))


def is_named_like_settings(holder: ast.AST) -> bool:
    while isinstance(holder, ast.Attribute | ast.Subscript):
        if not word_of(holder):
            return False  # `args[0]`
        if SETTINGS.search(word_of(holder)):
            return True
        holder = holder.value
    return bool(SETTINGS.search(word_of(holder))) and not _is_loop_variable(holder)


def _is_loop_variable(node: ast.AST) -> bool:
    """As in `for arg in args`."""
    bindings = scope_of(node).lookup(node.id) if isinstance(node, ast.Name) else []
    is_looped = any(isinstance(parent(each), ast.For | ast.comprehension) for each in bindings)
    return is_looped and word_of(node) == "arg"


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


def _declared_fields(mentions: list[ast.AST], word: str) -> Iterator[Definition]:
    for node in mentions:
        if not isinstance(node, ast.Name) or not isinstance(scope_of(node).node, ast.ClassDef):
            yield from in_record(parent(node), word)
        elif isinstance(node.ctx, ast.Store) and (value := assigned_value(node)):
            yield Definition(Kind.DEFAULT, value, value)


@once_per_node
def _has_options(tree: ast.Module) -> bool:
    return any(maker.encode() in module_of(tree).source.text for maker in OPTION_MAKERS)
