import ast
from collections.abc import Iterable, Iterator, Sequence

from devport.fixing.edits import Edit, Replace, Rewrite, quote
from devport.rule import Hazard
from devport.syntax.tree import Module
from devport_codemods.analysis.types.aliases import is_unshared
from devport_codemods.analysis.types.types import Trait
from devport_codemods.analysis.types.uses import may_be_mask
from devport_codemods.rules.base.masks import is_bytes
from devport_codemods.rules.base.upgrade import SilentChange, calling


class MaskSum(SilentChange):
    """Masks are added or inverted in code from before torch 1.2, and the result has changed.

    A sum of comparisons counted them, and is now their `or`. `~` on a byte mask gave 0 and 1,
    and now gives 254 and 255.

    ```diff
    -votes = (a > 0) + (b > 0)
    +votes = (a > 0).byte() + (b > 0)
    ```
    """

    code = "AGE303"
    name = "mask-sum"
    changed_in = ("torch 1.2",)
    suggestion = "Convert one mask to bytes before adding; invert a byte mask with `1 - mask`."
    precondition = (
        "The code was written before torch 1.2, and the operands are known to be comparisons or "
        "bytes. `+=` becomes an assignment only if nothing else can read the old tensor."
    )
    names = None
    only_with = ("torch",)
    node_types = (ast.BinOp, ast.UnaryOp, ast.AugAssign)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        if not self.may_predate("torch 1.2"):
            return ()
        return module.find(ast.BinOp, ast.UnaryOp, ast.AugAssign)

    def check(self, node: ast.BinOp | ast.UnaryOp | ast.AugAssign) -> Iterator[Hazard]:
        if isinstance(node, ast.UnaryOp):
            if isinstance(node.op, ast.Invert) and self.surely(node.operand, is_bytes):
                message = "`~` on bytes gives 254 and 255 since torch 1.2; use `1 - mask`"
                edit = Replace(node, f"1 - {quote(node.operand)}")
                yield from self.report_change(node, message, edit, "torch 1.2")
        elif isinstance(node.op, ast.Add) and all(map(self._is_comparison, _sides(node))):
            message = "a sum of comparisons is their `or` since torch 1.2, and no longer a count"
            yield from self.report_change(node, message, self._counted(node), "torch 1.2")

    def _counted(self, node: ast.BinOp | ast.AugAssign) -> Edit | None:
        if isinstance(node, ast.BinOp):
            return calling("byte()", node.left)
        if not isinstance(node.target, ast.Name):
            return None
        name = node.target.id
        edit = Rewrite(node, f"{name} = {name}.byte() + {quote(node.value)}")
        return edit if is_unshared(node.target, self.model.inference, is_rebound=True) else None

    def _is_comparison(self, side: ast.expr) -> bool:
        is_mask = may_be_mask(side)
        return is_mask and self.surely(side, lambda t: t.is_mask and t.has(Trait.COMPARISON))


def _sides(node: ast.BinOp | ast.AugAssign) -> list[ast.expr]:
    return [node.left, node.right] if isinstance(node, ast.BinOp) else [node.target, node.value]
