"""A process that outlives a killed devport, to end the command and remove the scratch folder."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from devport.runtime.isolation.sandbox import remove_tree
from devport.runtime.processes import Family

# Its input ends when devport does. It imports nothing until then, so that it starts quickly.
PROGRAM = f"""
import sys
sys.stdin.read()
sys.path[:] = sys.argv[2:]
from {__name__} import clean_up
clean_up(sys.argv[1])
"""


@contextmanager
def watched(scratch: Path) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-I", "-c", PROGRAM, str(scratch), *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=scratch.anchor,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def clean_up(scratch: str) -> None:
    Family(scratch).kill()
    remove_tree(Path(scratch))
