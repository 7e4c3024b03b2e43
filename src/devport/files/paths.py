"""Paths as they are shown to the user."""

import os
from functools import lru_cache


@lru_cache
def _resolved(folder: str) -> str:
    return os.path.realpath(folder)


def working_folder() -> str:
    """Windows tells it as it was reached: through a link, a mapped drive or a short name."""
    return _resolved(os.getcwd())


def relative(path: str | os.PathLike[str], folder: str | None = None) -> str:
    """From `folder` or the working folder, with `/`. A path on another drive stays whole."""
    try:
        shown = os.path.relpath(path, folder or working_folder())
    except ValueError:
        shown = os.fspath(path)
    return shown.replace(os.sep, "/")
