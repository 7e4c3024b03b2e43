"""Carry out what an overlay without root refuses and a plain folder allows."""

import errno
import functools
import os
from contextlib import suppress

from .. import journal
from ..type_names import Any
from . import audit

NOBODY = 65534  # the owner and the group of whatever is not the user's, in a user namespace


def install() -> None:
    os.rename = functools.partial(_rename, os.rename)
    os.replace = functools.partial(_rename, os.replace)
    audit.listen("open", _on_open)
    audit.listen("os.mkdir", _on_mkdir)


def _rename(rename: "Any", src: "Any", dst: "Any", **folders: object) -> None:
    """A folder from before the run cannot be renamed, nor a file moved to another overlay."""
    try:
        rename(src, dst, **folders)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EOVERFLOW) or folders:
            raise
        import shutil

        if os.path.isdir(src) and not os.path.islink(src):
            if os.path.lexists(dst):
                os.rmdir(dst)
            shutil.copytree(src, dst, symlinks=True)
            shutil.rmtree(src)
        else:
            if os.path.lexists(dst):
                os.unlink(dst)
            shutil.copy2(src, dst, follow_symlinks=False)
            os.unlink(src)


def _on_open(path: "Any", mode: object, flags: int) -> None:
    """The kernel cannot copy a file of another owner or group for a write, so the probe does."""
    if isinstance(path, int) or not flags & (os.O_WRONLY | os.O_RDWR):
        return
    real = os.path.realpath(os.fsdecode(path))
    _report_if_foreign(os.path.dirname(real))
    if os.path.isfile(real) and _is_foreign(real) and os.access(real, os.W_OK):
        from . import mirror

        with suppress(OSError):
            mirror.detach_file(real, keeps_content=not flags & os.O_TRUNC)


def _on_mkdir(path: "Any", *_: object) -> None:
    _report_if_foreign(os.path.realpath(os.fsdecode(path)))


@functools.lru_cache(maxsize=None)  # noqa: UP033 (`cache` needs Python 3.9)
def _report_if_foreign(folder: str) -> None:
    """Nor can it copy such a folder on the way to a file. The tool can, before the next run."""
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    parts = folder.split(os.sep)
    way = (os.sep.join(parts[:end]) for end in range(2, len(parts) + 1))
    if (
        parts[1] not in ("dev", "proc")
        and os.access(folder, os.W_OK)
        and any(map(_is_foreign, way))
    ):
        journal.write("foreign folder", path=folder)


def _is_foreign(path: str) -> bool:
    status = os.stat(path)
    return NOBODY in {status.st_uid, status.st_gid} - {os.getuid(), os.getgid()}
