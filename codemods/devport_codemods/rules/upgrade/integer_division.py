import ast
from collections.abc import Iterable, Iterator, Sequence

from devport.fixing.edits import EditCall, Replace, ReplaceOperator, quote
from devport.rule import Hazard
from devport.semantic.names import call_taking, calls_to
from devport.syntax.tree import Module, parent
from devport_codemods.analysis.types.certainty import certain_uses
from devport_codemods.analysis.types.sizes import inputs_of, is_index, is_used_as_position
from devport_codemods.analysis.types.types import DICT, NUMBER, OBJECT, TENSOR, Trait, Type
from devport_codemods.analysis.types.uses import final_uses
from devport_codemods.data.torch_api import called
from devport_codemods.rules.base.upgrade import Fix, SilentChange

TRUNCATING = ("rounding_mode", '"trunc"')
GIVES_FLOATS, HAS_ROUNDING_MODE, ROUNDS_DOWN = "torch 1.6", "torch 1.8", "torch 1.13"


class IntegerDivision(SilentChange):
    """Integer tensors are divided, which gave integers before torch 1.6 and gives floats now.

    `//` also rounded towards zero before torch 1.13. A quotient that is used as an index raises
    today, so that one is fixed whatever the version. A count of matches is left alone, since
    the author of `100. * correct / total` wanted what it gives now.

    ```diff
     best = scores.view(-1).argmax()
    -beam = best / width
    +beam = best // width
    ```
    """

    code = "AGE301"
    name = "integer-division"
    changed_in = ("torch 1.6",)
    suggestion = 'Divide with `//`, or with `rounding_mode="trunc"`.'
    precondition = (
        "The code or a run shows an integer tensor, and the quotient indexes a tensor or the file "
        "predates the change. If the divisor may be a float, only the fix of an index is safe."
    )
    error_pattern = (
        r"indices must be long|[Ee]xpected dtype int.* for index|integer tensors of a single"
    )
    names = None
    only_with = ("torch",)
    node_types = (ast.BinOp, ast.Call, ast.Subscript)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        divisions = module.find(ast.BinOp, where=lambda n: isinstance(n.op, ast.Div | ast.FloorDiv))
        return [*divisions, *calls_to(module, "div")]

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        message = "integer tensors have a quotient of floats since torch 1.7"
        indices = filter(is_used_as_position, inputs_of(node)) if self.failure(node) else ()
        for quotient in (found for index in indices for found in self.quotients_in(index, TENSOR)):
            if isinstance(quotient, ast.BinOp):
                fix, needs = self._truncating(quotient)
                yield from self.report(quotient, message, fix, needs=needs)
        if not (operands := _divided(node)):
            return
        if isinstance(getattr(node, "op", None), ast.FloorDiv):
            if self.may_predate(ROUNDS_DOWN) and self.surely(operands[0], _is_signed):
                message = "`//` on tensors rounds down since torch 1.13, and no longer towards zero"
                fix, needs = self._truncating(node)
                yield from self.report_change(node, message, fix, ROUNDS_DOWN, needs)
            return
        indexes = is_used_as_position(node) and not self.context.evidence.is_known_to_run
        if not (indexes or self.may_predate(GIVES_FLOATS)) or not self._divides_whole(*operands):
            return
        fix, needs = self._truncating(node)
        if indexes and self._raises(node):
            yield from self.report(node, message, fix, needs=needs)
        elif not any(map(self._was_float, operands)):
            is_proved = self.surely(operands[1], lambda t: t.is_integer)
            yield from self.report_change(node, message, fix, GIVES_FLOATS, needs, is_proved)

    def _raises(self, quotient: ast.expr) -> bool:
        """Whether a float fails as an index: at every use, or at one that always follows."""
        is_always = any(map(self._fails_on_floats, certain_uses(quotient)))
        return is_always or all(map(self._fails_on_floats, final_uses(quotient)))

    def _fails_on_floats(self, use: ast.expr) -> bool:
        return is_index(use) and not self._may_be_a_key(use)

    def _may_be_a_key(self, index: ast.expr) -> bool:
        """A dictionary or an object of any class may take a float."""
        if taken := call_taking(index):
            return self.model.may_run_own_code(taken[0])
        user = parent(parent(index)) if isinstance(parent(index), ast.Tuple) else parent(index)
        return self.sometimes(user.value, lambda t: t.kind in (DICT, OBJECT))

    def _was_float(self, operand: ast.expr) -> bool:
        if self.sometimes(operand, lambda t: t.is_tensor and t.has(Trait.FILLED)):
            return True
        is_range = self.sometimes(operand, lambda t: t.is_tensor and t.has(Trait.RANGE))
        return is_range and self.predates("torch 0.4.1")

    def _divides_whole(self, dividend: ast.expr, divisor: ast.expr) -> bool:
        """A position is taken to be divided by a size, unless the code shows a float."""
        if not self.surely(dividend, lambda t: t.is_whole):
            is_number = isinstance(dividend, ast.Constant) and isinstance(dividend.value, int)
            return is_number and self.surely(divisor, lambda t: t.is_whole)
        if self.surely(dividend, lambda t: t.has(Trait.POSITION)):
            return not self.sometimes(divisor, lambda t: t.is_float)
        return self.surely(divisor, lambda t: t.kind in (NUMBER, TENSOR) and t.is_integer)

    def _truncating(self, node: ast.expr) -> tuple[Fix, str]:
        """The fix, and the release that it needs."""
        if isinstance(node, ast.Call):
            return EditCall(node, append=(TRUNCATING,)), HAS_ROUNDING_MODE
        assert isinstance(node, ast.BinOp)
        is_position = self.surely(node.left, lambda t: t.has(Trait.POSITION))
        if is_position and not self.sometimes(node.left, _is_signed):
            return ReplaceOperator(node, "//"), ""
        arguments = f"{quote(node.left)}, {quote(node.right)}, {'='.join(TRUNCATING)}"
        return lambda w: Replace(node, f"{w.named('torch.div')}({arguments})"), HAS_ROUNDING_MODE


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
