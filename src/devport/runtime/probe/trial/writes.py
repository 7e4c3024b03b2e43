"""In a scratch copy, make a write land in the copy, or refuse it."""

import errno
import functools
import os
import sys

from .. import journal, settings
from ..imports import after_import
from ..patching import before
from ..type_names import Any
from . import audit, mirror

REFUSAL = "devport's scratch copy cannot contain a write to this path"
DEVICES = ("/dev/null", "/dev/std", "/dev/fd/", "/dev/tty", "/dev/pt", "/proc/", "\\\\.\\")
WALKERS = ("os", "pathlib", "glob")
# They write from compiled code, which raises no audit event. By module and function: the place
# and the name of the argument that holds the path.
NATIVE_WRITERS = {
    "torch": {"save": (1, "f")},
    "torch.jit._serialization": {"save": (1, "f")},
    "safetensors.torch": {"save_file": (1, "filename")},
    "cv2": {"imwrite": (0, "filename")},
    "soundfile": {"write": (0, "file")},
    "pyarrow.parquet": {"write_table": (1, "where")},
}


def install() -> None:
    if not audit.IS_AVAILABLE and not settings.is_enforced:
        raise SystemExit("devport: on this system, a trial needs Python 3.8 or later")
    sys.path[:] = map(_in_copy, sys.path)
    audit.listen("open", _on_open)
    audit.listen("os.truncate", lambda path, length: prepare_file(path))
    audit.listen("sqlite3.connect", _on_database)
    audit.listen("os.rename", _on_rename)
    audit.listen("os.link", _on_link)
    audit.listen("os.symlink", lambda source, path, folder: _on_entry(path, folder))
    audit.listen("os.remove", _on_entry)
    audit.listen("os.rmdir", _on_entry)
    audit.listen("os.mkdir", _on_mkdir)
    audit.listen("os.chmod", lambda path, mode, folder: prepare_file(path))
    audit.listen("os.utime", lambda path, times, ns, folder: prepare_file(path))
    audit.listen("shutil.rmtree", lambda path, *folder: prepare_folder(path))
    audit.listen("os.scandir", _on_scandir)
    for name, functions in NATIVE_WRITERS.items():
        after_import(name, functools.partial(_watch_writers, functions))
    after_import("h5py", _watch_h5py)


def _in_copy(entry: str) -> str:
    """An editable install points at the project, but the code to run is that of the copy."""
    real = os.path.realpath(entry)
    is_own = "site-packages" not in real and (real + os.sep).startswith(settings.project + os.sep)
    return mirror.inside(settings.tree, real) if is_own else entry


def prepare_folder(folder: "Any") -> None:
    """Make the folder, as far as it exists, a real one of the copy."""
    path = os.path.abspath(os.fsdecode(folder))
    if _is_contained(path):
        return
    prepare_entry(path)
    if not _is_contained(path) and os.path.isdir(path):
        mirror.open_folder(path)


def prepare_entry(path: str) -> None:
    """Let the name be added to its folder, or removed."""
    if not path.startswith(settings.tree + os.sep) and not _is_contained(os.path.dirname(path)):
        journal.write("refused", path=path)
        raise PermissionError(errno.EACCES, REFUSAL, path)
    prepare_folder(os.path.dirname(path))


def prepare_file(file: "Any", keeps_content: bool = True) -> None:
    if isinstance(file, int):
        return
    path = os.path.abspath(os.fsdecode(file))
    if path.startswith(DEVICES) or (path.startswith("/dev/shm/") and not os.path.exists(path)):
        return
    if os.path.isdir(path):
        return prepare_folder(path)
    prepare_entry(path)
    has_hard_link = sys.platform == "win32" and os.path.isfile(path) and os.stat(path).st_nlink > 1
    if has_hard_link or not _is_contained(path):
        mirror.detach_file(path, keeps_content and os.path.isfile(path))


def _is_contained(path: str) -> bool:
    return (os.path.realpath(path) + os.sep).startswith(os.path.dirname(settings.tree) + os.sep)


def _on_open(path: "Any", mode: object, flags: int) -> None:
    if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC):
        prepare_file(path, keeps_content=not flags & os.O_TRUNC)


def _on_entry(entry: "Any", *descriptors: "int | None") -> None:
    """A name is added to a folder or removed. `shutil.rmtree` gives the folder as a descriptor."""
    path = os.path.abspath(os.fsdecode(entry))
    if set(descriptors) <= {None, -1} and not path.startswith("/dev/shm/"):
        prepare_entry(path)


def _on_rename(source: "Any", target: "Any", *descriptors: "int | None") -> None:
    _on_entry(source, *descriptors)
    _on_entry(target, *descriptors)


def _on_link(source: "Any", target: "Any", *descriptors: "int | None") -> None:
    """A later write through a hard link would change its source."""
    prepare_file(source)
    _on_entry(target, *descriptors)


def _on_database(database: "Any") -> None:
    from urllib.parse import unquote, urlsplit

    name, query = os.fsdecode(database), ""
    if name.startswith("file:"):
        name, query = unquote(urlsplit(name).path), urlsplit(name).query
    if name in ("", ":memory:") or "mode=ro" in query or "mode=memory" in query:
        return
    # It may be only for reading, which a kernel can tell from writing.
    if not settings.is_enforced or os.path.abspath(name).startswith(settings.tree + os.sep):
        prepare_file(name)


def _on_mkdir(path: "Any", mode: int, descriptor: "int | None") -> None:
    """Compiled code may be about to write in a folder that the program makes sure of."""
    if not os.path.isdir(path):
        _on_entry(path, descriptor)
    elif os.path.abspath(os.fsdecode(path)).startswith(settings.tree + os.sep):
        prepare_folder(path)


def _on_scandir(folder: "Any") -> None:
    """`os.walk` and `Path.rglob` would pass over the folders that the copy has only as links."""
    caller = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    if caller not in WALKERS or isinstance(folder, int):
        return
    path = os.path.abspath(os.fsdecode(folder or os.curdir))
    if path.startswith(settings.tree + os.sep) and os.path.isdir(path):
        prepare_folder(path)
        for child in (os.path.join(path, name) for name in os.listdir(path)):
            is_real_folder = not mirror.is_link(mirror.outside(settings.tree, child))
            if mirror.is_link(child) and os.path.isdir(child) and is_real_folder:
                prepare_folder(child)


def _watch_writers(functions: "dict[str, tuple[int, str]]", module: "Any") -> None:
    for name, (index, keyword) in functions.items():
        if hasattr(module, name):
            before(module, name, _preparing(index, keyword))


def _preparing(index: int, keyword: str) -> "Any":
    def prepare(*arguments: object, **keywords: object) -> None:
        path = arguments[index] if index < len(arguments) else keywords.get(keyword)
        if isinstance(path, str) or hasattr(path, "__fspath__"):
            prepare_file(path, keeps_content=False)

    return prepare


def _watch_h5py(h5py: "Any") -> None:
    open_file = h5py.File.__init__

    @functools.wraps(open_file)
    def prepared(file: object, name: "Any", mode: str = "r", *rest: object, **more: object) -> None:
        if mode not in ("r", None) and (isinstance(name, str) or hasattr(name, "__fspath__")):
            prepare_file(name, keeps_content=mode != "w")
        open_file(file, name, mode, *rest, **more)

    h5py.File.__init__ = prepared
