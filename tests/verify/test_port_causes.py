"""`devport port` fixes an error at its cause, and leaves one that it could only hide."""

import random
import subprocess
import textwrap

import pytest

PRELUDE = """\
import random

import numpy as np
import torch
import torch.nn.functional as F


def hidden(value):
    return eval("value")


"""
HIDDEN_BY_AN_EDIT = {
    "fractional labels": "F.nll_loss(torch.zeros(2, 2), hidden(torch.tensor([0.9, 0.99])))",
    "a transposed target": "F.binary_cross_entropy(torch.rand(2, 3), hidden(torch.rand(3, 2)))",
    "a transposed mask": "scores = torch.ones(2, 3)\nscores[hidden(torch.ones(3, 2) > 0)] = 0",
    "a term added to a leaf": """
        weight, penalty = torch.ones(1, requires_grad=True), torch.zeros(2, requires_grad=True)
        penalty[0] += (weight * weight).sum()
    """,
    "a write through a piece": """
        boxes = torch.ones(4, requires_grad=True) * 2
        corner, size = boxes.chunk(2)
        corner *= 8
        print(boxes)
    """,
    "a write through a row": """
        table = torch.ones(2, 2, requires_grad=True) * 2
        for row in table:
            row.mul_(3)
    """,
    "a gradient through NumPy": """
        weight = torch.ones(1, requires_grad=True)
        (weight + np.exp(weight)).backward()
    """,
}


def write(folder, body):
    folder.write("main.py", code := PRELUDE + textwrap.dedent(body).strip() + "\n")
    return code


@pytest.mark.parametrize("name", HIDDEN_BY_AN_EDIT)
def test_an_error_that_an_edit_would_only_hide_stays(folder, name):
    code = write(folder, HIDDEN_BY_AN_EDIT[name])
    assert folder.port("--", "python", "main.py").status != 0
    assert folder.read("main.py") == code


def test_each_fix_is_right_for_the_other_values_on_its_line(folder):
    write(
        folder,
        """
        totals = hidden({"steps": torch.tensor([7]), "weight": torch.tensor([7.0])})
        for key in totals:
            totals[key] /= 2
        for seed in hidden([np.int64(7), "text"]):
            random.seed(seed)
            print(random.randrange(100))
        layer = hidden(torch.nn.Linear(1, 2))
        layer.bias[1] = -1
        print([total.item() for total in totals.values()], layer.bias[1].item())
        """,
    )
    outcome = folder.port("--", "python", "main.py")
    assert outcome.status == 0, outcome.stdout
    run = subprocess.run(
        ["python", "main.py"], cwd=folder.path, env=folder.environment, capture_output=True
    )
    seeded = [random.Random(seed).randrange(100) for seed in (7, "text")]
    assert run.stdout.decode() == "{}\n{}\n[3, 3.5] -1.0\n".format(*seeded)
