import ast

from devport.semantic.names import argument, called_word
from devport_codemods.analysis.types.types import Type
from devport_codemods.data.operations import TAKE_MASKS
from devport_codemods.data.torch_api import called


def mask_of(call: ast.Call) -> ast.expr | None:
    """The argument that must be a bool tensor."""
    if called_word(call) not in TAKE_MASKS:
        return None
    return argument(call, "mask", 1 if called(call).startswith("torch.") else 0)


def is_bytes(value: Type) -> bool:
    return value.is_tensor and value.dtype == "uint8"
