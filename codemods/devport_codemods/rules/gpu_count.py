import ast
from collections.abc import Iterator

from devport.analysis.bindings import assigned_targets
from devport.analysis.names import call_taking, called_word
from devport.analysis.tree import parent, walk, word_of
from devport.fixing.edits import Replace, quote
from devport.rule import Hazard, Trigger
from devport_codemods.analysis.operators import OPERATORS
from devport_codemods.codemod import Codemod
from devport_codemods.torch_api import called

COUNTS = (
    "nprocs",
    "world_size",
    "nproc_per_node",
    "num_processes",
    "processes",
    "max_workers",
    "num_replicas",
)


class GpuCount(Codemod):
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
        holders = [each for each in self.holders(node) if not _is_replaced_if_zero(each)]
        failing = [each for each in holders if _needs_one(each) and self._may_be_zero(each)]
        yield from self.at_source_or_uses(
            node,
            failing,
            not any(map(_tells_none_from_one, holders)),
            "`device_count()` is 0 without a GPU, and this use needs at least 1; use `max(..., 1)`",
            lambda _, place: Replace(place, f"max({quote(place)}, 1)"),
        )

    def _may_be_zero(self, use: ast.expr) -> bool:
        return 0 in self.analysis.ported.value(use).options and self.runs(
            use, ({"ZeroDivisionError"},)
        )


def _is_replaced_if_zero(node: ast.expr) -> bool:
    holder = parent(node)
    return (
        isinstance(holder, ast.BoolOp)
        and isinstance(holder.op, ast.Or)
        and isinstance(holder.values[-1], ast.Constant)
    )


def _needs_one(node: ast.expr) -> bool:
    holder = parent(node)
    if isinstance(holder, ast.BinOp | ast.AugAssign):
        if isinstance(holder.op, ast.Mult):
            targets = (
                [holder.target]
                if isinstance(holder, ast.AugAssign)
                else [*assigned_targets(holder), parent(holder)]
            )
            return any(word_of(each).lower().endswith(("size", *COUNTS)) for each in targets)
        is_text = (
            isinstance(holder, ast.BinOp)
            and isinstance(holder.left, ast.Constant | ast.JoinedStr)
            and not isinstance(getattr(holder.left, "value", ""), int | float)
        )
        is_right = node is (holder.right if isinstance(holder, ast.BinOp) else holder.value)
        return is_right and not is_text and isinstance(holder.op, ast.Div | ast.FloorDiv | ast.Mod)
    if not (taken := call_taking(node)):
        return False
    call, slot = taken
    if called_word(call) == "range" and isinstance(loop := parent(call), ast.For):
        return any(called_word(each) in ("Process", "Popen") for each in walk(*loop.body))
    return slot in COUNTS or (called_word(call), slot) in (("spawn", 2), ("Pool", 0), ("divmod", 1))


def _tells_none_from_one(node: ast.expr) -> bool:
    holder = parent(node)
    if isinstance(holder, ast.Compare):
        other = holder.comparators[0] if holder.left is node else holder.left
        if not isinstance(other, ast.Constant) or not isinstance(other.value, int):
            return False
        function = OPERATORS[type(holder.ops[0])]
        pairs = [
            (count, other.value) if holder.left is node else (other.value, count)
            for count in (0, 1)
        ]
        # `== 1` is the author's path for a single process, which is just what the CPU should take.
        return function(*pairs[0]) != function(*pairs[1]) and not (
            other.value == 1 and isinstance(holder.ops[0], ast.Eq | ast.NotEq)
        )
    return getattr(holder, "test", None) is node or isinstance(holder, ast.BoolOp | ast.UnaryOp)
