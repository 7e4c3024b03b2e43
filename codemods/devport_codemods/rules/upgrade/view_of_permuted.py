import ast
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import EditCall
from devport.rule import Hazard
from devport.semantic.names import method_of
from devport.semantic.summary import Role
from devport_codemods.analysis.types.aliases import base_may_be_written, is_unshared, may_be_written
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.operations import number_in
from devport_codemods.analysis.types.types import Trait, Type
from devport_codemods.rules.base.upgrade import UpgradeRule

RESHAPES = {"view": "reshape", "view_as": "reshape_as"}


class ViewOfPermuted(UpgradeRule):
    """`.view` flattens what was computed from a transposed tensor.

    Until torch 1.5 such a result was contiguous. Now it keeps the order in memory of its input.

    ```diff
     correct = predicted.t().eq(labels)
    -hits = correct[:k].view(-1).sum()
    +hits = correct[:k].reshape(-1).sum()
    ```
    """

    code = "AGE204"
    name = "view-of-permuted"
    changed_in = ("torch 1.5",)
    suggestion = "Use `.reshape`."
    precondition = (
        "`reshape` gives the same view wherever `view` works, and a copy elsewhere. So neither the "
        "result nor its base may be changed in place later, unless nothing else can read the base."
    )
    error_pattern = "view size is not compatible"
    reach = SearchDepth.CALLEES
    names = frozenset(RESHAPES)
    role = Role.CALLED
    only_with = ("t", "t_", "T", "transpose", "transpose_", "permute")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        tensor, word = method_of(node) or (None, "")
        if tensor is None or word not in RESHAPES:
            return
        if not (self.failure(node) or self.sometimes(tensor, partial(_cannot_be_viewed, node))):
            return
        if self.model.may_run_own_code(node):
            return
        message = "`.view` raises, as this tensor is not contiguous since torch 1.5"
        is_written = base_may_be_written(node) or may_be_written(node, self.model.inference.symbols)
        if is_written and not is_unshared(tensor, self.model.inference):
            yield from self.report(node, f"{message} (no fix: a copy would miss a later write)")
        else:
            yield from self.report(node, message, EditCall(node, RESHAPES[word]))


def _cannot_be_viewed(call: ast.Call, value: Type) -> bool:
    """Only a view that joins dimensions fails: to one, to one for each sample, or of a matrix."""
    sizes = [size for size in call.args if not isinstance(size, ast.Starred)]
    is_flat = len(sizes) <= 2 and any(number_in(size) == -1 for size in sizes)
    joins = is_flat or (len(sizes) == 1 and number_in(sizes[0])) or len(sizes) == value.rank == 2
    return value.has(Trait.REORDERED) and bool(joins)
