"""`--output-file`, and the folder in which a patch applies."""

import errno
import json
import os
import subprocess

import pytest

MOVE = "import torch\nx = é.cuda()\n"
REPORTS = [
    ["lint"],
    ["lint", "--statistics"],
    ["lint", "--output-format", "sarif"],
    ["lint", "--add-ignores"],
    ["fix"],
    ["fix", "--output-format", "json"],
    ["fix", "--diff"],
]


@pytest.mark.parametrize("command", REPORTS, ids=" ".join)
def test_the_file_gets_what_would_be_printed(project, command):
    project.write("a.py", MOVE)
    printed = project.devport(*command)
    project.write("a.py", MOVE)
    project.write("out", "stale\n" * 10_000)
    saved = project.devport(*command, "--output-file", "out", color=True)
    assert (saved.exit_code, saved.output) == (printed.exit_code, "")
    assert project.read("out") == printed.stdout != ""


def test_a_patch_keeps_its_bytes_and_leaves_no_stale_one(project):
    file = project.write("a.py", f"# coding: latin-1\n{MOVE}".replace("\n", "\r\n").encode("latin"))
    assert project.devport("fix", "--diff", "--output-file", "port.patch").exit_code == 1
    subprocess.run(["git", "apply", "port.patch"], check=True)
    assert file.read_bytes().endswith(b"\r\nx = \xe9.to(device)\r\n")
    assert project.devport("fix", "--diff", "--output-file", "port.patch").exit_code == 0
    assert project.read("port.patch") == ""


@pytest.mark.parametrize("command", [["lint"], ["fix"], ["fix", "--diff"]], ids=" ".join)
@pytest.mark.parametrize("name", ["missing/out", "earlier"])
def test_what_cannot_be_saved_is_printed(project, monkeypatch, command, name):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    project.write("a.py", MOVE)
    project.write("earlier", "a report")
    monkeypatch.setattr(os, "fsync", fsync)
    expected = project.devport(*command).stdout
    result = project.devport(*command, "--output-file", name)
    assert (result.exit_code, result.stdout) == (2, expected)
    assert f"error: {name}: cannot be written: " in result.stderr
    assert project.files() == {"a.py": MOVE.encode(), "earlier": b"a report"}


@pytest.mark.parametrize("name", ["a.py", "."])
def test_code_or_a_folder_is_refused_before_anything_changes(project, name):
    project.write("a.py", MOVE)
    result = project.devport("fix", "--output-file", name)
    assert result.exit_code == 2 and "--output-file" in result.stderr
    assert project.files() == {"a.py": MOVE.encode()}


def test_code_from_standard_input_is_still_printed(project):
    result = project.devport("fix", "-", "--output-format=json", "--output-file=out", input=MOVE)
    assert result.stdout.endswith(".to(device)\n") and result.stderr == ""
    assert len(json.loads(project.read("out"))["fixed"]) == 1


@pytest.mark.needs_unix("named pipes and symbolic links")
def test_a_pipe_or_a_link_stays_one(project):
    os.mkfifo("pipe")
    os.symlink(project.write("real", ""), "link")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        for name in ("pipe", "link"):
            project.devport("lint", "--output-file", name)
        assert pipe.read() == project.read("real") == project.devport("lint").stdout
    assert os.path.islink("link")


@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize(("given", "folder"), [(".", "."), ("..", ".."), ("../pkg/sub/c.py", None)])
def test_the_patch_applies_where_it_says(project, monkeypatch, is_repository, given, folder):
    project.write("pyproject.toml", "")
    for name in ("a.py", "here/b.py", "pkg/sub/c.py"):
        project.write(name, MOVE)
    if is_repository:
        subprocess.run(["git", "init", "-q"], check=True)
    monkeypatch.chdir("here")
    folder = folder or (".." if is_repository else "../pkg/sub")
    result = project.devport("fix", "--diff", given)
    assert f"`git apply` in `{folder}`" in result.stderr if folder != "." else not result.stderr
    subprocess.run(["git", "apply"], input=result.stdout_bytes, cwd=folder, check=True)
    assert [result.exit_code, project.devport("lint", given).exit_code] == [1, 0]
