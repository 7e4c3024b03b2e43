"""A quick look at whether a test can have to do with the GPU, without leaving its file."""

import ast
import re

from devport.semantic.branches import conditions_over
from devport.semantic.calls import is_self
from devport.syntax.tree import Function, module_of, scope_of, statement_of, word_of
from devport_codemods.gpu.machine import SWITCH

GPU_WORDS = re.compile(SWITCH.pattern.encode() + rb"|avail|version|built")
MAX_BINDINGS = 4
MAX_HOPS = 3


def may_concern_gpu(node: ast.AST, hops: int = MAX_HOPS) -> bool:
    known = vars(node)
    if hops < MAX_HOPS:
        return _look(node, hops)
    if "may_concern_gpu" not in known:
        known["may_concern_gpu"] = _look(node, hops)
    return bool(known["may_concern_gpu"])


def _look(node: ast.AST, hops: int) -> bool:
    if GPU_WORDS.search(module_of(node).source.of(node)):
        return True
    operands = _operands(node) if hops and isinstance(node, ast.expr) else []
    return any(_is_given_so(binding, hops - 1) for each in operands for binding in _bindings(each))


def _operands(test: ast.expr) -> list[ast.expr]:
    """The values whose truth, or whose comparison with a number, decides the test."""
    found = [test]
    for each in found:
        match each:
            case ast.BoolOp(values=values):
                found += values
            case ast.UnaryOp(operand=inner) | ast.Call(func=inner) | ast.NamedExpr(value=inner):
                found.append(inner)
            case ast.Compare(left=inner, comparators=[ast.Constant()]):
                found.append(inner)
    return found


def _bindings(node: ast.expr) -> list[ast.AST]:
    if isinstance(node, ast.Name):
        return scope_of(node).lookup(node.id)[-MAX_BINDINGS:]
    if isinstance(node, ast.Attribute) and is_self(node.value):
        stores = module_of(node).nodes_near(rb"\.%b *= .*(?i:cuda|gpu)" % node.attr.encode())
        return [each for each in stores if word_of(each) == node.attr][:MAX_BINDINGS]
    return []


def _is_given_so(binding: ast.AST, hops: int) -> bool:
    if isinstance(binding, ast.arg | ast.ClassDef):
        return False
    if isinstance(binding, ast.alias):
        return binding.name.isupper()
    if isinstance(binding, Function):
        return (binding.end_lineno or 0) - binding.lineno < 12 and _look(binding, 0)
    value = getattr(statement_of(binding), "value", None)
    tests = [each.test for each in conditions_over(binding)]
    return bool(value and may_concern_gpu(value, hops)) or any(_look(each, 0) for each in tests)
