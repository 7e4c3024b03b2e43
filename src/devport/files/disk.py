"""Reading a file, and replacing it so that it is always either whole and old or whole and new."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from devport.errors import FileError
from devport.findings import Change

MEGABYTE = 1 << 20
MAX_BYTES = 4 * MEGABYTE
MAX_NOTEBOOK_BYTES = 128 * MEGABYTE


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
    if not change.is_new:
        return _replace(str(change.path), change.before, change.after)
    try:
        with change.path.open("xb") as file:
            file.write(change.after)
    except OSError as error:
        if not isinstance(error, FileExistsError):
            with suppress(OSError):
                change.path.unlink()
        raise FileError(f"cannot be written: {error.strerror}") from error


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


def _replace(path: str, old: bytes | None, new: bytes) -> None:
    import tempfile

    temporary = None
    try:
        status = _writable_status(path)
        folder = os.path.dirname(path)
        descriptor, temporary = tempfile.mkstemp(prefix=".devport-", suffix=".tmp", dir=folder)
        with open(descriptor, "wb") as file:
            file.write(new)
            file.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(temporary, status.st_uid, status.st_gid)
        os.chmod(temporary, stat.S_IMODE(status.st_mode))
        if old is not None and read(path) != old:
            raise FileError("was edited while devport ran, and is left as it is; run devport again")
        os.replace(temporary, path)
    except OSError as error:
        raise FileError(f"cannot be written: {error.strerror}") from error
    finally:
        if temporary:
            with suppress(FileNotFoundError):
                os.unlink(temporary)


def _writable_status(path: str) -> os.stat_result:
    """A rename would get round a read-only mode, and would part the file from its hard links."""
    status = os.stat(path)
    if not os.access(path, os.W_OK):
        raise FileError("cannot be written: it is read-only")
    if not os.access(os.path.dirname(path), os.W_OK):
        raise FileError("cannot be written: its folder is read-only")
    if status.st_nlink > 1:
        raise FileError("cannot be written: it has other hard links; replace it with a copy first")
    return status
