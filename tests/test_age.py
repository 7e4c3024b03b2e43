"""Old programs, upgraded and run. `then.txt` is what each printed in its day."""

import re

import pytest

import archives
import devport
from machines import on_cpu

# The last is for what only torch 0.3 or torchvision 0.2 ran, so its outputs are worked out.
ERAS = ("python-2.7", "torch-1.0", "torch-1.1", "torch-1.4", "not-recorded")
OLD = [each for era in ERAS for each in archives.read(f"age/{era}.txt")]
SILENT = "import torch\n\nprint(torch.arange(4).argmax() / 2)\n"


def by_name(program):
    return program.name


@pytest.mark.parametrize("program", OLD, ids=by_name)
def test_an_upgraded_program_prints_what_it_did(project, program):
    name, options, files = program
    archives.lay_out(project, files)
    assert on_cpu(project.path).output != files["then.txt"]

    result = project.devport("fix", "--select", "AGE", *options)

    assert name[:6] in result.stdout and result.exit_code == 0, result.stdout
    run, upgraded = on_cpu(project.path), project.files()
    assert (run.error, run.output) == ("", files["then.txt"]), project.read("main.py")
    for path, text in files.items():
        assert all(comment in upgraded[path].decode() for comment in re.findall("# .*", text))
    project.devport("fix", "--select", "AGE", "--unsafe-fixes", *options)
    assert project.files() == upgraded


@pytest.mark.parametrize("program", OLD, ids=by_name)
def test_line_ends_and_a_byte_order_mark_make_no_difference(project, program):
    _, options, files = program
    archives.lay_out(project, files)
    project.devport("fix", "--select", "AGE", *options)
    expected = project.read("main.py")
    archives.lay_out(project, files)
    project.write("main.py", ("\ufeff" + files["main.py"].replace("\n", "\r\n")).encode())
    project.devport("fix", "--select", "AGE", *options)
    assert project.read("main.py") == "\ufeff" + expected.replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("start", "end"), [(b"# coding: latin-1\n# caf\xe9\n", b"\n"), (b"", b"\r")]
)
def test_python_2_keeps_its_encoding_and_its_line_ends(project, start, end):
    project.write("a.py", start + b"if 1:" + end + b"\tprint 'a'" + end)
    assert project.devport("fix", "--upgrade").exit_code == 0
    assert project.files()["a.py"] == start + b"if 1:" + end + b"\tprint('a')" + end


def test_every_rule_has_a_program():
    codes = {rule.code for rule in devport.rules() if rule.code.startswith("AGE")}
    programs = [*OLD, *archives.read("age/pinned.txt"), *archives.read("port/runs.txt")]
    # The tests run without torchvision.
    assert codes - {"AGE309"} <= {program.name[:6] for program in programs}


@pytest.mark.parametrize("program", archives.read("age/leave.txt"), ids=by_name)
def test_what_works_today_is_neither_reported_nor_changed(project, program):
    original = archives.lay_out(project, program.files)
    assert not on_cpu(project.path).error
    result = project.devport("fix", "--select", "AGE", "--unsafe-fixes", *program.options)
    assert (result.exit_code, project.files()) == (0, original), result.stdout


def test_the_rules_are_off_until_asked_for(project):
    project.write("a.py", "import numpy\nnumpy.float(1)\n")
    assert project.places() == project.places("--select", "ALL") == []
    assert project.places("--upgrade") == ["a.py:2 AGE101"]
    project.write("pyproject.toml", "[tool.devport]\nupgrade = true\n")
    assert project.places() == ["a.py:2 AGE101"]
    assert (
        devport.fix_source(b"xrange(1)\n", "b.py", upgrade=True).changes[0].after == b"range(1)\n"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "numpy\ntorch==1.1.0  # tested\n"),
        ("environment.yml", "dependencies:\n  - pytorch=1.1.0\n"),
        ("setup.py", "setup(install_requires=['torch>=0.4,<1.2'])\n"),
        ("README.md", "PyTorch == 1.1.0\nNOTE: PyTorch 1.7 is not supported yet.\n"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "1.1.0"\n'),
    ],
)
def test_a_pinned_version_is_named_and_its_results_are_kept(project, name, text):
    project.write("a.py", SILENT)
    project.write(name, text)
    output = project.devport("fix", "--upgrade").stdout
    assert "for torch 1.1" in output and f"as {name} says" in output
    assert "argmax() // 2" in project.read("a.py")


@pytest.mark.parametrize(
    "text",
    [
        "Needs [PyTorch](https://pytorch.org) v1.1 and patience.\n",
        "Runs on PyTorch 1.1 but won't on PyTorch 1.7.\n",
    ],
)
def test_a_version_in_prose_is_named_and_makes_the_fix_unsafe(project, text):
    project.write("a.py", SILENT)
    project.write("README.md", text)
    output = project.devport("fix", "--upgrade").stdout
    assert "for torch 1.1" in output and "as README.md says" in output
    assert project.read("a.py") == SILENT
    project.devport("fix", "--upgrade", "--unsafe-fixes")
    assert "argmax() // 2" in project.read("a.py")


@pytest.mark.parametrize("text", ["PyTorch 1.1+", "PyTorch >= 1.1", "PyTorch 1.1 or later"])
def test_an_open_ended_version_is_no_evidence(project, text):
    project.write("a.py", SILENT)
    project.write("README.md", text)
    assert project.places("--upgrade") == []


def test_a_model_is_not_unpickled_unless_it_is_trusted(project):
    code = "import torch\nmodel = torch.load('model.pt')\nmodel.eval()\n"
    project.write("a.py", code)
    result = project.devport("fix", "--select", "AGE", "--unsafe-fixes")
    assert (result.exit_code, project.read("a.py")) == (1, code)
    assert "--trust-checkpoints" in result.stdout
    project.write("pyproject.toml", "[tool.devport]\ntrust-checkpoints = true\n")
    assert project.devport("fix", "--upgrade").exit_code == 2


@pytest.mark.parametrize(
    "lines",
    [
        "a, b = net(x), net(v)\n    return a.sum() + b.data.sum()",
        "return net(x) * net(v).data",
        "net(v).sum().backward()",
    ],
)
def test_no_gradient_is_stopped_where_training_may_need_it(project, lines):
    code = (
        "from torch.autograd import Variable\ndef f(net, x):\n    v = Variable(x, volatile=True)\n"
    )
    project.write("a.py", f"{code}    {lines}\n")
    result = project.devport("fix", "--select", "AGE", "--unsafe-fixes")
    assert "AGE205" in result.stdout and "no_grad" not in project.read("a.py")


@pytest.mark.parametrize(
    ("body", "is_reported"),
    [
        ("optimizer.step()\n    scheduler.step()", False),
        ("scheduler.step(epoch)\n    optimizer.step()", False),
        ("scheduler.step()\n    if epoch: continue\n    optimizer.step()", True),
        ("scheduler.step()\n    optimizer.step()\n    save(scheduler.state_dict())", True),
        ("if epoch % 2:\n        scheduler.step()\n    optimizer.step()", True),
    ],
)
def test_a_scheduler_step_stays_where_moving_it_would_not_be_the_same(project, body, is_reported):
    code = "import torch\nscheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)\n"
    code += f"for epoch in range(3):\n    {body}\n"
    project.write("a.py", code)
    result = project.devport("fix", "--select", "AGE", "--from-torch", "1.0")
    assert ("AGE306" in result.stdout, project.read("a.py")) == (is_reported, code)
