"""What the probe tells the tool: one line of JSON for each event."""

import contextlib
import json
import os

from . import settings


def write(event: str, **details: object) -> None:
    """Append in one system call, so that processes do not interleave and a kill loses nothing."""
    line = json.dumps(dict(details, event=event, pid=os.getpid())) + "\n"
    with contextlib.suppress(OSError), open(settings.journal, "ab", buffering=0) as file:
        file.write(line.encode())
