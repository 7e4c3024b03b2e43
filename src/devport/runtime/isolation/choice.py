"""Pick the best sandbox that this system offers."""

import os
from pathlib import Path

import click

from devport.runtime.isolation.copy import Copy, Landlock, Seatbelt
from devport.runtime.isolation.overlay import Overlay
from devport.runtime.isolation.sandbox import Sandbox

VARIABLE = "DEVPORT_SANDBOX"
KINDS: tuple[type[Sandbox], ...] = (Overlay, Landlock, Seatbelt, Copy)


def best_sandbox(scratch: Path, project: Path) -> Sandbox:
    wanted = os.environ.get(VARIABLE)
    for sandbox in (kind(scratch, project) for kind in KINDS if not wanted or wanted == kind.name):
        if sandbox.is_available():
            return sandbox
    names = ", ".join(kind.name for kind in KINDS if kind(scratch, project).is_available())
    raise click.UsageError(f"{VARIABLE} is {wanted!r}, but this system offers: {names}")
