"""Starting workers afresh, where they cannot be forked, so that they run no code but devport's."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import util
from multiprocessing.sharedctypes import RawArray
from types import ModuleType
from typing import Any

# The option that keeps the working folder off `sys.path`.
SAFE_PATH = "-P" if sys.version_info >= (3, 11) else "-I"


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
    options = vars(util)["_args_from_interpreter_flags"]
    try:
        sys.modules["__main__"] = stand_in
        vars(util)["_args_from_interpreter_flags"] = lambda: [*options(), SAFE_PATH]
        yield
    finally:
        sys.modules["__main__"] = main
        vars(util)["_args_from_interpreter_flags"] = options
