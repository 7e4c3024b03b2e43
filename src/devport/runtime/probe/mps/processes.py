"""A Mac spawns its workers, and shares no MPS memory with them."""

from __future__ import annotations

import atexit
import multiprocessing.spawn
import os
import signal
import sys
import traceback
from typing import Any

from ..machines import MPS, refusals, torch
from ..machines.machine import machine
from ..patching import wrap


def install() -> None:
    # Only the default changes, so the program can still call `set_start_method`.
    contexts: Any = multiprocessing.context
    contexts._default_context._default_context = multiprocessing.get_context("spawn")
    for name in ("_share_fd_cpu_", "_share_filename_cpu_"):
        wrap(torch.UntypedStorage, name, _share)
    wrap(multiprocessing.spawn, "_check_not_importing_main", _check_start)


def _share(share: Any, storage: Any, *args: Any, **kwargs: Any) -> Any:
    if machine.device_of(storage) == MPS:
        raise refusals.sharing()
    return share(storage, *args, **kwargs)


def _check_start(check: Any) -> None:
    """A pool replaces a worker that fails at import for ever, so its process is ended."""
    try:
        check()
    except RuntimeError:
        modules = (f.f_globals.get("__name__") for f, _ in traceback.walk_stack(sys._getframe()))
        if "multiprocessing.pool" in modules:
            atexit.register(_end_parent, os.getppid())
        raise


def _end_parent(parent: int) -> None:
    # A worker that caught the error lives on, and is ended by its pool.
    if hasattr(sys, "last_value") and os.getppid() == parent:
        os.kill(parent, signal.SIGTERM)
