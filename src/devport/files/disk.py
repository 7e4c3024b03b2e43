"""Reading a file, and replacing it so that it is always either whole and old or whole and new."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from devport.errors import FileError
from devport.findings import Change

MEGABYTE = 1 << 20
MAX_BYTES = 4 * MEGABYTE
MAX_NOTEBOOK_BYTES = 128 * MEGABYTE
TEMPORARY = ".devport-*.tmp"


def read(path: str) -> bytes:
    limit = MAX_NOTEBOOK_BYTES if path.lower().endswith(".ipynb") else MAX_BYTES
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise FileError("is not a regular file, but a pipe, a socket or a device")
        if status.st_size > limit:
            raise FileError(f"is larger than the limit of {limit // MEGABYTE} MB; exclude it")
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise FileError(f"cannot be read: {error.strerror}") from error


def digest_of(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def apply(change: Change) -> None:
    if change.is_new:
        _create(str(change.path), change.after)
    else:
        _replace(str(change.path), change.before, change.after)


def save(path: str, data: bytes) -> None:
    """Write a file that the user named, whatever it holds now."""
    if os.path.isfile(path):
        _replace(os.path.realpath(path), None, data)
    elif not os.path.exists(path):
        apply(Change(Path(os.path.realpath(path)), b"", data, (), is_new=True))
    else:  # a pipe or a device, which a rename would do away with
        try:
            Path(path).write_bytes(data)
        except OSError as error:
            raise FileError(f"cannot be written: {error.strerror}") from error


def undo(change: Change) -> None:
    if not change.is_new:
        _replace(str(change.path), change.after, change.before)
    elif read(str(change.path)) == change.after:
        change.path.unlink()


def _create(path: str, data: bytes) -> None:
    with _temporary_beside(path, data, 0o666) as temporary:
        if os.path.lexists(path):
            raise FileError(f"cannot be written: {os.strerror(errno.EEXIST)}")
        os.rename(temporary, path)


def _replace(path: str, old: bytes | None, new: bytes) -> None:
    status = _writable_status(path)
    with _temporary_beside(path, new, 0o600) as temporary:
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(temporary, status.st_uid, status.st_gid)
        os.chmod(temporary, stat.S_IMODE(status.st_mode))
        if old is not None and read(path) != old:
            raise FileError("was edited while devport ran, and is left as it is; run devport again")
        os.replace(temporary, path)


@contextmanager
def _temporary_beside(path: str, data: bytes, mode: int) -> Iterator[str]:
    temporary = os.path.join(os.path.dirname(path), TEMPORARY.replace("*", os.urandom(6).hex()))
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield temporary
    except OSError as error:
        raise FileError(f"cannot be written: {error.strerror}") from error
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _writable_status(path: str) -> os.stat_result:
    """A rename would get round a read-only mode, and would part the file from its hard links."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise FileError(f"cannot be written: {error.strerror}") from error
    if not os.access(path, os.W_OK):
        raise FileError("cannot be written: it is read-only")
    if not os.access(os.path.dirname(path), os.W_OK):
        raise FileError("cannot be written: its folder is read-only")
    if status.st_nlink > 1:
        raise FileError("cannot be written: it has other hard links; replace it with a copy first")
    return status
