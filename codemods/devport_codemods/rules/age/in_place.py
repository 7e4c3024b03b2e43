import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import (
    Edit,
    EditCall,
    Prepend,
    Replace,
    Rewrite,
    Wrap,
    quote,
    stands_alone,
)
from devport.rule import Hazard, Trigger
from devport.semantic.names import argument, method_of
from devport.syntax.tree import dotted, lineage, statement_of, word_of
from devport_codemods.age.rule import AgeRule
from devport_codemods.rules.age.division import TRUNCATING
from devport_codemods.tensors.inference import Reach
from devport_codemods.tensors.types import Trait, Type
from devport_codemods.tensors.volatility import stops_gradients
from devport_codemods.writer import Writer

OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
RESIZES = ("resize_", "resize_as_")


class InPlace(AgeRule):
    """A tensor is changed in place in a way that torch no longer allows.

    ```diff
     q, k, v = projection(x).chunk(3, dim=-1)
    -q *= scaling
    +q = q * scaling
    -counts.div_(2)
    +counts.div_(2, rounding_mode="trunc")
    -label.data.resize_(n).fill_(1)
    +label.resize_(n).fill_(1)
    ```

    A write to a part of a parameter goes under `torch.no_grad()`. A resize through `.data` no
    longer reaches the tensor itself.
    """

    code = "AGE206"
    name = "in-place"
    cure = "Make a new tensor, or change it under `torch.no_grad()`."
    symptom = (
        "is a view and is being modified inplace|leaf Variable that requires grad"
        "|result type Float can't be cast|Tensor created from .data|single memory location"
    )
    reach = Reach.FILE
    triggers = (
        *(Trigger(f"{each}=", "", ("torch",)) for each in OPERATORS.values()),
        Trigger("] =", "", ("torch",)),
        Trigger("_(", r"(?<!__\()", ("torch",)),
    )
    node_types = (ast.AugAssign, ast.Assign, ast.Call)

    def check(self, node: ast.AugAssign | ast.Assign | ast.Call) -> Iterator[Hazard]:
        target = _target(node)
        if target is None:
            return
        failure = self.failure(node) or self.failure(getattr(node, "targets", [node])[0])
        error, word = failure.error if failure else "", word_of(getattr(node, "func", None))
        is_division = word == "div_" or isinstance(getattr(node, "op", None), ast.Div)
        is_off = any(map(stops_gradients, lineage(node)))
        if word in RESIZES and isinstance(target, ast.Attribute) and target.attr == "data":
            if not self.sometimes(target.value, lambda each: each.has(Trait.PARAMETER)):
                message = "a resize through `.data` does not reach the tensor since torch 1.1"
                yield from self.report(node, message, Replace(target, quote(target.value)))
        elif is_division and (
            "can't be cast" in error or self.surely(target, lambda t: t.is_whole)
        ):
            if not argument(node, "rounding_mode"):
                message = "an integer tensor cannot hold a quotient since torch 1.7"
                yield from self.report(node, message, lambda _: self._truncated(node, target))
        elif "leaf Variable" in error or (not is_off and self._is_part_of_parameter(node, target)):
            message = "a part of a parameter cannot be changed with gradients on since torch 1.7"
            yield from self.report(node, message, lambda writer: _without_gradients(writer, node))
        elif (
            "is a view" in error
            or "single memory" in error
            or (not is_off and self.surely(target, _is_piece))
        ):
            message = "a view that shares its memory with others cannot be changed since torch 1.7"
            yield from self.report(node, message, lambda _: _copied(node, target))

    def _is_part_of_parameter(self, node: ast.AST, target: ast.expr) -> bool:
        """A function may be called with gradients off, but hardly a constructor."""
        is_sure = any(word_of(each) == "__init__" for each in lineage(node))
        is_part = isinstance(node, ast.Assign) or isinstance(target, ast.Subscript)
        return is_sure and is_part and self.surely(target, lambda t: t.has(Trait.PARAMETER))

    def _truncated(self, node: ast.AST, target: ast.expr) -> Edit:
        if self.varies(target, self.failure(node)):
            raise CannotFix("floats may be divided here too")
        if isinstance(node, ast.Call):
            return EditCall(node, append=(TRUNCATING,))
        assert isinstance(node, ast.AugAssign)
        return Rewrite(node, f"{quote(target)}.div_({quote(node.value)}, {'='.join(TRUNCATING)})")


def _target(node: ast.AST) -> ast.expr | None:
    """The tensor that is changed."""
    match node:
        case ast.AugAssign(target=target, op=operator) if type(operator) in OPERATORS:
            return target
        case ast.Assign(targets=[ast.Subscript(value=target)]):
            return target
    tensor, word = method_of(node) or (None, "")
    is_change = word.endswith("_") and word not in ("requires_grad_", "detach_", "share_memory_")
    return tensor if is_change and not word.endswith("__") else None


def _is_piece(value: Type) -> bool:
    return value.has(Trait.PIECE) and value.has(Trait.NEEDS_GRADIENT)


def _without_gradients(writer: Writer, node: ast.AST) -> Edit:
    statement = statement_of(node)
    is_simple = isinstance(statement, ast.Expr | ast.Assign | ast.AugAssign)
    if not is_simple or not stands_alone(statement):
        raise CannotFix("it is part of a larger statement")
    return Wrap(statement, f"with {writer.torch}.no_grad():\n    ...")


def _copied(node: ast.AST, target: ast.expr) -> Edit:
    if isinstance(node, ast.AugAssign) and dotted(target):
        name = dotted(target)
        return Rewrite(node, f"{name} = {name} {OPERATORS[type(node.op)]} {quote(node.value)}")
    while isinstance(target, ast.Subscript):
        target = target.value
    statement = statement_of(node)
    if isinstance(node, ast.Call) and not isinstance(statement, ast.Expr):
        return Replace(target, f"{quote(target)}.clone()")
    if not dotted(target) or not stands_alone(statement):
        raise CannotFix("the view has no name")
    name = dotted(target)
    return Prepend(statement, f"{name} = {name}.clone()")
