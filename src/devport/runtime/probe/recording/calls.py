"""What the functions of torch do with their arguments, by name."""

from __future__ import annotations

import numbers
from typing import Any

from ..machines import torch
from ..machines.tags import tensors_in

MOST_OPERANDS = 64

# These give no tensor, or one whose memory is not yet written.
IGNORED = frozenset({
    "__delete__", "__hash__", "__len__", "__reduce_ex__", "__set__", "__setstate__",
    "_set_grad_enabled", "empty", "empty_like", "empty_strided", "new_empty", "register_hook",
    "requires_grad_", "resize_", "resize_as_", "retain_grad", "set_", "share_memory_", "size",
})  # fmt: skip
# The value leaves torch, so the program can show it or act on it.
READS = frozenset({
    "__array__", "__bool__", "__float__", "__format__", "__index__", "__int__", "__repr__",
    "backward", "item", "numpy", "save", "tolist",
})  # fmt: skip
# Whether these copy depends on the device and the dtype.
MOVES = frozenset({
    "as_tensor", "bfloat16", "cpu", "cuda", "double", "float", "half", "to", "type", "type_as",
})  # fmt: skip
# A right port may reach a tensor by other steps of these kinds, so only its uses are compared.
PREPARATIONS = frozenset({
    "__deepcopy__", "__getitem__", "__setitem__", "arange", "asarray", "bool", "byte", "char",
    "clone", "contiguous", "copy_", "eye", "fill_", "flatten", "from_numpy", "full", "full_like",
    "int", "linspace", "long", "new", "new_full", "new_ones", "new_tensor", "new_zeros", "ones",
    "ones_like", "pin_memory", "reshape", "short", "tensor", "zero_", "zeros", "zeros_like",
})  # fmt: skip
# What their first tensor holds plays no part, and may be memory that was never written.
FIRST_IS_UNREAD = frozenset({
    "bernoulli_", "cauchy_", "constant_", "copy_", "exponential_", "fill_", "full_like",
    "geometric_", "kaiming_uniform_", "log_normal_", "new", "new_full", "new_ones", "new_tensor",
    "new_zeros", "normal_", "ones_like", "rand_like", "randint_like", "randn_like", "random_",
    "uniform_", "zero_", "zeros_like",
})  # fmt: skip
ONLY_FIRST_IS_READ = MOVES | READS | {"expand_as", "reshape_as", "view_as"}
TENSOR_ATTRIBUTES = frozenset({"H", "T", "data", "grad", "imag", "mH", "mT", "real"})
AUGMENTED = frozenset(
    f"__i{name}__"
    for name in "add and div floordiv lshift mod mul or pow rshift sub truediv xor".split()  # noqa: SIM905
)
PLACEMENT = frozenset({"device", "inplace", "non_blocking", "out", "pin_memory", "requires_grad"})
# A mask or a guard against zero is often the limit of whichever dtype is in use.
LIMITS = {
    getattr(torch.finfo(dtype), limit): limit
    for dtype in (torch.float16, torch.bfloat16, torch.float32)
    for limit in ("eps", "max", "min", "tiny")
}


def writes_in_place(name: str, kwargs: dict[str, Any]) -> bool:
    by_name = name.endswith("_") and not name.endswith("__")
    by_option = kwargs.get("inplace") is True or kwargs.get("out") is not None
    return by_name or by_option or name in AUGMENTED or name == "__setitem__"


def operands(name: str, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    given = tensors_in([*args, *(value for key, value in kwargs.items() if key != "out")])
    if name in ONLY_FIRST_IS_READ:
        return given[:1]
    return _bounded(given[1:] if name in FIRST_IS_UNREAD else given)


def results(name: str, args: Any, kwargs: dict[str, Any], returned: Any) -> list[Any]:
    if name == "__setitem__":
        return [args[0]]
    made = _bounded(tensors_in([returned]))
    if name in ("batch_norm", "instance_norm"):  # they update the running statistics
        made += tensors_in([*args[1:3], kwargs.get("running_mean"), kwargs.get("running_var")])
    return made


def constants(args: Any, kwargs: dict[str, Any]) -> list[object]:
    """The arguments that are no tensors, as far as they bear on the values."""
    found: list[object] = []
    _collect([*args, *(kwargs[key] for key in sorted(kwargs) if key not in PLACEMENT)], found)
    return found


def _collect(values: Any, found: list[object]) -> None:
    for value in values[:MOST_OPERANDS]:
        if len(found) >= MOST_OPERANDS:
            return
        if value is None or isinstance(value, (bool, str)):
            found.append(value)
        elif isinstance(value, numbers.Integral):
            found.append(int(value))
        elif isinstance(value, numbers.Real):
            found.append(LIMITS.get(value, float(value)))
        elif isinstance(value, slice):
            _collect([value.start, value.stop, value.step], found)
        elif isinstance(value, (list, tuple)):
            _collect(value, found)
        elif type(value).__name__ == "ndarray" and value.ndim == 1 and value.dtype.kind in "biu":
            _collect(value[:MOST_OPERANDS].tolist(), found)  # an index


def _bounded(tensors: list[Any]) -> list[Any]:
    half = MOST_OPERANDS // 2
    return tensors if len(tensors) <= MOST_OPERANDS else tensors[:half] + tensors[-half:]
