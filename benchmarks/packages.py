"""Pinned packages from PyPI, whose source serves as real input. None of it is ever run."""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

TIED_TO_CUDA = (
    "stylegan2-pytorch==1.9.0",
    "lightweight-gan==1.2.1",
    "pi-gan-pytorch==0.0.11",
    "big-sleep==0.9.1",
    "deeprobust==0.2.11",
)
PORTABLE = ("timm==1.0.31", "torchmetrics==1.9.0")


def download(pins: Iterable[str], folder: Path) -> None:
    """Each into a folder of its own."""
    for pin in pins:
        target = folder / pin.partition("==")[0]
        options = ["--quiet", "--no-deps", "--no-compile", "--target", str(target)]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, pin], check=True)
