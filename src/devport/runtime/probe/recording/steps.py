"""Record the gradients and the weights at each optimizer step."""

from __future__ import annotations

import sys
import traceback
import weakref
from collections.abc import Iterator
from typing import Any

from ..machines import torch
from ..machines.tags import tensors_in
from .fingerprints import fingerprint
from .log import log

_counts: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def record_step(optimizer: Any, *_: object) -> None:
    """An optimizer that wraps another, or extends it, takes one step and not two."""
    stack = traceback.walk_stack(sys._getframe(2))
    is_inner = any(frame.f_code is sys._getframe(1).f_code for frame, _ in stack)
    if is_inner or not log.is_wanted():
        return
    _counts[optimizer] = _counts.get(optimizer, 0) + 1
    with torch._C.DisableTorchFunction():
        options = [dict(_options(group)) for group in optimizer.param_groups]
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        parameters = [_parameter(optimizer, weight) for weight in weights]
    log.step([_counts[optimizer], log.site(), options, parameters])


def _options(group: dict[str, Any]) -> Iterator[tuple[str, list[float]]]:
    """The numbers among them. The flags choose between kernels for the same result."""
    for name, value in group.items():
        values = value if isinstance(value, tuple) else (value,)
        if all(isinstance(item, (int, float)) and not isinstance(item, bool) for item in values):
            yield str(name), list(values)


def _parameter(optimizer: Any, weight: Any) -> list[Any]:
    gradient = None if weight.grad is None else fingerprint(weight.grad, whole=True)
    state = getattr(optimizer, "state", {}).get(weight, {})
    moments = tensors_in(state.values()) if isinstance(state, dict) else []
    return [
        fingerprint(weight, whole=gradient is not None),
        gradient,
        list(filter(None, map(fingerprint, moments))),
    ]
