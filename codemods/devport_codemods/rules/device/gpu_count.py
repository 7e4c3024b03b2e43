import ast
from collections.abc import Iterator

from devport.fixing.edits import Replace, quote
from devport.rule import Hazard, Trigger
from devport.semantic.bindings import assigned_targets, assigned_value
from devport.semantic.names import call_taking, called_word, is_divisor, method_of
from devport.syntax.tree import dotted, module_of, parent, scope_of, walk, word_of
from devport_codemods.facts.torch_api import called, words
from devport_codemods.gpu.operators import OPERATORS
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import DeviceRule

COUNTS = words("nprocs world_size nproc_per_node num_processes processes max_workers num_replicas")
POSITIONAL_COUNTS = (("spawn", 2), ("Pool", 0), ("divmod", 1))
NEED_AN_ITEM = words("torch.cat torch.stack max min random.choice")
ZERO_ERRORS = ({"ZeroDivisionError"},)


class GpuCount(DeviceRule):
    """`device_count()` is a number of processes, a divisor or a length, and is 0 without a GPU.

    `spawn(..., nprocs=0)` starts nothing and reports no error. A list with one item for each GPU
    has no first item.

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
        needy = (each for each in holders if _needs_one(each) or self._is_indexed_length(each))
        failing = list(filter(self._may_be_zero, needy))
        yield from self.at_source_or_uses(
            node,
            failing,
            not is_listed and not any(map(_tells_none_from_one, holders)),
            "`device_count()` is 0 without a GPU, and this use needs at least 1; use `max(..., 1)`",
            _at_least_one,
        )

    def _is_indexed_length(self, count: ast.expr) -> bool:
        """Whether it is that of a list that must have an item, come what may."""
        found = [use for each in _lists_as_long_as(count) for use in self.holders(each)]
        lengths = [parent(each) for each in found if called(parent(each)) == "len"]
        if any(map(_tells_none_from_one, [*found, *lengths])):
            return False
        look_ups = (parent(each) for each in found if isinstance(parent(each), ast.Subscript))
        items = (each for each in look_ups if not isinstance(each.slice, ast.Slice))
        joined = (each for each in found if called(parent(each)) in NEED_AN_ITEM)
        needy = [*items, *joined, *filter(is_divisor, lengths)]
        return any(self.runs(each, ({"IndexError", "KeyError"},)) for each in needy)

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


def _lists_as_long_as(count: ast.expr) -> Iterator[ast.expr]:
    holder = parent(count)
    if isinstance(holder, ast.BinOp) and isinstance(holder.op, ast.Mult):
        yield from [holder] if isinstance(holder.left, ast.List) else []
    elif called(holder) == "range" and len(holder.args) == 1:
        match user := parent(holder):
            case ast.comprehension():
                yield parent(user)
            case ast.Call() if called(user) in ("list", "tuple"):
                yield user
            case ast.For(body=body):
                methods = filter(None, map(method_of, walk(*body)))
                names = (dotted(receiver) for receiver, word in methods if word == "append")
                lists = (each for name in names for each in scope_of(user).bindings.get(name, []))
                yield from filter(None, map(assigned_value, lists))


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
