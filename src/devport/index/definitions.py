"""Where the value of a name, a parameter, a field or a call may have been given."""

import ast
from collections.abc import Iterator

from devport.index.fields import Fields, in_record, is_named_like_settings
from devport.index.project import Project, lasting
from devport.index.solver import Query, Solver
from devport.index.symbols import MAX_HOPS, Symbols, are_whole, origin_of
from devport.semantic import calls
from devport.semantic.bindings import Oracle, assigned_value, is_borrowed, reaching
from devport.semantic.definitions import Definition, Kind, Topic, returns_of
from devport.semantic.heuristics import may_choose_device
from devport.semantic.names import called_word, has_unpacking, imported_name, qualified
from devport.semantic.options import decorating_option
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    Scope,
    class_of,
    dotted,
    last_identifier,
    module_of,
    parent,
    scope_of,
    start_of,
    statement_of,
)
from devport.syntax.words import words_in

MAX_ROOTS = 48


class ReachingDefinitions:
    """This finds the definitions that can reach a read, in any file of the project."""

    def __init__(self, symbols: Symbols, topic: Topic, oracle: Oracle, solver: Solver) -> None:
        self.symbols = symbols
        self.project = symbols.project
        self._topic = topic
        self._oracle = oracle
        self._fields = Fields(symbols, topic, oracle)
        self._definitions = Query[ast.AST, list[Definition] | None](
            solver, lambda read: list(dict.fromkeys(self._find(read))), None, first_guess=[]
        )

    def definitions(self, read: ast.AST) -> list[Definition]:
        """One step back from a read. None at all means that the value comes from outside."""
        found = self._definitions(read)
        return [Definition(Kind.ARGUMENT, read, None)] if found is None else found

    def roots(self, node: ast.AST) -> list[ast.AST]:
        """All steps back: the expressions that made the value, or where its trail ends."""
        trail, ends = [node], []
        for current in trail:
            if len(trail) > MAX_ROOTS:
                steps: list[ast.AST] = []
            elif isinstance(current, ast.IfExp):
                steps = [current.body, current.orelse]
            else:
                steps = [step.value or step.site for step in self.definitions(current)]
            trail += [step for step in steps if step not in trail]
            if not steps:
                ends.append(current)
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
        return [class_ for class_ in found if isinstance(class_, ast.ClassDef)]

    def is_settings(self, holder: ast.AST) -> bool:
        if is_named_like_settings(holder):
            return True
        return any(called_word(root).startswith("parse_") for root in self.roots(holder))

    def _clue_for(self, word: str) -> str:
        return "" if self._topic.covers(word) else self._topic.clue

    def _find(self, read: ast.AST) -> Iterator[Definition]:
        if isinstance(read, ast.Name) and isinstance(read.ctx, ast.Load):
            yield from self._of_name(read)
        elif isinstance(read, ast.alias):
            yield from self._of_import(read)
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
            outer, _ = reaching(read.id, scope.outer, None, self._oracle)
            yield from self._of_bindings(outer, scope.outer)
        yield from self._of_bindings(bindings, scope)
        if scope.outer is None and not is_in_step:
            yield from self._set_by_importers(scope.module, read.id)

    def _of_import(self, node: ast.AST) -> Iterator[Definition]:
        if not self._may_matter(node):
            return
        if origin := self.symbols.global_named_by(node):
            module, word = origin
            bindings, _ = reaching(word, module.scope, None, self._oracle)
            others = [binding for binding in bindings if binding is not node]
            yield from self._of_bindings(others, module.scope)
            yield from self._set_by_importers(module, word)

    def _set_by_importers(self, module: Module, word: str) -> Iterator[Definition]:
        """As by `settings.use_cuda = True`."""
        if not self._topic.covers(word):
            return
        storing = self.project.loaders_of(module.path).mentioning(word, role=Role.STORED)
        users = {module.path, *self.symbols.users_of_global(module.path, word)} if storing else ()
        for other in self.project.modules(path for path in storing if path in users):
            for node in other.mentions(word):
                is_store = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                if is_store and self.symbols.global_named_by(node) == (module, word):
                    yield Definition(Kind.STORE, node, assigned_value(node))

    def _may_matter(self, node: ast.AST) -> bool:
        """Whether an imported name, or the code that defines it, is about the topic."""
        name = imported_name(node) if isinstance(node, ast.alias) else qualified(node)
        origin = self.symbols.origin_of(name, module_of(node))
        if origin is None or self._topic.covers(last_identifier(node)):
            return True
        return _is_given_a_hint(self.project, *origin, MAX_HOPS)

    def _of_bindings(self, bindings: list[ast.AST], scope: Scope) -> Iterator[Definition]:
        for binding in bindings:
            if isinstance(binding, ast.arg):
                yield from self._of_parameter(binding)
            elif isinstance(binding, ast.alias):
                yield from self.definitions(binding)
            else:
                kind = Kind.STORE if is_borrowed(binding, scope) else Kind.ASSIGNMENT
                values = self._unpacked(binding) or [assigned_value(binding)]
                yield from (Definition(kind, binding, value) for value in values)

    def _unpacked(self, binding: ast.AST) -> list[ast.expr | None]:
        """What `a, b = function()` binds, if each `return` writes out as many values."""
        targets = parent(binding)
        call = assigned_value(targets) if isinstance(targets, ast.Tuple) else None
        if not isinstance(call, ast.Call) or not self._topic.covers(last_identifier(binding)):
            return []
        results = [getattr(found.value, "elts", []) for found in self.definitions(call)]
        is_whole = all(len(result) == len(targets.elts) for result in results)
        return [result[targets.elts.index(binding)] for result in results] if is_whole else []

    def _of_parameter(self, parameter: ast.arg) -> Iterator[Definition]:
        function, is_complete = calls.function_having(parameter), False
        if isinstance(function, Function) and parameter.arg not in ("self", "cls"):
            option = decorating_option(function, parameter.arg)
            if option and option.default:
                yield Definition(Kind.OPTION, option.call, option.default)
                return
            callers, is_complete = self._callers(function, parameter.arg)
            passed = [calls.passed_to(parameter, call) for call in callers]
            yield from (Definition(Kind.ARGUMENT, value, value) for value in passed if value)
            if is_complete and all(passed):
                return
        if default := calls.default_of(parameter):
            yield Definition(Kind.DEFAULT, default, default)
        elif not is_complete and not self._topic.covers(parameter.arg):
            yield Definition(Kind.ARGUMENT, parameter, None)

    def _callers(self, function: Function, word: str) -> tuple[list[ast.Call], bool]:
        """The calls that can be seen, and whether there are some, and no other."""
        own, *others = paths = self.symbols.files_naming(function)
        if self.symbols.is_common(function):
            others = []
        modules = list(self.project.modules([own, *self._passing(function, word, others)]))
        found = [
            self.symbols.calls_through(reference)
            for module in modules
            for reference in self.symbols.references_in(module, function)
        ]
        callers = [call for group in found for call in group]
        are_all = are_whole(modules, paths) and all(found)
        return callers, are_all and bool(callers) and not any(map(has_unpacking, callers))

    def _passing(self, function: Function, word: str, paths: list[str]) -> list[str]:
        """The files whose calls may give the parameter anything about the topic."""
        name = self.symbols.invoked_as(function).name
        is_hint = may_choose_device(name) or (self._topic.covers(word) and may_choose_device(word))
        if not paths or is_hint or not self._topic.needs_hint:
            return paths
        program = self.project.program_of(module_of(function).path)
        hinted = set(program.mentioning(name, role=Role.HINTED | Role.HINTED_BY_VARIABLE))
        return [path for path in paths if path in hinted]

    def _of_call(self, call: ast.Call) -> Iterator[Definition]:
        word = called_word(call)
        if not self._may_matter(call.func):
            return
        is_foreign = "." in qualified(call.func) and not self._topic.covers(word)
        if is_foreign and not self.symbols.global_named_by(call.func, self._clue_for(word)):
            return
        for function in self.symbols.callees(call, guess=self._topic.covers(word)):
            if function.name != "__init__":
                yield from returns_of(function)
        if isinstance(call.func, ast.Name):
            for definition in self.definitions(call.func):
                if isinstance(definition.value, ast.Lambda):
                    yield Definition(Kind.RETURN, definition.value.body, definition.value.body)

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
        is_own, is_intrinsic = calls.is_self(holder), word in self._topic.intrinsic
        is_about_topic = self._topic.covers(word) and not is_intrinsic
        if not (is_own or is_about_topic or self._fields.may_be_known(read, holder, word)):
            return
        found = list(self._in_known_holder(holder, word))
        is_distinctive = not is_intrinsic and isinstance(read, ast.Attribute)
        if is_distinctive or (not is_own and self.is_settings(holder)):
            if not found:
                found += self._fields.by_name(read, holder, word, self.is_settings(holder))
            elif self._topic.covers(word):
                found += self._fields.stores(module_of(read), word, from_outside=True)
        yield from (definition for definition in found if not _is_later(definition, read))

    def _in_known_holder(self, holder: ast.expr, word: str) -> Iterator[Definition]:
        for class_ in self.classes_of(holder):
            yield from (found := list(self._fields.in_classes(self.symbols.mro(class_), word)))
            if calls.is_self(holder) and (self._topic.covers(word) or not found):
                yield from self._in_subclasses(class_, word)
        for root in [] if calls.is_self(holder) else self.roots(holder):
            yield from in_record(root, word)

    def _in_subclasses(self, base: ast.ClassDef, word: str) -> Iterator[Definition]:
        """It starts from the subclasses or from the stores, whichever are in fewer files."""
        paths = self._fields.files_storing(module_of(base), word)
        if paths and len(paths) >= len(self.symbols.files_extending(base)):
            classes = self.symbols.subclasses(base)
        else:
            modules = self.project.modules(paths)
            nodes = (node for module in modules for node in module.mentions(word))
            owners = filter(None, dict.fromkeys(map(class_of, nodes)))
            classes = [owner for owner in owners if base in self.symbols.mro(owner)[1:]]
        return self._fields.in_classes(classes, word)


@lasting
def _is_given_a_hint(project: Project, path: str, word: str, hops: int) -> bool:
    summary = project.summary(path)
    has_hints = any(map(may_choose_device, summary.words))
    role = Role.ASSIGNED | Role.FUNCTION if has_hints else Role.ALIAS
    modules = project.modules([path] if summary.has(word, role) else [])
    found = [binding for module in modules for binding in module.scope.bindings.get(word, [])]
    statements = (statement_of(node) for node in found if isinstance(node, ast.Name | Function))
    hints = {name.rpartition(".")[2] for name in summary.imports if may_choose_device(name)}
    if any(may_choose_device(used) or used in hints for used in words_in(*statements)):
        return True
    values = [value for value in map(assigned_value, found) if value and dotted(value)]
    names = [name for name in summary.imports if name.endswith(f".{word}")]
    origins = [origin_of(project, name, path) for name in (*names, *map(qualified, values))]
    origins += [(path, value.id) for value in values if isinstance(value, ast.Name)]
    are_given = (_is_given_a_hint(project, *origin, hops - 1) for origin in origins if origin)
    return hops > 0 and any(are_given)


def _statement_scope(scope: Scope) -> Scope:
    """A comprehension runs at once, in step with the statement that holds it."""
    while scope.outer and not isinstance(scope.node, ast.stmt | ast.Lambda):
        scope = scope.outer
    return scope


def _is_later(definition: Definition, read: ast.AST) -> bool:
    """A store in the reader's own function counts only if `reaching` finds it."""
    site = definition.site
    is_beside = definition.kind is Kind.STORE and scope_of(site) is scope_of(read)
    return is_beside and (bool(dotted(site)) or start_of(site)[0] >= start_of(read)[0])
