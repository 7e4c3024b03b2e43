"""Integers that stand for a GPU, and whether one can be fixed where it is made."""

import ast

from devport.semantic.bindings import assigned_targets
from devport.semantic.definitions import Definition, Kind
from devport.semantic.heuristics import is_logger
from devport.semantic.names import argument, call_taking, called_word, text_of
from devport.syntax.tree import last_identifier, parent
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.initialisation.order import InitialisationOrder
from devport_codemods.analysis.taint.sinks import is_index_slot, takes_device
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.data.torch_api import called, called_in_cuda

MAX_STEPS_BACK = 4


class Indices:
    """This recognises the integers that stand for a GPU."""

    def __init__(self, interpreter: AbstractInterpreter, order: InitialisationOrder) -> None:
        self._interpreter = interpreter
        self._order = order
        self._sources: dict[ast.AST, bool] = {}

    def is_index(self, node: ast.AST, depth: int = 0) -> bool:
        interpreter = self._interpreter
        match node:
            case ast.Constant(value=value):
                return type(value) is int
            case ast.IfExp(body=body, orelse=orelse):
                taken = filter(interpreter.reach.runs_in_its_function, (body, orelse))
                return any(self.is_index(branch, depth) for branch in taken)
            case ast.BinOp(op=ast.Mod(), right=count) | ast.BinOp(op=ast.Sub(), left=count) if (
                "cuda.device_count()" in ast.unparse(count)
            ):
                return not text_of(node.left)
            case ast.BinOp(left=left):
                return not isinstance(left, ast.Constant) and self.is_index(left, depth)
            case ast.Call() if called(node) in ("int", "torch.distributed.get_rank"):
                return True
        definitions = interpreter.reads.definitions(node) if depth < MAX_STEPS_BACK else []
        if any(map(_is_integer_option, definitions)):
            return True
        if values := [found.value for found in definitions if found.value]:
            return any(self.is_index(value, depth + 1) for value in values)
        name = last_identifier(node) or last_identifier(getattr(node, "value", None))
        return heuristics.is_gpu_index(name)

    def is_fixed_at_source(self, node: ast.AST) -> bool:
        """Whether this is the value of `device = ...`, an integer that serves as nothing else."""
        if node not in self._sources:
            self._sources[node] = isinstance(node, ast.expr) and self._is_only_a_device(node)
        return self._sources[node]

    def come_fixed(self, read: ast.AST, depth: int = 0) -> bool:
        """Whether every value of `read` is such a source, or has been fixed as one."""
        if isinstance(read, ast.IfExp) and self._interpreter.value(read).options == {"cpu"}:
            return self.is_index(read.body)
        if self.is_fixed_at_source(read):
            return True
        values = [found.value for found in self._interpreter.reads.definitions(read)]
        is_near = bool(values) and depth < MAX_STEPS_BACK
        return is_near and all(value and self.come_fixed(value, depth + 1) for value in values)

    def _is_only_a_device(self, node: ast.expr) -> bool:
        is_named = any(
            last_identifier(target).lower().endswith("device") for target in assigned_targets(node)
        )
        is_integer = isinstance(node, ast.BinOp | ast.Constant) or called(node) == "int"
        if not is_named or not (is_integer or last_identifier(node).endswith("rank")):
            return False
        if not self.is_index(node) or self._order.is_early(node):
            return False
        flow, truncations = self._interpreter.flow, self._interpreter.flow.truncations
        aliases = list(flow.aliases(node, self._interpreter.reach.runs_in_its_function))
        is_whole = flow.truncations == truncations and any(map(is_index_slot, aliases))
        return is_whole and all(map(self._takes_a_name_too, aliases))

    def _takes_a_name_too(self, use: ast.expr) -> bool:
        holder = parent(use)
        if (
            is_index_slot(use)
            or takes_device(self._interpreter.symbols, use)
            or assigned_targets(use)
        ):
            return True
        if isinstance(holder, ast.FormattedValue):
            return not holder.format_spec and self._takes_a_name_too(parent(holder))
        if isinstance(holder, ast.List):
            return last_identifier(parent(holder)) == "device_ids"
        if not (taken := call_taking(use)):
            return False
        call, slot = taken
        is_ported_anyway = called_in_cuda(call) or called_word(call) == "cuda"
        if is_ported_anyway or slot == "output_device" or is_logger(called_word(call)):
            return "%d" not in ast.unparse(call)
        return bool(self._interpreter.symbols.callees(call)) and any(
            self._interpreter.flow.successors(use)
        )


def _is_integer_option(definition: Definition) -> bool:
    is_integer = (
        definition.kind is Kind.OPTION
        and last_identifier(argument(definition.site, "type")) == "int"
    )
    return is_integer and not isinstance(definition.value, ast.UnaryOp)
