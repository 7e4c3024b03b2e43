"""What differs on Windows, played on any system."""

import json
import ntpath
import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest

import devport
from devport import Change, Problem, Report
from devport.files import links, paths
from devport.reports import machine, patch, text
from devport.runtime.probe.trial import mirror

MOVE = "import torch\nx.cuda()\n"


def refuse(*arguments, **keywords):
    raise OSError("A required privilege is not held by the client")


@pytest.fixture
def on_drive_c(monkeypatch):
    windows = SimpleNamespace(path=ntpath, sep="\\", fspath=os.fspath, fsencode=os.fsencode)
    for module in (paths, machine, patch):
        monkeypatch.setattr(module, "os", windows)
    for module in (paths, patch):
        monkeypatch.setattr(module, "working_folder", lambda: r"C:\work")


@pytest.mark.parametrize(
    ("path", "shown", "uri"),
    [
        (r"C:\work\pkg\a b.py", "pkg/a b.py", "pkg/a%20b.py"),
        (r"D:\a b.py", "D:/a b.py", "file:///D:/a%20b.py"),
        (r"\\server\share\a.py", "//server/share/a.py", "file://server/share/a.py"),
    ],
)
def test_a_path_on_another_drive_is_shown_whole(on_drive_c, path, shown, uri):
    report = Report(problems=[Problem(PureWindowsPath(path), "bad")])
    assert text.location(report.problems[0]) == shown
    assert json.loads(*machine.as_json(report))["problems"][0]["path"] == shown
    assert f'"uri": "{uri}"' in next(machine.sarif(report))


def test_a_patch_for_another_drive_names_files_from_there(on_drive_c):
    changes = [Change(PureWindowsPath(rf"D:\code\{n}\a.py"), b"1\n", b"2\n", ()) for n in "xy"]
    assert patch.folder_for(changes) == r"D:\code"
    assert patch.patch(changes, r"D:\code").startswith(b"--- a/x/a.py\n+++ b/x/a.py\n")


def test_wildcards_are_expanded_in_paths_alone(project):
    for name in ("a.py", "skip1.py", "skip2.py", "[b].py"):
        project.write(name, MOVE)
    assert project.places("*.py", "--exclude", "skip*.py") == ["[b].py:2 DP101", "a.py:2 DP101"]
    assert project.places("[b].py") == ["[b].py:2 DP101"]
    as_on_windows = (
        "import click, os, types\n"
        "click.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})\n"
        "from devport.__main__ import main; main()"
    )
    subprocess.run([sys.executable, "-c", as_on_windows, "fix", "--exclude", "skip*.py", "."])
    assert project.read("skip1.py") == project.read("skip2.py") == MOVE != project.read("a.py")


def test_a_junction_is_not_entered(project, monkeypatch):
    def lstat(path):
        is_junction = os.path.basename(path) == "data"
        return SimpleNamespace(st_reparse_tag=links.JUNCTION_TAG * is_junction)

    project.write("own/a.py", MOVE)
    project.write("data/b.py", MOVE)
    monkeypatch.setattr(links, "os", SimpleNamespace(lstat=lstat))
    assert [each.path.name for each in devport.lint(".").findings] == ["a.py"]


@pytest.mark.needs_unix("symbolic links, to stand for junctions")
def test_a_scratch_copy_needs_no_right_to_make_symbolic_links(project, monkeypatch):
    for name, size in {"small": 1, "large": 2 << 20, "set/image": 1}.items():
        project.write(name, bytes(size))
    monkeypatch.setitem(sys.modules, "_winapi", SimpleNamespace(CreateJunction=os.symlink))
    monkeypatch.setattr(mirror, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "symlink", refuse)
    for name in ("small", "large", "set"):
        mirror.link(str(project.path / name), f"{name}.copy")
    shared = [name for name in ("small", "large", "set") if os.path.samefile(name, f"{name}.copy")]
    assert shared == ["large", "set"]
    mirror.detach_file(str(project.path / "large.copy"), keeps_content=False)
    assert [os.path.getsize(name) for name in ("large", "large.copy")] == [2 << 20, 0]


@pytest.mark.parametrize("path", [r"C:\work\a.py", r"\\server\share\a.py"])
def test_a_scratch_copy_holds_paths_of_any_drive(path, monkeypatch):
    monkeypatch.setattr(mirror, "os", SimpleNamespace(path=ntpath, sep="\\"))
    monkeypatch.setattr(mirror, "sys", SimpleNamespace(platform="win32"))
    inside = mirror.inside(r"D:\tree", path)
    assert inside.startswith("D:\\tree\\") and mirror.outside(r"D:\tree", inside) == path


def test_a_project_on_another_drive(project, tmp_path_factory, monkeypatch):
    def relpath(path, start=os.curdir):
        if not Path(start).resolve().is_relative_to(project.path):
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return on_one_drive(path, start)

    project.write("requirements.txt", "torch==1.1.0\ncupy-cuda11x\n")
    project.write("a.py", MOVE + "torch.nn.functional.grid_sample(x, y)\n")
    project.write("skipped.py", MOVE)
    on_one_drive = os.path.relpath
    monkeypatch.setattr(os.path, "relpath", relpath)
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    result = project.devport("fix", "--upgrade", "--exclude=skip*", str(project.path))
    assert (result.stderr, project.read("skipped.py")) == ("", MOVE)
    assert f"ported {project.path.as_posix()}/a.py" in result.stdout
    project.write("pyproject.toml", "[tool.devport]\nwrong = 1\n")
    assert "unknown key" in project.devport("lint", str(project.path)).stderr
