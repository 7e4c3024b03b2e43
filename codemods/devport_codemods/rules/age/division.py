import ast
from collections.abc import Callable, Iterator

from devport.fixing.edits import Edit, EditCall, Replace, ReplaceOperator, quote
from devport.rule import Hazard, Trigger
from devport_codemods.age.rule import SilentChange
from devport_codemods.facts.torch_api import called
from devport_codemods.tensors.sizes import inputs_of, is_used_as_position
from devport_codemods.tensors.types import NUMBER, TENSOR, Trait, Type
from devport_codemods.writer import Writer

TRUNCATING = ("rounding_mode", '"trunc"')


class IntegerDivision(SilentChange):
    """Integer tensors are divided, which gave integers before torch 1.6 and gives floats now.

    `//` also rounded towards zero before torch 1.13. A quotient that is used as an index raises
    today, so that one is mended whatever the version. A count of matches is left alone, since
    the author of `100. * correct / total` wanted what it gives now.

    ```diff
     best = scores.view(-1).argmax()
    -beam = best / width
    +beam = best // width
    ```
    """

    code = "AGE301"
    name = "integer-division"
    cure = 'Divide with `//`, or with `rounding_mode="trunc"`.'
    symptom = r"indices must be long|[Ee]xpected dtype int.* for index|integer tensors of a single"
    triggers = (Trigger("/", "", ("torch",)), Trigger("div(", "", ("torch",)))
    node_types = (ast.BinOp, ast.Call, ast.Subscript)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        message = "integer tensors have a quotient of floats since torch 1.7"
        indices = filter(is_used_as_position, inputs_of(node)) if self.failure(node) else ()
        for each in (found for index in indices for found in self.quotients_in(index, TENSOR)):
            if isinstance(each, ast.BinOp):
                yield from self.report(each, message, self._truncating(each))
        if not (operands := _divided(node)):
            return
        if isinstance(getattr(node, "op", None), ast.FloorDiv):
            if self.predates((1, 13)) and self.surely(operands[0], _is_signed):
                message = "`//` on tensors rounds down since torch 1.13, and no longer towards zero"
                yield from self.report_change(node, message, self._truncating(node))
            return
        raises = is_used_as_position(node)
        was_whole = self.predates((1, 6)) and not any(map(self._was_float, operands))
        if (raises or was_whole) and self._divides_whole(*operands):
            report = self.report if raises else self.report_change
            yield from report(node, message, self._truncating(node))

    def _was_float(self, operand: ast.expr) -> bool:
        made_floats = Trait.FILLED | (Trait.RANGE if self.predates((0, 4)) else Trait.PLAIN)
        return self.sometimes(operand, lambda each: each.is_tensor and each.has(made_floats))

    def _divides_whole(self, dividend: ast.expr, divisor: ast.expr) -> bool:
        """Positions are only ever divided by sizes."""
        if not self.surely(dividend, lambda each: each.is_whole):
            is_number = isinstance(dividend, ast.Constant) and isinstance(dividend.value, int)
            return is_number and self.surely(divisor, lambda each: each.is_whole)
        if self.surely(dividend, lambda each: each.has(Trait.POSITION)):
            return not self.sometimes(divisor, lambda each: each.is_float)
        return self.surely(divisor, lambda t: t.kind in (NUMBER, TENSOR) and t.is_integer)

    def _truncating(self, node: ast.expr) -> Callable[[Writer], Edit]:
        def fix(writer: Writer) -> Edit:
            if isinstance(node, ast.Call):
                return EditCall(node, append=(TRUNCATING,))
            assert isinstance(node, ast.BinOp)
            if self.surely(node.left, lambda each: each.has(Trait.POSITION)):
                return ReplaceOperator(node, "//")
            operands = f"{quote(node.left)}, {quote(node.right)}"
            return Replace(node, f"{writer.named('torch.div')}({operands}, {'='.join(TRUNCATING)})")

        return fix


def _divided(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    match node:
        case ast.BinOp(left=left, op=ast.Div() | ast.FloorDiv(), right=right):
            return left, right
        case ast.Call(args=[left, right], keywords=[]) if called(node) == "torch.div":
            return left, right
        case ast.Call(func=ast.Attribute(value=left, attr="div"), args=[right], keywords=[]):
            return left, right
    return None


def _is_signed(value: Type) -> bool:
    return value.is_tensor and value.has(Trait.SIGNED)
