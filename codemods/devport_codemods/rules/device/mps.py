import ast
import re
from collections.abc import Iterator

from devport.rule import Hazard, Trigger
from devport.semantic.names import argument, called_word
from devport.settings import Settings
from devport.syntax.tree import parent
from devport_codemods.facts.torch_api import called, full_name
from devport_codemods.gpu.rule import DeviceRule

DOUBLE = ("torch.float64", "torch.double", "torch.cdouble", "torch.complex128")
KEEPS_DEVICE = re.compile(r"to|type|set_default_dtype|\w+_like|new_\w+")
ON_THE_CPU = re.compile(r"\.cpu\(\)|[(=]'cpu'")


class DoubleOnMps(DeviceRule):
    """With `device = "auto"`: a tensor is made float64 or complex128, which MPS does not have.

    Moving such a tensor to MPS raises a `TypeError`. One that is made with `device="cpu"`, or
    that comes straight from `.cpu()`, is left alone.
    """

    code = "DP803"
    name = "double-on-mps"
    cure = "Use float32 on MPS, or keep the tensor on the CPU."
    fix = "none"
    triggers = (Trigger(".double()"), Trigger("torch.", r"(?:float64|c?double|complex128)\b"))

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.device == "auto" and super().applies(settings)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        is_cast = called_word(node) == "double" and not called(node).startswith("numpy")
        is_hazard = (is_cast or _makes_double(node)) and not ON_THE_CPU.search(ast.unparse(node))
        if is_hazard and self.runs(node):
            yield Hazard(node, "MPS has no double precision; use float32 there")


def _makes_double(call: ast.Call) -> bool:
    given = [*call.args, *(each.value for each in call.keywords)]
    is_moved = called_word(parent(parent(call))) in ("to", "cuda")
    is_placed = is_moved or argument(call, "device") or KEEPS_DEVICE.fullmatch(called_word(call))
    return bool(is_placed) and any(full_name(each) in DOUBLE for each in given)
