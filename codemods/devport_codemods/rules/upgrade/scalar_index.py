import ast
from collections.abc import Iterable, Iterator, Sequence

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.names import called_word, is_constant
from devport.syntax.tree import Module, last_identifier, parent
from devport_codemods.analysis.syntax import call_given
from devport_codemods.analysis.types.flow import aliases_of, computed_from, may_be_differentiated
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.types import OBJECT, Trait, Type, is_scalar
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.upgrade import UpgradeRule, is_plain
from devport_codemods.templates import upgrade_helpers


class ScalarIndex(UpgradeRule):
    """A tensor with no dimensions is indexed, as a loss had to be before torch 0.4.

    It fires where the value is known to be a loss, a sum or the like. `x.data[0]` on a real
    dimension is right, and stays.

    ```diff
     loss = criterion(output, target)
    -total += loss.data[0]
    +total += loss.item()
    ```
    """

    code = "AGE201"
    name = "scalar-index"
    changed_in = ("torch 0.4",)
    suggestion = "Use `.item()`."
    precondition = (
        "The value has no dimensions, by inference or as a run saw it, or it is the `.data` of a "
        "loss and is only used as a number. It stays a tensor where a gradient may flow through it."
    )
    raises = words("IndexError")
    error_pattern = (
        "0-dim|invalid index to scalar|too many indices for (tensor of dimension 0|array)"
    )
    reach = SearchDepth.CALLEES
    names = None
    node_types = (ast.Subscript,)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return module.find(ast.Subscript, where=_takes_first)

    def check(self, node: ast.Subscript) -> Iterator[Hazard]:
        if not is_constant(node.slice, 0) or not isinstance(node.ctx, ast.Load):
            return
        failure, is_data = self.failure(node), last_identifier(node.value) == "data"
        if failure and "too many indices for array" in failure.error:
            failure = failure if "0-dimensional" in failure.error else None
        if failure and self.sometimes(node.value, lambda t: t.rank or t.kind == OBJECT):
            return
        if failure or self.surely(node.value, is_scalar) or (is_data and self._is_of_loss(node)):
            message = "a tensor with no dimensions cannot be indexed since torch 0.4; use `.item()`"
            yield from self.report(node, message, lambda builder: self._fix(builder, node))

    def _is_of_loss(self, node: ast.Subscript) -> bool:
        """A loss of shape `(1,)` can be indexed today, so a number must do as well as a tensor."""
        if not self.surely(node.value, _has_one_value):
            return False
        holders = aliases_of(node, _in_arithmetic, self.model.inference.symbols)
        return not any(map(_needs_tensor, holders))

    def _fix(self, builder: FixBuilder, node: ast.Subscript) -> Edit:
        value = node.value
        is_data = isinstance(value, ast.Attribute) and value.attr == "data"
        # Indexing a variable gave a variable, through which gradients flowed.
        stays_tensor = isinstance(parent(node), ast.Attribute)
        stays_tensor = stays_tensor or (not is_data and self._may_carry_gradient(node))
        is_proved = all(map(is_scalar, self.model.static_type_of(value)))
        is_mixed = self.varies(value, self.failure(node)) and not is_proved
        if stays_tensor and (is_proved or isinstance(parent(node), ast.Attribute)):
            if is_mixed and is_plain(value):
                return Replace(node, f"{quote(node)} if {quote(value)}.ndim else {quote(value)}")
            return Replace(node, quote(value))
        if is_mixed or stays_tensor:
            return Replace(node, f"{builder.helper(upgrade_helpers.FIRST)}({quote(value)})")
        tensor = getattr(value, "value", value) if is_data else value
        return Replace(node, f"{quote(tensor)}.item()")

    def _may_carry_gradient(self, node: ast.Subscript) -> bool:
        """A run that saw no gradient may have been evaluating, so where it goes counts too."""
        if all(t.is_constant for t in self.model.static_type_of(node.value)):
            return False
        if self.sometimes(node.value, lambda t: t.has(Trait.NEEDS_GRADIENT)):
            return True
        symbols = self.model.inference.symbols
        holders = aliases_of(node, computed_from, symbols, enters_calls=False)
        is_returned = any(isinstance(parent(holder), ast.Return) for holder in holders)
        return is_returned or may_be_differentiated(node, symbols)


def _takes_first(subscript: ast.Subscript) -> bool:
    whole = subscript.value
    is_of_shape = last_identifier(whole) == "shape" or called_word(whole) == "size"
    return is_constant(subscript.slice, 0) and not is_of_shape


def _in_arithmetic(use: ast.expr) -> ast.expr | None:
    holder = parent(use)
    is_formatted = isinstance(holder, ast.BinOp) and isinstance(holder.op, ast.Mod)
    return holder if isinstance(holder, ast.BinOp | ast.UnaryOp) and not is_formatted else None


def _needs_tensor(use: ast.expr) -> bool:
    call = call_given(use)
    is_method = isinstance(parent(use), ast.Attribute) and not hasattr(list, parent(use).attr)
    takes_a_number = called(call).lower().endswith(("tensor", "save"))
    return is_method or (called(call).startswith("torch.") and not takes_a_number)


def _has_one_value(value: Type) -> bool:
    is_loss = value.has(Trait.LOSS) and value.rank is None and not value.has(Trait.DIMENSIONED)
    return is_loss or is_scalar(value)
