"""A move keeps its copy where the program relies on it, and only there."""

from functools import cache

import pytest

import archives
from batches import IMPORTS, Batch
from machines import on_cpu, on_gpu


def programs(kind):
    found = {}
    for name, _, files in archives.read(f"copies/{kind}.txt"):
        script = name.replace("-", "_") + ".py"
        found[script] = {script: IMPORTS + files.pop("main.py"), **files}
    return found


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    return cache(lambda kind: Batch(programs(kind), tmp_path_factory.mktemp(kind)))


@pytest.mark.parametrize(
    ("kind", "script"), [(kind, s) for kind in ("needed", "needless") for s in programs(kind)]
)
def test_the_values_stay_and_just_the_marked_moves_copy(ported, kind, script):
    port = ported(kind)
    text = port.text(script)
    assert "FAILED" not in port.original[script]
    assert port.on_gpu[script] == port.original[script]
    assert text.count("copy=") == text.count("# copy"), text
    assert port.on_cpu[script] == port.original[script], text
    assert port.findings(script) == []


@pytest.mark.parametrize("script", programs("spellings"))
def test_the_values_stay_however_the_memory_is_shared(ported, script):
    port = ported("spellings")
    assert "FAILED" not in port.original[script]
    assert port.on_gpu[script] == port.on_cpu[script] == port.original[script], port.text(script)
    assert port.findings(script) == []


@pytest.mark.parametrize("script", programs("reported"))
def test_a_copy_that_may_do_harm_is_reported(ported, script):
    port = ported("reported")
    assert "FAILED" not in port.original[script]
    assert port.on_gpu[script] == port.original[script]
    assert "copy=" not in port.text(script)
    (finding,) = port.findings(script)
    assert finding.code == "DP105"
    assert "# hazard" in port.text(script).splitlines()[finding.line - 1]


@pytest.mark.parametrize(
    "move",
    [
        "if gpu:\n        x, y = x.cuda(), y.cuda()",
        "x = x.cuda() if gpu else x\n    y = y.to('cuda') if gpu else y",
    ],
)
def test_an_unsafe_fix_clones_what_a_skipped_move_copied(project, move):
    project.write(
        "main.py",
        "import torch\ngpu, a, b = torch.cuda.is_available(), torch.ones(1), torch.ones(1)\n"
        f"for _ in range(2):\n    x, y = a, b\n    {move}\n    "
        "x /= 2\n    y += x\n    print(y.item())\n",
    )
    assert project.devport("fix", "--diff").exit_code == 0
    assert project.devport("fix", "--unsafe-fixes").exit_code == 0
    assert on_cpu(project.path).output == on_gpu(project.path).output == "1.5\n1.5\n"


def test_a_packed_sequence_gets_no_copy(project):
    project.write(
        "main.py",
        """
        import torch
        packed = torch.nn.utils.rnn.pack_sequence([torch.ones(2, 1)])
        packed.to("cuda").data.mul_(2)
        print(packed.data.sum().item())
        """,
    )
    project.devport("fix")
    assert on_gpu(project.path)[:2] == ("2.0\n", "")


def test_a_module_from_a_script_that_is_not_run_gets_no_copy(project):
    project.write("utils.py", "import torch\n\ndef move(thing):\n    return thing.to('cuda')\n")
    head = "import torch\nfrom utils import move\n"
    for name in "abcd":
        project.write(f"{name}.py", head + "x = torch.ones(1)\nmove(x).mul_(2)\nprint(x)\n")
    project.write("main.py", head + "print(move(torch.nn.Linear(1, 2)).weight.numel())\n")
    assert project.devport("fix").exit_code == 1
    assert on_gpu(project.path)[:2] == ("2\n", "")
