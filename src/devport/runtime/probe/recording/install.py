"""Start recording. A simulated machine comes first, so that the recorder sees the calls first."""

from __future__ import annotations

import random
import sys
from typing import Any

from .. import settings
from ..imports import after_import
from ..machines import torch
from ..patching import after_init
from . import loaders
from .log import log
from .operations import Recorder
from .steps import record_step


def install() -> None:
    recorder = Recorder()
    recorder.__enter__()
    # No TorchFunctionMode sees these.
    _observe(recorder, torch.Tensor, "_reduce_ex_internal", "save")
    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        _observe(recorder, kind, "__call__", "TorchScript")
    loaders.install(recorder)
    _note_autocast()
    _disable_scalers()
    after_import("numpy.random", _seed_new_generators)
    if settings.mode != settings.MPS:
        _hide_mps()

    optimizers: Any = sys.modules["torch.optim.optimizer"]
    handle = optimizers.register_optimizer_step_post_hook(record_step)
    # Another hook may end the process.
    optimizers._global_optimizer_post_hooks.move_to_end(handle.id, last=False)
    # For a GPU torch would choose other kernels, which round differently.
    optimizers._get_foreach_kernels_supported_devices = list


def _observe(recorder: Recorder, owner: Any, attribute: str, name: str) -> None:
    function = getattr(owner, attribute)

    def observed(*args: Any, **kwargs: Any) -> Any:
        return recorder.observe(name, function, args, kwargs)

    setattr(owner, attribute, observed)


def _note_autocast() -> None:
    sites = set()

    def note(
        self: Any, device_type: str, dtype: Any = None, enabled: bool = True, *args: Any, **kw: Any
    ) -> None:
        if enabled and dtype != torch.float32 and log.is_wanted() and log.site() not in sites:
            sites.add(log.site())
            log.note("autocast", log.site())

    after_init(torch.autocast, note)


def _disable_scalers() -> None:
    """One for CUDA is off on the simulated GPU, so one for the CPU must not scale the loss."""
    after_init(torch.amp.GradScaler, lambda scaler, *_, **__: setattr(scaler, "_enabled", False))


def _hide_mps() -> None:
    """A Mac's GPU has other kernels and another generator than the run that it is compared with."""
    if torch.backends.mps.is_available():
        torch._C._mps_is_available = torch.backends.mps.is_available = lambda: False
        torch._C._accelerator_getAccelerator = lambda: None


def _seed_new_generators(numpy_random: Any) -> None:
    """`default_rng()` would ask the operating system for its seed."""
    if hasattr(numpy_random, "bit_generator"):
        numpy_random.bit_generator.randbits = random.Random(0).getrandbits
