"""The options that several commands have."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import click

DEVICE = click.option(
    "--device",
    metavar="cpu|auto|NAME",
    help="What takes the GPU's place: the CPU, any accelerator, or pkg.get_device().",
)
FROM_TORCH = click.option(
    "--from-torch",
    metavar="VERSION",
    help="The torch that the code was written for, so that its results stay the same.",
)
TRUST_CHECKPOINTS = click.option(
    "--trust-checkpoints",
    is_flag=True,
    help="Let a fix write `weights_only=False`, with which a checkpoint can run any code.",
)
UNSAFE_FIXES = click.option(
    "--unsafe-fixes/--no-unsafe-fixes",
    default=None,
    help="Also lift GPU checks, use float32 and skip torch.compile without a GPU, and restore old "
    "results in code that only seems to be old.",
)
TIMEOUT = click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Stop a run after this time, and say how far it came.",
)
WITH = click.option(
    "--with",
    "extras",
    multiple=True,
    metavar="PACKAGE",
    help="Install this too, or in this version, as in `--with timm==0.4.12`.",
)
PROJECT = partial(
    click.option, "--project", type=click.Path(exists=True, file_okay=False), default="."
)


def as_settings(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given, under their keys in `[tool.devport]`."""
    return {
        key.replace("_", "-"): _split(value) if isinstance(value, tuple) else value
        for key, value in chosen.items()
        if value not in (None, ())
    }


def with_wildcards_expanded(paths: Iterable[str]) -> Iterator[str]:
    """No shell of Windows does it."""
    for path in paths:
        is_pattern = not os.path.lexists(path)
        matches = glob.glob(os.path.expanduser(path), recursive=True) if is_pattern else []
        yield from sorted(matches) or [path]


def _split(values: tuple[str, ...]) -> list[str]:
    return [word.strip() for value in values for word in value.split(",") if word.strip()]
