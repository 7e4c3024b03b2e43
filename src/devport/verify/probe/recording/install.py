"""Start recording. A simulated machine comes first, so that the recorder sees the calls first."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ..machines import torch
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
    _note_autocast()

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
    build, sites = torch.autocast.__init__, set()

    @functools.wraps(build)
    def noted(
        self: Any, device_type: str, dtype: Any = None, enabled: bool = True, *args: Any, **kw: Any
    ) -> None:
        build(self, device_type, dtype, enabled, *args, **kw)
        if enabled and dtype != torch.float32 and log.is_wanted() and log.site() not in sites:
            sites.add(log.site())
            log.note("autocast", log.site())

    torch.autocast.__init__ = noted
