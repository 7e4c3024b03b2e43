"""`devport port` restores a copy whose loss makes a run fail, and changes nothing else."""

import ast
import subprocess

import pytest

from devport.engine.targets import Targets
from devport.evidence import Failure
from devport.fixing.apply import apply_fixes
from devport.syntax.tree import walk
from devport.verify.diagnosis import Diagnosis

# `hidden` gives a tensor of which reading the code tells nothing.
OPENING = """\
import pickle
import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
hidden = lambda value: pickle.loads(pickle.dumps(value))
weight = torch.ones(2, device=device, requires_grad=True)
"""
FAULTS = """\
penalty = hidden(torch.zeros(1, requires_grad=True)).to(device)
penalty += weight.sum()
penalty.backward()
print(weight.grad.tolist())

def bump(values):
    values.add_(1)

base = hidden(torch.zeros(1, 2).expand(2, 2)).to(device)
bump(base)
print(base.tolist())

buffer = torch.ones(2)
loss = (weight * buffer.to(device)).sum()
buffer.zero_()
loss.backward()
print(weight.grad.tolist())

part = hidden(torch.ones(2, 3)[:, :2]).to(device)
print(part.view(-1).tolist())
"""


def test_errors_that_a_copy_would_prevent(folder):
    folder.write("main.py", OPENING + FAULTS)
    outcome = folder.port("--", "python", "main.py")
    assert outcome.status == 0, outcome.stdout
    restored = ".to(device, copy=not torch.cuda.is_available())"
    assert folder.read("main.py") == OPENING + FAULTS.replace(".to(device)", restored)
    run = subprocess.run(
        ["python", "main.py"], cwd=folder.path, env=folder.environment, capture_output=True
    )
    assert list(map(ast.literal_eval, run.stdout.decode().splitlines())) == [
        [1, 1],
        [[1, 1], [1, 1]],
        [2, 2],
        [1, 1, 1, 1],
    ]


def remedied(folder, code, error, is_failure):
    """The code after each remedy of DP105, for an error at the last node that `is_failure`."""
    folder.write("main.py", OPENING + code)
    diagnosis = Diagnosis(Targets.of([folder.path], {"select": ["DP105"]}))
    context = diagnosis.context(str((folder.path / "main.py").resolve()))
    node = list(filter(is_failure, walk(context.module.tree)))[-1]
    candidate_fixes = diagnosis.candidate_fixes(Failure(node, error, {}))
    fixes = (
        dict(enumerate(hazard.edits for hazard in candidate.hazards))
        for candidate in candidate_fixes
    )
    files = (apply_fixes(context.module, edits, context.project)[0] for edits in fixes)
    return {file.decode().removeprefix(OPENING) for file in files}


@pytest.mark.parametrize("kind", [ast.Assign, ast.Attribute])
def test_a_copy_that_a_comparison_of_values_misses(folder, kind):
    def is_failure(node):
        return isinstance(node if kind is ast.Assign else getattr(node, "func", None), kind)

    assert remedied(folder, "kept = hidden(weight).cpu()\n", "LostCopy", is_failure) == {
        'kept = hidden(weight).to("cpu", copy=not torch.cuda.is_available())\n'
    }


def test_no_copy_for_an_error_that_a_gpu_raises_too(folder):
    error = (
        "RuntimeError: a leaf Variable that requires grad is being used in an in-place operation."
    )
    code = "same = weight.to(device)\nsame += 1\n"
    assert not remedied(folder, code, error, lambda node: isinstance(node, ast.AugAssign))
