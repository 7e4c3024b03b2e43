import ast
import re
from collections.abc import Iterator

from devport.fixing.edits import Edit, EditCall
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, has_unpacking, text_of
from devport.syntax.tree import parent
from devport.syntax.words import Matching
from devport_codemods.analysis.types.sizes import is_used_as_position
from devport_codemods.data.changed_arguments import DEFAULTS, FLOAT
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.filling import filled
from devport_codemods.rules.base.upgrade import SilentChange

SET_THE_DEFAULT_DTYPE = ("set_default_dtype", "set_default_tensor_type")


class ChangedDefault(SilentChange):
    """A call relies on a default that has changed since the code was written.

    It covers `align_corners` in `grid_sample`, `affine_grid` (1.3) and `upsample` (0.4), the
    dtype of `torch.full` (1.7) and `torch.arange` (0.4.1), and `training` in `F.dropout` (1.0).

    ```diff
    -warped = F.grid_sample(image, grid)
    +warped = F.grid_sample(image, grid, align_corners=True)
    ```
    """

    code = "AGE302"
    name = "changed-default"
    changed_in = ("torch 0.4", "torch 0.4.1", "torch 1.0", "torch 1.3", "torch 1.7")
    suggestion = "Pass the old default."
    precondition = (
        "The imports show that the function is torch's, the call cannot be passing the argument, "
        "and the file predates the change."
    )
    names = Matching(r"grid_sample|affine_grid|[Uu]psample|dropout(2d|3d)?|full|arange")
    only_with = ("torch",)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        default = next((d for d in DEFAULTS if re.fullmatch(d.owner, called(node))), None)
        if not default or has_unpacking(node) or argument(node, default.keyword, default.position):
            return

        def fix(builder: FixBuilder) -> Edit:
            old = default.old
            if old == FLOAT and self.context.program.mentioning(*SET_THE_DEFAULT_DTYPE):
                old = "{torch.get_default_dtype}()"
            return EditCall(node, append=((default.keyword, filled(old, builder)),))

        if self.may_predate(default.since) and self._matters(node):
            message = f"the default of `{default.keyword}` changed in {default.since}"
            yield from self.report_change(node, message, fix, default.since, default.needs)

    def _matters(self, call: ast.Call) -> bool:
        word = called_word(call)
        if word.lower() == "upsample":
            return "linear" in text_of(argument(call, "mode", 2 + (word == "upsample")))
        if word not in ("full", "arange"):
            return True
        is_cast = getattr(parent(call), "attr", "") in ("long", "int", "float", "type_as", "type")
        # Floats were never an index, so that code is newer than the rest.
        if is_cast or argument(call, "out") or is_used_as_position(call):
            return False
        return not self.surely(call, lambda t: t.is_float)
