"""A script: `enter_landlock.py FOLDER COMMAND...` becomes the command, confined to FOLDER."""

import ctypes
import os
import signal
import struct
import sys
from contextlib import suppress

SYS_CREATE_RULESET, SYS_ADD_RULE, SYS_RESTRICT_SELF = 444, 445, 446
RULESET_VERSION, RULE_PATH_BENEATH, PR_SET_NO_NEW_PRIVS = 1, 1, 38
WRITE_FILE, TRUNCATE = 1 << 1, 1 << 14
REMOVE_MAKE_AND_MOVE = sum(1 << bit for bit in range(4, 14))
ABI_WITH_MOVES, ABI_WITH_TRUNCATE = 2, 3

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(*arguments: int | bytes) -> int:
    return checked(
        libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    )


def restrict(folder: str) -> None:
    version = syscall(SYS_CREATE_RULESET, 0, 0, RULESET_VERSION)
    if version < ABI_WITH_MOVES:
        raise OSError("this kernel's Landlock lets no file move between folders")
    for_files = WRITE_FILE | (TRUNCATE if version >= ABI_WITH_TRUNCATE else 0)
    for_folders = for_files | REMOVE_MAKE_AND_MOVE
    ruleset = syscall(SYS_CREATE_RULESET, struct.pack("Q", for_folders), 8, 0)

    def allow(path: str, access: int) -> None:
        rule = struct.pack("=Qi", access, os.open(path, os.O_PATH))
        syscall(SYS_ADD_RULE, ruleset, RULE_PATH_BENEATH, rule, 0)

    for path in (folder, "/dev", "/proc"):
        allow(path, for_folders)
    with suppress(OSError):  # it is a file only if the user sent the output to one
        allow("/dev/stdout", for_files)
    checked(libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    syscall(SYS_RESTRICT_SELF, ruleset, 0)


def main(folder: str, *command: str) -> None:
    restrict(folder)
    if command:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(command[0], command)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"devport: the command could not be started in its sandbox: {error}")
