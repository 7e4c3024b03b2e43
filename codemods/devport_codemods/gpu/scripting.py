"""Which code TorchScript compiles. It can read no global device, and cannot ask for a GPU."""

import ast
from enum import IntEnum

from devport.index.symbols import Symbols
from devport.semantic.calls import is_method
from devport.semantic.names import call_taking
from devport.syntax.tree import Function, class_of, function_of, word_of
from devport_codemods.facts.torch_api import called, full_name

COMPILERS = ("torch.jit.script", "torch.jit.script_method", "torch.jit.script_if_tracing")
NOT_COMPILED = {"ignore", "unused"}


class Scripted(IntEnum):
    NO = 0
    PERHAPS = 1  # the project scripts some model, which may hold this module
    YES = 2


class Scripting:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._project = symbols.project
        self._known: dict[Function, Scripted] = {}

    def at(self, node: ast.AST) -> Scripted:
        function = function_of(node)
        if not isinstance(function, Function) or not self._scripting_files():
            return Scripted.NO
        if function not in self._known:
            self._known[function] = Scripted.NO
            self._known[function] = self._of(function)
        return self._known[function]

    def _scripting_files(self) -> list[str]:
        return self._project.matching("jit", r"jit\.(script|Script)|jit import .*[sS]cript")

    def _of(self, function: Function) -> Scripted:
        if function.name == "__init__" or NOT_COMPILED & set(map(word_of, function.decorator_list)):
            return Scripted.NO
        owner = class_of(function) if is_method(function) else None
        decorators = [*function.decorator_list, *(owner.decorator_list if owner else [])]
        if any(full_name(each) in (*COMPILERS, "torch.jit.export") for each in decorators):
            return Scripted.YES
        if owner and function.name == "forward":
            is_possible = self._project.fact("scripts a model", self._scripts_a_model)
            return Scripted.PERHAPS if is_possible else Scripted.NO
        paths = self._symbols.files_naming(function)
        is_far = self._project.is_large or len(paths) > self._project.max_files
        modules = self._project.modules(paths[:1] if is_far else paths)
        references = [
            r for module in modules for r in self._symbols.references_in(module, function)
        ]
        if any((taken := call_taking(r)) and called(taken[0]) in COMPILERS for r in references):
            return Scripted.YES
        return max(map(self.at, references), default=Scripted.NO)

    def _scripts_a_model(self) -> bool:
        for module in self._project.modules(self._scripting_files()):
            calls = (each for each in module.nodes_near(rb"script\(") if isinstance(each, ast.Call))
            for scripted in (c.args[0] for c in calls if called(c) in COMPILERS and c.args):
                if not any(isinstance(d, Function) for d in self._symbols.declarations(scripted)):
                    return True
        return False
