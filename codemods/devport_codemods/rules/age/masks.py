import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from devport.fixing.edits import Edit, Replace, Rewrite, quote
from devport.rule import Hazard
from devport.semantic.names import argument, call_taking, called_word, calls_to, method_of
from devport.semantic.summary import Role
from devport.syntax.tree import Module, parent
from devport_codemods.age import helpers
from devport_codemods.age.rule import AgeRule, SilentChange, calling, is_plain
from devport_codemods.facts.operations import CASTS, TAKE_MASKS
from devport_codemods.facts.torch_api import called
from devport_codemods.pins import pins_before
from devport_codemods.tensors.aliases import is_unshared
from devport_codemods.tensors.shapes import is_regrouping, shapes_in
from devport_codemods.tensors.types import TENSOR, Trait, Type
from devport_codemods.tensors.uses import final_uses, may_be_mask, method_called_on
from devport_codemods.writer import Writer

NOT_FOR_BOOL = ("argmax", "argmin", "topk", "abs")
ATTENTION_MASKS = ("key_padding_mask", "src_key_padding_mask", "attn_mask")


def mask_of(call: ast.Call) -> ast.expr | None:
    """The argument that must be a bool tensor."""
    if called_word(call) not in TAKE_MASKS:
        return None
    return argument(call, "mask", 1 if called(call).startswith("torch.") else 0)


def _is_bytes(value: Type) -> bool:
    return value.is_tensor and value.dtype == "uint8"


class ByteMask(AgeRule):
    """A byte tensor is given to `masked_fill`, `masked_select` or `masked_scatter`.

    The mask is converted where it is used, so whatever else reads it sees what it did.

    ```diff
     mask = torch.triu(torch.ones(n, n), 1).byte()
    -scores.masked_fill_(mask, -1e9)
    +scores.masked_fill_(mask.bool(), -1e9)
    ```
    """

    code = "AGE202"
    name = "byte-mask"
    cure = "Convert the mask with `.bool()`."
    precondition = (
        "The method is torch's, and the mask holds integers, by inference or as a run saw it. "
        "The conversion does nothing to a mask of bools."
    )
    symptom = (
        r"boolean masks|[Bb]ool.* for mask|[Mm]ask.*[Bb]ool|bool and floating types of \w*mask"
    )
    names = frozenset(TAKE_MASKS)
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        mask, failure = mask_of(node), self.failure(node)
        if failure and not mask:
            masks = filter(None, (argument(node, each) for each in ATTENTION_MASKS))
            mask = next((each for each in masks if self.surely(each, _is_bytes)), None)
        if mask is None or not (failure or self.sometimes(mask, _is_bytes)):
            return
        is_of_floats = failure and re.search(r"dtype (float|double)", failure.error)
        if is_of_floats or (mask_of(node) and self.inference.may_run_own_code(node)):
            return
        message = "a mask of bytes raises since torch 2.0; use `.bool()`"
        sources = self.inference.from_text(mask)
        inverted = [t.origin for t in sources if t.has(Trait.INVERTED) and t.dtype != "bool"]
        # `~` makes 254 and 255 of a byte mask, and both of those are true.
        places = [each.operand for each in inverted if isinstance(each, ast.UnaryOp)] or [mask]
        for each in places:
            yield from self.report(each, message, self._as_bool(each))

    def _as_bool(self, mask: ast.expr) -> Edit:
        source, word = method_of(mask) or (mask, "")
        is_cast = word == "byte" and self.surely(
            source, lambda t: t.is_integer or t.dtype == "bool"
        )
        conversion = " != 0" if pins_before(self.context, "torch 1.2") else ".bool()"
        return Replace(mask, quote(source if is_cast else mask) + conversion)


class MaskShape(AgeRule):
    """A tensor is indexed with a mask of as many elements but another shape, as torch 0.3 allowed.

    Only a run shows this fault.

    ```diff
     losses = losses.view(-1, 1)
    -losses[is_positive] = 0
    +losses[is_positive.reshape(losses.shape)] = 0
    ```
    """

    code = "AGE217"
    name = "mask-shape"
    cure = "Give the mask the shape of the tensor."
    precondition = (
        "In the run, one shape only joins dimensions of the other, so no element changes its "
        "place. A mask that may be transposed is not fixed."
    )
    symptom = r"The shape of the mask \[.*does not match the shape of the indexed tensor"
    node_types = (ast.Subscript,)

    def check(self, node: ast.Subscript) -> Iterator[Hazard]:
        shapes, tensor, mask = shapes_in(self.error(node)), node.value, node.slice
        if len(shapes) != 2 or not is_regrouping(*shapes) or isinstance(mask, ast.Tuple):
            return
        if all(self.surely(side, lambda t: t.kind in ("", TENSOR)) for side in (tensor, mask)):
            message = "a mask must have the shape of the tensor since torch 0.4"
            edit = calling(f"reshape({quote(tensor)}.shape)", mask)
            yield from self.report(node, message, edit if is_plain(tensor) else None)


class MaskArithmetic(AgeRule):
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
    cure = "Use `~mask`, or convert it to numbers first."
    precondition = (
        "The operand is known to be a tensor of bools, for which the operation raises. Where a "
        "run saw one and other values may come too, a helper converts only bools."
    )
    symptom = "the `-` operator|(argm..|topk|abs).*[Bb]ool|not implemented for 'Bool'"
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
            each
            for each in operands
            if failure or _is_complement(node) or may_be_mask(each)
            if self.surely(each, lambda t: t.is_mask or (is_a_mask and t.dtype == "bool"))
        ]
        if failure and not masks:
            masks = [e for e in operands if self.surely(e, lambda t: not t.dtype)]
        if masks:
            message = "arithmetic on a comparison raises since torch 1.2, which made it bool"
            yield from self.report(node, message, lambda writer: self._fix(writer, node, masks))

    def _goes_to_torch(self, value: ast.expr) -> bool:
        call, _ = call_taking(value) or (None, None)
        return bool(call and mask_of(call) is value and not self.inference.may_run_own_code(call))

    def _fix(self, writer: Writer, node: ast.AST, masks: list[ast.expr]) -> list[Edit]:
        """What a run saw once may be a float the next time, which `.byte()` would truncate."""
        types = (t for mask in masks for t in self.inference.from_text(mask))
        is_sure = all(t.dtype == "bool" and t.kind in ("", TENSOR) for t in types)
        match node:
            case ast.BinOp(left=ast.Constant(value=1), right=mask) if _is_only_a_mask(node):
                if is_sure:
                    return [Replace(node, f"~{quote(mask)}")]
                if all(map(_is_taken_as_mask, final_uses(node))):
                    return [Replace(node, f"{quote(mask)} == 0")]
        if is_sure:
            return [calling("byte()", each) for each in masks]
        name = writer.helper(helpers.AS_BYTES)
        return [Replace(each, f"{name}({quote(each)})") for each in masks]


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
                return (
                    node.args[:1] if called(node) in (f"torch.{called_word(node)}", "abs") else []
                )
            return [method[0]] if method else []
    return []


def _is_taken_as_mask(value: ast.expr) -> bool:
    call, _ = call_taking(value) or (None, None)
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
    cure = "Convert one mask to bytes before adding; invert a byte mask with `1 - mask`."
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
            if isinstance(node.op, ast.Invert) and self.surely(node.operand, _is_bytes):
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
        return edit if is_unshared(node.target, self.inference, is_rebound=True) else None

    def _is_comparison(self, side: ast.expr) -> bool:
        return may_be_mask(side) and self.surely(
            side, lambda t: t.is_mask and t.has(Trait.COMPARISON)
        )


def _sides(node: ast.BinOp | ast.AugAssign) -> list[ast.expr]:
    return [node.left, node.right] if isinstance(node, ast.BinOp) else [node.target, node.value]
