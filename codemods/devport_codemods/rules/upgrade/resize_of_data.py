import ast
from collections.abc import Iterator

from devport.evidence import Failure
from devport.fixing.edits import Replace, quote
from devport.rule import Hazard
from devport.semantic.calls import is_self
from devport.semantic.summary import Role
from devport.syntax.tree import parent
from devport_codemods.analysis.types.types import TENSOR, Trait
from devport_codemods.analysis.types.uses import method_called_on
from devport_codemods.data.torch_api import words
from devport_codemods.rules.base.upgrade import SilentChange

MESSAGE = "a resize through `.data` does not reach the tensor since torch 1.1"


class ResizeOfData(SilentChange):
    """A tensor is resized through `.data`, which no longer changes the tensor itself.

    ```diff
    -label.data.resize_(n).fill_(1)
    +label.resize_(n).fill_(1)
    ```

    Newer code may want just the resized result, so it is left alone. If it discards that result,
    the resize does nothing: that is reported, and `port` fixes it when a run fails on a shape.
    """

    code = "AGE310"
    name = "resize-of-data"
    changed_in = ("torch 1.1",)
    suggestion = "Resize the tensor itself."
    precondition = (
        "The code was written before torch 1.1, by its stated version or because a run fails on "
        "a shape without the fix. The value is known to be a tensor that needs no gradient."
    )
    error_pattern = (
        r"^(Runtime|Value|Index)Error.*([Ss]ize|shape|dimension|Tensor created from .data)"
    )
    names = words("resize_ resize_as_")
    role = Role.CALLED
    only_with = ("torch",)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if not (data := self._resized_data(node)):
            return
        fix, is_proved = self._fix(data), self.model.is_tensor(data.value)
        found = list(self.report_change(node, MESSAGE, fix, "torch 1.1", is_proved=is_proved))
        if not found and _is_discarded(node):
            found += self.report(node, MESSAGE, fix, is_safe=False)
        yield from found

    def candidate_fixes(self, failure: Failure) -> Iterator[list[Hazard]]:
        """The run fails later, where the tensor turns out to have its old shape."""
        for calls in self.elsewhere("resize_", "resize_as_"):
            yield [
                hazard
                for call in filter(_is_discarded, calls)
                if (data := self._resized_data(call))
                for hazard in self.report(call, MESSAGE, self._fix(data))
            ]

    def _resized_data(self, call: ast.Call) -> ast.Attribute | None:
        match call.func:
            case ast.Attribute(ast.Attribute(holder, "data") as data, "resize_" | "resize_as_"):
                types = self.model.static_type_of(holder)
                if not is_self(holder) and any(t.kind in ("", TENSOR) for t in types):
                    return data
        return None

    def _fix(self, data: ast.Attribute) -> Replace | None:
        """A tensor that needs a gradient cannot be resized."""
        if any(t.has(Trait.NEEDS_GRADIENT) for t in self.model.static_type_of(data.value)):
            return None
        return Replace(data, quote(data.value))


def _is_discarded(call: ast.Call) -> bool:
    while (chained := method_called_on(call)) and chained[0].endswith("_"):
        call = chained[1]
    return isinstance(parent(call), ast.Expr)
