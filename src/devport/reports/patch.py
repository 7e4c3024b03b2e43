"""The changes as a patch that `git apply` takes, whatever the encoding and the line endings."""

import os
import re
from collections.abc import Iterator, Sequence
from difflib import diff_bytes, unified_diff

from devport.files.discovery import is_within, repository_of
from devport.files.paths import relative, working_folder
from devport.findings import Change


def folder_for(changes: Sequence[Change]) -> str:
    """Where to apply it: git takes no path with `..`. Raises `ValueError` for several drives."""
    folders = [str(change.path.parent) for change in changes]
    if all(is_within(folder, working_folder()) for folder in folders):
        return working_folder()
    common = os.path.commonpath(folders)
    return repository_of(common) or common


def patch(changes: Sequence[Change], folder: str) -> bytes:
    return b"".join(line for change in changes for line in _patch_of(change, folder))


def _patch_of(change: Change, folder: str) -> Iterator[bytes]:
    name = os.fsencode(relative(change.path, folder))
    old, new = b"/dev/null" if change.is_new else _quoted(b"a/" + name), _quoted(b"b/" + name)
    for line in diff_bytes(unified_diff, _lines(change.before), _lines(change.after), old, new):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _lines(data: bytes) -> list[bytes]:
    """To git, only a line feed ends a line."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _quoted(name: bytes) -> bytes:
    escaped = re.sub(rb'[\x00-\x1f\x7f"\\]', lambda match: b"\\%03o" % match[0][0], name)
    return b'"%s"' % escaped if escaped != name else name + b"\t" * (b" " in name)
