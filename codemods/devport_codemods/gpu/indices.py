"""Integers that stand for a GPU, and whether one can be mended where it is made."""

import ast

from devport.semantic.bindings import assigned_targets
from devport.semantic.definitions import Definition, Kind
from devport.semantic.heuristics import is_logger
from devport.semantic.names import argument, call_taking, called_word, text_of
from devport.syntax.tree import parent, word_of
from devport_codemods import heuristics
from devport_codemods.facts.torch_api import called, called_in_cuda
from devport_codemods.gpu.sinks import is_index_slot, takes_device
from devport_codemods.gpu.timing import Timing
from devport_codemods.gpu.world import World

MAX_STEPS_BACK = 4


class Indices:
    def __init__(self, world: World, timing: Timing) -> None:
        self._world = world
        self._timing = timing
        self._sources: dict[ast.AST, bool] = {}

    def is_index(self, node: ast.AST, depth: int = 0) -> bool:
        world = self._world
        match node:
            case ast.Constant(value=value):
                return type(value) is int
            case ast.IfExp(body=body, orelse=orelse):
                taken = filter(world.reach.runs_in_its_function, (body, orelse))
                return any(self.is_index(each, depth) for each in taken)
            case ast.BinOp(op=ast.Mod(), right=count) | ast.BinOp(op=ast.Sub(), left=count) if (
                "cuda.device_count()" in ast.unparse(count)
            ):
                return not text_of(node.left)
            case ast.BinOp(left=left):
                return not isinstance(left, ast.Constant) and self.is_index(left, depth)
            case ast.Call() if called(node) in ("int", "torch.distributed.get_rank"):
                return True
        definitions = world.reads.definitions(node) if depth < MAX_STEPS_BACK else []
        if any(map(_is_integer_option, definitions)):
            return True
        if values := [each.value for each in definitions if each.value]:
            return any(self.is_index(each, depth + 1) for each in values)
        name = word_of(node) or word_of(getattr(node, "value", None))
        return heuristics.is_gpu_index(name)

    def is_mended_at_source(self, node: ast.AST) -> bool:
        """Whether this is the value of `device = ...`, an integer that serves as nothing else."""
        if node not in self._sources:
            self._sources[node] = isinstance(node, ast.expr) and self._is_only_a_device(node)
        return self._sources[node]

    def come_mended(self, read: ast.AST, depth: int = 0) -> bool:
        """Whether every value of `read` is such a source, or has been mended as one."""
        if isinstance(read, ast.IfExp) and self._world.value(read).options == {"cpu"}:
            return self.is_index(read.body)
        if self.is_mended_at_source(read):
            return True
        values = [each.value for each in self._world.reads.definitions(read)]
        is_near = bool(values) and depth < MAX_STEPS_BACK
        return is_near and all(each and self.come_mended(each, depth + 1) for each in values)

    def _is_only_a_device(self, node: ast.expr) -> bool:
        is_named = any(word_of(each).lower().endswith("device") for each in assigned_targets(node))
        is_integer = isinstance(node, ast.BinOp | ast.Constant) or called(node) == "int"
        if not is_named or not (is_integer or word_of(node).endswith("rank")):
            return False
        if not self.is_index(node) or self._timing.is_early(node):
            return False
        flow, cuts = self._world.flow, self._world.flow.cuts
        holders = list(flow.holders(node, self._world.reach.runs_in_its_function))
        is_whole = flow.cuts == cuts and any(map(is_index_slot, holders))
        return is_whole and all(map(self._takes_a_name_too, holders))

    def _takes_a_name_too(self, use: ast.expr) -> bool:
        holder = parent(use)
        if is_index_slot(use) or takes_device(self._world.symbols, use) or assigned_targets(use):
            return True
        if isinstance(holder, ast.FormattedValue):
            return not holder.format_spec and self._takes_a_name_too(parent(holder))
        if isinstance(holder, ast.List):
            return word_of(parent(holder)) == "device_ids"
        if not (taken := call_taking(use)):
            return False
        call, slot = taken
        is_ported_anyway = called_in_cuda(call) or called_word(call) == "cuda"
        if is_ported_anyway or slot == "output_device" or is_logger(called_word(call)):
            return "%d" not in ast.unparse(call)
        return bool(self._world.symbols.callees(call)) and any(self._world.flow.onward(use))


def _is_integer_option(definition: Definition) -> bool:
    is_integer = (
        definition.kind is Kind.OPTION and word_of(argument(definition.site, "type")) == "int"
    )
    return is_integer and not isinstance(definition.value, ast.UnaryOp)
