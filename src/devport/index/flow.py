"""Where a value goes: the converse of `definitions`."""

import ast
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from typing import TypeGuard

from devport.index.distance import nearest_first
from devport.index.symbols import Symbols
from devport.semantic import calls, heuristics
from devport.semantic.bindings import MAX_BINDINGS, assigned_targets
from devport.semantic.definitions import Definition
from devport.semantic.names import call_of, call_taking, called_word, text_of
from devport.semantic.options import option_of
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    class_of,
    function_of,
    inner_scope,
    last_identifier,
    module_of,
    parameters,
    parent,
    scope_of,
    start_of,
    statement_of,
)

CONTAINERS = ast.List | ast.Tuple | ast.Dict | ast.ListComp
MAX_STEPS = 2000
MAX_READS = 500


class Flow:
    """This follows a value forwards, to the expressions that can evaluate to it."""

    def __init__(
        self, symbols: Symbols, definitions: Callable[[ast.AST], list[Definition]]
    ) -> None:
        self._symbols = symbols
        self._project = symbols.project
        self._definitions = definitions
        self.truncations = 0  # how often a trail was given up

    def aliases(
        self,
        start: ast.expr,
        runs: Callable[[ast.AST], bool],
        carry: Callable[[ast.expr], Iterable[ast.expr]] = lambda _: (),
    ) -> Iterator[ast.expr]:
        """Every expression that can evaluate to the value of `start`, beginning with itself.

        `carry` adds the steps that keep what matters of this kind of value, such as `str(x)`.
        """
        seen: set[ast.expr] = set()
        pending = [iter([start])]
        while pending:
            if len(seen) > MAX_STEPS:
                self.truncations += 1
                return
            node = next(pending[-1], None)
            if node is None:
                pending.pop()
            elif node not in seen and runs(node):
                seen.add(node)
                yield node
                pending += [self.successors(node), iter(carry(node))]

    def successors(self, value: ast.expr) -> Iterator[ast.expr]:
        """One step on."""
        holder = parent(value)
        for target in assigned_targets(value):
            yield from self.reads_of(target, value)
        match holder:
            case ast.IfExp() if value is not holder.test:
                yield holder
            case ast.BoolOp() if isinstance(holder.op, ast.Or) or value is holder.values[-1]:
                yield holder
            case ast.NamedExpr():
                yield holder
            case ast.Return() if isinstance(function := function_of(holder), Function):
                yield from self._results_of(function)
            case ast.Tuple(elts=parts) if isinstance(parent(holder), ast.Return):
                yield from self._unpacked(holder, parts.index(value))
            case ast.Dict() if value in holder.values:
                key = text_of(holder.keys[holder.values.index(value)])
                yield from self._field_reads(key, value)
            case ast.arguments() if parameter := calls.parameter_defaulting_to(value):
                yield from self._parameter_reads(parameter)
            case _ if taken := calls.deferred_call_taking(value) or call_taking(value):
                yield from self._through_call(value, *taken)

    def _unpacked(self, returned: ast.Tuple, position: int) -> Iterator[ast.expr]:
        """Through `return a, b` and `a, b = function()`."""
        results = self.successors(returned)
        for targets in (target for result in results for target in assigned_targets(result)):
            if isinstance(targets, ast.Tuple) and len(targets.elts) == len(returned.elts):
                yield from self.reads_of(targets.elts[position], returned.elts[position])

    def _through_call(self, value: ast.expr, call: ast.Call, slot: int | str) -> Iterator[ast.expr]:
        if (option := option_of(call)) and option.default is value:
            if isinstance(command := parent(call), Function):
                for parameter in parameters(command):
                    if parameter.arg == option.name:
                        yield from self._parameter_reads(parameter)
            yield from self._field_reads(option.name, value)
        elif calls.fallback_of(call) is value:
            yield call
        elif isinstance(slot, str) and calls.makes_record(call):
            yield from self._field_reads(slot, value)
        elif not self._symbols.is_external(call.func):
            callees = self._symbols.callees(call)
            for function in callees:
                if receiver := calls.receiving(function, call, slot):
                    yield from self._parameter_reads(receiver)
            for class_ in [] if callees else self._symbols.declarations(call.func):
                fields = calls.fields_of(class_) if isinstance(class_, ast.ClassDef) else []
                word = slot if isinstance(slot, str) else "".join(fields[slot : slot + 1])
                yield from self._field_reads(word, value)

    def through_container(
        self, item: ast.expr, runs: Callable[[ast.AST], bool]
    ) -> Iterator[ast.expr]:
        """Where a value that is put into a list, a tuple or a dictionary is taken out again."""
        container = parent(item)
        items = getattr(container, "values", None) or getattr(container, "elts", None)
        members = items or [getattr(container, "elt", None)]
        if not isinstance(container, CONTAINERS) or item not in members:
            return
        position = items.index(item) if items and not isinstance(container, ast.Dict) else None
        for alias in self.aliases(container, runs):
            match holder := parent(alias):
                case ast.Subscript(value=inner, slice=key) if inner is alias:
                    is_other = isinstance(key, ast.Constant) and key.value != position
                    yield from [] if is_other and items else [holder]
                case ast.For(iter=inner) | ast.comprehension(iter=inner) if inner is alias:
                    if not isinstance(container, ast.Dict):
                        yield from self.reads_of(holder.target, None)
                case ast.Assign(targets=[ast.Tuple(elts=parts)]) if position is not None:
                    for part in parts[position : position + 1]:
                        yield from self.reads_of(part, None)
                case ast.Starred() if position is not None and (taken := call_taking(holder)):
                    yield from self._through_call(item, taken[0], int(taken[1]) + position)

    def reads_of(self, target: ast.AST, value: ast.expr | None) -> Iterator[ast.expr]:
        """The reads that see this binding of `target`."""
        if not isinstance(target, ast.Name):
            yield from self._field_reads(last_identifier(target), value, target)
            if origin := self._symbols.global_named_by(target):
                inside = filter(_is_load, origin[0].mentions(origin[1]))
                yield from (read for read in inside if self._sees(read, target, value))
            return
        module, scope = module_of(target), scope_of(target).owner(target.id)
        nearby = module.mentions(target.id, scope.node if scope else None)
        later = bisect_left(
            nearby, start_of(statement_of(target)), key=lambda node: start_of(statement_of(node))
        )
        bindings = scope.bindings.get(target.id, []) if scope else []
        self.truncations += len(nearby) > MAX_READS or len(bindings) > MAX_BINDINGS
        in_order = (
            nearby[(later + step) % len(nearby)] for step in range(min(len(nearby), MAX_READS))
        )
        local = (node for node in in_order if isinstance(node, ast.Name) and _is_load(node))
        yield from (read for read in local if self._sees(read, target, value))
        if scope and isinstance(scope.node, ast.ClassDef):
            yield from self._field_reads(target.id, value)
        elif scope is module.scope and target.id != "__all__":  # each module has its own
            others = self._symbols.users_of_global(module.path, target.id)
            for other in self._closest(others, module):
                names = [target.id, *_aliases(other, target.id)]
                reads = (node for name in names for node in other.mentions(name) if _is_load(node))
                yield from (read for read in reads if self._sees(read, target, value))

    def _parameter_reads(self, parameter: ast.arg) -> Iterator[ast.expr]:
        function = calls.function_having(parameter)
        scope = inner_scope(function)
        is_rebound = len(scope.bindings[parameter.arg]) > 1
        for node in module_of(parameter).mentions(parameter.arg, function):
            is_own = isinstance(node, ast.Name) and scope_of(node).owner(node.id) is scope
            if is_own and _is_load(node) and not (is_rebound and self._is_overwritten(node)):
                yield node

    def _is_overwritten(self, read: ast.AST) -> bool:
        found = self._definitions(read)
        return bool(found) and all(isinstance(definition.site, ast.Name) for definition in found)

    def _field_reads(
        self, word: str, value: ast.expr | None, site: ast.AST | None = None
    ) -> Iterator[ast.expr]:
        origin = site or value
        if not word or origin is None:
            return
        own = module_of(origin)
        paths, are_settings = self._readers(word, origin)
        for module in self._closest({own.path, *paths}, own):
            for node in module.mentions(word):
                read = parent(node) if isinstance(node, ast.Constant) else node
                field = calls.field_read(read) if _is_load(read) or called_word(read) else None
                if not field or not isinstance(read, ast.expr):
                    continue
                is_any = module is own or not are_settings
                may_match = is_any or heuristics.is_settings(last_identifier(field[0]))
                if may_match and self._sees(read, site, value):
                    yield read

    def _readers(self, word: str, origin: ast.AST) -> tuple[list[str], bool]:
        """The files that may read a field, and whether only from settings, as it is common."""
        program = self._project.program_of(module_of(origin).path)
        paths = program.mentioning(word, role=Role.READ)
        if self._project.can_search(paths, module_of(origin).path):
            return paths, False
        self.truncations += 1
        is_own = isinstance(origin, ast.Name) or calls.is_self(getattr(origin, "value", origin))
        owner = class_of(origin) if is_own else None
        if owner is None or heuristics.is_settings(owner.name):
            return program.mentioning(word, role=Role.SETTING), True
        family = {module_of(class_).path for class_ in self._symbols.mro(owner)}
        family.update(self._symbols.files_naming(owner))
        family.update(self._symbols.possible_users(module_of(owner).path, owner.name))
        return [path for path in paths if path in family], False

    def _results_of(self, function: Function) -> Iterator[ast.expr]:
        is_property = calls.is_decorated(function, "property", "cached_property")
        paths = self._symbols.files_naming(function)
        if self._symbols.is_common(function):
            self.truncations += 1
            paths = nearest_first(paths, paths[0])[: self._project.search_limit(paths[0])]
        for module in self._closest(paths, module_of(function)):
            for reference in self._symbols.references_in(module, function):
                if result := reference if is_property else call_of(reference):
                    yield result

    def _sees(self, read: ast.AST, site: ast.AST | None, value: ast.expr | None) -> bool:
        found = self._definitions(read)
        return any(
            definition.site is site or (value and definition.value is value) for definition in found
        )

    def _closest(self, paths: Iterable[str], origin: Module) -> Iterator[Module]:
        ordered, opened = nearest_first(sorted(paths), origin.path), 0
        for module in self._project.modules(ordered):
            opened += 1
            yield module
        self.truncations += opened < len(ordered)


def _is_load(node: ast.AST) -> TypeGuard[ast.expr]:
    return isinstance(getattr(node, "ctx", None), ast.Load)


def _aliases(module: Module, word: str) -> list[str]:
    imports = (node for node in module.mentions(word) if isinstance(node, ast.alias))
    return [alias.asname for alias in imports if alias.asname]
