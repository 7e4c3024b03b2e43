"""Links to files and folders. Windows lets few users make symbolic ones."""

import os
import sys
from pathlib import Path

JUNCTION_TAG = 0xA0000003


def link(source: Path, target: Path) -> None:
    """Make `target` lead to `source`. Raises `OSError` if no kind of link can."""
    try:
        os.symlink(source, target, target_is_directory=source.is_dir())
    except OSError:
        if sys.platform == "win32" and source.is_dir():
            import _winapi

            _winapi.CreateJunction(str(source), str(target))
        else:
            os.link(source, target)


def is_junction(path: str) -> bool:
    """Windows' other link to a folder, which `os.path.islink` takes for a folder."""
    try:
        return getattr(os.lstat(path), "st_reparse_tag", None) == JUNCTION_TAG
    except OSError:
        return False
