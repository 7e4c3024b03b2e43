import ast
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import EditCall
from devport.rule import Hazard, Trigger
from devport.semantic.names import method_of
from devport.syntax.tree import parent
from devport_codemods.age.rule import AgeRule
from devport_codemods.tensors.inference import Reach
from devport_codemods.tensors.operations import number_in
from devport_codemods.tensors.types import Trait, Type
from devport_codemods.tensors.uses import final_uses, method_called_on

RESHAPES = {"view": "reshape", "view_as": "reshape_as"}


class ViewOfPermuted(AgeRule):
    """`.view` flattens what was computed from a transposed tensor.

    Until torch 1.5 such a result was contiguous. Now it keeps the order in memory of its input.

    ```diff
     correct = predicted.t().eq(labels)
    -hits = correct[:k].view(-1).sum()
    +hits = correct[:k].reshape(-1).sum()
    ```

    There is no fix if the view is then written to, since `reshape` may copy.
    """

    code = "AGE204"
    name = "view-of-permuted"
    cure = "Use `.reshape`."
    symptom = "view size is not compatible"
    reach = Reach.CALLEES
    triggers = (Trigger(".view(", "", (".t()", ".T", "transpose", "permute")),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        tensor, word = method_of(node) or (None, "")
        if tensor is None or word not in RESHAPES:
            return
        if self.failure(node) or self.sometimes(tensor, partial(_cannot_be_viewed, node)):
            message = "`.view` raises, as this tensor is not contiguous since torch 1.5"
            if any(map(_is_written, final_uses(node))):
                yield from self.report(node, f"{message} (no fix: the view is written to)")
            else:
                yield from self.report(node, message, EditCall(node, RESHAPES[word]))


def _cannot_be_viewed(call: ast.Call, value: Type) -> bool:
    """Only a view that joins dimensions fails: to one, to one for each sample, or of a matrix."""
    sizes = [each for each in call.args if not isinstance(each, ast.Starred)]
    is_flat = len(sizes) <= 2 and any(number_in(each) == -1 for each in sizes)
    joins = is_flat or (len(sizes) == 1 and number_in(sizes[0])) or len(sizes) == value.rank == 2
    return value.has(Trait.REORDERED) and bool(joins)


def _is_written(use: ast.expr) -> bool:
    holder, (word, _) = parent(use), method_called_on(use) or ("", None)
    if isinstance(holder, ast.Subscript) and holder.value is use:
        return isinstance(holder.ctx, ast.Store)
    is_target = isinstance(holder, ast.AugAssign) and holder.target is use
    is_statement = bool(word) and isinstance(parent(parent(holder)), ast.Expr)
    return is_target or (is_statement and word.endswith("_"))
