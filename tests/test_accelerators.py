"""Ports with `--device auto`, run on the simulated Mac, the simulated GPU and the CPU."""

import json
import re
import sys

import pytest
import torch

import archives
from archives import lay_out
from devport_codemods.data import torch_api as api
from machines import on_cpu, on_gpu, on_mps
from test_torch_api import NOT_CALLED, program

AUTO = ("--device", "auto")


def programs(kind):
    return [
        pytest.param(files, options, id=name)
        for name, options, files in archives.read(f"programs/{kind}.txt")
    ]


def ported(project, files, options):
    """The verdict, once the port is seen to be the same on a GPU, to be final, and to run."""
    lay_out(project, files)
    original = on_gpu(project.path)
    verdict = project.devport("fix", *AUTO, *options).stdout
    assert on_gpu(project.path) == original
    assert not on_cpu(project.path).error
    after = project.files()
    project.devport("fix", *AUTO, *options)
    assert project.files() == after
    return verdict


@pytest.mark.parametrize(("files", "options"), programs("auto"))
def test_all_that_was_on_the_gpu_is_on_mps_or_stays_with_a_reason(project, files, options):
    verdict, mac = ported(project, files, options), on_mps(project.path)
    assert not mac.error
    assert mac.output == files["mac.txt"]
    assert (
        re.findall(r"stays on the CPU: (.*)\.\n", verdict)
        == files.get("reason.txt", "").splitlines()
    )


@pytest.mark.parametrize(("files", "options"), programs("port"))
def test_every_port_runs_on_a_mac(project, files, options):
    ported(project, files, options)
    assert not on_mps(project.path).error


def test_what_is_listed_as_harmless_runs_on_a_mac(project):
    names = api.HARMLESS - NOT_CALLED - {"stream", "StreamContext"}
    project.write(
        "main.py", program(sorted(n for n in names if "." in n or callable(getattr(torch.cuda, n))))
    )
    assert not on_mps(project.path).error


def test_the_default_port_of_a_stream_runs_on_a_mac(project):
    project.write(
        "main.py", "import torch\nwith torch.cuda.stream(torch.cuda.Stream()):\n    print(1)\n"
    )
    project.devport("fix")
    assert on_mps(project.path)[:2] == ("1\n", "")


def test_float64_that_is_not_cast_is_a_finding(project):
    project.write(
        "main.py",
        """
        import numpy as np
        import torch

        def f(x):
            return x.double(), torch.from_numpy(np.ones(2)).cuda()
        """,
    )
    assert project.devport("fix", *AUTO).exit_code == 1
    assert project.places(*AUTO) == [project.places(*AUTO)[0]] * 2
    assert project.places(*AUTO)[0].endswith("DP803")


@pytest.mark.parametrize(
    ("given", "options", "on_a_mac"),
    [
        ('accelerator="gpu"', (), "MPSAccelerator SingleDeviceStrategy"),
        ('accelerator="gpu", devices=2', (), "CPUAccelerator DDPStrategy"),
        (
            'accelerator="cuda", devices=2, strategy="ddp"',
            AUTO,
            "MPSAccelerator SingleDeviceStrategy",
        ),
        ("devices=2", AUTO, "MPSAccelerator SingleDeviceStrategy"),
    ],
)
def test_lightning_picks_mps_where_it_can(project, given, options, on_a_mac):
    project.write(
        "main.py",
        f"""
        from lightning import Trainer

        trainer = Trainer({given}, logger=False)
        print(type(trainer.accelerator).__name__, type(trainer.strategy).__name__)
        """,
    )
    assert project.devport("fix", *options).exit_code == 0
    assert on_mps(project.path)[:2] == (f"{on_a_mac}\n", "")


EIGENVALUES = "print(torch.linalg.eigvalsh(torch.eye(2).cuda()).device.type)"
COLLECTIVE = """
import torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
print(dist.all_reduce(x := torch.ones(1).cuda()) or x.device.type)
"""
DOUBLES = "print(torch.tensor(eval('__import__(\"numpy\").ones(2)')).cuda().device.type)"


@pytest.mark.parametrize(
    ("line", "options", "kind", "code"),
    [
        (EIGENVALUES, (), "mps", "DP114"),
        (COLLECTIVE, (), "cpu", "DP114"),
        (DOUBLES, (), "cpu", "DP114"),
        (DOUBLES, ("--unsafe-fixes",), "mps", "DP803"),
    ],
)
def test_port_fixes_what_only_a_mac_shows(project, line, options, kind, code):
    project.write("main.py", f"import torch\nimport other\n{line}\n")
    project.write("other.py", "import torch\nx = torch.ones(1).cuda()\n")
    original = on_gpu(project.path)
    command = ("port", *AUTO, *options, "--output-format", "json", "--", sys.executable, "main.py")
    account = json.loads(project.devport(*command).stdout)
    assert account["works"] and [each["edits"][0]["code"] for each in account["mended"]] == [code]
    assert on_mps(project.path)[:2] == (f"{kind}\n", "")
    assert on_gpu(project.path) == original
    after = project.files()
    project.devport("fix", *AUTO)
    assert project.files() == after
