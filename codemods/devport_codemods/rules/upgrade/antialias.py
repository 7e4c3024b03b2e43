import ast
import re
from collections.abc import Iterator

from devport.fixing.edits import EditCall
from devport.rule import Hazard
from devport.semantic.names import argument, call_of, called_word, has_unpacking
from devport.syntax.tree import function_of, last_identifier, parent
from devport_codemods.analysis.types.uses import final_uses
from devport_codemods.data.torch_api import called
from devport_codemods.rules.base.upgrade import SilentChange

CHANGE = "torchvision 0.17"
RESIZES = re.compile(r"torchvision\.transforms\.(v2\.|transforms\.)?(functional\.)?(\w+)")
# Where `interpolation` stands, and the first release that takes `antialias`.
SIGNATURES = {
    "Resize": (1, "torchvision 0.10"),
    "resize": (2, "torchvision 0.10"),
    "RandomResizedCrop": (3, "torchvision 0.14"),
    "resized_crop": (6, "torchvision 0.14"),
}
GIVE_TENSORS = ("ToTensor", "PILToTensor", "Normalize", "ConvertImageDtype", "ToImageTensor")


class Antialias(SilentChange):
    """A tensor is resized, which torchvision does with antialiasing since 0.17.

    `antialias=None` is the old default: off for tensors, and on for Pillow's images.

    ```diff
    -steps = Compose([ToTensor(), Resize(224)])
    +steps = Compose([ToTensor(), Resize(224, antialias=None)])
    ```
    """

    code = "AGE309"
    name = "antialias"
    changed_in = ("torchvision 0.17",)
    suggestion = "Pass `antialias=None`."
    precondition = (
        "The imports show torchvision's own transform, and the file predates torchvision 0.17. "
        "The argument gives the old result for tensors and for images alike."
    )
    names = frozenset(SIGNATURES)
    only_with = ("torchvision",)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        found = RESIZES.fullmatch(called(node))
        if not found or found[3] not in SIGNATURES or not self.may_predate(CHANGE):
            return
        position, needs = SIGNATURES[found[3]]
        is_given = argument(node, "antialias") or len(node.args) > position + 1
        is_nearest = last_identifier(argument(node, "interpolation", position) or node) == "NEAREST"
        if is_given or is_nearest or has_unpacking(node):
            return
        if self._is_on_tensor(node) if found[2] else self._gets_tensors(node):
            message = f"tensors are resized with antialiasing since {CHANGE}"
            edit = EditCall(node, append=(("antialias", "None"),))
            yield from self.report_change(node, message, edit, CHANGE, needs)

    def _gets_tensors(self, transform: ast.expr) -> bool:
        for use in final_uses(transform):
            holder = parent(use)
            if (call := call_of(use)) and self._is_on_tensor(call):
                return True
            if called(holder) == "torch.nn.Sequential":
                return True
            if isinstance(holder, ast.List) and self._gets_tensors_in(holder, use):
                return True
        return False

    def _gets_tensors_in(self, steps: ast.List, transform: ast.expr) -> bool:
        for step in reversed(steps.elts[: steps.elts.index(transform)]):
            if called_word(step) in (*GIVE_TENSORS, "ToPILImage"):
                return called_word(step) in GIVE_TENSORS
        is_converted_later = any(called_word(step).endswith("ToTensor") for step in steps.elts)
        if is_converted_later or called_word(whole := parent(steps)) != "Compose":
            return False
        is_normalised = "Normalize" in map(called_word, steps.elts)
        return is_normalised or self._gets_tensors(whole)

    def _is_on_tensor(self, call: ast.Call) -> bool:
        image = argument(call, "img", 0)
        is_in_a_model = last_identifier(function_of(call) or call) == "forward"
        return image is not None and (is_in_a_model or self.sometimes(image, lambda t: t.is_tensor))
