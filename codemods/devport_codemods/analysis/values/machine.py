"""The machines on which code is imagined to run, and what torch answers on each."""

from typing import NamedTuple

from devport.semantic.definitions import Topic
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.values.domain import ANYTHING, CPU, Cause, Value, exactly

TOPIC = Topic(
    covers=heuristics.is_about_devices,
    clue=r".*cuda.*",
    intrinsic=frozenset(["device", "type", "data", "shape", "dtype", "backend", "cpu", "tensor"]),
)

# The CPU build raises the first, and a CUDA build with no GPU the second.
GPU_ERRORS = ({"AssertionError"}, {"RuntimeError"})


class TargetEnvironment(NamedTuple):
    """This describes the machine and the flags with which code is taken to run."""

    has_gpu: bool = False
    build: str | None = None  # "cpu" or "rocm"; None for either the CPU or the CUDA build
    takes_defaults: bool = False  # of every option, and not of GPU flags alone
    flags_on: frozenset[str] = frozenset()
    gpus: int = 1  # if it has any
    has_packages: bool | None = None  # flash-attn, xformers and their like; None for either
    has_accelerator: bool = False  # MPS or XPU, to which the port sends what was on the GPU


NO_GPU = TargetEnvironment()
CPU_BUILD = TargetEnvironment(build="cpu")
ROCM = TargetEnvironment(has_gpu=True, build="rocm")
WITH_DEFAULTS = TargetEnvironment(takes_defaults=True)

# Without a GPU, and with one.
BY_GPU = {
    "torch.cuda.is_available()": (False, True),
    "torch.cuda.device_count()": (0, 1),
    "torch.cuda.is_initialized()": (False, None),
    "torch.cuda.is_bf16_supported()": (False, None),
    "torch.cuda.is_tf32_supported()": (False, None),
    "torch.accelerator.is_available()": (False, True),
    "torch.accelerator.device_count()": (0, 1),
    "torch.backends.cudnn.is_acceptable()": (False, None),
    "torch.cuda.nccl.is_available()": (False, None),
    "torch.get_default_device()": (CPU, None),
    "torch.utils.cpp_extension.CUDA_HOME": (None, None),
}
# On the CPU build, and on ROCm. The CUDA build gives something true, with or without a GPU.
BY_BUILD = {
    "torch.version.cuda": (None, None),
    "torch.version.hip": (None, "6.0"),
    "torch.backends.cudnn.version()": (None, 3000000),
    "torch.backends.cudnn.is_available()": (False, True),
    "torch.backends.cuda.is_built()": (False, True),
    "torch.cuda._is_compiled()": (False, True),
    "torch.distributed.is_nccl_available()": (False, True),
    "torch.accelerator.current_accelerator()": (None, "cuda"),
    "torch.cuda.has_magma": (False, True),
    "torch.has_cuda": (False, True),
    "torch._C._has_cuda": (False, True),
}


def answer(query: str, machine: TargetEnvironment) -> Value | None:
    if query in BY_GPU:
        found = BY_GPU[query][machine.has_gpu]
        found = machine.gpus if machine.has_gpu and query.endswith("count()") else found
        return ANYTHING if machine.has_gpu and found is None else exactly(found, Cause.CHECK)
    if query in BY_BUILD:
        is_known = machine.build is not None
        return exactly(BY_BUILD[query][machine.has_gpu], Cause.CHECK) if is_known else ANYTHING
    return None
