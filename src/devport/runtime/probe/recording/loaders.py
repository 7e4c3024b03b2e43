"""Make a `DataLoader` give the same batches, and the same records, with any number of workers.

Programs often start workers only if there is a GPU, and each worker has its own generators.
"""

from __future__ import annotations

import contextlib
import random
import sys
import zlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any

from ..machines import torch
from ..patching import wrap
from .operations import Recorder


def install(recorder: Recorder) -> None:
    fetchers = torch.utils.data._utils.fetch
    _wrap_fetch(fetchers._MapDatasetFetcher, recorder, has_indices=True)
    _wrap_fetch(fetchers._IterableDatasetFetcher, recorder, has_indices=False)


def _wrap_fetch(fetcher: Any, recorder: Recorder, has_indices: bool) -> None:
    def fetch_alike(fetch: Any, self: Any, indices: Any) -> Any:
        with recorder.paused(), _seeded(indices) if has_indices else contextlib.nullcontext():
            return fetch(self, indices)

    wrap(fetcher, "fetch", fetch_alike)


@contextlib.contextmanager
def _seeded(indices: Any) -> Iterator[None]:
    """A sampler may give objects of any kind, whose text may hold their address."""
    listed = indices if isinstance(indices, (list, tuple)) else [indices]
    numbers = [int(index) for index in listed if isinstance(index, Integral)]
    seed = zlib.crc32(repr(numbers).encode())
    # NumPy imports `random` at its first use, which may be in this very batch.
    numpy_random = getattr(sys.modules.get("numpy"), "random", None)
    generator = torch.default_generator
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        random.seed(seed)
        restore.callback(generator.set_state, generator.get_state())
        generator.manual_seed(seed)
        if numpy_random:
            restore.callback(numpy_random.set_state, numpy_random.get_state())
            numpy_random.seed(seed)
        yield
