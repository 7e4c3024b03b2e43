"""The API, LibCST's runner, pre-commit, the GitHub Action, and installing outside the checkout."""

import os
import shutil

import pytest
import yaml

import devport
from machines import on_cpu
from shell import CHECKOUT, GIT, shell

MOVE = "import torch\nx = torch.ones(1).cuda()\n"
INSTALL_STEP, LINT_STEP = yaml.safe_load((CHECKOUT / "action.yml").read_text())["runs"]["steps"]


def test_the_api(project):
    file = project.write("a.py", MOVE)
    (finding,) = devport.lint([file], select=["DP1"]).findings
    assert (finding.path, finding.line, finding.code, finding.fix) == (file, 2, "DP101", "safe")
    (change,) = devport.fix(file, write=False).changes
    assert (change.before, change.fixed, file.read_text()) == (MOVE.encode(), (finding,), MOVE)
    assert devport.fix_source(MOVE.encode(), "b.py").changes[0].after == change.after
    assert devport.lint_source(change.after, "b.py").findings == []
    assert devport.fix(file).findings == [] and file.read_bytes() == change.after
    with pytest.raises(devport.SettingsError, match="no rule matches"):
        devport.lint(file, ignore=["nothing"])


def test_libcst_runs_the_codemods(project):
    project.write("main.py", "import torch\nassert torch.cuda.is_available()\n" + MOVE)
    command = "python -m libcst.tool codemod --no-format -x devport.codemod.Port --unsafe-fixes ."
    assert shell(command).returncode == 0
    assert not on_cpu(project.path).error


def test_pre_commit_blocks_a_move_and_fixes_it(project, repository, tmp_path):
    project.write("main.py", MOVE)
    project.write("unstaged.py", MOVE)
    hook = project.write(
        ".git/hooks/pre-commit", f"#!/bin/sh\npre-commit try-repo {repository} devport-lint\n"
    )
    hook.chmod(0o755)
    home = {"PRE_COMMIT_HOME": str(tmp_path / "home")}

    blocked = shell(f"git init -q && git add main.py && {GIT} commit -m Move", **home)
    assert blocked.returncode == 1 and "main.py:2:19: DP101" in blocked.stderr

    fixed = shell(f"pre-commit try-repo {repository} devport-fix", **home)
    assert "files were modified by this hook" in fixed.stdout
    assert project.read("unstaged.py") == MOVE
    assert not on_cpu(project.path).error


def test_the_action_annotates(project, repository, tmp_path):
    project.write("a b.py", MOVE)
    project.write("skipped.py", MOVE)
    project.write("skipped too.py", MOVE)
    command = install_by_the_action(repository, tmp_path, RUNNER_OS="Linux")
    for args in (". --exclude skip*.py", ".\n--exclude\r\n  skip*.py\n"):
        result = shell(LINT_STEP["run"], DEVPORT=command, DEVPORT_ARGS=args)
        (annotation,) = result.stdout.splitlines()
        assert annotation.startswith("::error title=devport DP101,file=a b.py,line=2,")
        assert result.returncode == 1


def test_the_action_finds_the_scripts_of_windows(project, tmp_path):
    make_scripts = 'mkdir -p "$3/Scripts"; cp tools/pip "$3/Scripts"'
    project.write("tools/python", f"#!/bin/sh\n{make_scripts}\n").chmod(0o755)
    project.write("tools/pip", '#!/bin/sh\ntouch "${0%/*}/devport"\n').chmod(0o755)
    path = f"{project.path / 'tools'}:{os.defpath}"
    command = install_by_the_action(CHECKOUT, tmp_path, RUNNER_OS="Windows", PATH=path)
    assert command.endswith("/Scripts/devport") and os.path.exists(command)


def install_by_the_action(source, temporary, **variables):
    output = temporary / "output"
    runner = {"RUNNER_TEMP": temporary, "GITHUB_ACTION_PATH": source, "GITHUB_OUTPUT": output}
    result = shell(INSTALL_STEP["run"], **runner, **variables)
    assert result.returncode == 0, result.stderr
    name, _, command = output.read_text().strip().partition("=")
    assert f"steps.{INSTALL_STEP['id']}.outputs.{name} " in LINT_STEP["env"]["DEVPORT"]
    return command


@pytest.mark.parametrize("source", ["$(ls ../dist/*.whl)", "git+file://$REPOSITORY"])
def test_an_installed_copy_ports_the_example(project, repository, source):
    shutil.copy(CHECKOUT / "examples" / "train.py", "main.py")
    build = 'pip wheel -q --no-deps -w ../dist "$REPOSITORY"\n' if "whl" in source else ""
    install = f"python -m venv ../env && ../env/bin/pip install -q {source}"
    result = shell(f"{build}{install}\n../env/bin/devport fix", REPOSITORY=str(repository))
    assert result.returncode == 0, result.stderr
    assert "step 2" in on_cpu(project.path).output
