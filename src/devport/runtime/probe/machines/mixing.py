"""CUDA's rules on which devices may meet in one operation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import CPU
from .tags import tensors_in

# These run where their first tensor is, wherever the others are.
FOLLOW_FIRST = frozenset({
    "__deepcopy__", "__setitem__", "_pack_padded_sequence", "_pad_packed_sequence", "copy_",
    "ctc_loss", "expand_as", "is_same_size", "new", "new_tensor", "reshape_as", "resize_as_",
    "sparse_coo_tensor", "tensor_split", "TorchScript", "view_as",
})  # fmt: skip
# A GPU tensor takes indices from the CPU too.
INDEXING = frozenset({"__getitem__", "index_put", "index_put_"})
# Given a packed sequence, these take its batch sizes from the CPU.
RECURRENT = frozenset({"gru", "lstm", "rnn_relu", "rnn_tanh"})
# The second result, a list of lengths, is on the CPU.
PACKING = frozenset({"_pack_padded_sequence", "_pad_packed_sequence"})


def common_device(name: str, tensors: list[Any], device_of: Callable[[Any], Any], args: Any) -> Any:
    """The device of an operation whose tensors are on several; raises where CUDA does."""
    first = device_of(tensors[0])
    if name == "_pack_padded_sequence" and device_of(tensors[1]) != CPU:
        raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor, but is on a GPU")
    if name in FOLLOW_FIRST or name.startswith(("_foreach_", "_fused_")):
        return first
    if name in INDEXING and (first != CPU or not any(index.dim() for index in tensors[1:])):
        return first
    if name in RECURRENT and not tensors[1].is_floating_point():
        tensors = tensors_in([args[0], *args[2:]])
    devices = [device_of(tensor) for tensor in tensors if tensor.dim() or device_of(tensor) != CPU]
    if _is_in_place(name):  # a scalar on the CPU may be read by a GPU, but not written
        devices.insert(0, first)
    distinct = list(dict.fromkeys(devices))
    if len(distinct) > 1:
        found = " and ".join(map(str, distinct))
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {found}")
    return distinct[0]


def _is_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")
