"""What shows that code is older than a change which raises no error."""

import pytest

import devport
from shell import GIT, shell

pytestmark = pytest.mark.needs_unix("a shell")

WARP = """
    import torch.nn.functional as F


    def warp(image, grid):
        image = image.cuda()
        grid = grid.cuda()
        return F.grid_sample(image, grid.cuda())
"""
FOUND = ["a.py:7 AGE302"]


def commit(day):
    command = f"git init -q && git add . && {GIT} commit -qm State"
    assert shell(command, GIT_AUTHOR_DATE=f"{day}T12:00:00Z").returncode == 0


def found(project):
    return project.places("--select", "AGE")


@pytest.fixture
def old(project):
    project.write("a.py", WARP)
    commit("2018-06-01")
    return project


def test_old_commits_get_a_report_and_an_unsafe_fix(old):
    result = old.devport("fix", "--select", "AGE")
    assert result.exit_code == 1 and "dates from June 2018" in result.stdout
    assert "align_corners" not in old.read("a.py")
    old.devport("fix", "--select", "AGE", "--unsafe-fixes")
    assert "align_corners=True" in old.read("a.py")


@pytest.mark.parametrize("day", ["2019-11-01", "2025-01-01", "2000-01-01"])
def test_a_later_or_an_impossible_date_is_no_evidence(project, day):
    project.write("a.py", WARP)
    assert found(project) == []
    commit(day)
    assert found(project) == []


def test_a_readme_a_port_and_a_new_name_do_not_make_code_new(old):
    old.write("README.md", "Still here.")
    commit("2024-01-01")
    old.devport("fix")
    commit("2025-01-01")
    shell("git mv a.py b.py")
    commit("2025-02-01")
    assert [place.split()[1] for place in found(old)] == ["AGE302"]


def test_a_new_file_in_an_old_repository_is_new(old):
    old.write("b.py", WARP.replace("image", "x").replace("grid,", "y,"))
    commit("2024-01-01")
    old.write("untracked.py", WARP)
    assert found(old) == FOUND


@pytest.mark.parametrize(
    ("pins", "is_found"),
    [
        ("torch==1.7.1", False),
        ("torch>=1.4", False),
        ("torch>=0.4", True),
        ("torch<2.0", True),
        ("torch==1.1; python_version < '3.8'\ntorch>=2.0; python_version >= '3.8'", False),
    ],
)
def test_a_version_outweighs_the_date(old, pins, is_found):
    old.write("requirements.txt", pins)
    old.devport("fix", "--select", "AGE")
    assert found(old) == FOUND * is_found


def test_a_version_in_prose_is_certain_if_the_date_agrees(old):
    old.write("README.md", "We used PyTorch 0.4.1.")
    assert old.devport("fix", "--select", "AGE").exit_code == 0
    assert '"align_corners": True' in old.read("a.py")


def test_a_readmes_pin_is_in_doubt_if_the_code_is_newer(project):
    project.write("a.py", WARP)
    project.write("README.md", "For torch==0.4.1, see the branch `legacy`.")
    commit("2022-01-01")
    assert project.devport("fix", "--select", "AGE").exit_code == 1
    assert "align_corners" not in project.read("a.py")


def test_the_cache_follows_the_commits(old):
    assert found(old) == FOUND
    shell(f"{GIT} commit -q --amend --no-edit --date 2024-01-01T12:00:00Z")
    assert found(old) == []


def test_a_shallow_clone_says_that_it_cannot_tell(old, tmp_path, monkeypatch):
    old.write("README.md", "Still here.")
    commit("2024-01-01")
    shell(f"git clone -q --depth 1 file://{old.path} {tmp_path}/clone")
    monkeypatch.chdir(tmp_path / "clone")
    assert "git fetch --unshallow" in old.devport("lint", "--select", "AGE").stdout
    assert found(old) == []
    shell("git fetch -q --unshallow")
    assert found(old) == FOUND


def test_a_clone_without_old_contents_goes_by_the_commits(old, tmp_path, monkeypatch):
    old.write("a.py", WARP + "    # A remark.\n")
    commit("2024-01-01")
    shell("git config uploadpack.allowFilter true")
    shell(f"git clone -q --filter=blob:none file://{old.path} {tmp_path}/clone")
    monkeypatch.chdir(tmp_path / "clone")
    assert found(old) == FOUND


def test_without_git_there_is_no_date(old, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert found(old) == []


@pytest.mark.parametrize(
    ("version", "fix"), [("0.4.0", "safe"), ("0.4", "unsafe"), ("0.4.1", None)]
)
def test_arange_gave_floats_until_0_4_1(project, version, fix):
    project.write("a.py", "import torch\n\nprint(torch.arange(0, 4))\n")
    findings = devport.lint(".", select=["AGE"], from_torch=version).findings
    assert [finding.fix for finding in findings] == [fix] * bool(fix)
