"""The `cuda` methods that a project has of its own, in whatever way a class came by them."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from devport.index.packaging import is_library
from devport.index.project import FileSet, Project, lasting
from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_targets, assigned_value
from devport.semantic.calls import is_self
from devport.semantic.names import call_of, called_word, calls_to, method_of, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    function_of,
    inner_scope,
    last_identifier,
    module_of,
    parameters,
    parent,
    scope_of,
    walk,
)
from devport.syntax.words import words_in
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.devices.kinds import is_module, is_tensor
from devport_codemods.analysis.syntax import functions_among, is_stored, of_type
from devport_codemods.analysis.types.uses import reads_of
from devport_codemods.data.operations import TENSORS_ONLY
from devport_codemods.data.torch_api import EXTERNAL, is_torch

MAKES_A_METHOD = ("partial", "partialmethod", "MethodType", "staticmethod", "classmethod")
FORWARDERS = ("__getattr__", "__getattribute__")


class Override(NamedTuple):
    """The defaults are for one that could not be read."""

    keywords: frozenset[str] | None = None
    positions: int | None = None
    returns_a_value: bool = True
    is_of_a_module: bool = False
    only_moves: bool = False  # so that without a GPU the call can be left out
    mimics_a_tensor: bool = False
    given_in: str = ""  # the file, if it is from outside a class, so that any object may have it
    replaces_torchs: bool = False
    is_confined: bool = False  # no instance leaves the variable that it is made for

    def accepts(self, call: ast.Call) -> bool:
        """Whether the call could be of this method, going by its arguments and its result."""
        given = {keyword.arg for keyword in call.keywords if keyword.arg}
        if self.keywords is not None and not given <= self.keywords:
            return False
        if self.positions is not None and len(call.args) > self.positions:
            return False
        return self.returns_a_value or isinstance(parent(call), ast.Expr)


def overrides_in(program: FileSet) -> list[Override]:
    giving = program.mentioning("cuda", role=Role.FUNCTION | Role.STORED | Role.DECLARED)
    naming = set(program.mentioning("cuda", role=Role.STRING))
    naming.update(program.matching(r"\w+cuda", Role.FUNCTION))
    paths = sorted({*giving, *naming.intersection(program.mentioning("setattr", *FORWARDERS))})
    return [override for path in paths for override in _overrides_in(program.project, path)]


@lasting
def _overrides_in(project: Project, path: str) -> list[Override]:
    for module in project.modules([path]):
        return list(_overrides_of(module, Symbols(project, EXTERNAL)))
    return [Override()]


def _overrides_of(module: Module, symbols: Symbols) -> Iterator[Override]:
    for node in [*module.containing("cuda", *FORWARDERS), *calls_to(module, "setattr")]:
        word, owner = last_identifier(node), scope_of(node).node
        is_given = word == "cuda" and is_stored(node)
        if isinstance(node, Function) and isinstance(owner, ast.ClassDef):
            is_forwarder = word.startswith("__getattr") and not is_module(owner, symbols)
            if word == "cuda":
                yield _of_method(node, owner, symbols)
            elif is_forwarder and any(map(_handles_cuda, walk(owner))):
                named = (called_word(n) or getattr(n, "name", None) or "" for n in walk(owner))
                has_moves = any(map(heuristics.is_a_move, named))
                only_forwards = not has_moves and "getattr" in words_in(node)
                yield Override(only_moves=only_forwards, mimics_a_tensor=True)
        elif is_given and isinstance(node, ast.Name) and isinstance(owner, ast.ClassDef):
            yield from _given(owner, assigned_value(node), symbols)
        elif is_given and isinstance(node, ast.Attribute):
            yield from _given(node.value, assigned_value(node), symbols)
        elif isinstance(node, ast.keyword) and word == "cuda":
            yield from _given(parent(node), node.value, symbols)
        elif isinstance(node, ast.Call) and called_word(node) == "setattr" and node.args[2:]:
            holder, name, value = node.args[:3]
            if text_of(name) == "cuda" or (not text_of(name) and _is_class(holder, symbols)):
                yield from _given(holder, value, symbols)


def _handles_cuda(node: ast.AST) -> bool:
    is_move = isinstance(node, Function) and heuristics.is_a_move(node.name)
    return is_move or text_of(node) == "cuda"


def _given(holder: ast.AST, value: ast.expr | None, symbols: Symbols) -> Iterator[Override]:
    """`cuda` is as often a flag, so the value must be a function, or the holder a class."""
    if value is None or isinstance(value, ast.Constant | ast.UnaryOp | ast.BoolOp):
        return
    is_function = (
        isinstance(value, ast.Lambda)
        or called_word(value) in MAKES_A_METHOD
        or last_identifier(value) in ("to", "cpu")
        or any(functions_among(symbols.declarations(value)))
    )
    is_made = isinstance(value, ast.Call) and _makes_a_function(value, symbols)
    if is_torch(holder) and last_identifier(holder)[:1].isupper():
        yield Override(replaces_torchs=True)
    elif is_function or is_made:
        if isinstance(holder, ast.ClassDef):
            yield Override(mimics_a_tensor=_mimics(holder, symbols))
        else:
            yield Override(given_in=module_of(value).path)


def _makes_a_function(call: ast.Call, symbols: Symbols) -> bool:
    returns = (node for callee in symbols.callees(call) for node in inner_scope(callee).returns)
    values = filter(None, (statement.value for statement in returns))
    return any(isinstance(value, ast.Lambda) or symbols.declarations(value) for value in values)


def _is_class(node: ast.expr, symbols: Symbols) -> bool:
    is_declared = any(of_type(ast.ClassDef, symbols.declarations(node)))
    return is_declared or last_identifier(node) == "cls"


def _of_method(method: Function, owner: ast.ClassDef, symbols: Symbols) -> Override:
    names = frozenset(parameter.arg for parameter in parameters(method))
    returns = [statement.value for statement in inner_scope(method).returns if statement.value]
    return Override(
        None if method.args.kwarg else names,
        None if method.args.vararg else len(names) - 1,
        bool(returns),
        is_module(owner, symbols),
        not method.decorator_list and all(map(_only_moves, method.body)),
        _mimics(owner, symbols),
        is_confined=_is_confined(owner, symbols),
    )


def _is_confined(class_: ast.ClassDef, symbols: Symbols) -> bool:
    module = module_of(class_)
    is_plain = not class_.decorator_list and set(map(last_identifier, class_.bases)) <= {"object"}
    if not is_plain or is_library(symbols.project, module.path):
        return False
    mentions = [*module.mentions("self", class_), *module.mentions("cls", class_)]
    instances: list[ast.AST] = [
        name
        for name in of_type(ast.Name, mentions)
        if not isinstance(parent(name), ast.Return) or last_identifier(function_of(name)) != "cuda"
    ]
    if not _stay_put(instances) or not (references := symbols.references(class_)):
        return False
    for reference in references:
        match assigned_targets(call_of(reference) or reference):
            case [ast.Name() as variable] if call_of(reference) and function_of(variable):
                instances += reads_of(variable)
            case _:
                return False
    return _stay_put(instances)


def _stay_put(instances: list[ast.AST]) -> bool:
    holders = [parent(instance) for instance in instances]
    moves = (parent(holder) for holder in holders if last_identifier(holder) == "cuda")
    is_passed_on = any(not isinstance(parent(move), ast.Expr) for move in moves)
    return not is_passed_on and all(isinstance(holder, ast.Attribute) for holder in holders)


def _mimics(class_: ast.ClassDef, symbols: Symbols) -> bool:
    line = symbols.mro(class_)
    members = {name for base in line for name in inner_scope(base).bindings}
    has_tensors_members = members & {*TENSORS_ONLY, "size", "clone", "pin_memory", "__add__"}
    return is_tensor(class_, symbols) or bool(has_tensors_members)


def _only_moves(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.Pass():
            return True
        case ast.Return(value=ast.expr() as value) if is_self(value):
            return True
        case ast.Return(value=ast.expr() as value):
            return called_word(_moved(value)) == "super"
        case ast.Expr(value=value):
            return _moved(value) is not None
        case ast.Assign(targets=[target], value=value):
            moved = _moved(value)
            return moved is not None and ast.unparse(moved) == ast.unparse(target)
        case ast.If(body=body, orelse=orelse) | ast.For(body=body, orelse=orelse):
            return all(map(_only_moves, [*body, *orelse]))
    return False


def _moved(value: ast.expr) -> ast.expr | None:
    method = method_of(value)
    return method[0] if method and method[1] == "cuda" else None
