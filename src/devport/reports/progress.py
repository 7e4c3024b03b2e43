"""A progress bar, once the work has taken long enough to need one, and on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

PATIENCE_SECONDS = 0.5


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    due, bar = time.monotonic() + PATIENCE_SECONDS, None

    def show(done: int, total: int) -> None:
        nonlocal bar, due
        if time.monotonic() < due or not sys.stderr.isatty():
            return
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            # No thread of its own, since workers are forked while it is shown.
            bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
            stack.enter_context(bar).add_task("Checking")
        bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)
        due = time.monotonic() + 0.1

    with ExitStack() as stack:
        yield show
