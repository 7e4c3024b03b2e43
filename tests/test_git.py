"""Git is called so that nothing in the project chooses which programs run."""

import os

import pytest

from devport.files.git import GitError, git
from shell import GIT, shell

pytestmark = pytest.mark.needs_unix("a shell")


@pytest.fixture
def marker(project, tmp_path):
    """The project is a repository whose program `bin/git` would make this file."""
    marker = tmp_path / "ran"
    for name in ("git", "bin/git"):
        project.write(name, f"#!/bin/sh\ntouch {marker}\ncat\n").chmod(0o755)
    project.write("a.py", "x = 1\n")
    project.write(".gitattributes", "*.py filter=own diff=own\n")
    assert shell(f"git init -q && git add . && {GIT} commit -qm State").returncode == 0
    return marker


@pytest.mark.parametrize("entry", ["", ".", "bin", "{}/bin"])
def test_git_is_not_taken_from_the_project(project, marker, monkeypatch, entry):
    monkeypatch.setenv("PATH", entry.format(project.path) + os.pathsep + os.environ["PATH"])
    assert "a.py" in git(project.path, "ls-files")
    assert project.devport("lint", "--upgrade").exit_code == 0
    assert not marker.exists()


def test_the_repositorys_settings_run_nothing(project, marker, tmp_path):
    keys = "core.fsmonitor core.pager diff.external diff.own.textconv diff.own.command"
    for key in f"{keys} filter.own.clean filter.own.smudge".split():
        shell(f"git config {key} {project.path}/bin/git")
    shell("git config filter.own.required true && cp bin/git .git/hooks/post-checkout")
    project.write("a.py", "x = 2\n")
    assert git(project.path, "status", "--porcelain") == " M a.py\n"
    assert "+x = 2" in git(project.path, "diff")
    assert "+x = 1" in git(project.path, "log", "-p")
    assert "x = 1" in git(project.path, "blame", "HEAD", "--", "a.py")
    git(project.path, "worktree", "add", "--detach", str(tmp_path / "copy"))
    assert (tmp_path / "copy" / "a.py").read_text() == "x = 1\n"
    assert not marker.exists()


def test_a_partial_clone_fetches_nothing(project, marker):
    shell(
        "git config remote.origin.promisor true && git config remote.origin.url . && "
        f"git config remote.origin.uploadpack {project.path}/bin/git && "
        "rm .git/objects/$(git rev-parse HEAD:a.py | sed 's|..|&/|')"
    )
    with pytest.raises(GitError, match="git says"):
        git(project.path, "show", "HEAD:a.py")
    assert not marker.exists()


def test_a_missing_git_is_named(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(GitError, match="not on PATH"):
        git(project.path, "status")
