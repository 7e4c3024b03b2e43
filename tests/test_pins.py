"""A fix runs today, and on the versions that the project pins.

`then.txt` is what each program printed with `PINS`. Name a Python that has them in
DEVPORT_TEST_PINNED_PYTHON, and the fixed programs are run there too.
"""

import os
import subprocess

import pytest

import archives
from machines import on_cpu

PINS = """
    torch==1.4.0
    numpy==1.16.6
    scipy==1.1.0
    scikit-learn==0.19.2
    pandas==0.24.2
    networkx==2.3
    PyYAML==3.13
"""
PINNED_PYTHON = os.environ.get("DEVPORT_TEST_PINNED_PYTHON")
PROGRAMS = archives.read("age/pinned.txt")
LOADS = """
    import argparse
    import torch

    torch.save({"options": argparse.Namespace(rate=2)}, "state.pt")
    print(torch.load("state.pt")["options"].rate)
"""


def by_name(program):
    return program.name


@pytest.mark.parametrize("pins", [PINS, ""], ids=["pinned", "unpinned"])
@pytest.mark.parametrize("program", PROGRAMS, ids=by_name)
def test_an_upgraded_program_prints_what_it_did(project, program, pins):
    archives.lay_out(project, program.files)
    project.write("requirements.txt", pins)
    options = ["--select", "AGE", *program.options, *([] if pins else ["--from-torch", "1.4"])]

    result = project.devport("fix", *options)

    assert result.exit_code == 0, result.stdout
    run, code = on_cpu(project.path), project.read("main.py")
    assert (run.error, run.output) == ("", program.files["then.txt"]), code
    assert bool(pins) or "version" not in code
    project.devport("fix", "--unsafe-fixes", *options)
    assert project.read("main.py") == code
    if pins and PINNED_PYTHON:
        then = subprocess.run([PINNED_PYTHON, "main.py"], capture_output=True, text=True)
        assert then.stdout == program.files["then.txt"], then.stderr


@pytest.mark.parametrize("pin", ["torch==2.0.1+cu118", "torch>=1.10", "torch>=1.13,<2.4"])
def test_a_load_runs_on_a_torch_without_safe_globals(project, pin):
    project.write("main.py", LOADS)
    project.write("requirements.txt", pin)
    project.devport("fix", "--select", "AGE")
    project.write(
        "then.py",
        """
        import functools
        import torch

        torch.__version__ = "2.0.1"
        torch.load = functools.partial(torch.load, weights_only=False)
        del torch.serialization.safe_globals, torch.serialization.add_safe_globals
        import main
        """,
    )
    assert on_cpu(project.path).output == on_cpu(project.path, "then.py").output == "2\n"


@pytest.mark.parametrize(
    ("pins", "is_guarded"),
    [
        ("torch==2.0.1\nnumpy", True),
        ("numpy<2", True),
        ("numpy>=1.20", True),
        ("torch==2.0.1\nnumpy>=2.1", False),
        ("torch==2.4.0", False),
        ("numpy", False),
    ],
)
def test_an_old_torch_implies_an_old_numpy(project, pins, is_guarded):
    project.write("main.py", "import numpy as np\n\nprint(np.trapz([np.float(1), 2]))\n")
    project.write("requirements.txt", pins)
    project.devport("fix", "--select", "AGE")
    assert ("else np.trapz" in project.read("main.py")) == is_guarded
    assert on_cpu(project.path).output == "1.5\n"


def test_a_scheduler_keeps_its_rates_on_either_side_of_the_change(project):
    project.write(
        "main.py",
        """
        import torch

        optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 1.0)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        for epoch in range(3):
            scheduler.step()
            for batch in range(1):
                optimizer.step()
                print(optimizer.param_groups[0]["lr"])
        """,
    )
    project.write("requirements.txt", "torch==1.0.1")
    assert project.devport("fix", "--select", "AGE").exit_code == 0
    project.write(
        "then.py",
        """
        import torch


        class StepLR(torch.optim.lr_scheduler.StepLR):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                self.last_epoch = -1  # as it was left then


        torch.__version__, torch.optim.lr_scheduler.StepLR = "1.0.1", StepLR
        import main
        """,
    )
    rates = "1.0\n0.5\n0.25\n"
    assert on_cpu(project.path).output == on_cpu(project.path, "then.py").output == rates
