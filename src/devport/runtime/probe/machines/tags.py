"""Where a tensor pretends to be. The tag is on its storage, so every view and alias shares it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from . import torch

Tensor = torch.Tensor
_PLAIN = (Tensor, torch.nn.Parameter)
_storage = torch._C._TensorBase.untyped_storage
_functorch = torch._C._functorch


def tags_of(value: Any) -> Any:
    """The dict of tags of a tensor or a storage, to read or to write."""
    try:
        if type(value) in _PLAIN:
            return vars(_storage(value))
        if isinstance(value, Tensor):
            with torch._C.DisableTorchFunction():  # a subclass may intercept the question
                return vars(_storage(value))
    except RuntimeError:  # sparse, or wrapped by `torch.func`
        if _functorch.is_functorch_wrapped_tensor(value):
            return tags_of(_functorch.get_unwrapped(value))
    return vars(value)


def tensors_in(values: Iterable[Any]) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found
