"""The changes as a patch that `git apply` takes, whatever the encoding and the line endings."""

import os
import re
from collections.abc import Iterator
from difflib import diff_bytes, unified_diff

from devport.findings import Change
from devport.reports.text import relative


def patch(change: Change) -> Iterator[bytes]:
    name = os.fsencode(relative(change.path))
    old, new = b"/dev/null" if change.is_new else _quoted(b"a/" + name), _quoted(b"b/" + name)
    for line in diff_bytes(unified_diff, _lines(change.before), _lines(change.after), old, new):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _lines(data: bytes) -> list[bytes]:
    """To git, only a line feed ends a line."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _quoted(name: bytes) -> bytes:
    escaped = re.sub(rb'[\x00-\x1f\x7f"\\]', lambda match: b"\\%03o" % match[0][0], name)
    return b'"%s"' % escaped if escaped != name else name + b"\t" * (b" " in name)
