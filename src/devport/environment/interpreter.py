"""A Python on this machine, and what is installed in it."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

REPORTER = Path(__file__).with_name("report_installed.py")
TIMEOUT_SECONDS = 60


class Installed(NamedTuple):
    """This is a distribution, in the sense of `importlib.metadata`."""

    name: str
    version: str
    folder: str
    entries: list[str]  # its files and folders in that one
    requires: list[str]
    scripts: dict[str, str]

    @property
    def modules(self) -> set[str]:
        return {entry.partition(".")[0] for entry in self.entries if "-" not in entry}

    def requirements(self) -> Iterator[Requirement]:
        for line in self.requires:
            with suppress(InvalidRequirement):
                yield Requirement(line)


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: Version
    prefix: str
    installed: dict[str, Installed]
    importable: dict[str, str]
    """The file or the folder of each, of the modules that were asked about."""

    def owners(self) -> dict[str, str]:
        """By top-level module: the distribution that it is from."""
        pairs = [
            (module, name) for name, found in self.installed.items() for module in found.modules
        ]
        return dict(sorted(pairs, key=lambda pair: canonicalize_name(pair[0]) == pair[1]))

    def provider_of(self, module: str) -> Installed | None:
        """An editable install lists no modules, so it is described by the one that was found."""
        if module not in self.importable:
            return None
        if name := self.owners().get(module):
            found = self.installed[name]
            if os.path.dirname(self.importable[module]) == found.folder:
                return found
        folder, entry = os.path.split(self.importable[module])
        known = self.installed.get(name or canonicalize_name(module))
        unknown = Installed(canonicalize_name(module.strip("_")), "0", "", [], [], {})
        return (known or unknown)._replace(folder=folder, entries=[entry])


def inspect(executable: str, modules: Iterable[str] = ()) -> Interpreter | None:
    """None if it is no Python of version 3.8 or later. No file of a project is imported."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    try:
        with tempfile.TemporaryDirectory() as empty:
            command = [executable, "-c", REPORTER.read_text(encoding="utf-8"), *modules]
            done = subprocess.run(
                command,
                cwd=empty,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        told = json.loads(done.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        return None
    installed: dict[str, Installed] = {}
    for name, *rest in told["installed"]:
        key = canonicalize_name(name)
        installed.setdefault(key, Installed(key, *rest))
    return Interpreter(
        told["executable"],
        Version(told["version"]),
        told["prefix"],
        installed,
        told["importable"],
    )
