"""Under `--gpu`, the answers that make a program believe in the GPU."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .. import callers
from ..machines import torch
from ..machines.gpu import SimulatedGpu

CUDA_VERSION = "12.4"
CUDNN_VERSION = 90100
# These load CUDA kernels of their own as they are imported, and have others for the CPU.
WITH_OWN_KERNELS = ("bitsandbytes",)


def install(gpu: SimulatedGpu) -> None:
    cuda, cudnn, driver = torch.cuda, torch.backends.cudnn, gpu.driver
    _tell_program(cuda, "is_available", driver.start)
    _tell_program(cuda, "device_count", lambda: len(driver.cards()))
    _tell_program(cudnn, "is_available", lambda: True)
    _tell_program(cudnn, "version", lambda: CUDNN_VERSION)
    _tell_program(torch.backends.cuda, "is_built", lambda: True)
    if torch.distributed.is_available():
        _tell_program(torch.distributed, "is_nccl_available", lambda: True)
    if hasattr(torch, "accelerator"):
        accelerator = torch.accelerator
        _tell_program(accelerator, "is_available", driver.start)
        _tell_program(accelerator, "device_count", lambda: len(driver.cards()))
        _tell_program(accelerator, "current_accelerator", lambda: torch.device("cuda"))
        accelerator.current_device_index = cuda.current_device
        accelerator.set_device_index = cuda.set_device
        accelerator.synchronize = cuda.synchronize
    torch.version.cuda = torch.version.cuda or CUDA_VERSION
    cuda.is_bf16_supported = lambda including_emulation=True: True
    cudnn.is_acceptable = lambda tensor: False


def _tell_program(module: object, name: str, answer: Callable[[], object]) -> None:
    """torch itself hears the truth, so that it does not reach for kernels that it lacks."""
    truth = getattr(module, name)

    def ask(*args: Any, **kwargs: Any) -> object:
        asker = sys._getframe(1)
        is_torch = callers.owner(asker.f_code.co_filename) == callers.TORCH
        package = asker.f_globals.get("__name__", "").partition(".")[0]
        return truth(*args, **kwargs) if is_torch or package in WITH_OWN_KERNELS else answer()

    setattr(module, name, ask)
