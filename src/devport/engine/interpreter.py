"""Setting up Python for work on trees, and leaving it as it was."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

RECURSION_LIMIT = 6000

# These settings, and the filters for warnings, are the whole process's. So threads take turns.
_turn = threading.RLock()


@contextmanager
def room_for_trees() -> Iterator[None]:
    """The collector would scan the growing trees again and again, for half of all the time."""
    with _turn:
        was_enabled, limit = gc.isenabled(), sys.getrecursionlimit()
        try:
            gc.disable()
            sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
            yield
        finally:
            sys.setrecursionlimit(limit)
            if was_enabled:
                gc.enable()
