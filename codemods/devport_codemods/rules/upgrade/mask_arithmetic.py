import ast
from collections.abc import Iterable, Iterator, Sequence

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import called_word, calls_to, method_of
from devport.syntax.tree import Module, parent
from devport_codemods.analysis.syntax import call_given
from devport_codemods.analysis.types.types import TENSOR
from devport_codemods.analysis.types.uses import final_uses, may_be_mask, method_called_on
from devport_codemods.data.operations import CASTS
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.masks import mask_of
from devport_codemods.rules.base.upgrade import UpgradeRule, calling
from devport_codemods.templates import upgrade_helpers

NOT_FOR_BOOL = ("argmax", "argmin", "topk", "abs")


class MaskArithmetic(UpgradeRule):
    """A comparison is subtracted or negated. It gave bytes before torch 1.2, and gives bools now.

    If the result is only used as a mask, `1 - mask` becomes `~mask`. Otherwise the operand is
    turned into the bytes that it was.

    ```diff
     keep = tokens.ne(0)
    -scores = scores.masked_fill(1 - keep, -1e9)
    +scores = scores.masked_fill(~keep, -1e9)
    ```
    """

    code = "AGE203"
    name = "mask-arithmetic"
    changed_in = ("torch 1.2",)
    suggestion = "Use `~mask`, or convert it to numbers first."
    precondition = (
        "The operand is known to be a tensor of bools, for which the operation raises. Where a "
        "run saw one and other values may come too, a helper converts only bools."
    )
    error_pattern = "the `-` operator|(argm..|topk|abs).*[Bb]ool|not implemented for 'Bool'"
    names = None
    only_with = ("torch",)
    node_types = (ast.BinOp, ast.AugAssign, ast.UnaryOp, ast.Call)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        operations = module.find(ast.BinOp, ast.AugAssign, ast.UnaryOp, where=_may_subtract_a_mask)
        return [*operations, *calls_to(module, *NOT_FOR_BOOL)]

    def check(self, node: ast.expr | ast.AugAssign) -> Iterator[Hazard]:
        operands, failure = _operands(node), self.failure(node)
        is_a_mask = isinstance(node, ast.expr) and bool(operands) and self._goes_to_torch(node)
        masks = [
            operand
            for operand in operands
            if failure or _is_complement(node) or may_be_mask(operand)
            if self.surely(operand, lambda t: t.is_mask or (is_a_mask and t.dtype == "bool"))
        ]
        if failure and not masks:
            masks = [operand for operand in operands if self.surely(operand, lambda t: not t.dtype)]
        if masks:
            message = "arithmetic on a comparison raises since torch 1.2, which made it bool"
            yield from self.report(node, message, lambda builder: self._fix(builder, node, masks))

    def _goes_to_torch(self, value: ast.expr) -> bool:
        call = call_given(value)
        return bool(call and mask_of(call) is value and not self.model.may_run_own_code(call))

    def _fix(self, builder: FixBuilder, node: ast.AST, masks: list[ast.expr]) -> list[Edit]:
        """What a run saw once may be a float the next time, which `.byte()` would truncate."""
        types = (t for mask in masks for t in self.model.static_type_of(mask))
        is_sure = all(t.dtype == "bool" and t.kind in ("", TENSOR) for t in types)
        match node:
            case ast.BinOp(left=ast.Constant(value=1), right=mask) if _is_only_a_mask(node):
                if is_sure:
                    return [Replace(node, f"~{quote(mask)}")]
                if all(map(_is_taken_as_mask, final_uses(node))):
                    return [Replace(node, f"{quote(mask)} == 0")]
        if is_sure:
            return [calling("byte()", mask) for mask in masks]
        name = builder.helper(upgrade_helpers.AS_BYTES)
        return [Replace(mask, f"{name}({quote(mask)})") for mask in masks]


def _may_subtract_a_mask(node: ast.AST) -> bool:
    return any(not isinstance(operand, ast.Constant) for operand in _operands(node))


def _is_complement(node: ast.AST) -> bool:
    """`1 - x`, where `x` is no sum or product."""
    match node:
        case ast.BinOp(left=ast.Constant(value=1), right=right):
            return not isinstance(right, ast.BinOp | ast.Constant)
    return False


def _operands(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left=left, op=ast.Sub(), right=right):
            return [left, right]
        case ast.UnaryOp(op=ast.USub(), operand=value) | ast.AugAssign(op=ast.Sub(), value=value):
            return [value]
        case ast.Call() if called_word(node) in NOT_FOR_BOOL:
            method = method_of(node)
            if called(node):
                is_known = called(node) in (f"torch.{called_word(node)}", "abs")
                return node.args[:1] if is_known else []
            return [method[0]] if method else []
    return []


def _is_taken_as_mask(value: ast.expr) -> bool:
    call = call_given(value)
    return call is not None and mask_of(call) is value


def _is_only_a_mask(value: ast.expr) -> bool:
    """Whether bools would do wherever it goes."""

    def takes_bools(use: ast.expr) -> bool:
        holder, (word, call) = parent(use), method_called_on(use) or ("", None)
        if call and word in ("unsqueeze", "view", "expand", "expand_as"):
            return _is_only_a_mask(call)
        is_index = isinstance(holder, ast.Subscript) and holder.slice is use
        return is_index or _is_taken_as_mask(use) or word in (*CASTS, "sum", "nonzero", "type_as")

    return all(map(takes_bools, final_uses(value)))
