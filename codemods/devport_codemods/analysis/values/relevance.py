"""A quick look at whether a test can have to do with the GPU, without leaving its file."""

import ast
import sys
from itertools import islice

from devport.semantic.bindings import assigned_value
from devport.semantic.branches import conditions_over
from devport.semantic.calls import is_self
from devport.semantic.names import call_of, qualified
from devport.syntax.tree import (
    Function,
    Module,
    module_of,
    once_per_node,
    scope_of,
    statement_of,
)
from devport_codemods.analysis import heuristics
from devport_codemods.data.torch_api import EXTERNAL

MAX_STATEMENTS = 10  # of a function that may be a check
MAX_BINDINGS = 4
MAX_HOPS = 3


def may_concern_gpu(node: ast.AST, hops: int = MAX_HOPS) -> bool:
    known = vars(node)
    if hops < MAX_HOPS:
        return _look(node, hops)
    if "may_concern_gpu" not in known:
        known["may_concern_gpu"] = _look(node, hops)
    return bool(known["may_concern_gpu"])


def tests_of_plain_names(module: Module) -> list[ast.If | ast.Assert]:
    """In a file that asks whether there is a GPU, the answer may go by any name."""

    def is_plain(statement: ast.If | ast.Assert) -> bool:
        test = getattr(statement.test, "operand", statement.test)
        return isinstance(getattr(test, "func", test), ast.Name)

    has_asked = module.has("cuda") and module.has("is_available", "device_count")
    return module.find(ast.If, ast.Assert, where=is_plain) if has_asked else []


def _is_about_gpu(word: str) -> bool:
    return heuristics.is_gpu_flag(word) or heuristics.asks_about_the_machine(word)


@once_per_node
def _is_given_a_gpu(field: ast.AST) -> bool:
    value = assigned_value(field) if isinstance(getattr(field, "ctx", None), ast.Store) else None
    return value is not None and heuristics.any_word(heuristics.names_gpu, value)


@once_per_node
def _is_short(function: Function) -> bool:
    statements = (node for node in ast.walk(function) if isinstance(node, ast.stmt))
    code = (
        node for node in statements if not isinstance(getattr(node, "value", node), ast.Constant)
    )
    return len(list(islice(code, MAX_STATEMENTS + 1))) <= MAX_STATEMENTS


def _look(node: ast.AST, hops: int) -> bool:
    if heuristics.any_word(_is_about_gpu, node):
        return True
    operands = _operands(node) if hops and isinstance(node, ast.expr) else []
    if any(map(_is_imported_flag, operands)):
        return True
    bindings = (binding for operand in operands for binding in _bindings(operand))
    return any(_is_given_so(binding, hops - 1) for binding in bindings)


def _operands(test: ast.expr) -> list[ast.expr]:
    """The values whose truth, or whose comparison with a number, decides the test."""
    found = [test]
    for node in found:
        match node:
            case ast.BoolOp(values=values):
                found += values
            case ast.UnaryOp(operand=inner) | ast.Call(func=inner) | ast.NamedExpr(value=inner):
                found.append(inner)
            case ast.Compare(left=inner, comparators=[ast.Constant()]):
                found.append(inner)
    return found


def _is_imported_flag(operand: ast.expr) -> bool:
    """Only its own file shows what it stands for."""
    package, dot, _ = qualified(operand).partition(".")
    is_foreign = package in EXTERNAL or package in sys.stdlib_module_names
    return bool(dot) and not (is_foreign or getattr(call_of(operand), "args", None))


def _bindings(node: ast.expr) -> list[ast.AST]:
    if isinstance(node, ast.Name):
        return scope_of(node).lookup(node.id)[-MAX_BINDINGS:]
    if isinstance(node, ast.Attribute) and is_self(node.value):
        mentions = module_of(node).mentions(node.attr)
        stores = (field for field in mentions if isinstance(field, ast.Attribute))
        return list(islice(filter(_is_given_a_gpu, stores), MAX_BINDINGS))
    return []


def _is_given_so(binding: ast.AST, hops: int) -> bool:
    if isinstance(binding, ast.arg | ast.ClassDef | ast.alias):
        return False
    if isinstance(binding, Function):
        return _is_short(binding) and _look(binding, 0)
    value = getattr(statement_of(binding), "value", None)
    tests = [condition.test for condition in conditions_over(binding)]
    return bool(value and may_concern_gpu(value, hops)) or any(_look(test, 0) for test in tests)
