"""Judge each operator that reaches the dispatcher from an operation on MPS."""

from __future__ import annotations

import os
import re
import warnings
from importlib import import_module
from typing import Any

from .. import callers
from . import MPS, refusals, table, torch
from .tagging import DEVICE
from .tags import tags_of, tensors_in

# torch reads the variable once, as it is imported; so is this module.
FALLS_BACK = bool(re.match(r"\s*[-+]?0*[1-9]", os.environ.get(refusals.FALLBACK, "")))
# MPSFallback.mm sends these to the CPU whatever the variable says. They are not in the table.
ALWAYS_FALL_BACK = frozenset({"col2im", "embedding_renorm_", "im2col", "upsample_nearest3d.out"})
# `linalg_svd` is among them too, but these calls go past it to the kernel below.
SINGULAR_VALUES_ONLY = re.compile(r"svdvals|norm$|matrix_rank|cond$")
# A composite operator picks these because the tensors are really on the CPU.
PICKED_FOR_CPU = re.compile(
    r"mkldnn|nnpack|slow_conv|_for_cpu|_fused_sdp_choice"
    r"|_native_multi_head_attention|_transformer_encoder_layer_fwd"
)
_warned_of: set[str] = set()
_IMPLICIT = torch._C.DispatchKey.CompositeImplicitAutograd
_Mode: Any = import_module("torch.utils._python_dispatch").TorchDispatchMode


def require(operator: str, layout: str, call: str = "") -> None:
    lack = table.lacking(operator, layout)
    if lack is None or PICKED_FOR_CPU.search(operator):
        return
    name, backend = lack
    if backend != "MPS":
        raise refusals.no_sparse_kernel(f"aten::{name}", backend)
    is_whole_svd = operator.startswith("_linalg_svd") and not SINGULAR_VALUES_ONLY.search(call)
    if not (FALLS_BACK or name in ALWAYS_FALL_BACK or is_whole_svd):
        raise refusals.no_kernel(f"aten::{name}")
    if name not in _warned_of:
        _warned_of.add(name)
        file, line = callers.here()[0] or ("", 0)
        warnings.warn_explicit(refusals.falling_back(f"aten::{name}"), UserWarning, file, line)


def layout_of(tensors: list[Any]) -> str:
    for tensor in tensors:
        if tensor.layout != torch.strided:
            return "Sparse" if tensor.layout == torch.sparse_coo else "SparseCsr"
    return ""


class Forward(_Mode):  # type: ignore[misc]
    """Entered for one call of torch's Python API, all of whose operators are on MPS."""

    supports_higher_order_operators = True

    def __init__(self, call: str) -> None:
        super().__init__()
        self.call = call

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds."""
        return False

    def __enter__(self) -> None:
        torch._C._push_on_torch_dispatch_stack(self)

    def __exit__(self, *error: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)

    def __torch_dispatch__(
        self, operator: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            return self.run(operator, args, kwargs, tensors_in((*args, *kwargs.values())))

    def run(self, operator: Any, args: Any, kwargs: Any, tensors: list[Any]) -> Any:
        namespace, _, name = operator.name().partition("::")
        if namespace == "aten":
            if table.decomposes(name):  # in inference mode, autograd has not done that
                with self:
                    return operator._op_dk(_IMPLICIT, *args, **kwargs)
            require(name, layout_of(tensors), self.call)
        return operator(*args, **kwargs)


class Backward(Forward):
    """Entered for all of `backward()`, where an operator is on MPS if one of its operands is."""

    def run(self, operator: Any, args: Any, kwargs: Any, tensors: list[Any]) -> Any:
        tags = [tags_of(tensor) for tensor in tensors]
        if not any(DEVICE in tag for tag in tags):
            return operator(*args, **kwargs)
        result = super().run(operator, args, kwargs, tensors)
        for tag in map(tags_of, tensors_in([result])):
            if not any(tag is given for given in tags):
                tag[DEVICE] = MPS
        return result
