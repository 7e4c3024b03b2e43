"""Which code TorchScript compiles. It can read no global device, and cannot ask for a GPU."""

import ast
from enum import IntEnum

from devport.analysis.calls import is_method
from devport.analysis.names import call_taking
from devport.analysis.symbols import Symbols
from devport.analysis.tree import Function, class_of, function_of, word_of
from devport_codemods.torch_api import called, full_name

COMPILERS = ("torch.jit.script", "torch.jit.script_method", "torch.jit.script_if_tracing")
MAX_FUNCTIONS = 12


class Scripted(IntEnum):
    NO = 0
    PERHAPS = 1  # the project scripts some model, which may hold this module
    YES = 2


def scripted(symbols: Symbols, node: ast.AST) -> Scripted:
    function = function_of(node)
    if not isinstance(function, Function) or not _compiling_files(symbols):
        return Scripted.NO
    found, functions = Scripted.NO, [function]
    for each in functions:
        if len(functions) > MAX_FUNCTIONS or found is Scripted.YES:
            break
        if each.name == "__init__" or {"ignore", "unused"} & set(map(word_of, each.decorator_list)):
            continue
        references = [] if each.name == "forward" else symbols.references(each) or []
        found = max(found, _by_itself(symbols, each, references))
        callers = map(function_of, references)
        functions += [c for c in callers if isinstance(c, Function) and c not in functions]
    return found


def _compiling_files(symbols: Symbols) -> list[str]:
    return symbols.project.matching("jit", r"jit\.(script|Script)|jit import .*[sS]cript")


def _by_itself(symbols: Symbols, function: Function, references: list[ast.expr]) -> Scripted:
    owner = class_of(function) if is_method(function) else None
    decorators = [*function.decorator_list, *(owner.decorator_list if owner else [])]
    if any(full_name(each) in (*COMPILERS, "torch.jit.export") for each in decorators):
        return Scripted.YES
    if any((taken := call_taking(each)) and called(taken[0]) in COMPILERS for each in references):
        return Scripted.YES
    is_forward = owner is not None and function.name == "forward"
    return Scripted.PERHAPS if is_forward and _scripts_a_model(symbols) else Scripted.NO


def _scripts_a_model(symbols: Symbols) -> bool:
    def look() -> bool:
        for module in symbols.project.modules(
            symbols.project.matching("jit", r"jit\.script\(|jit import")
        ):
            for node in module.nodes_near(rb"script\("):
                if isinstance(node, ast.Call) and called(node) in COMPILERS and node.args:
                    if not any(isinstance(d, Function) for d in symbols.declarations(node.args[0])):
                        return True
        return False

    return symbols.project.fact("scripts a model", look)
