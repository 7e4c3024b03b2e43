import ast
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.names import call_taking, called_word, qualified
from devport.semantic.summary import Role
from devport.syntax.tree import parent, walk
from devport_codemods.analysis.syntax import of_type
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.operations import number_in
from devport_codemods.analysis.types.types import ITERATOR, VIEW, Type
from devport_codemods.analysis.types.uses import final_uses
from devport_codemods.data.torch_api import words
from devport_codemods.rules.base.upgrade import UpgradeRule, passed_through


class LazySequence(UpgradeRule):
    """`map`, `zip`, `range` or a dictionary's `keys()` is used as the list that it once was.

    ```diff
    -order = range(len(data))
    +order = list(range(len(data)))
     random.shuffle(order)
    ```
    """

    code = "AGE003"
    name = "lazy-sequence"
    changed_in = ("Python 3.0",)
    suggestion = "Make a list of it."
    precondition = (
        "The value is known to be lazy and its use raises today, or a run has failed on it. The "
        "`keys()` of an unknown object become a list only to give one of them by its position."
    )
    raises = words("TypeError")
    error_pattern = r"'(map|zip|filter|range|o?dict_\w+)'"
    reach = SearchDepth.FILE
    names = words("map zip filter range keys values items")
    role = Role.CALLED
    node_types = (ast.Call, ast.Subscript, ast.BinOp, ast.Attribute)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        made: list[ast.AST | None] = []
        if failure := self.failure(node):
            seen = of_type(ast.expr, failure.values)
            lazy = (value for value in seen if self.surely(value, _is_lazy))
            made += [t.origin for value in lazy for t in self.model.static_type_of(value)]
            made += [part for part in walk(node) if f"{called_word(part)}'" in failure.error]
        elif isinstance(node, ast.Call) and _makes_lazy(node) and self._is_used_as_list(node):
            made = [node]
        for maker in dict.fromkeys(made):
            if isinstance(maker, ast.Call) and _makes_lazy(maker):
                message = "it was a list in Python 2, and is used as one; wrap it in `list`"
                yield from self.report(maker, message, passed_through("list", maker))

    def _is_used_as_list(self, call: ast.Call) -> bool:
        uses = [use for use in final_uses(call) if _needs_list(use, called_word(call))]
        if call in uses and _takes_one_key(call):
            return not self.model.may_run_own_code(call)
        return any(self.surely(use, _is_lazy) for use in uses)


def _takes_one_key(call: ast.Call) -> bool:
    """Tensors have a `values` that can be indexed, and pandas' `keys` can be sliced."""
    is_position = number_in(getattr(parent(call), "slice", None)) is not None
    return called_word(call) in ("keys", "items") and is_position


def _is_lazy(value: Type) -> bool:
    return value.kind in (VIEW, ITERATOR)


def _makes_lazy(node: ast.AST | None) -> bool:
    if not isinstance(node, ast.Call) or called_word(parent(node)) == "list":
        return False
    if isinstance(node.func, ast.Attribute):
        return node.func.attr in ("keys", "values", "items") and not node.args
    return qualified(node.func) in ("map", "zip", "filter", "range")


def _needs_list(use: ast.expr, maker: str) -> bool:
    holder, (call, slot) = parent(use), call_taking(use) or (None, None)
    if isinstance(holder, ast.Subscript) and holder.value is use:
        return maker != "range" or isinstance(holder.ctx, ast.Store)
    if isinstance(holder, ast.Attribute):
        return holder.attr in ("append", "extend", "remove", "pop", "sort", "reverse", "insert")
    if isinstance(holder, ast.BinOp) and isinstance(holder.op, ast.Add):
        return any(of_type(ast.List, (holder.left, holder.right)))
    name = qualified(call.func) if call and slot == 0 else ""
    return name.endswith("random.shuffle") or (name == "len" and maker in ("map", "zip", "filter"))
