import re
import shutil
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from devport.cli import main
from shell import CHECKOUT, GIT, shell


class Folder:
    """A project in the working directory."""

    def __init__(self, path):
        self.path = path

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        file.write_bytes(textwrap.dedent(content).lstrip("\n").encode() if is_text else content)
        return file

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def files(self):
        paths = (p for p in self.path.rglob("*") if p.is_file() and ".git" not in p.parts)
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in paths}

    def devport(self, *arguments, **keywords):
        return CliRunner().invoke(main, arguments, catch_exceptions=False, **keywords)

    def places(self, *arguments):
        """Each finding of `lint` as `path:line code`."""
        lines = self.devport("lint", "--output-format", "concise", *arguments).stdout.splitlines()
        found = (re.match(r"(.*):\d+: ((?:DP|AGE)\d+)", line) for line in lines)
        return [f"{each[1]} {each[2]}" for each in found if each]


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("DEVPORT_CACHE_DIR", str(path))
    return path


@pytest.fixture
def project(tmp_path, monkeypatch):
    path = Path(tmp_path, "project").resolve()
    path.mkdir()
    monkeypatch.chdir(path)
    return Folder(path)


@pytest.fixture
def repository(tmp_path):
    """The working tree as a repository of its own, so that what is not committed is tested too."""
    copy = tmp_path / "devport"
    for name in shell("git ls-files -co --exclude-standard", CHECKOUT).stdout.splitlines():
        if (CHECKOUT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    assert shell(f"git init -q && git add . && {GIT} commit -qm State", copy).returncode == 0
    return copy
