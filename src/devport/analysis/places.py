"""Where the value of a name, a parameter, a field or a call may have been given."""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from devport.analysis import calls
from devport.analysis.bindings import Oracle, assigned_value, is_borrowed, reaching
from devport.analysis.names import called_word, has_unpacking, qualified
from devport.analysis.options import decorating_option, option_of
from devport.analysis.project import nearest_first, nearness
from devport.analysis.symbols import Symbols
from devport.analysis.tree import (
    Function,
    Module,
    Scope,
    class_of,
    dotted,
    inner_scope,
    module_of,
    parent,
    scope_of,
    start_of,
    word_of,
)

SETTINGS = re.compile(
    r"(?i)(^|_)(args?|arguments|opts?|options?|cfgs?|conf|configs?|configuration|h?params?"
    r"|hps?|flags|settings)$"
)
OPTION_MAKERS = (b".add_arg", b".add_option", b'.add("-', b".add('-", b"DEFINE_")
STORE_PATTERN = r"""{}(?:(?<=\.{})|["']\])\s*(?::[^=\n]+)?=[^=]"""
FIELD_PATTERN = r"""{}(?<![.\w]{})["']?\s*[:=][^=]"""
MAX_ROOTS = 48


class Kind(Enum):
    ASSIGNMENT = auto()
    STORE = auto()  # to a field or a global, at a time that is not known
    DEFAULT = auto()  # of a parameter, a class's field or a record
    OPTION = auto()
    ARGUMENT = auto()
    RETURN = auto()


class Definition(NamedTuple):
    kind: Kind
    site: ast.AST
    value: ast.expr | None  # None for a loop variable, a `def` and the like


class Topic(NamedTuple):
    """What the rules care about, which bounds the search of other files."""

    names: re.Pattern[str]  # places with such a name are followed anywhere
    clue: bytes  # others, only into files that hold this word
    intrinsic: frozenset[str]  # attributes that any object may have, so the name proves nothing


class Places:
    def __init__(self, symbols: Symbols, topic: Topic, oracle: Oracle) -> None:
        self.symbols = symbols
        self.project = symbols.project
        self._topic = topic
        self._oracle = oracle
        self.is_busy = False
        self._definitions: dict[ast.AST, list[Definition]] = {}

    def definitions(self, read: ast.AST) -> list[Definition]:
        """One step back from a read. None at all means that the value comes from outside."""
        if read not in self._definitions:
            self._definitions[read] = []
            was_busy, self.is_busy = self.is_busy, True
            self._definitions[read] = list(dict.fromkeys(self._find(read)))
            self.is_busy = was_busy
        return self._definitions[read]

    def roots(self, node: ast.AST) -> list[ast.AST]:
        """All steps back: the expressions that made the value, or where its trail ends."""
        trail, ends = [node], []
        for each in trail:
            if len(trail) > MAX_ROOTS:
                steps: list[ast.AST] = []
            elif isinstance(each, ast.IfExp):
                steps = [each.body, each.orelse]
            else:
                steps = [step.value or step.site for step in self.definitions(each)]
            trail += [step for step in steps if step not in trail]
            if not steps:
                ends.append(each)
        return ends

    def classes_of(self, node: ast.AST) -> list[ast.ClassDef]:
        """The project's classes of which `node` may be an instance."""
        if calls.is_self(node):
            return list(filter(None, [class_of(node)]))
        found: list[ast.AST] = []
        for root in self.roots(node):
            if isinstance(root, ast.Call):
                found += self.symbols.declarations(root.func)
            elif isinstance(root, ast.arg) and root.annotation:
                found += self.symbols.declarations(root.annotation)
            else:
                found.append(root)
        return [each for each in found if isinstance(each, ast.ClassDef)]

    def is_settings(self, holder: ast.AST) -> bool:
        if is_named_like_settings(holder):
            return True
        roots = [] if self.project.is_large else self.roots(holder)
        return any(called_word(each).startswith("parse_") for each in roots)

    def _is_wanted(self, word: str) -> bool:
        return bool(self._topic.names.search(word))

    def _stays_in_file(self, word: str) -> bool:
        return not self._is_wanted(word) and self.project.is_large

    def _clue_for(self, word: str) -> bytes:
        return b"" if self._is_wanted(word) else self._topic.clue

    def _find(self, read: ast.AST) -> Iterator[Definition]:
        if isinstance(read, ast.Name) and isinstance(read.ctx, ast.Load):
            yield from self._of_name(read)
        elif field := calls.field_read(read):
            if not self.symbols.is_external(read):
                yield from self._of_field(read, *field)
        elif isinstance(read, ast.Call):
            yield from self._of_call(read)
        if fallback := calls.fallback_of(read):
            yield Definition(Kind.DEFAULT, fallback, fallback)

    def _of_name(self, read: ast.Name) -> Iterator[Definition]:
        scope = scope_of(read).owner(read.id)
        if scope is None:
            yield from self._of_import(read)
            return
        is_in_step = _statement_scope(scope_of(read)) is scope
        bindings, _ = reaching(read.id, scope, read if is_in_step else None, self._oracle)
        if not bindings and isinstance(scope.node, ast.ClassDef) and scope.outer:
            bindings, _ = reaching(read.id, scope := scope.outer, None, self._oracle)
        yield from self._of_bindings(bindings, scope)

    def _of_import(self, node: ast.AST) -> Iterator[Definition]:
        if self._stays_in_file(word_of(node)) and not self._is_defined_by_clue(word_of(node)):
            return
        if home := self.symbols.global_named_by(node, self._clue_for(word_of(node))):
            module, word = home
            bindings, _ = reaching(word, module.scope, None, self._oracle)
            yield from self._of_bindings([b for b in bindings if b is not node], module.scope)

    def _is_defined_by_clue(self, word: str) -> bool:
        nearby = r"(?:{} = |def {}\(.*\n(?:.*\n)?).*" + self._topic.clue.decode()
        is_flag = word.isupper() or word.lstrip("_").startswith(("is_", "has_"))
        is_rare = is_flag and len(self.project.naming(word)) < 10 * self.project.max_files
        return is_rare and bool(self.project.matching(word, nearby))

    def _of_bindings(self, bindings: list[ast.AST], scope: Scope) -> Iterator[Definition]:
        for binding in bindings:
            if isinstance(binding, ast.arg):
                yield from self._of_parameter(binding)
            elif isinstance(binding, ast.alias):
                if binding not in self._definitions:
                    self._definitions[binding] = []
                    self._definitions[binding] = list(self._of_import(binding))
                yield from self._definitions[binding]
            else:
                kind = Kind.STORE if is_borrowed(binding, scope) else Kind.ASSIGNMENT
                yield Definition(kind, binding, assigned_value(binding))

    def _of_parameter(self, parameter: ast.arg) -> Iterator[Definition]:
        function, is_complete = calls.function_having(parameter), False
        if isinstance(function, Function) and parameter.arg not in ("self", "cls"):
            option = decorating_option(function, parameter.arg)
            if option and option.default:
                yield Definition(Kind.OPTION, option.call, option.default)
                return
            callers, is_complete = self._callers(function, parameter.arg)
            passed = [calls.passed_to(parameter, call) for call in callers]
            yield from (Definition(Kind.ARGUMENT, each, each) for each in passed if each)
            if is_complete and all(passed):
                return
        if default := calls.default_of(parameter):
            yield Definition(Kind.DEFAULT, default, default)
        elif not is_complete and not self._is_wanted(parameter.arg):
            yield Definition(Kind.ARGUMENT, parameter, None)

    def _callers(self, function: Function, word: str) -> tuple[list[ast.Call], bool]:
        """The calls that can be seen, and whether there are some, and no other."""
        paths = self.symbols.files_naming(function)
        if len(paths) > self.project.max_files or self._stays_in_file(word):
            chosen = [module_of(function).path]
        else:
            chosen = [path for path in paths if self._clue_for(word) in self.project.text(path)]
        found = [
            self.symbols.calls_through(reference)
            for module in self.project.modules(chosen)
            for reference in self.symbols.references_in(module, function)
        ]
        callers = [call for each in found for call in each]
        is_complete = chosen == paths and all(found) and not any(map(has_unpacking, callers))
        return callers, is_complete and bool(callers)

    def _of_call(self, call: ast.Call) -> Iterator[Definition]:
        word = called_word(call)
        if self._stays_in_file(word) and not self._is_defined_by_clue(word):
            return
        is_foreign = "." in qualified(call.func) and not self._is_wanted(word)
        if is_foreign and not self.symbols.global_named_by(call.func, self._topic.clue):
            return
        for function in self.symbols.callees(call, guess=self._is_wanted(word)):
            if function.name != "__init__":
                yield from _returns(function)
        if isinstance(call.func, ast.Name):
            for each in self.definitions(call.func):
                if isinstance(each.value, ast.Lambda):
                    yield Definition(Kind.RETURN, each.value.body, each.value.body)

    def _of_field(self, read: ast.AST, holder: ast.expr, word: str) -> Iterator[Definition]:
        if name := dotted(read):
            scope = _statement_scope(scope_of(read))
            stores, is_sure = reaching(name, scope, read, self._oracle)
            yield from self._of_bindings(stores, scope)
            if is_sure:
                return
        if qualified(read) and (imported := list(self._of_import(read))):
            yield from imported
            return
        if self._stays_in_file(word):
            owner = class_of(holder) if calls.is_self(holder) else None
            yield from self._in_class(owner, word) if owner else ()
            return
        is_any_object = word in self._topic.intrinsic and not calls.is_self(holder)
        if is_any_object and self.project.is_large and not is_named_like_settings(holder):
            return
        found = list(self._in_known_holder(holder, word))
        if found and not self._is_wanted(word):
            yield from found
            return
        is_distinctive = word not in self._topic.intrinsic and isinstance(read, ast.Attribute)
        if is_distinctive or (not calls.is_self(holder) and self.is_settings(holder)):
            found += self._by_name(word, module_of(read), holder, only_stores=bool(found))
        yield from (each for each in found if not _is_later(each, read))

    def _in_known_holder(self, holder: ast.expr, word: str) -> Iterator[Definition]:
        for class_ in self.classes_of(holder):
            found = [
                d for each in self.symbols.ancestry(class_) for d in self._in_class(each, word)
            ]
            if calls.is_self(holder) and (self._is_wanted(word) or not found):
                found += [
                    d for each in self.symbols.heirs(class_) for d in self._in_class(each, word)
                ]
            yield from found
        for root in [] if calls.is_self(holder) else self.roots(holder):
            if value := _in_record(root, word):
                yield Definition(Kind.DEFAULT, value, value)

    def _in_class(self, class_: ast.ClassDef, word: str) -> Iterator[Definition]:
        for member in inner_scope(class_).bindings.get(word, []):
            if isinstance(member, Function):
                if calls.is_decorated(member, "property", "cached_property"):
                    yield from _returns(member)
                continue
            if value := assigned_value(member):
                yield Definition(Kind.DEFAULT, member, value)
            if isinstance(parent(member), ast.AnnAssign) and self._is_wanted(word):
                for reference in self.symbols.references(class_) or []:
                    if given := _in_record(parent(reference), word, class_):
                        yield Definition(Kind.ARGUMENT, given, given)
        mentions = module_of(class_).mentions(word)
        stores = (each for each in mentions if _is_store(each) and class_of(each) is class_)
        yield from self._lasting([each for each in stores if calls.is_self(each.value)])  # type: ignore[attr-defined]

    def _lasting(self, stores: list[ast.AST]) -> Iterator[Definition]:
        """The stores that their own function does not overwrite."""
        for store in stores:
            name = dotted(store)
            if not name or store in reaching(name, scope_of(store), None, self._oracle)[0]:
                yield Definition(Kind.STORE, store, assigned_value(store))

    def _by_name(
        self, word: str, reader: Module, holder: ast.expr, only_stores: bool
    ) -> Iterator[Definition]:
        """Options, stores and fields of this name, for a holder whose class is not known."""
        is_settings, is_wanted = is_named_like_settings(holder), self._is_wanted(word)
        options: list[Definition] = []
        if not only_stores and (is_settings or is_wanted) and not calls.is_self(holder):
            yield from (options := list(self._options(word, reader)))
        clue = f".*{self._topic.clue.decode()}"
        is_common = word in self._topic.intrinsic and self.project.is_large
        pattern = STORE_PATTERN + (clue if is_common or not is_wanted else "")
        for module in self._near(reader, self.project.matching(word, pattern)):
            stores = filter(_is_store, _field_nodes(module, word))
            takes_any = not (options or only_stores)
            yield from self._lasting([s for s in stores if takes_any or not _is_own_store(s)])
        if is_wanted and not (options or only_stores or calls.is_self(holder)):
            for module in self._near(
                reader, self.project.nearest(reader.path, word, FIELD_PATTERN + clue * is_common)
            ):
                yield from _declared_fields(module, word)

    def _options(self, word: str, reader: Module) -> Iterator[Definition]:
        spellings = dict.fromkeys([word, word.replace("_", "-")])
        pattern = "|".join(map(re.escape, spellings)).encode()
        quoted = re.compile(rb"""(?:%b)(?:["'/ ]|=)""" % pattern)
        declaring = self._files_with_options()
        paths = self.project.fact(
            ("option", word), lambda: [p for p in declaring if quoted.search(self.project.text(p))]
        )
        for module in self._near(reader, paths):
            nodes = list(module.nodes_near(pattern))
            presets = [_in_record(n, word) for n in nodes if called_word(n) == "set_defaults"]
            yield from (Definition(Kind.OPTION, each, each) for each in presets if each)
            for option in filter(None, map(option_of, [] if any(presets) else nodes)):
                if option.name == word and option.default:
                    yield Definition(Kind.OPTION, option.call, option.default)

    def _files_with_options(self) -> list[str]:
        found = (path for maker in OPTION_MAKERS for path in self.project.containing(maker))
        return self.project.fact("files with options", lambda: sorted(set(found)))

    def _near(self, reader: Module, paths: list[str]) -> Iterator[Module]:
        """Of these files, those that can be in one program with the reader."""
        if paths and (importers := self.project.importers(reader.path)):
            floor = nearness(nearest_first(importers, reader.path)[-1], reader.path)
            paths = [path for path in paths if nearness(path, reader.path) >= floor]
        elif reader.path in self._files_with_options():
            paths = [p for p in paths if p == reader.path or self.project.importers(p)]
        return self.project.modules(
            nearest_first(sorted(paths), reader.path)[: self.project.max_files]
        )


def is_named_like_settings(holder: ast.AST) -> bool:
    while isinstance(holder, ast.Attribute | ast.Subscript):
        if SETTINGS.search(word_of(holder)):
            return True
        holder = holder.value
    return bool(SETTINGS.search(word_of(holder)))


def _statement_scope(scope: Scope) -> Scope:
    """A comprehension runs at once, in step with the statement that holds it."""
    while scope.outer and not isinstance(scope.node, ast.stmt | ast.Lambda):
        scope = scope.outer
    return scope


def _returns(function: Function) -> Iterator[Definition]:
    for statement in inner_scope(function).returns:
        if statement.value:
            yield Definition(Kind.RETURN, statement, statement.value)


def _is_later(definition: Definition, read: ast.AST) -> bool:
    """A store in the reader's own function counts only if `reaching` finds it."""
    site = definition.site
    is_beside = definition.kind is Kind.STORE and scope_of(site) is scope_of(read)
    return is_beside and (bool(dotted(site)) or start_of(site)[0] >= start_of(read)[0])


def _field_nodes(module: Module, word: str) -> list[ast.AST]:
    return [n for n in module.mentions(word) if isinstance(n, ast.Attribute | ast.Subscript)]


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)


def _is_own_store(store: ast.AST) -> bool:
    return isinstance(store, ast.Attribute) and calls.is_self(store.value)


def _in_record(node: ast.AST, word: str, class_: ast.ClassDef | None = None) -> ast.expr | None:
    """The value of a field in a dictionary, a `Namespace(...)` or a call of a data class."""
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return next((value for key, value in pairs if word_of(key) == word), None)
    if isinstance(node, ast.Call) and (class_ or calls.makes_record(node)):
        return next((each.value for each in node.keywords if each.arg == word), None)
    return None


def _declared_fields(module: Module, word: str) -> Iterator[Definition]:
    for node in module.mentions(word):
        if isinstance(node, ast.Name) and isinstance(scope_of(node).node, ast.ClassDef):
            value = assigned_value(node) if isinstance(node.ctx, ast.Store) else None
        else:
            value = _in_record(parent(node), word)
        if value:
            yield Definition(Kind.DEFAULT, value, value)
