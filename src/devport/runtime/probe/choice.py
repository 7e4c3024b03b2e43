"""Whether the user's Python and torch can carry the mode that was asked for."""

import os
import sys

from . import settings
from .type_names import Any

# (Python, torch). TorchFunctionMode came with torch 1.13; that of 2.2 is still blind to indexing.
OLDEST = {
    settings.KEEP_GOING: ((3, 8), (1, 13)),
    settings.GPU: ((3, 8), (2, 4)),
    settings.MPS: ((3, 8), (2, 4)),
}
TABLE = ("torchgen", "packaged", "ATen", "native", "native_functions.yaml")


def unmet_needs(mode: str, torch: "Any") -> "str | None":
    oldest_python, oldest_torch = OLDEST[mode]
    needs = "Python {}.{} and torch {}.{}".format(*oldest_python, *oldest_torch)
    if sys.version_info < oldest_python or release_of(torch) < oldest_torch:
        return needs
    if mode == settings.MPS and not os.path.isfile(dispatch_table()):
        return needs + " with its " + "/".join(TABLE)
    return None


def release_of(torch: "Any") -> "tuple[int, ...]":
    return tuple(map(int, torch.__version__.split(".")[:2]))


def dispatch_table() -> str:
    packages = os.path.dirname(os.path.dirname(sys.modules["torch"].__file__ or ""))
    return os.path.join(packages, *TABLE)


def has_real_mps(torch: "Any") -> bool:
    return hasattr(torch.backends, "mps") and bool(torch.backends.mps.is_available())
