"""Starting workers afresh, where they cannot be forked, so that they run no code but devport's."""

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.sharedctypes import RawArray
from types import ModuleType
from typing import Any

SAFE_PATH = "PYTHONSAFEPATH"


class Parcel:
    """A value in shared memory. A pipe would block for ever, were its reader to die half-way."""

    def __init__(self, value: object) -> None:
        data = pickle.dumps(value)
        self._memory: Any = RawArray("c", len(data))
        self._memory.raw = data

    def opened(self) -> Any:
        return pickle.loads(self._memory.raw)


@contextmanager
def callers_code_hidden() -> Iterator[None]:
    """A new worker would run the main script again, and take a project's `socket.py` for Python's.

    The stand-in has all of the script's names, as other threads may be looking for them.
    """
    main, stand_in = sys.modules["__main__"], ModuleType("__main__")
    vars(stand_in).update(vars(main), __spec__=None, __file__=None)
    safe_path = os.environ.get(SAFE_PATH)
    try:
        sys.modules["__main__"], os.environ[SAFE_PATH] = stand_in, "1"
        yield
    finally:
        sys.modules["__main__"] = main
        if safe_path is None:
            del os.environ[SAFE_PATH]
        else:
            os.environ[SAFE_PATH] = safe_path
