import ast
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.operations import elements
from devport_codemods.analysis.types.types import is_scalar
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.rules.base.upgrade import UpgradeRule


class ScalarsJoined(UpgradeRule):
    """`torch.cat` is given tensors with no dimensions, which had one before torch 0.4.

    ```diff
    -total = torch.cat([each.sum() for each in parts]).mean()
    +total = torch.stack([each.sum() for each in parts]).mean()
    ```
    """

    code = "AGE212"
    name = "scalars-joined"
    changed_in = ("torch 0.4",)
    suggestion = "Use `torch.stack`."
    precondition = (
        "For `stack`, every part is known to have no dimensions. After a run the fix is "
        "`atleast_1d`, which is right for parts of any rank."
    )
    error_pattern = "zero-dimensional tensor .* cannot be concatenated"
    reach = SearchDepth.FILE
    names = words("cat")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if called(node) != "torch.cat" or not node.args:
            return
        parts = node.args[0]
        are_scalars = self.surely(
            parts, lambda t: t.items and elements(t) and all(map(is_scalar, elements(t)))
        )
        if are_scalars or self.failure(node):

            def fix(builder: FixBuilder) -> Edit:
                if are_scalars:
                    return Replace(node.func, builder.named("torch.stack"))
                return Replace(parts, f"{builder.named('torch.atleast_1d')}(list({quote(parts)}))")

            message = "tensors with no dimensions cannot be concatenated since torch 0.4"
            yield from self.report(node, message, fix, needs="" if are_scalars else "torch 1.7")
