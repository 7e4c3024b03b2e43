"""Matching a call's arguments with a function's parameters."""

import ast

from devport.semantic.names import argument, call_taking, called_word, qualified
from devport.syntax.tree import (
    Function,
    adopt,
    end_of,
    function_of,
    inner_scope,
    last_identifier,
    module_of,
    once_per_node,
    parameters,
    parent,
    scope_of,
    start_of,
)

RECORD_MAKERS = ("dict", "Dict", "Namespace", "HParams", "Munch", "Bunch", "set_defaults", "update")
LAUNCHERS = {("spawn", 0), ("spawn", "fn"), ("Process", "target"), ("Thread", "target")}


def is_method(function: ast.AST) -> bool:
    return isinstance(function, Function) and isinstance(scope_of(function).node, ast.ClassDef)


@once_per_node
def is_generator(function: Function | ast.Lambda) -> bool:
    def is_inside(node: ast.Yield | ast.YieldFrom) -> bool:
        return start_of(function) < start_of(node) < end_of(function)

    yields = module_of(function).find(ast.Yield, ast.YieldFrom, where=is_inside)
    return function in map(function_of, yields)


def is_decorated(function: Function, *words: str) -> bool:
    return any(
        (called_word(mark) or last_identifier(mark)) in words for mark in function.decorator_list
    )


def is_self(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


def makes_record(call: ast.AST) -> bool:
    """Whether each keyword of the call becomes a field, as with `Namespace(gpu=0)`."""
    return called_word(call).endswith(RECORD_MAKERS)


def function_having(parameter: ast.arg) -> Function | ast.Lambda:
    return parent(parent(parameter))  # type: ignore[no-any-return]


def default_of(parameter: ast.arg) -> ast.expr | None:
    return dict(_defaults(parent(parameter))).get(parameter)


def parameter_defaulting_to(value: ast.AST) -> ast.arg | None:
    if not isinstance(signature := parent(value), ast.arguments):
        return None
    return next((arg for arg, default in _defaults(signature) if default is value), None)


def _defaults(signature: ast.arguments) -> list[tuple[ast.arg, ast.expr | None]]:
    positional = [*signature.posonlyargs, *signature.args]
    return [
        *zip(reversed(positional), reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]


def _positional(function: Function, call: ast.Call) -> list[ast.arg]:
    """The parameters that the call's positional arguments fill."""
    passes_self = call.args and is_self(call.args[0]) and last_identifier(call.func) == "__init__"
    is_bound = is_method(function) and not is_decorated(function, "staticmethod")
    positional = [*function.args.posonlyargs, *function.args.args]
    return positional[1:] if is_bound and not passes_self else positional


def passed_to(parameter: ast.arg, call: ast.Call) -> ast.expr | None:
    function = function_having(parameter)
    assert isinstance(function, Function)
    positional = _positional(function, call)
    position = positional.index(parameter) if parameter in positional else None
    return argument(call, parameter.arg, position)


def receiving(function: Function, call: ast.Call, slot: int | str) -> ast.arg | None:
    if isinstance(slot, str):
        return next((arg for arg in parameters(function) if arg.arg == slot), None)
    positional = _positional(function, call)
    return positional[slot] if slot < len(positional) else None


def deferred_call(function: ast.expr) -> ast.Call | None:
    """The call that `partial(function, ...)`, `spawn` or `Process(target=function)` will make."""
    launch, slot = call_taking(function) or (None, None)
    if launch and (called_word(launch), slot) == ("partial", 0):
        return ast.Call(function, launch.args[1:], launch.keywords)
    if not launch or (called_word(launch), slot) not in LAUNCHERS:
        return None
    is_spawn = called_word(launch) == "spawn"
    given = argument(launch, "args", 1 if is_spawn else None) or ast.Tuple([])
    if not isinstance(given, ast.Tuple | ast.List):
        return None
    rank = [adopt(ast.Name("spawned_rank", ast.Load()), launch)] if is_spawn else []
    return ast.Call(function, [*rank, *given.elts], [])


def deferred_call_taking(value: ast.expr) -> tuple[ast.Call, int | str] | None:
    """As `call_taking`, for an argument of such a call."""
    is_listed = isinstance(parent(value), ast.Tuple | ast.List)
    launch, slot = call_taking(parent(value) if is_listed else value) or (None, "")
    function = launch and (argument(launch, "target") or argument(launch, "fn", 0))
    if not function or not (call := deferred_call(function)):
        return None
    if value in call.args:
        return call, call.args.index(value)
    return (call, slot) if argument(call, str(slot)) is value else None


def fields_of(class_: ast.ClassDef) -> list[str]:
    """Those of a data class, in the order of its arguments."""
    inner_scope(class_)  # links the body
    return [last_identifier(node.target) for node in class_.body if isinstance(node, ast.AnnAssign)]


def field_read(node: ast.AST) -> tuple[ast.expr, str] | None:
    """The holder and the field in `a.b`, `a["b"]`, `a.get("b")` and `getattr(a, "b")`."""
    match node:
        case ast.Attribute(value=holder, attr=word):
            return holder, word
        case ast.Subscript(value=holder, slice=ast.Constant(value=str(word))):
            return holder, word
        case ast.Call(
            func=ast.Attribute(value=holder, attr="get" | "pop"),
            args=[ast.Constant(value=str(word)), *_],
        ):
            return holder, word
        case ast.Call(func=ast.Name(id="getattr"), args=[holder, ast.Constant(str(word)), *_]):
            return holder, word
    return None


def fallback_of(call: ast.AST) -> ast.expr | None:
    """The default in a look-up (`get`, `getattr`, `getenv`) or a declaration (`field`)."""
    if not isinstance(call, ast.Call):
        return None
    match called_word(call):
        case "get" | "pop" | "getenv" | "setdefault":
            return argument(call, "default", 1)
        case "getattr":
            return argument(call, None, 2)
        case "field" | "Field" | "Option" | "Argument" | "ib" if "." in qualified(call.func):
            return argument(call, "default", 0)
    return None
