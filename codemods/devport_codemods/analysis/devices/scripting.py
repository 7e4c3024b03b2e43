"""Which code TorchScript compiles. It can read no global device, and cannot ask for a GPU."""

import ast
from enum import IntEnum
from functools import partial

from devport.index.project import FileSet
from devport.index.symbols import Symbols, are_whole
from devport.semantic.calls import is_method
from devport.semantic.names import call_taking, nodes_beside
from devport.semantic.summary import Role
from devport.syntax.tree import Function, class_of, function_of, last_identifier, module_of, walk
from devport_codemods.analysis.syntax import functions_among
from devport_codemods.data.torch_api import called, full_name

COMPILERS = ("torch.jit.script", "torch.jit.script_method", "torch.jit.script_if_tracing")
NOT_COMPILED = {"ignore", "unused"}
SCRIPTS = r"[sS]cript\w*|export"


class Scripted(IntEnum):
    NO = 0
    PERHAPS = 1  # a scripted model may hold this module, or the callers could not all be followed
    YES = 2


class Scripting:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._project = symbols.project
        self._known: dict[Function, Scripted] = {}

    def at(self, node: ast.AST) -> Scripted:
        function = function_of(node)
        if not isinstance(function, Function):
            return Scripted.NO
        if function not in self._known:
            self._known[function] = self._search(function)
        return self._known[function]

    def _search(self, start: Function) -> Scripted:
        """Back through its callers, and theirs, to one that is compiled."""
        if not self._may_be_compiled(start):
            return Scripted.NO
        functions, opened, found = [start], set[str](), Scripted.NO
        for function in filter(self._may_be_compiled, functions):
            if _is_marked(function):
                return Scripted.YES
            if is_method(function) and function.name == "forward":
                found = Scripted.PERHAPS if self._scripts_a_model(function) else found
                continue
            paths = chosen = self._symbols.files_naming(function)
            if not self._project.can_search(opened.union(paths), paths[0]):
                chosen = paths[:1]
            opened.update(chosen)
            modules = list(self._project.modules(chosen))
            references_in = self._symbols.references_in
            uses = [use for module in modules for use in references_in(module, function)]
            if any((taken := call_taking(use)) and called(taken[0]) in COMPILERS for use in uses):
                return Scripted.YES
            found = found if are_whole(modules, paths) else Scripted.PERHAPS
            callers = dict.fromkeys(map(function_of, uses))
            functions += [caller for caller in functions_among(callers) if caller not in functions]
        return found

    def _may_be_compiled(self, function: Function) -> bool:
        marks = set(map(last_identifier, function.decorator_list))
        if function.name == "__init__" or NOT_COMPILED & marks:
            return False
        # A script's `main` has so many namesakes that its callers could never all be followed.
        module = module_of(function)
        is_main = function.name == "main" and not module.has("jit")
        if is_main and not self._project.importers(module.path):
            return False
        if module.has("triton") and any(map(_launches_a_kernel, walk(function))):
            return False
        loaders = self._project.loaders_of(module.path)
        return bool(_scripting_files(loaders)) or self._scripts_a_model(function)

    def _scripts_a_model(self, beside: Function) -> bool:
        paths = _scripting_files(self._project.program_of(module_of(beside).path))
        return any(self._project.fact((Scripted, p), partial(self._has_model, p)) for p in paths)

    def _has_model(self, path: str) -> bool:
        modules = list(self._project.modules([path]))
        nodes = (node for module in modules for node in nodes_beside(module, ["script"]))
        calls = (node for node in nodes if isinstance(node, ast.Call) and called(node) in COMPILERS)
        symbols = self._symbols.afresh()
        given = (symbols.declarations(call.args[0]) for call in calls if call.args)
        is_model = any(not any(isinstance(d, Function) for d in found) for found in given)
        return is_model or not are_whole(modules, [path])


def _scripting_files(files: FileSet) -> list[str]:
    with_jit = files.mentioning("jit", role=Role.READ | Role.IMPORTED)
    scripting = set(files.matching(SCRIPTS, Role.READ | Role.IMPORTED))
    return [path for path in with_jit if path in scripting]


def _launches_a_kernel(node: ast.AST) -> bool:
    """As `kernel[grid](x)` does. `self.layers[n](x)` is no launch."""
    match node:
        case ast.Call(func=ast.Subscript(value=ast.Name())):
            return True
    return False


def _is_marked(function: Function) -> bool:
    owner = class_of(function) if is_method(function) else None
    decorators = [*function.decorator_list, *(owner.decorator_list if owner else [])]
    return any(full_name(decorator) in (*COMPILERS, "torch.jit.export") for decorator in decorators)
