"""Junctions, the links to folders that any user of Windows may make."""

import os

JUNCTION_TAG = 0xA0000003


def is_junction(path: str) -> bool:
    """Windows' other link to a folder, which `os.path.islink` takes for a folder."""
    try:
        return getattr(os.lstat(path), "st_reparse_tag", None) == JUNCTION_TAG
    except OSError:
        return False
