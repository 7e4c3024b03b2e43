"""With `device = "auto"`: whether a program can go onto MPS, or must stay on the CPU as a whole.

It is judged by what runs on a GPU, which no fix changes, so every round comes to the same answer.
"""

import ast
import os
import re
from collections.abc import Callable, Iterator
from itertools import product

from devport.index.project import FileSet, Project
from devport.index.solver import Solver
from devport.index.symbols import Symbols
from devport.semantic.names import (
    argument,
    call_of,
    called_word,
    is_constant,
    method_of,
    nodes_beside,
    text_of,
)
from devport.semantic.summary import Role
from devport.settings import Settings
from devport.syntax.tree import Module, function_of, last_identifier, parent, statement_of, walk
from devport_codemods.analysis.devices.scripting import Scripting
from devport_codemods.analysis.syntax import arguments_of, of_type
from devport_codemods.analysis.values.domain import is_gpu_device, is_gpu_type
from devport_codemods.analysis.values.entries import TEST_FILE
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.analysis.values.machine import TargetEnvironment
from devport_codemods.data.torch_api import EXTERNAL, LEGACY_TYPE, called, full_name
from devport_codemods.templates import device_helpers

DOUBLE = ("torch.float64", "torch.double", "torch.cdouble", "torch.complex128")
SPARSE = re.compile(r"torch\.(sparse\.\w+|sparse_\w+_tensor|spmm|hspmm)")
# The words of the statements that may keep a program off MPS.
SIGNS = (
    r"\w*(DistributedDataParallel|sparse|spmm|cuda|_device|to_gpu)\w*|(torch\.)?cuda[:.].*"
    r"|cpp_extension|float64|c?double|complex128|\w*has_gpu|\w*gpu_is_available"
)
SHARED_HELPERS = f"{device_helpers.GET_DEVICE.home}.py"
PLACES_TENSORS = r"\w*(cuda|get_device)\w*|cuda:.*"
AS_ON_A_GPU = TargetEnvironment(has_gpu=True, takes_defaults=True, has_accelerator=True)


def uses_accelerator(project: Project, path: str, settings: Settings) -> bool:
    return settings.device == "auto" and not reason_to_stay(project, path)


def reason_to_stay(project: Project, path: str) -> str:
    """Nothing if the file's tensors can go onto MPS."""
    return project.fact(_reasons, lambda: _reasons(project)).get(path, "")


def is_double_on_gpu(call: ast.Call) -> bool:
    """Whether one chain of calls both asks for float64 and names a GPU."""
    if not makes_double(call):
        return False
    chain: list[ast.AST] = [call]
    while method := method_of(chain[0]):
        chain.insert(0, method[0])
    while isinstance(parent(chain[-1]), ast.Attribute) and (outer := call_of(parent(chain[-1]))):
        chain.append(outer)
    words = list(map(called_word, chain))
    given = (node for link in of_type(ast.Call, chain) for node in walk(*arguments_of(link)))
    is_placed = any(written_down(node) or called_word(node) == "get_device" for node in given)
    return (is_placed or "cuda" in words) and not {"cpu", "float"} & set(words)


def makes_double(call: ast.Call) -> bool:
    if called_word(call) == "double":
        return bool(method_of(call)) and not called(call).startswith("numpy")
    given = arguments_of(call)
    return any(full_name(value) in DOUBLE for value in given)


def _reasons(project: Project) -> dict[str, str]:
    """Files that place tensors and can meet in a process must all place them alike."""
    paths = project.everything.matching(SIGNS)
    symbols, reasons = Symbols(project, EXTERNAL), dict[str, str]()
    interpreter = AbstractInterpreter(symbols, Solver(), AS_ON_A_GPU, lambda _: False)
    kept = sorted(path for path in paths if not TEST_FILE.search(path, len(project.root)))
    # A port for the CPU is most often the result of another reason, which says more.
    for look, path in product((_obstacle_at, _earlier_port_at), kept):
        for module in project.modules([] if path in reasons else [path]):
            if reason := next(_obstacles(module, interpreter, look), ""):
                reasons = dict.fromkeys(_meeting(project, path), reason) | reasons
    return reasons


def _meeting(project: Project, path: str) -> list[str]:
    """The file, those that place tensors in a process with it, and so on."""
    reached, seen = [path], set[FileSet]()
    for member in reached:
        if (program := project.program_of(member)) not in seen:
            seen.add(program)
            found = {*program.matching(PLACES_TENSORS), *program.mentioning("to", role=Role.CALLED)}
            found |= set(program.mentioning("load")) & set(program.mentioning("torch"))
            new = found.difference(reached)
            reached += sorted(other for other in new if not other.endswith(SHARED_HELPERS))
    return reached


def _obstacles(
    module: Module,
    interpreter: AbstractInterpreter,
    look: Callable[[ast.AST, AbstractInterpreter], str],
) -> Iterator[str]:
    words = interpreter.project.summary(module.path).words
    for node in nodes_beside(module, list(filter(re.compile(SIGNS).fullmatch, words))):
        if (what := look(node, interpreter)) and interpreter.reach.runs(node):
            file = os.path.relpath(module.path, interpreter.project.root).replace(os.sep, "/")
            yield f"{file} {what}"


def _earlier_port_at(node: ast.AST, interpreter: AbstractInterpreter) -> str:
    helper = device_helpers.called_by(node, interpreter.symbols)
    is_for_cpu = helper in (device_helpers.GET_DEVICE, device_helpers.TO_GPU)
    return "has a helper from a port for the CPU" if is_for_cpu else ""


def _obstacle_at(node: ast.AST, interpreter: AbstractInterpreter) -> str:
    if is_gpu_type(name := written_down(node)):
        is_made = call_of(node) and LEGACY_TYPE.fullmatch(str(name))
        is_plain = is_made and not re.search("Double|sparse", str(name))
        test = getattr(statement_of(node), "test", None)
        is_idle = test is not None and interpreter.reach.verdict(test) is False
        return "" if is_plain or is_idle else f"uses the legacy type `{name}`, which MPS lacks"
    if text_of(node) == "cuda" and last_identifier(function_of(node)) == "__getattr__":
        return "passes `cuda()` on by its name"
    is_move = is_gpu_device(name) or called_word(node) == "cuda"
    symbols = interpreter.symbols
    is_move = is_move or device_helpers.called_by(node, symbols) is device_helpers.HAS_GPU
    if is_move and Scripting(symbols).at(node):
        return "moves tensors in TorchScript, which cannot ask for MPS"
    if not isinstance(node, ast.Call):
        return ""
    name, word = called(node), called_word(node)
    if name.endswith("DistributedDataParallel"):
        return "uses `DistributedDataParallel`, and gloo cannot send tensors from MPS"
    is_sparse = is_constant(argument(node, "sparse"), True) and name.startswith("torch.")
    if is_sparse or SPARSE.fullmatch(name) or word.startswith("to_sparse"):
        return "uses sparse tensors, for which MPS lacks operators"
    if name.startswith("torch.utils.cpp_extension.load"):
        return "builds an extension, which has no kernel for MPS"
    if is_double_on_gpu(node):
        return "computes in float64 on the GPU, which MPS lacks"
    return ""
