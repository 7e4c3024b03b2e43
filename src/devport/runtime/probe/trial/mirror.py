"""The layout of a scratch copy: real paths again below one folder, mostly as links."""

import os
import shutil
import sys
import tempfile

JUNCTION_TAG = 0xA0000003
MOST_COPIED_BYTES = 1 << 20


def inside(tree: str, path: str) -> str:
    drive, rest = os.path.splitdrive(path)
    name = drive.replace(":", "").replace(os.sep, "%")
    return os.path.normpath(os.path.join(tree, name, rest.lstrip(os.sep)))


def outside(tree: str, path: str) -> str:
    rest = path[len(tree) :]
    if sys.platform != "win32":
        return rest or os.sep
    name, _, rest = rest.lstrip(os.sep).partition(os.sep)
    return (name.replace("%", os.sep) if "%" in name else name + ":") + os.sep + rest


def is_link(path: str) -> bool:
    """Windows lets few users make symbolic links, so there a link to a folder may be a junction."""
    try:
        return os.path.islink(path) or getattr(os.lstat(path), "st_reparse_tag", 0) == JUNCTION_TAG
    except OSError:
        return False


def link(source: str, target: str) -> None:
    """Only the probe keeps a write from going through a hard link, so few files get one."""
    is_folder = os.path.isdir(source)
    try:
        os.symlink(source, target, is_folder)
    except OSError:
        if sys.platform == "win32" and is_folder:
            import _winapi

            _winapi.CreateJunction(source, target)
        elif os.path.getsize(source) <= MOST_COPIED_BYTES:
            shutil.copy2(source, target)
        else:
            os.link(source, target)


def remove_link(path: str) -> None:
    (os.unlink if os.path.islink(path) else os.rmdir)(path)


def open_folder(path: str) -> None:
    """Replace a link to a folder by a folder of links."""
    source = os.path.realpath(path)
    folder = tempfile.mkdtemp(prefix=".devport-", dir=os.path.dirname(path))
    for name in os.listdir(source):
        is_head = name == "HEAD" and os.path.isfile(os.path.join(source, name))
        place = shutil.copy2 if is_head else link  # git takes no link for it
        place(os.path.join(source, name), os.path.join(folder, name))
    try:
        remove_link(path)
        os.rename(folder, path)
    except OSError:  # another process was quicker
        shutil.rmtree(folder)


def detach_file(path: str, keeps_content: bool) -> None:
    """Give `path` a file of its own, in place of one that it shares with the user's."""
    descriptor, copy = tempfile.mkstemp(prefix=".devport-", dir=os.path.dirname(path))
    os.close(descriptor)
    if keeps_content:
        shutil.copy2(path, copy)
    os.replace(copy, path)
