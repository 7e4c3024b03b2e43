"""What an expression is. Inference answers what it can prove, and a run what it saw."""

import ast
from collections.abc import Iterable, Mapping
from enum import IntEnum
from itertools import product

from devport.context import Context
from devport.evidence import Description
from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.calls import default_of, function_having, is_generator, is_self, passed_to
from devport.semantic.heuristics import is_settings
from devport.semantic.names import (
    argument,
    call_taking,
    has_unpacking,
    qualified,
)
from devport.semantic.options import Option
from devport.syntax.tree import (
    Function,
    Module,
    class_of,
    function_of,
    inner_scope,
    last_identifier,
    module_of,
    parent,
)
from devport_codemods.analysis.types import library, operations, sources, uses
from devport_codemods.analysis.types.types import (
    ANYTHING,
    ARRAY,
    DICT,
    FLOAT,
    INTEGER,
    ITERATOR,
    LIST,
    NONE,
    NUMBER,
    OBJECT,
    SET,
    SLICE,
    TENSOR,
    TEXT,
    TUPLE,
    UNKNOWN,
    Trait,
    Type,
    Types,
    observed,
    one,
)
from devport_codemods.data import operations as facts

MAX_STEPS = 600
MAX_DEPTH = 120
MAX_ALTERNATIVES = 12
MAX_TURNS = 4
LIBRARIES = frozenset({"torch", "numpy", "torchvision"})
LITERALS = {
    bool: Type(NUMBER, "bool", 0),
    int: INTEGER,
    float: FLOAT,
    str: Type(TEXT),
    type(None): Type(NONE),
}


class SearchDepth(IntEnum):
    """A query is followed this far. Each step costs some ten times the last."""

    FILE = 0
    CALLEES = 1
    CALLERS = 2


class Inference:
    """This infers the types of expressions, and prefers what a run saw."""

    def __init__(self, context: Context) -> None:
        self.symbols = Symbols(context.project, LIBRARIES)
        failures = context.evidence.failures.values()
        self._seen = {node: seen for failure in failures for node, seen in failure.values.items()}
        self._known: dict[tuple[ast.expr, SearchDepth], Types] = {}

    def of(self, node: ast.expr, reach: SearchDepth = SearchDepth.CALLERS) -> Types:
        if (node, reach) not in self._known:
            self._known[node, reach] = TypeQuery(self.symbols, self._seen, reach).of(node)
        return self._known[node, reach] or ANYTHING

    def from_text(self, node: ast.expr) -> Types:
        """Whatever a run saw, all that can reach this expression."""
        return (TypeQuery(self.symbols, {}).of(node) or ANYTHING) if self._seen else self.of(node)

    def is_tensor(self, node: ast.expr) -> bool:
        return all(type_.is_tensor for type_ in self.from_text(node))

    def may_run_own_code(self, call: ast.Call) -> bool:
        """Whether the callee may be the project's, though a library has one of that name."""
        callee = call.func
        if qualified(callee) or not isinstance(callee, ast.Attribute):
            is_declared = bool(self.symbols.declarations(callee))
            return is_declared or any(map(_is_own_object, self.from_text(callee)))
        if any(map(_is_own_object, self.from_text(callee))):
            return True
        if not _is_defined(callee.attr, callee, self.symbols):
            return False
        receivers = self.from_text(callee.value)
        return any(not receiver.kind or _is_own_object(receiver) for receiver in receivers)


class TypeQuery:
    """A query has its own cache, so that no answer depends on what was asked before."""

    def __init__(
        self,
        symbols: Symbols,
        seen: Mapping[ast.AST, Description],
        reach: SearchDepth = SearchDepth.CALLERS,
    ) -> None:
        self._reach = reach
        self._symbols = symbols
        self._seen = seen
        self._steps = self._depth = 0
        self._bound: dict[tuple[ast.AST, ast.Call | None], Types] = {}
        self._open: dict[tuple[ast.AST, ast.Call | None], bool] = {}  # whether it was asked again
        self._entered: dict[ast.AST | None, ast.Call] = {}

    def of(self, node: ast.expr) -> Types:
        if node in self._seen:
            return one(observed(self._seen[node]))
        self._steps += 1
        if self._steps > MAX_STEPS or self._depth > MAX_DEPTH:
            return ANYTHING
        self._depth += 1
        found = self._expression(node)
        self._depth -= 1
        return found if len(found) <= MAX_ALTERNATIVES else ANYTHING

    def _any_of(self, nodes: Iterable[ast.expr]) -> Types:
        return frozenset().union(*map(self.of, nodes))

    def _expression(self, node: ast.expr) -> Types:
        match node:
            case ast.Constant(value=value):
                return one(LITERALS.get(type(value), UNKNOWN))
            case ast.Name():
                return self._variable(node)
            case ast.Attribute(attr="shape") if not is_self(node.value):
                return one(operations.SHAPE)
            case ast.Call(func=ast.Attribute(attr="size"), args=[]) if not self._is_own(
                "size", node
            ):
                return one(operations.SHAPE)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call():
                return self._call(node)
            case ast.Subscript(value=value, slice=index):
                return _union(operations.indexed(type_, index, self.of) for type_ in self.of(value))
            case ast.BinOp(left=left, right=right):
                return self._arithmetic(node, left, right)
            case ast.Compare(
                left=left,
                ops=[ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()],
                comparators=[right],
            ):
                pairs = product(self.of(left), self.of(right))
                return one(*(operations.compared(*pair) for pair in pairs))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return one(*(_signed(type_).gaining(Trait.SIGNED) for type_ in self.of(operand)))
            case ast.UnaryOp(op=ast.Invert(), operand=operand):
                inverted = (_signed(type_).gaining(Trait.INVERTED) for type_ in self.of(operand))
                return one(*(type_._replace(origin=node) for type_ in inverted))
            case ast.IfExp(body=body, orelse=other):
                return self._any_of([body, other])
            case ast.BoolOp(values=values):
                return self._any_of(values)
        return one(self._container(node))

    def _is_own(self, word: str, beside: ast.AST) -> bool:
        return _is_defined(word, beside, self._symbols)

    def _container(self, node: ast.expr) -> Type:
        match node:
            case ast.Tuple(elts=parts) if not any(isinstance(part, ast.Starred) for part in parts):
                return Type(TUPLE, items=tuple(map(self.of, parts)))
            case ast.List(elts=parts):
                return Type(LIST, items=(self._any_of(parts),))
            case ast.ListComp(elt=part):
                return Type(LIST, items=(self.of(part),))
            case ast.GeneratorExp(elt=part):
                return Type(ITERATOR, name="generator", items=(self.of(part),), origin=node)
            case ast.Set() | ast.SetComp():
                return Type(SET)
            case ast.Dict() | ast.DictComp():
                return Type(DICT)
            case ast.Slice():
                return Type(SLICE)
        return Type(origin=node)

    def _arithmetic(
        self, node: ast.BinOp | ast.AugAssign, left: ast.expr, right: ast.expr
    ) -> Types:
        return one(*(self._binary(node, *pair) for pair in product(self.of(left), self.of(right))))

    def _binary(self, node: ast.BinOp | ast.AugAssign, left: Type, right: Type) -> Type:
        result = operations.binary(type(node.op).__name__, left, right)
        if any(side.is_float and not side.has(Trait.QUOTIENT) for side in (left, right)):
            return result.keeping(~Trait.QUOTIENT)
        if isinstance(node.op, ast.Div) and not (left.is_float or right.is_float):
            return result._replace(origin=node).gaining(Trait.QUOTIENT)
        return result

    def _variable(self, node: ast.Name) -> Types:
        bindings, _ = bindings_of(node)
        if not bindings or isinstance(bindings[0], ast.alias):
            return self._global(node)
        return _union(map(self._binding, bindings))

    def _global(self, node: ast.expr) -> Types:
        origin = self._reach > SearchDepth.FILE and self._symbols.global_named_by(node)
        if not origin:
            return one(Type(origin=node))
        return _union(map(self._binding, origin[0].scope.bindings[origin[1]]))

    def _binding(self, binding: ast.AST) -> Types:
        owner = function_having(binding) if isinstance(binding, ast.arg) else function_of(binding)
        key = binding, self._entered.get(owner)
        if key in self._open:
            self._open[key] = True
        if key in self._bound:
            return self._bound[key]
        # A loop may bring the value back changed, so repeat until nothing new comes.
        self._bound[key], settled = one(), len(self._bound) + 1
        for _ in range(MAX_TURNS):
            self._open[key] = False
            found = _after_changes(binding, self._refined(binding, self._bound_to(binding)))
            if not self._open.pop(key) or found <= self._bound[key]:
                break
            self._bound[key] |= found
            while len(self._bound) > settled:
                self._bound.popitem()
        else:
            found |= ANYTHING
        self._bound[key] |= found
        return self._bound[key]

    def _bound_to(self, binding: ast.AST) -> Types:
        if isinstance(binding, ast.arg):
            return self._parameter(binding)
        if not isinstance(binding, ast.expr):
            return ANYTHING
        if value := assigned_value(binding):
            return self.of(value)
        match parent(binding):
            case ast.AugAssign(value=value) as statement:
                return self._arithmetic(statement, binding, value)
            case ast.For(iter=iterable) | ast.comprehension(iter=iterable):
                return _union(map(operations.elements, self.of(iterable)))
            case ast.Tuple(elts=parts) | ast.List(elts=parts) as whole:
                is_counted = not any(isinstance(part, ast.Starred) for part in parts)
                return _union(
                    type_.items[parts.index(binding)]
                    if type_.kind == TUPLE and is_counted and len(type_.items) == len(parts)
                    else operations.elements(type_)
                    for type_ in self._bound_to(whole)
                )
        return ANYTHING

    def _refined(self, binding: ast.AST, types: Types) -> Types:
        """Add what the uses of a variable show: that it is a tensor, or what a list is given."""
        if not any(map(_may_be_refined, types)):
            return types
        reads = uses.reads_of(binding)
        is_loss = any(map(uses.is_loss, reads))
        proofs = filter(uses.is_used_as_tensor, reads)
        is_tensor = is_loss or any(not self._is_own(parent(read).attr, read) for read in proofs)

        def refine(type_: Type) -> Type:
            if type_.kind == LIST and type_.items:
                return type_._replace(items=(type_.items[0] | _union(map(self._added, reads)),))
            if is_tensor and not type_.kind:
                type_ = type_._replace(kind=TENSOR).keeping(~Trait.CAST)
            return type_.gaining(Trait.LOSS) if is_loss and type_.is_tensor else type_

        return one(*map(refine, types))

    def _added(self, to_list: ast.expr) -> Types:
        word, call = uses.method_called_on(to_list) or ("", None)
        if call and call.args and word in ("append", "insert", "extend"):
            given = self.of(call.args[-1])
            return _union(map(operations.elements, given)) if word == "extend" else given
        call, slot = call_taking(to_list) or (None, 0)
        if call and self._reach > SearchDepth.FILE and sources.fills(call, slot, self._symbols):
            return ANYTHING
        holder = parent(to_list)
        is_stored = isinstance(holder, ast.Subscript) and isinstance(holder.ctx, ast.Store)
        return self._bound_to(holder) if is_stored and holder.value is to_list else one()

    def _parameter(self, parameter: ast.arg) -> Types:
        function = function_having(parameter)
        if parameter.arg == "self" and (owner := class_of(function)):
            return one(self._instance(owner))
        signature = function.args
        if parameter is signature.vararg:
            return one(Type(TUPLE))
        if not isinstance(function, Function) or parameter is signature.kwarg:
            return ANYTHING
        if call := self._entered.pop(function, None):
            found = self._passed(parameter, call)
            self._entered[function] = call
            return found
        if self._reach < SearchDepth.CALLERS:
            return ANYTHING
        if calls := sources.calls_of(function, self._symbols):
            return _union(_told_apart(self._passed(parameter, caller), caller) for caller in calls)
        some = sources.calls_of_instances(function, parameter.arg, self._symbols)
        return ANYTHING.union(*(self._passed(parameter, caller) for caller in some))

    def _instance(self, class_: ast.ClassDef) -> Type:
        """It is named after its first base that is not the project's."""
        bases = self._symbols.bases(class_)
        foreign = (qualified(base) for base in bases if not self._symbols.declarations(base))
        return Type(OBJECT, name=next(foreign, ""), origin=class_)

    def _passed(self, parameter: ast.arg, call: ast.Call) -> Types:
        value = passed_to(parameter, call)
        value = value or (None if has_unpacking(call) else default_of(parameter))
        return self.of(value) if value else ANYTHING

    def _attribute(self, node: ast.Attribute) -> Types:
        if qualified(node):
            return self._global(node)
        bindings, is_sure = bindings_of(node)
        if is_sure:
            return _union(map(self._binding, bindings))
        if is_settings(last_identifier(node.value)) and self._reach is SearchDepth.CALLERS:
            program = self._symbols.project.program_of(module_of(node).path)
            options = sources.options_named(node.attr, program, self._symbols)
            given = _union(map(self._option, options)) or one(Type(origin=node))
            return given.union(*map(self._binding, bindings))
        return _union(self._field(holder, node) for holder in self.of(node.value))

    def _option(self, option: Option) -> Types:
        """A default is taken as it is, whatever the option's type."""
        kind = {"int": INTEGER, "float": FLOAT}.get(last_identifier(argument(option.call, "type")))
        default = self.of(option.default) if option.default and kind else one()
        numbers = (type_ for type_ in default if type_.kind == NUMBER)
        return one(kind or Type(origin=option.call), *numbers)

    def _field(self, holder: Type, node: ast.Attribute) -> Types:
        if holder.kind != OBJECT or not isinstance(holder.origin, ast.ClassDef):
            return library.attribute(holder, node.attr)
        found = [
            self._binding(store)
            if isinstance(getattr(store, "ctx", 0), ast.Store)
            else self.of(store)
            for store in sources.stores_of_field(holder.origin, node.attr, self._symbols)
            if isinstance(store, ast.expr)
        ]
        if not found:
            return one(Type(origin=node))
        return _union(found) | self._set_from_outside(node.attr, holder.origin, self._near(node))

    def _near(self, node: ast.expr) -> Iterable[Module]:
        """The files in which to look for other assignments to a field."""
        return [module_of(node)]

    def _set_from_outside(
        self, word: str, class_: ast.ClassDef | None, modules: Iterable[Module]
    ) -> Types:
        """What subclasses give to a field, and code that may hold an instance."""
        found = one()
        for store in sources.stores_named(word, modules):
            owner = class_of(store) if is_self(store.value) else None
            if owner is None or class_ in self._symbols.mro(owner)[1:]:
                found |= self._binding(store)
        return found

    def _call(self, call: ast.Call) -> Types:
        if (known := library.called(call, self.of)) is not None:
            return known
        if self._reach is SearchDepth.FILE and "." in qualified(call.func):
            return one(Type(origin=call))
        if declared := self._symbols.declarations(call.func):
            return _union(self._result(declaration, call) for declaration in declared)
        callee = call.func
        if isinstance(callee, ast.Attribute) and not qualified(callee):
            return _union(self._method(holder, callee, call) for holder in self.of(callee.value))
        return _union(self._applied(type_, call) for type_ in self.of(callee))

    def _method(self, holder: Type, callee: ast.Attribute, call: ast.Call) -> Types:
        if holder.kind == OBJECT and isinstance(holder.origin, ast.ClassDef):
            members = self._symbols.member(self._symbols.mro(holder.origin), callee.attr)
            if members and all(isinstance(member, Function) for member in members):
                return _union(self._result(member, call) for member in members)
            if callee.attr not in library.RETURN_THEIR_MODULE:
                return _union(self._applied(field, call) for field in self._field(holder, callee))
        found = library.method(holder, callee.attr, call, self.of)
        is_guess = not holder.kind and not holder.dtype and callee.attr not in facts.MOVES
        is_guess = is_guess and any(type_.kind or type_.dtype for type_ in found)
        if is_guess and self._is_own(callee.attr, call):
            return one(Type(origin=call))
        return found

    def _applied(self, callee: Type, call: ast.Call) -> Types:
        if callee.kind == OBJECT and isinstance(callee.origin, ast.ClassDef):
            mro = self._symbols.mro(callee.origin)
            found = self._symbols.member(mro, "__call__") or self._symbols.member(mro, "forward")
            return _union(self._result(member, call) for member in found) if found else ANYTHING
        return one() if callee.kind == NONE else one(library.applied(callee, call))

    def _result(self, declaration: ast.AST, call: ast.Call) -> Types:
        if isinstance(declaration, ast.ClassDef):
            return one(self._instance(declaration))
        if not isinstance(declaration, Function):
            return ANYTHING
        if declaration in self._entered:
            return one()
        if is_generator(declaration):
            is_plain = not declaration.decorator_list
            return one(Type(ITERATOR, name="generator", origin=call) if is_plain else UNKNOWN)
        self._entered[declaration] = call
        returned = [exit_.value for exit_ in inner_scope(declaration).returns if exit_.value]
        found = self._any_of(returned) if returned else ANYTHING
        del self._entered[declaration]
        return _told_apart(one(Type(origin=call)) if found == ANYTHING else found, call)


def _may_be_refined(type_: Type) -> bool:
    return type_.kind in ("", LIST) or (type_.is_tensor and type_.rank is None)


def _after_changes(binding: ast.AST, types: Types) -> Types:
    """Forget what a statement such as `x.unsqueeze_(0)` or `x.data = y` may have changed."""
    arrays = (type_ for type_ in types if type_.kind in (TENSOR, ARRAY))
    if not any(array.dtype or array.rank is not None for array in arrays):
        return types
    changes = {change for read in uses.reads_of(binding) for change in uses.changes_made_by(read)}
    if "rank" in changes:
        types = one(*(type_.ranked(None) for type_ in types))
    return one(*(type_._replace(dtype="") for type_ in types)) if "dtype" in changes else types


def _is_defined(word: str, beside: ast.AST, symbols: Symbols) -> bool:
    return symbols.project.program_of(module_of(beside).path).defines(word)


def _is_own_object(value: Type) -> bool:
    return value.kind == OBJECT and isinstance(value.origin, ast.ClassDef)


def _signed(value: Type) -> Type:
    """`-` and `~` make an integer of Python's own bool."""
    return value._replace(dtype="int") if value.kind == NUMBER and value.dtype == "bool" else value


def _told_apart(types: Types, call: ast.Call) -> Types:
    """What is unknown may differ from one call to the next, so it is known by its call."""
    is_opaque = len(types) == 1 and all(
        not type_.kind and not type_.traits and type_ != UNKNOWN for type_ in types
    )
    return one(*(type_._replace(origin=call) for type_ in types)) if is_opaque else types


def _union(parts: Iterable[Types]) -> Types:
    return frozenset().union(*parts)
