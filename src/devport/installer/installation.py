"""One installation: choose the versions, and make the virtual environment hold them."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import click

from devport.environment.checkouts import checked_out
from devport.environment.index import Index
from devport.environment.interpreter import Installed, Interpreter, inspect
from devport.environment.uv import Uv, UvError
from devport.environment.virtual import VirtualEnvironment
from devport.errors import InstallError
from devport.reports.text import count
from devport_codemods.data import installation as facts
from devport_codemods.install.imports import packaging_of

from .library_edits import port_only, ported
from .lock import lock_lines
from .request import Request
from .selection import Selection, select
from .wanted import Wanted, source_folder

MEGABYTE = 1_000_000
LARGE_DOWNLOAD = 500 * MEGABYTE
BUILD_TOOLS = ("setuptools", "wheel", "ninja")
NOT_SOURCE = shutil.ignore_patterns(".git", ".venv", "*.pt", "*.pth", "*.ckpt", "*.safetensors")


class MismatchedTorch(Exception):
    """The index's torchvision or torchaudio does not load beside the user's torch."""


@dataclass(frozen=True)
class Built:
    """This is what an environment holds."""

    day: str
    versions: dict[str, str]
    reasons: dict[str, str]
    left_out: dict[str, str]
    folders: list[str]
    modules: dict[str, str]
    """By top-level module: the package that it is from."""
    edited: list[str]
    """The files below `site-packages` that are ported."""
    required_by: dict[str, list[str]]
    in_conflict: list[str]
    """The packages that a conflict has taken off their pins."""


@dataclass
class Installation:
    environment: VirtualEnvironment
    index: Index
    uv: Uv
    say: Callable[[str], None]
    present: Mapping[str, str]
    """The versions that the environment has so far."""

    def run(
        self, request: Request, wanted: Wanted, day: date, own_torch: dict[str, Installed]
    ) -> Built:
        """The environment's record is dropped as soon as the environment may have changed."""
        late = {n: need for n, need in wanted.needs.items() if n in facts.BUILT_AGAINST_TORCH}
        early = replace(
            wanted, needs={n: need for n, need in wanted.needs.items() if n not in late}
        )
        for name in [*BUILD_TOOLS, "torch"] if wanted.with_extensions else ():
            early.add(name, is_optional=False)
        for name in BUILD_TOOLS if late else ():
            early.add(name, is_optional=False)
        selection = select(early, request.choices, day, own_torch, self.index, self.uv)
        folders = [*wanted.folders, *self._checkouts(selection)]
        self._sync(selection)
        self.environment.borrow(selection.borrowed.values())
        self.environment.extend_path(folders)
        if "torch" in selection.borrowed:
            self._check_imports(selection.packages.keys() & set(facts.TORCH_FAMILY))
        for name, need in late.items():
            self._compile_against_torch(name, need.location or name)
        for folder in sorted(filter(None, map(packaging_of, request.builds))):
            self._build_own(folder, folder in wanted.with_extensions)
        for name in sorted(request.edited):
            self.say(f"porting {name} in the environment")
        edited, inside = port_only(self.environment, request.edited), self._inspect()
        lines = lock_lines(selection, inside.installed, wanted.folders, edited, self.index.platform)
        self.environment.lock.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        versions = {name: package.version for name, package in sorted(inside.installed.items())}
        return Built(
            day.isoformat(),
            versions,
            selection.reasons,
            selection.left_out,
            folders,
            inside.owners(),
            edited,
            {name: list(package.required_by) for name, package in selection.packages.items()},
            sorted(selection.in_conflict),
        )

    def _checkouts(self, selection: Selection) -> Iterator[str]:
        for name, package in selection.editable.items():
            folder = checked_out(package.location, self.environment.folder / "src", name)
            yield source_folder(str(folder))

    def _sync(self, selection: Selection) -> None:
        environment = self.environment
        lines = [package.line(name) for name, package in selection.packages.items()]
        size = self._announced_size(selection)
        if not os.path.exists(environment.python):
            self.uv.create(environment.venv)
        record = environment.record()
        environment.drop_record()
        try:
            if size > LARGE_DOWNLOAD and os.isatty(0) and os.isatty(2):
                with suppress(UvError):
                    return self.uv.sync(environment.python, lines, "--offline")
                if not click.confirm(f"Download up to {_megabytes(size)}?", True, err=True):
                    raise InstallError("The download was declined. Nothing was installed.")
            self.uv.sync(environment.python, lines)
        except InstallError as error:
            if record:
                environment.write_record(record)
            if not isinstance(error, UvError):
                raise
            what = "Installing failed. Check the network"
            if error.unbuilt:
                what = f"`{error.unbuilt}` does not build. Install the tools that it asks for"
            advice = f"{what}, or name another version with `--with`."
            raise InstallError(f"{advice} {error}") from error

    def _announced_size(self, selection: Selection) -> int:
        versions = {name: package.version for name, package in selection.packages.items()}
        new = {n: v for n, v in versions.items() if v and self.present.get(n) != str(v)}
        self.index.look_up(new)
        size = sum(
            release.size for release in map(self.index.release, new, new.values()) if release
        )
        if new:
            amount = f"up to {_megabytes(size)} to download" if size else "the index gives no sizes"
            self.say(f"installing {count(len(new), 'package')}: {amount}")
        return size

    def _inspect(self) -> Interpreter:
        if found := inspect(self.environment.python):
            return found
        raise InstallError(f"The new environment's Python does not start: {self.environment.venv}")

    def _check_imports(self, names: set[str]) -> None:
        command = [self.environment.python, "-I", "-c", "".join(f"import {n};" for n in names)]
        if names - self.present.keys() and subprocess.run(command, capture_output=True).returncode:
            raise MismatchedTorch

    def _compile_against_torch(self, name: str, line: str) -> None:
        self.say(f"compiling {name} against torch, which can take many minutes")
        try:
            self.uv.install(self.environment.python, line, "--no-build-isolation")
        except UvError as error:
            advice = "It needs a C++ compiler."
            raise InstallError(f"`{name}` does not build. {advice} {error}") from error

    def _build_own(self, folder: str, has_extension: bool) -> None:
        """From a copy, since a build writes beside its source."""
        environment = self.environment
        with tempfile.TemporaryDirectory(prefix="devport-") as scratch:
            copy = shutil.copytree(folder, Path(scratch, "source"), True, NOT_SOURCE)
            options = [f"--target={environment.local}"]
            if has_extension:  # its script imports torch, and needs the CUDA toolkit until ported
                script = copy / "setup.py"
                code = ported(script) or script.read_bytes()
                script.unlink()  # it may be a link to the user's file
                script.write_bytes(code)
                options.append("--no-build-isolation")
            try:
                self.uv.install(environment.python, str(copy), *options)
            except UvError as error:
                raise InstallError(f"The package in {folder} does not build. {error}") from error
        for script in environment.local.glob("bin/*"):
            shutil.copy2(script, environment.scripts)


def _megabytes(size: int) -> str:
    return f"{max(size / MEGABYTE, 0.1):,.{0 if size > 10 * MEGABYTE else 1}f} MB"
