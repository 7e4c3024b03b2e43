"""Find and end every process of a command, also those that left its group or lost their parent."""

import contextlib
import signal
import subprocess
import time

import psutil

from .probe.settings import VARIABLE

GRACE_SECONDS = 3
POLL_SECONDS = 0.02


class Family:
    """A command's processes: its descendants, and the orphans that carry its probe's settings."""

    def __init__(self, command: subprocess.Popen[bytes], settings: str) -> None:
        self._command = command
        self._settings = settings
        self._known: set[psutil.Process] = set()
        with contextlib.suppress(psutil.NoSuchProcess):  # Windows keeps no zombie
            self._known.add(psutil.Process(command.pid))
        self._born = psutil.Process().create_time()

    def living(self) -> list[psutil.Process]:
        self._command.poll()
        self._known |= set(filter(self._carries_settings, psutil.process_iter()))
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
        try:
            self.send(signal.SIGTERM)
            self._wait()
        finally:
            self.send(getattr(signal, "SIGKILL", signal.SIGTERM))
            self._wait()

    def _wait(self) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        while self.living() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def _carries_settings(self, process: psutil.Process) -> bool:
        try:
            is_new = process.create_time() >= self._born
            return is_new and process.environ().get(VARIABLE) == self._settings
        except (psutil.Error, OSError):  # as macOS and Windows answer for a protected process
            return False
