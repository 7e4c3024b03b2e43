import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from devport.fixing.edits import EditCall
from devport.index.requirements import Version
from devport.rule import Hazard, Trigger
from devport.semantic.names import argument, called_word, has_unpacking, method_of, text_of
from devport.syntax.tree import function_of, module_of, parent, start_of
from devport_codemods.age.rule import SilentChange
from devport_codemods.age.templates import filled
from devport_codemods.facts.torch_api import called


class Default(NamedTuple):
    callee: str  # a regular expression for its full name
    keyword: str
    position: int | None
    old: str
    since: Version


FUNCTIONAL, FLOAT = r"torch\.nn\.functional\.", "{torch.float}"
DEFAULTS = (
    Default(FUNCTIONAL + "grid_sample", "align_corners", 4, "True", (1, 3)),
    Default(FUNCTIONAL + "affine_grid", "align_corners", 2, "True", (1, 3)),
    Default(FUNCTIONAL + r"upsample|torch\.nn\.Upsample", "align_corners", 4, "True", (0, 4)),
    Default(FUNCTIONAL + "dropout(2d|3d)?", "training", 2, "False", (1, 0)),
    Default(r"torch\.full", "dtype", None, FLOAT, (1, 7)),
    Default(r"torch\.arange", "dtype", None, FLOAT, (0, 4)),
)


class ChangedDefault(SilentChange):
    """A call relies on a default that has changed since the code was written.

    It covers `align_corners` in `grid_sample`, `affine_grid` (1.3) and `upsample` (0.4), the
    dtype of `torch.full` (1.7) and `torch.arange` (0.4), and `training` in `F.dropout` (1.0).

    ```diff
    -warped = F.grid_sample(image, grid)
    +warped = F.grid_sample(image, grid, align_corners=True)
    ```
    """

    code = "AGE302"
    name = "changed-default"
    cure = "Pass the old default."
    triggers = tuple(
        Trigger(word, r"\w*\(", ("torch",))
        for word in ("grid_sample", "affine_grid", "psample", "dropout", "full", "arange")
    )

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        default = next((e for e in DEFAULTS if re.fullmatch(e.callee, called(node))), None)
        if not default or has_unpacking(node) or argument(node, default.keyword, default.position):
            return
        if self.predates(default.since) and self._matters(node):
            version = ".".join(map(str, default.since))
            message = f"the default of `{default.keyword}` changed in torch {version}"
            yield from self.report_change(
                node,
                message,
                lambda w: EditCall(node, append=((default.keyword, filled(default.old, w)),)),
            )

    def _matters(self, call: ast.Call) -> bool:
        word = called_word(call)
        if word.lower() == "upsample":
            return "linear" in text_of(argument(call, "mode", 2 + (word == "upsample")))
        if word not in ("full", "arange"):
            return True
        is_cast = getattr(parent(call), "attr", "") in ("long", "int", "float", "type_as", "type")
        is_float = self.surely(call, lambda each: each.is_float)
        return not (is_cast or is_float or argument(call, "out"))


class ZeroGrad(SilentChange):
    """A gradient is read after `zero_grad()`, which sets it to None since torch 2.0.

    It fires where `.grad` is read after the call and before any `backward()`.

    ```diff
    -optimizer.zero_grad()
    +optimizer.zero_grad(set_to_none=False)
     weight.grad.add_(penalty)
    ```
    """

    code = "AGE304"
    name = "zero-grad"
    cure = "Pass `set_to_none=False`."
    triggers = (Trigger(".zero_grad()", "", (".grad",)),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        _, word = method_of(node) or (None, "")
        if word != "zero_grad" or node.args or node.keywords or not self.predates((2, 0)):
            return
        if self.context.program.naming(word, r"def {}\(") or not _is_read_before_backward(node):
            return
        message = "`zero_grad()` sets gradients to None since torch 2.0, and one is read next"
        edit = EditCall(node, append=(("set_to_none", "False"),))
        yield from self.report_change(node, message, edit)


def _is_read_before_backward(call: ast.Call) -> bool:
    module, function = module_of(call), function_of(call)
    later = [
        each
        for word in ("grad", "backward")
        for each in module.mentions(word, function)
        if isinstance(each, ast.Attribute) and start_of(each) > start_of(call)
        if function_of(each) is function and not called(parent(each))
    ]
    first = min(later, key=start_of, default=None)
    return first is not None and first.attr == "grad" and isinstance(first.ctx, ast.Load)
