"""The lambdas, functions and classes that are pickled as part of a value."""

import ast
from collections.abc import Iterator

from devport.index.fields import is_named_like_settings
from devport.semantic import calls
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import is_under_main
from devport.semantic.definitions import Definition, Kind
from devport.semantic.names import argument, call_of, call_taking, called_word, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Declaration,
    Function,
    dotted,
    function_of,
    inner_scope,
    last_identifier,
    module_of,
    parent,
    scope_of,
    start_of,
    walk,
)
from devport_codemods.analysis.heuristics import is_work_for_workers
from devport_codemods.analysis.syntax import (
    arguments_of,
    entries_of,
    find,
    is_stored,
    lookup,
    of_type,
)
from devport_codemods.analysis.workers.launches import Launches
from devport_codemods.data.processes import KEEPING
from devport_codemods.data.torch_api import called

Code = ast.Lambda | Declaration
MAX_STEPS = 600
OWN_PICKLING = ("__getstate__", "__reduce__", "__reduce_ex__")


def code_in(values: list[ast.expr], launches: Launches) -> list[Code]:
    return [part for part in parts_of(values, launches, MAX_STEPS) if isinstance(part, Code)]


def parts_of(values: list[ast.expr], launches: Launches, limit: int) -> list[ast.AST]:
    """All that they are made of, or else at least `limit` parts."""
    return _Search(launches).run(values, limit)


def is_importable(code: Code) -> bool:
    """Whether a spawned worker finds it by its name."""
    return not isinstance(code, ast.Lambda) and not function_of(code) and not is_under_main(code)


def qualname_of(code: Code) -> str:
    """Its `__qualname__`, but for comprehensions, which are part of it only before Python 3.12."""
    name, scope = getattr(code, "name", "<lambda>"), scope_of(code)
    while scope.outer:
        if isinstance(scope.node, ast.ClassDef):
            name = f"{scope.node.name}.{name}"
        elif isinstance(scope.node, Function | ast.Lambda):
            name = f"{getattr(scope.node, 'name', '<lambda>')}.<locals>.{name}"
        scope = scope.outer
    return name


class _Search:
    """This goes from a value to what it is made of, for a limited number of steps."""

    def __init__(self, launches: Launches) -> None:
        self._symbols = launches.symbols
        self._reaching = launches.reaching
        self._seen: set[ast.AST] = set()

    def run(self, values: list[ast.expr], limit: int) -> list[ast.AST]:
        trail: list[ast.AST] = list(values)
        self._seen.update(values)
        for node in trail:
            for part in self._parts(node) if len(trail) < limit else ():
                if part and part not in self._seen:
                    self._seen.add(part)
                    trail.append(part)
        return trail

    def _parts(self, node: ast.AST) -> Iterator[ast.AST | None]:
        match node:
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                yield from items
            case ast.Dict(values=items) | ast.BoolOp(values=items):
                yield from items
            case ast.ListComp(elt=item) | ast.DictComp(value=item) | ast.Starred(value=item):
                yield item
            case ast.IfExp(body=one, orelse=other) | ast.BinOp(left=one, op=ast.Add(), right=other):
                yield from (one, other)
            case ast.Subscript():
                yield from self._items(node)
            case ast.Call():
                yield from self._in_result(node)
            case ast.Attribute(value=holder, attr=word):
                classes = self._reaching.classes_of(holder)
                lines = map(self._symbols.mro, classes)
                members = (member for line in lines for member in self._symbols.member(line, word))
                if methods := [m for m in members if _is_bound_when_read(m)]:
                    yield from (*methods, holder)
                elif calls.is_self(holder):
                    yield from (*self._values(node), *_added_to(node))
                elif classes or self._symbols.global_named_by(node) or is_work_for_workers(word):
                    yield from self._values(node)
            case ast.Name():
                yield from self._values(node)
                yield from _added_to(node)

    def _items(self, read: ast.Subscript) -> Iterator[ast.AST | None]:
        key = text_of(read.slice)
        for root in self._reaching.roots(read.value):
            if isinstance(root, ast.Dict):
                pairs = entries_of(root)
                yield from (value for name, value in pairs if not key or text_of(name) == key)
            elif isinstance(root, ast.DictComp | ast.ListComp):
                yield root
            elif key and calls.makes_record(root):
                yield argument(root, key)
        if not key or is_work_for_workers(key) or not is_named_like_settings(read.value):
            yield from (step.value for step in self._reaching.definitions(read))
            return
        # Every table of settings may have such a key, so only the stores are looked at.
        project = self._symbols.project
        paths = project.program_of(module_of(read).path).mentioning(key, role=Role.STORED)
        for module in project.modules(
            paths if project.can_search(paths, module_of(read).path) else []
        ):
            yield from map(assigned_value, filter(is_stored, module.mentions(key)))

    def _values(self, read: ast.Name | ast.Attribute) -> Iterator[ast.AST | None]:
        for definition in filter(self._is_for_this_object, self._reaching.definitions(read)):
            site, value = definition.site, definition.value
            if isinstance(site, Declaration):
                yield site
                if calls.is_method(site) and isinstance(read, ast.Attribute):
                    yield read.value
            elif isinstance(parent(site), ast.AugAssign):
                yield from map(assigned_value, lookup(site))
            elif value is None and isinstance(parent(site), ast.Tuple):
                whole = assigned_value(parent(site))
                yield whole if called_word(whole) == "random_split" else None
            else:
                yield value
        if isinstance(read, ast.Name) and not lookup(read):
            yield from self._symbols.declarations(read)

    def _is_for_this_object(self, definition: Definition) -> bool:
        """Another object of the same class may be given a lambda, and stay in this process."""
        taken = call_taking(definition.site) if definition.kind is Kind.ARGUMENT else None
        if not taken or taken[0] in self._seen:
            return True
        classes = (c for c in self._symbols.declarations(taken[0].func) if type(c) is ast.ClassDef)
        return self._seen.isdisjoint(classes)

    def _in_result(self, call: ast.Call) -> Iterator[ast.AST | None]:
        found = self._symbols.declarations(call.func)
        classes = list(of_type(ast.ClassDef, found))
        for class_ in classes:
            yield class_
            yield from self._in_instance(class_, call)
        if KEEPING.fullmatch(called(call)):
            yield from arguments_of(call)
        elif not classes:
            yield from (definition.value for definition in self._reaching.definitions(call))

    def _in_instance(self, class_: ast.ClassDef, call: ast.Call) -> Iterator[ast.AST | None]:
        line = self._symbols.mro(class_)
        if any(self._symbols.member(line, word) for word in OWN_PICKLING):
            return
        methods = [m for base in line for m in walk(base) if calls.is_method(m)]
        builders = [function for function in methods if last_identifier(function) == "__init__"]
        if not builders:
            yield from arguments_of(call)
        for method in _with_those_called(builders, methods):
            for name, stores in inner_scope(method).bindings.items():
                if name.startswith("self."):
                    yield from map(assigned_value, stores)
            for chained in find(ast.Call, method):
                if called_word(chained) == "__init__" and not self._symbols.callees(chained, False):
                    yield from arguments_of(chained)


def _is_bound_when_read(member: ast.AST) -> bool:
    return isinstance(member, Function) and not member.decorator_list


def _with_those_called(builders: list[ast.AST], methods: list[ast.AST]) -> list[ast.AST]:
    """What another method stores may be stored only in the worker."""
    found = list(builders)
    for method in found:
        words = set(map(called_word, walk(method)))
        found += [m for m in methods if last_identifier(m) in words and m not in found]
    return found


def _added_to(read: ast.Name | ast.Attribute) -> Iterator[ast.AST | None]:
    """By `steps.append(...)`, `steps += [...]` and `dataset.transform = ...` in the same scope."""
    name = dotted(read)
    for other in module_of(read).mentions(last_identifier(read)) if name else ():
        if dotted(other) != name or scope_of(other) is not scope_of(read):
            continue
        holder = parent(other)
        if isinstance(holder, ast.AugAssign) and start_of(other) < start_of(read):
            yield holder.value
        elif isinstance(holder, ast.Attribute) and not calls.is_self(other):
            if isinstance(holder.ctx, ast.Store):
                yield assigned_value(holder)
            elif holder.attr in ("append", "extend", "insert") and (call := call_of(holder)):
                yield from call.args
