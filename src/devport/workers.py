"""Spreading a big job over the cores. A worker only reads, so its death can damage nothing."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

_job: Callable[[int], Any]


def cores() -> int:
    if not sys.platform.startswith("linux"):
        return os.cpu_count() or 1
    return len(os.sched_getaffinity(0))


def in_parallel(job: Callable[[int], T], indices: Sequence[int]) -> Iterator[tuple[int, T | None]]:
    """Each index with its result, in any order; None where the worker died."""
    from concurrent.futures import ProcessPoolExecutor, as_completed
    from concurrent.futures.process import BrokenProcessPool
    from multiprocessing import get_context

    context = get_context("fork" if sys.platform.startswith("linux") else "spawn")

    def attempt(batches: list[Sequence[int]], workers: int) -> Iterator[tuple[int, T]]:
        pool = ProcessPoolExecutor(workers, context, _start, (job, os.getpid()))
        try:
            for future in as_completed([pool.submit(_run, batch) for batch in batches]):
                yield from future.result()
        except BrokenProcessPool:
            return
        finally:
            pool.shutdown(cancel_futures=True)

    # Neighbours consult the same files, so they go to the same worker.
    size = max(1, len(indices) // (cores() * 12))
    waiting = dict.fromkeys(indices)
    for index, result in attempt(
        [indices[i : i + size] for i in range(0, len(indices), size)], cores()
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


def _start(job: Callable[[int], Any], parent: int) -> None:
    import signal
    import threading
    import time

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _run(batch: Sequence[int]) -> list[tuple[int, Any]]:
    return [(index, _job(index)) for index in batch]
