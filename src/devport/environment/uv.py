"""Calling uv, which resolves and installs."""

import os
import re
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from devport.environment.platforms import Platform
from devport.environment.sources import UV_VARIABLES, Sources, without_credentials
from devport.errors import InstallError

# The `setup.py` of many an old package imports `pkg_resources`, which later releases lack.
BUILD_CONSTRAINTS = ["setuptools<81"]
# With these, uv would install elsewhere than it is told, or choose otherwise.
IGNORED_VARIABLES = ("VIRTUAL_ENV", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_TORCH_BACKEND")
MOST_LINES = 12  # of a message


class UvError(InstallError):
    def __init__(self, output: str) -> None:
        lines = [line.strip() for line in without_credentials(output).splitlines()]
        lines = [line for line in lines if line and not line.startswith("warning:")]
        if len(lines) > MOST_LINES:
            lines[MOST_LINES // 2 : -MOST_LINES // 2] = ["..."]
        super().__init__("uv says: " + " ".join(lines))
        self.output = " ".join(output.split())

    @property
    def names(self) -> set[str]:
        """The words of the message that could be those of packages."""
        return set(map(canonicalize_name, re.findall(r"[A-Za-z][\w.-]*\w", self.output)))

    def mentions(self, location: str) -> bool:
        path = location.partition("://")[2].partition("/")[2]
        return path.partition("#")[0].partition("@")[0].removesuffix(".git") in self.output

    @property
    def is_conflict(self) -> bool:
        return "No solution found" in self.output

    @property
    def unbuilt(self) -> str:
        found = re.search(r"Failed to (?:download and )?build `([\w.-]+)(?:==| @ )", self.output)
        return canonicalize_name(found[1]) if found else ""


class Resolved(NamedTuple):
    version: Version | None  # None for one that comes from `location`
    location: str = ""
    required_by: tuple[str, ...] = ()

    def line(self, name: str) -> str:
        return f"{name} @ {self.location}" if self.location else f"{name}=={self.version}"


class Uv:
    def __init__(
        self,
        sources: Sources,
        platform: Platform,
        python: str,
        scratch: Path,
        excluded: Iterable[str] = (),
    ) -> None:
        """The `excluded` packages are left out of every resolution, whatever needs them."""
        self._sources = sources
        self._platform = platform
        self._python = python
        self._scratch = scratch
        self._excluded = self._file(excluded)

    def compile(
        self,
        requirements: Iterable[str],
        *options: str,
        constraints: Iterable[str] = (),
        overrides: Iterable[str] = (),
        preferred: Mapping[str, Version] | None = None,
    ) -> dict[str, Resolved]:
        """uv keeps a preferred version unless something rules it out."""
        output = self._file(f"{name}=={version}" for name, version in (preferred or {}).items())
        machine = [f"--python-platform={self._platform.machine}"] if self._platform.machine else []
        self._pip(
            "compile",
            self._file(requirements),
            *(f"--constraints={f}" for f in [self._file(constraints), *self._sources.constraints]),
            f"--overrides={self._file(overrides)}",
            f"--excludes={self._excluded}",
            f"--output-file={output}",
            f"--python={self._python}",
            "--no-header",
            "--annotation-style=line",
            *machine,
            *options,
        )
        lines = Path(self._scratch, output).read_text(encoding="utf-8").splitlines()
        return dict(_resolved(lines))

    def create(self, folder: Path) -> None:
        self._run("venv", "--clear", "--no-project", f"--python={self._python}", str(folder))

    def sync(self, python: str, lines: Iterable[str], *options: str) -> None:
        """It gets every package first, so a failure leaves the environment as it was."""
        file = self._file(lines)
        self._pip("sync", file, "--allow-empty-requirements", f"--python={python}", *options)

    def install(self, python: str, line: str, *options: str) -> None:
        """Without its dependencies."""
        self._pip("install", "--no-deps", f"--python={python}", *options, "--", line)

    def unpacked(self, name: str, version: Version) -> Path | None:
        """A folder with the files of a release that has a wheel."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        with suppress(UvError):
            self.install(self._python, f"{name}=={version}", f"--target={folder}", "--no-build")
            return folder
        return None

    def placeholder(self, name: str, version: str, requires: Sequence[str]) -> str:
        """A requirement that resolves to an empty wheel, for a package that is not installed."""
        stem = f"{name.replace('-', '_')}-{version}"
        path = Path(tempfile.mkdtemp(dir=self._scratch), f"{stem}-py3-none-any.whl")
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        fields += [f"Requires-Dist: {line}" for line in requires]
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields) + "\n")
        return f"{name} @ {path.as_uri()}"

    def _file(self, lines: Iterable[str]) -> str:
        """Its bare name, since uv splits some of its options at spaces."""
        handle, path = tempfile.mkstemp(".txt", dir=self._scratch)
        with open(handle, "w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
        return os.path.basename(path)

    def _pip(self, verb: str, *arguments: str) -> None:
        limits = f"--build-constraints={self._file(BUILD_CONSTRAINTS)}"
        self._run("pip", verb, limits, *self._sources.for_uv(), *arguments)

    def _run(self, *arguments: str) -> None:
        ignored = (*UV_VARIABLES, *IGNORED_VARIABLES)
        variables = {name: value for name, value in os.environ.items() if name not in ignored}
        variables |= {"UV_PYTHON_DOWNLOADS": "never", "GIT_TERMINAL_PROMPT": "0", "NO_COLOR": "1"}
        if self._sources.certificate:
            variables["SSL_CERT_FILE"] = self._sources.certificate
        if self._platform.machine:
            variables["MACOSX_DEPLOYMENT_TARGET"] = "14.0"
        done = subprocess.run(
            [find_uv_bin(), "--quiet", *arguments],
            cwd=self._scratch,  # so that no project's settings for uv are found
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            raise UvError(done.stderr)


def _resolved(lines: Iterable[str]) -> Iterator[tuple[str, Resolved]]:
    for line in lines:
        text, _, via = line.partition(" # via ")
        with suppress(InvalidRequirement):
            pin = Requirement(text)
            version = next((Version(limit.version) for limit in pin.specifier), None)
            parents = tuple(name for name in via.split(", ") if name and not name.startswith("-"))
            yield pin.name, Resolved(version, pin.url or "", parents)
