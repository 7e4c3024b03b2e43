import ast
from collections.abc import Iterator

from devport.fixing.edits import Replace, quote
from devport.rule import Hazard, Trigger
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import call_taking, called_word, is_divisor
from devport.syntax.tree import module_of, parent, scope_of, walk, word_of
from devport_codemods.facts.torch_api import called, words
from devport_codemods.gpu.operators import OPERATORS
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import DeviceRule

COUNTS = words("nprocs world_size nproc_per_node num_processes processes max_workers num_replicas")
POSITIONAL_COUNTS = (("spawn", 2), ("Pool", 0), ("divmod", 1))
ZERO_ERRORS = ({"ZeroDivisionError"},)


class GpuCount(DeviceRule):
    """`device_count()` is a number of processes, a divisor or a modulus, and is 0 without a GPU.

    `spawn(..., nprocs=0)` starts nothing and reports no error.

    ```diff
    -gpus = torch.cuda.device_count()
    +gpus = max(torch.cuda.device_count(), 1)
    ```

    If the count is also tested for 0, it is left as it is and each failing use is mended.
    """

    code = "DP605"
    name = "gpu-count"
    cure = "Use `max(torch.cuda.device_count(), 1)`."
    triggers = (Trigger("device_count("),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if called(node) != "torch.cuda.device_count":
            return
        world = self.analysis.ported
        found = world.flow.holders(node, world.reach.runs_in_its_function, _counted_again)
        holders = [each for each in found if not _is_replaced_if_zero(each)]
        is_listed = any(called(each) == "list" for each in holders)
        failing = [each for each in holders if _needs_one(each) and self._may_be_zero(each)]
        yield from self.at_source_or_uses(
            node,
            failing,
            not is_listed and not any(map(_tells_none_from_one, holders)),
            "`device_count()` is 0 without a GPU, and this use needs at least 1; use `max(..., 1)`",
            _at_least_one,
        )

    def _may_be_zero(self, use: ast.expr) -> bool:
        return 0 in self.analysis.ported.value(use).options and self.runs(use, ZERO_ERRORS)


def _at_least_one(count: ast.expr, _: Provider) -> Replace:
    """NumPy and torch each have a `max` that a star import brings."""
    is_builtin = not scope_of(count).lookup("max") and not module_of(count).star_imports
    return Replace(count, f"max({quote(count)}, 1)" if is_builtin else f"{quote(count)} or 1")


def _counted_again(node: ast.expr) -> Iterator[ast.expr]:
    """Through `len(list(range(count)))`."""
    holder = parent(node)
    if called(holder) in ("len", "list") or (called(holder) == "range" and len(holder.args) == 1):
        yield holder


def _is_replaced_if_zero(node: ast.expr) -> bool:
    match parent(node):
        case ast.BoolOp(op=ast.Or(), values=[*_, ast.Constant()]):
            return True
    return False


def _needs_one(node: ast.expr) -> bool:
    holder = parent(node)
    match holder, call_taking(node):
        case ast.AugAssign(op=ast.Mult(), target=target), _:
            return _is_a_size(target)
        case ast.BinOp(op=ast.Mult()), _:
            return any(map(_is_a_size, [*assigned_targets(holder), parent(holder)]))
        case _, (call, _) if called(call) == "range" and isinstance(loop := parent(call), ast.For):
            return any(called_word(each) in ("Process", "Popen") for each in walk(*loop.body))
        case _, (call, slot):
            return slot in COUNTS or (called_word(call), slot) in POSITIONAL_COUNTS
    return is_divisor(node)


def _is_a_size(place: ast.AST) -> bool:
    return word_of(place).lower().endswith(("size", *COUNTS))


def _tells_none_from_one(node: ast.expr) -> bool:
    match holder := parent(node):
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(value=1)]):
            return (
                False  # the author's path for one process, which is just what the CPU should take
            )
        case ast.Compare(ops=[op], comparators=[ast.Constant(value=int(bound))]):
            return bool(OPERATORS[type(op)](0, bound) != OPERATORS[type(op)](1, bound))
        case ast.Compare(left=ast.Constant()) | ast.BoolOp() | ast.UnaryOp():
            return True
    return getattr(holder, "test", None) is node
