"""Keep real GPUs hidden, even from a program that sets CUDA_VISIBLE_DEVICES itself."""

import os
import sys

from .imports import after_import

VISIBLE = "CUDA_VISIBLE_DEVICES"
# Windows unsets a variable that is given an empty value, and then every GPU is visible.
NO_GPUS = "-1" if sys.platform == "win32" else ""


class _HidingEnviron(os._Environ):  # type: ignore[type-arg]
    """Python reads back what it wrote; the driver, which asks the C library, sees no GPU."""

    def __setitem__(self, key: str, value: str) -> None:
        super().__setitem__(key, value)
        os.putenv(VISIBLE, NO_GPUS)

    def __delitem__(self, key: str) -> None:
        super().__delitem__(key)
        os.putenv(VISIBLE, NO_GPUS)


def hide_gpus() -> None:
    os.environ.__class__ = _HidingEnviron
    os.putenv(VISIBLE, NO_GPUS)
    # `device_count` bypasses the driver: it asks NVML, and applies `os.environ` by itself.
    after_import("torch.cuda", lambda cuda: setattr(cuda, "_device_count_nvml", lambda: 0))
