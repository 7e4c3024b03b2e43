"""What an expression can be, and whether that has to do with the GPU."""

import re
from collections.abc import Callable, Iterable
from enum import Enum, IntEnum
from typing import Any, NamedTuple

CUDA_NAME = re.compile(r"cuda(:.*)?")


class Cause(IntEnum):
    """A cause is why a value is what it is. Only a value with one can rule a branch out."""

    NONE = 0
    FLAG = 1  # the user has not asked for the GPU
    CHECK = 2  # the machine has none


class Opaque(Enum):
    """These stand for the values that cannot be computed with."""

    UNKNOWN = "anything"
    OBJECT = "something true, such as a function"


UNKNOWN, OBJECT = Opaque.UNKNOWN, Opaque.OBJECT


class Device:
    """This stands for a `torch.device`. As in torch, it equals no string."""

    def __init__(self, kind: str) -> None:
        self.type = kind

    def __str__(self) -> str:
        return self.type


CPU, CUDA, MPS = Device("cpu"), Device("cuda"), Device("mps")


class Value(NamedTuple):
    """An abstract value is all that an expression can be, and the cause of that."""

    options: frozenset[Any]
    cause: Cause = Cause.NONE

    def truth(self) -> bool | None:
        truths = {None if option is UNKNOWN else bool(option) for option in self.options}
        return truths.pop() if len(truths) == 1 else None

    def verdict(self) -> bool | None:
        return self.truth() if self.cause else None

    def may_be(self, test: Callable[[Any], object]) -> bool:
        return any(test(option) for option in self.options if option is not UNKNOWN)

    def because(self, cause: Cause) -> "Value":
        return Value(self.options, max(self.cause, cause))

    def map(self, function: Callable[[Any], Any]) -> "Value":
        return Value(frozenset(attempt(function, option) for option in self.options), self.cause)


def exactly(option: object, cause: Cause = Cause.NONE) -> Value:
    return Value(frozenset([option]), cause)


ANYTHING = exactly(UNKNOWN)
NOTHING = Value(frozenset())
MAX_OPTIONS = 12


def union(values: Iterable[Value]) -> Value:
    options: set[Any] = set()
    cause = Cause.NONE
    for value in values:
        options |= value.options
        cause = max(cause, value.cause)
    if len(options) > MAX_OPTIONS:
        options = {UNKNOWN, *filter(needs_gpu, options)}
    return Value(frozenset(options), cause)


def attempt(function: Callable[..., Any], *operands: Any) -> Any:
    if any(isinstance(operand, Opaque) for operand in operands):
        return UNKNOWN
    try:
        return function(*operands)
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError):
        return UNKNOWN


def is_gpu_device(option: object) -> bool:
    return option is CUDA or (isinstance(option, str) and bool(CUDA_NAME.fullmatch(option)))


def is_gpu_backend(option: object) -> bool:
    return option in ("nccl", "NCCL")


def is_gpu_type(option: object) -> bool:
    """A legacy type stands for itself by its name, as it does in `Tensor.type()`."""
    return isinstance(option, str) and bool(re.fullmatch(r"torch\.cuda\.[\w.]+Tensor", option))


def needs_gpu(option: object) -> bool:
    return is_gpu_device(option) or is_gpu_backend(option) or is_gpu_type(option)


def on_the_cpu(option: Any) -> Any:
    """What a port puts in the place of something that needs a GPU."""
    if is_gpu_device(option):
        return CPU if option is CUDA else "cpu"
    if is_gpu_type(option):
        return option.replace(".cuda", "")
    return "gloo" if is_gpu_backend(option) else option
