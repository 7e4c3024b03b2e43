"""From the call at which a run asked for a GPU, back to where the code got that device."""

import ast
from collections.abc import Iterator

from devport.evidence import Failure
from devport.index.project import Project
from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_value, bindings_of
from devport.semantic.calls import field_read, function_having, is_self, passed_to
from devport.semantic.names import argument, nodes_beside
from devport.syntax.tree import Function, class_of
from devport_codemods.analysis.taint.sinks import is_index_slot, is_torch_device_slot
from devport_codemods.analysis.types.sources import calls_of, stores_of_field
from devport_codemods.data.torch_api import called
from devport_codemods.templates import device_helpers

MAX_STEPS_BACK = 8


def devices_given(failure: Failure, symbols: Symbols) -> Iterator[ast.expr]:
    """The arguments that were seen to be a GPU, or that stand where only a device can."""
    call = failure.node
    if isinstance(call, ast.Call) and failure.device_rule:
        names = call.func.args[1:2] if isinstance(call.func, ast.Call) else []  # `getattr`'s
        keywords = [keyword.value for keyword in call.keywords if keyword.arg]
        for given in (*names, *call.args, *keywords):
            seen = failure.values.get(given, {})
            is_unseen = seen.get("kind", "number") == "number" and is_index_slot(given)
            is_gpu = seen.get("kind") == "text" and seen.get("device") == "cuda"
            if (is_gpu or is_unseen) and not device_helpers.called_by(given, symbols):
                yield given


def source_of(device: ast.expr, symbols: Symbols) -> ast.expr:
    """The earliest expression that surely gives this value, and is not written down."""
    for _ in range(MAX_STEPS_BACK):
        match _definitions(device, symbols):
            case [ast.expr() as earlier] if not isinstance(earlier, ast.Constant):
                device = earlier
            case _:
                break
    return device


def _definitions(read: ast.expr, symbols: Symbols) -> list[ast.expr | None]:
    if isinstance(read, ast.Attribute) and is_self(read.value) and (owner := class_of(read)):
        return list(map(assigned_value, stores_of_field(owner, read.attr, symbols)))
    match bindings_of(read):
        case [ast.arg() as parameter], _:
            function = function_having(parameter)
            calls = calls_of(function, symbols) if isinstance(function, Function) else None
            values = (passed_to(parameter, call) for call in calls or ())
            given = {ast.dump(value) if value else "": value for value in values}
            return list(given.values())
        case bindings, is_sure:
            return list(map(assigned_value, bindings)) if is_sure else []
    return []


def same_reads(device: ast.expr, project: Project) -> list[ast.expr]:
    """With a setting such as `args.device`, each other expression that uses it as a device."""
    is_made = isinstance(device, ast.Call) and called(device) == "torch.device"
    read = (is_made and argument(device, None, 0)) or device
    field = field_read(read)
    word = [field[1]] if field else []
    others = [
        node
        for module in project.modules(project.everything.mentioning(*word))
        for node in nodes_beside(module, word)
        if isinstance(node, ast.expr) and node is not read and ast.dump(node) == ast.dump(read)
    ]
    return [device, *(node for node in others if is_torch_device_slot(node) or is_index_slot(node))]
