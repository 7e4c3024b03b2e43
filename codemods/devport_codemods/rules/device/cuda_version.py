import ast
from collections.abc import Iterator

from devport.fixing.edits import Replace, quote
from devport.rule import Hazard
from devport.semantic.names import call_taking, called_word
from devport.syntax.tree import parent
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.syntax import is_loaded
from devport_codemods.data.torch_api import called, words
from devport_codemods.rules.base.device import DeviceRule

PARSERS = words("""
    float int len list tuple map parse Version LooseVersion StrictVersion parse_version max min
    match search findall split sub divmod
""")
NONE_ERRORS = ({"AttributeError", "TypeError"},)


class CudaVersion(DeviceRule):
    """`torch.version.cuda` or `cudnn.version()` is used in a way that fails when it is `None`.

    It is `None` on the CPU build. `torch.version.cuda` is also `None` on ROCm, where there is a
    GPU, so `torch.cuda.is_available()` does not guard it; only a test of the value does. The fix
    gives version 0, which every caller can still split and compare, and which is older than all.

    ```diff
    -major, minor = torch.version.cuda.split(".")
    +major, minor = (torch.version.cuda or "0.0").split(".")
    ```
    """

    code = "DP301"
    name = "cuda-version"
    suggestion = 'Test it for `None`, or use `torch.version.cuda or "0.0"`.'
    precondition = (
        "The value gets to a use that raises on `None`, outside any test or handler for that. If "
        "other code also prints or tests it, only the failing uses change."
    )
    names = words("cuda cudnn")
    only_with = ("version",)
    node_types = (ast.Attribute, ast.Name, ast.Call)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        if called(node) == "torch.backends.cudnn.version":
            name, zero = "cudnn.version()", "0"
        elif self.model.qualified_name(node) == "torch.version.cuda" and self._is_the_source(node):
            name, zero = "torch.version.cuda", '"0.0"'
        else:
            return
        targets = [Target.CPU_BUILD, Target.ROCM] if zero != "0" else [Target.CPU_BUILD]
        failing = [
            use
            for target in targets
            for use in self.model.uses(node, target)
            if self._fails_on_none(use)
            and None in self.model.value_of(use, target).options
            and self.model.is_reachable(use, target, NONE_ERRORS)
        ]
        holders = self.model.uses(node)
        can_change_source = all(self._fails_on_none(use) or _passes_on(use) for use in holders)
        yield from self.at_source_or_uses(
            node,
            list(dict.fromkeys(failing)),
            can_change_source,
            f"`{name}` is None on a build without CUDA, and then raises; add `or {zero}`",
            lambda place, _: Replace(place, f"{quote(place)} or {zero}"),
        )

    def _fails_on_none(self, node: ast.expr) -> bool:
        """The value is followed into a function of the project, whatever its name."""
        taken = call_taking(node)
        is_own = taken and self.model.symbols.callees(taken[0], guess=False)
        return not is_own and _fails_on_none(node)

    def _is_the_source(self, node: ast.expr) -> bool:
        return is_loaded(node) and self.model.origins(node, Target.BEFORE_FIXES) == [node]


def _fails_on_none(node: ast.expr) -> bool:
    holder = parent(node)
    if isinstance(holder, ast.Compare):
        is_searched = isinstance(holder.ops[-1], ast.In | ast.NotIn)
        is_ordered = any(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in holder.ops)
        return is_ordered or (is_searched and holder.comparators[-1] is node)
    if isinstance(holder, ast.BinOp):
        return not (isinstance(holder.op, ast.Mod) and holder.right is node)
    if isinstance(holder, ast.FormattedValue):
        return holder.format_spec is not None and holder.conversion == -1
    if isinstance(holder, ast.For | ast.comprehension):
        return holder.iter is node
    if taken := call_taking(node):
        return called_word(taken[0]) in PARSERS
    if isinstance(holder, ast.List | ast.Tuple):
        return called_word(parent(holder)) == "join"
    return isinstance(holder, ast.Attribute | ast.Subscript) and holder.value is node


def _passes_on(node: ast.expr) -> bool:
    return isinstance(parent(node), ast.Assign | ast.AnnAssign | ast.Return)
