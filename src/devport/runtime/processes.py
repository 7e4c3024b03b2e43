"""Find and end every process of a command, also those that left its group or lost their parent."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil

from devport.runtime.probe.settings import MARK

GRACE_SECONDS = 3
POLL_SECONDS = 0.02


class Family:
    """A command's processes are its descendants, and the orphans whose environment has its mark."""

    def __init__(self, mark: str, command: subprocess.Popen[bytes] | None = None) -> None:
        self.first_pid = command.pid if command else 0
        self._command = command
        self._mark = mark
        self._known: set[psutil.Process] = set()
        with contextlib.suppress(psutil.NoSuchProcess):  # Windows keeps no zombie
            self._known |= {psutil.Process(command.pid)} if command else set()
        self._born = psutil.Process().create_time()

    def living(self) -> list[psutil.Process]:
        if self._command:
            self._command.poll()
        self._known |= set(filter(self._has_mark, psutil.process_iter()))
        living = []
        for process in list(self._known):
            with contextlib.suppress(psutil.Error):
                self._known.update(process.children(recursive=True))
        for process in self._known:
            with contextlib.suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    living.append(process)
        return living

    def send(self, number: int) -> None:
        for process in self.living():
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)

    def end(self) -> None:
        """Ask first, so that the program can clear up."""
        try:
            self.send(signal.SIGTERM)
            self._wait()
        finally:
            self.kill()

    def kill(self) -> set[str]:
        """Return the files that were open. All stop first, so that none sees another die."""
        open_files: set[str] = set()
        for process in self.living():
            with contextlib.suppress(psutil.Error):
                process.suspend()
                open_files.update(_open_files(process))
        self.send(getattr(signal, "SIGKILL", signal.SIGTERM))
        self._wait()
        return open_files

    def _wait(self) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        while self.living() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def _has_mark(self, process: psutil.Process) -> bool:
        try:
            is_new = process.create_time() >= self._born
            return is_new and process.environ().get(MARK) == self._mark
        except (psutil.Error, OSError):  # as macOS and Windows answer for a protected process
            return False


def _open_files(process: psutil.Process) -> list[str]:
    """psutil leaves out those that exist only in the process's mount namespace."""
    if sys.platform != "linux":
        return [file.path for file in process.open_files()]
    with contextlib.suppress(OSError):
        return [os.readlink(entry) for entry in list(os.scandir(f"/proc/{process.pid}/fd"))]
    return []
