"""Carry out the two things that an overlay without root refuses and a plain folder allows."""

import errno
import functools
import os
import sys
from contextlib import suppress

from . import audit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NOBODY = 65534  # the owner and the group of whatever is not the user's, in a user namespace


def install() -> None:
    os.rename = functools.partial(_rename, os.rename)
    os.replace = functools.partial(_rename, os.replace)
    audit.listen("open", _on_open)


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
    if isinstance(path, int) or not flags & (os.O_WRONLY | os.O_RDWR) or sys.platform == "win32":
        return
    with suppress(OSError):
        status = os.stat(path)
        is_foreign = NOBODY in {status.st_uid, status.st_gid} - {os.getuid(), os.getgid()}
        if is_foreign and os.path.isfile(path) and os.access(path, os.W_OK):
            from . import mirror

            mirror.detach_file(os.path.realpath(os.fsdecode(path)), not flags & os.O_TRUNC)
