"""Folders and names that a project rarely has."""

import os
import subprocess

import pytest

MOVES = b"import torch\n\n\ndef put(x):\n    return x.cuda(0)\n"


@pytest.mark.needs_linux("long paths")
@pytest.mark.parametrize("has_git", [False, True])
def test_folders_past_the_limit_are_refused(project, has_git):
    deep = "a/" * 1100
    subprocess.run(f"mkdir -p {deep} && touch {deep}b.py", shell=True, check=True)
    project.write("main.py", MOVES)
    if has_git:
        subprocess.run(["git", "init", "-q"], check=True)
    result = project.devport("lint")
    subprocess.run(["rm", "-r", "a"], check=True)
    assert result.exit_code == 2 and "main.py:5" in result.stdout
    assert result.stderr.count("deeper than the limit") == 1


@pytest.mark.needs_linux("names that are not UTF-8")
def test_a_name_that_is_not_utf_8(project):
    names = [os.fsdecode(name) for name in (b"caf\xe9.py", b"d\xe9j\xe0/__init__.py", b"a.py")]
    for name in names:
        project.write(name, MOVES)
    project.write("setup.py", "from setuptools import setup\nsetup()\n")
    original = project.files()
    result = project.devport("fix", "--upgrade")
    assert result.exit_code == 0, result.stderr
    assert not any("x.cuda(0)\n" in project.read(name) for name in names)
    assert (project.devport("undo").exit_code, project.files()) == (0, original)
