"""Spreading a big job over the cores. A worker only reads, so its death can damage nothing."""

import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

from devport.engine.interpreter import room_for_trees
from devport.interrupts import interrupts_held_back

T = TypeVar("T")
START_METHOD = "fork" if sys.platform.startswith("linux") else "spawn"
MOST_WORKERS = 61  # that a pool can wait for on Windows

_job: Callable[[int], Any]
_is_called_off: Any


def cores() -> int:
    if not sys.platform.startswith("linux"):
        return os.cpu_count() or 1
    return len(os.sched_getaffinity(0))


def can_help() -> bool:
    """A daemon, such as a worker of the caller's own pool, may have no children."""
    from multiprocessing import current_process

    return cores() > 1 and not current_process().daemon


def in_parallel(
    job: Callable[[int], T], indices: Sequence[int]
) -> Generator[tuple[int, T | None], None, None]:
    """Each index with its result, in any order; None where the worker died."""
    from concurrent.futures import ProcessPoolExecutor, as_completed
    from concurrent.futures.process import BrokenProcessPool
    from multiprocessing import get_context

    from devport.engine.spawning import Parcel, callers_code_hidden

    context, is_forked = get_context(START_METHOD), START_METHOD == "fork"
    fetch_job = (lambda: job) if is_forked else Parcel(job).opened
    starting = nullcontext if is_forked else callers_code_hidden

    def attempt(batches: list[Sequence[int]], workers: int) -> Iterator[tuple[int, T]]:
        is_called_off = context.RawValue("b", False)
        with interrupts_held_back(), starting():  # a pool starts a process to track its locks
            pool = ProcessPoolExecutor(workers, context, _start, (fetch_job, is_called_off))
        try:
            with interrupts_held_back(), starting():
                futures = [pool.submit(_run, batch) for batch in batches]
            for future in as_completed(futures):
                yield from future.result()
        except BrokenProcessPool:
            return
        finally:
            with interrupts_held_back():
                is_called_off.value = True
                pool.shutdown(cancel_futures=True)

    # Neighbours consult the same files, so they go to the same worker.
    workers = min(cores(), MOST_WORKERS)
    size = max(1, len(indices) // (workers * 12))
    waiting = dict.fromkeys(indices)
    for index, result in attempt(
        [indices[i : i + size] for i in range(0, len(indices), size)], workers
    ):
        del waiting[index]
        yield index, result
    while waiting:
        # One worker takes the rest in order, so the first that it leaves is what killed it.
        for index, result in attempt([[each] for each in waiting], 1):
            del waiting[index]
            yield index, result
        if waiting:
            del waiting[culprit := next(iter(waiting))]
            yield culprit, None


def _start(fetch_job: Callable[[], Callable[[int], Any]], is_called_off: object) -> None:
    import signal
    import threading
    from multiprocessing import parent_process

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    global _job, _is_called_off
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # with which a broken pool ends the others
    threading.Thread(target=end_with_parent, daemon=True).start()
    with room_for_trees():
        _job, _is_called_off = fetch_job(), is_called_off


def _run(batch: Sequence[int]) -> list[tuple[int, Any]]:
    with room_for_trees():
        return [(index, _job(index)) for index in batch if not _is_called_off.value]
