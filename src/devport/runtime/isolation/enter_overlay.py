"""A script: `enter_overlay.py PLAN COMMAND...` makes the mounts and then becomes the command.

Every mount is made read-only first, so a folder that gets no overlay refuses writes.
"""

import ctypes
import json
import os
import re
import shutil
import signal
import stat
import struct
import sys
from contextlib import suppress
from typing import Any

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
KERNEL_FOLDERS = ("/dev", "/proc", "/sys")
SHARED_MEMORY = "/dev/shm"
MOST_COPIED_BYTES = 1 << 20

libc = ctypes.CDLL(None, use_errno=True)


def call(function: Any, *arguments: str | bytes | int | None) -> None:
    converted = (
        ctypes.c_long(a) if isinstance(a, int) else a and os.fsencode(a) for a in arguments
    )
    if function(*converted) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def bind(source: str, target: str) -> None:
    call(libc.mount, source, target, None, MS_BIND | MS_REC, None)


def set_read_only(path: str, is_read_only: bool, flags: int = 0) -> None:
    set_and_clear = (MOUNT_ATTR_RDONLY, 0) if is_read_only else (0, MOUNT_ATTR_RDONLY)
    attributes = struct.pack("4Q", *set_and_clear, 0, 0)
    call(libc.syscall, SYS_MOUNT_SETATTR, AT_FDCWD, path, flags, attributes, len(attributes))


def pinned(path: str) -> str:
    """A name for the folder that later mounts do not hide, and that needs no escaping."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def enter_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        call(libc.unshare, CLONE_NEWNS)
    except PermissionError:
        call(libc.unshare, CLONE_NEWNS | CLONE_NEWUSER)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    call(libc.mount, None, "/", None, MS_REC | MS_PRIVATE, None)


def mount_points() -> dict[str, bool]:
    """Whether each is writable."""
    with open("/proc/self/mountinfo", "rb") as file:
        rows = [line.split() for line in file]
    escape = re.compile(rb"\\([0-7]{3})")
    return {
        os.fsdecode(escape.sub(lambda code: bytes([int(code[1], 8)]), row[4])): row[5][:2] == b"rw"
        for row in rows
    }


def holds(folder: str, path: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


class NewRoot:
    """The file system again, at `scratch/root`, with its writes going to `scratch/tree`."""

    def __init__(self, scratch: str, project: str, folders: list[str]) -> None:
        self.path = f"{scratch}/root"
        self._tree, self._work = f"{scratch}/tree", f"{scratch}/work"
        self._project = project
        self._mounts = mount_points()
        self._needed = [*folders, *(path for path in self._mounts if self._mounts[path])]
        for folder in folders:
            self._make_upper(folder)
        os.makedirs(self.path, exist_ok=True)
        bind("/", self.path)
        set_read_only(self.path, True, AT_RECURSIVE)
        self._cover("/")
        for folder in ("/dev", "/proc"):
            with suppress(OSError):
                set_read_only(self.path + folder, False)
        self._cover_shared_memory()
        bind(f"{scratch}/shared", f"{self.path}{scratch}/shared")

    def _make_upper(self, folder: str) -> str:
        upper = self._tree + folder
        if not os.path.isdir(upper):
            self._make_upper(os.path.dirname(folder))
            os.mkdir(upper)
            os.chmod(upper, stat.S_IMODE(os.stat(folder).st_mode) | stat.S_IRWXU)
        return upper

    def _cover(self, folder: str) -> None:
        """An overlay shows no mount below it, so a folder that holds one is covered in parts."""
        if folder in KERNEL_FOLDERS:
            return
        try:
            if any(holds(folder, path) and path != folder for path in self._mounts):
                self._cover_parts(folder)
            else:
                self._overlay(folder, self._make_upper(folder), self._work)
        except OSError:
            if holds(folder, self._project + "/"):
                raise

    def _cover_parts(self, folder: str) -> None:
        if folder == self._project:  # its folders would be mount points, which cannot be removed
            raise OSError("the project holds a mount point")
        if os.access(folder, os.W_OK | os.R_OK):
            self._rebuild(folder)
        inside = (path for path in self._needed if holds(folder, path))
        names = {os.path.relpath(path, folder).partition("/")[0] for path in inside} - {"."}
        with suppress(PermissionError):
            names |= {e.name for e in os.scandir(folder) if folder == "/" or os.access(e, os.W_OK)}
        for path in (os.path.join(folder, name) for name in sorted(names)):
            if os.path.isdir(path) and not os.path.islink(path):
                self._cover(path)

    def _rebuild(self, folder: str) -> None:
        """Make the folder itself writable: copy its small files, and mount the rest read-only."""
        upper, view = self._make_upper(folder), self.path + folder.rstrip("/")
        read_only = pinned(view)
        call(libc.mount, upper, view, None, MS_BIND, None)
        for entry in os.scandir(folder):
            target = f"{upper}/{entry.name}"
            with suppress(OSError):
                if entry.is_symlink() or (entry.is_file() and self._is_small(entry)):
                    shutil.copy2(entry, target, follow_symlinks=False)
                    continue
                if entry.is_dir():
                    self._make_upper(entry.path)
                else:
                    self._make_placeholder(entry, target)
                bind(f"{read_only}/{entry.name}", f"{view}/{entry.name}")

    @staticmethod
    def _is_small(entry: os.DirEntry[str]) -> bool:
        return entry.stat().st_size <= MOST_COPIED_BYTES and os.access(entry, os.R_OK)

    @staticmethod
    def _make_placeholder(entry: os.DirEntry[str], target: str) -> None:
        """It has the size and the time of the real file, so that it is not taken for a write."""
        status = entry.stat()
        with open(target, "wb") as file:
            file.truncate(status.st_size)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _overlay(self, folder: str, upper: str, works: str) -> None:
        work = f"{works}/{len(os.listdir(works))}"
        os.mkdir(work)
        layers = f"lowerdir={pinned(folder)},upperdir={pinned(upper)},workdir={pinned(work)}"
        # Without `volatile`, the end of each run would wait for the whole disk to be synced.
        call(
            libc.mount, "overlay", self.path + folder, "overlay", 0, f"{layers},userxattr,volatile"
        )
        if os.statvfs(self.path + folder).f_flag & os.ST_RDONLY:
            raise OSError(f"{works} cannot hold an overlay")

    def _cover_shared_memory(self) -> None:
        """A loader's batches go through it, so its writes stay in memory."""
        if os.path.isdir(SHARED_MEMORY):
            memory = f"{self._work}/memory"
            os.mkdir(memory)
            call(libc.mount, "tmpfs", memory, "tmpfs", 0, None)
            os.mkdir(f"{memory}/upper")
            self._overlay(os.path.realpath(SHARED_MEMORY), f"{memory}/upper", memory)


def substitute(path: str, source: str | None) -> None:
    if os.path.lexists(path):
        os.unlink(path)
    if source:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        shutil.copy2(source, path, follow_symlinks=False)


def main(plan_path: str, *command: str) -> None:
    with open(plan_path, encoding="ascii") as file:
        plan = json.load(file)
    directory = os.getcwd()
    enter_namespace()
    os.chroot(NewRoot(plan["scratch"], plan["project"], plan["folders"]).path)
    os.chdir(directory)
    for path, source in plan["substitutes"].items():
        substitute(path, source)
    if command:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(command[0], command)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"devport: the command could not be started in its sandbox: {error}")
