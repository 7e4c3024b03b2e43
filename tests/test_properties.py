"""Seeded programs, built from hazards, scopes, guards and layouts, and run under real torch."""

import random
import textwrap

import pytest

from machines import on_cpu, on_gpu

# Each leaves a tensor in `t`.
HAZARDS = [
    "t = T.ones(2).cuda()",
    "t = T.ones(2).cuda(1, True)",
    "t = (\n    T.ones(2)  # a comment\n    .cuda(device=None)\n)",
    "t = T.ones(2).to('cuda:1')",
    "where = 'cuda'\nt = T.ones(2, device=where)",
    "n = 1\nt = T.ones(2, device=f'cuda:{n}')",
    "t = T.ones(2).to(0)",
    "t = T.cuda.FloatTensor([1, 2])",
    "kind = T.cuda.DoubleTensor\nt = T.ones(2).type(kind)",
    "T.cuda.synchronize()\nt = T.ones(2)",
    "t = T.ones(2).pin_memory()",
    "with T.cuda.device(1):\n    t = T.ones(2).cuda()",
    "t = [x.cuda() for x in [T.ones(2)]][0]",
    "t = (lambda x: x.cuda())(T.ones(2))",
    "t = T.ones(2, device=T.device('cuda', T.cuda.current_device()))",
]
SCOPES = [
    "def f_N():\n    ...\nf_N()",
    "def f_N(device='thermometer'):\n    ...\nf_N()",
    "class C_N:\n    def go(self):\n        ...\nC_N().go()",
    "for _ in range(2):\n    ...",
    "if len('é') == 1:\n    ...\nelse:\n    pass",
    "with T.no_grad():\n    ...",
    "try:\n    ...\nexcept KeyError:\n    pass",
    "try:\n    pass\nfinally:\n    ...",
]
CHECKS = ["T.cuda.is_available()", "T.cuda.device_count() > 0", "FAST", "fast()", "not SLOW"]
GUARDS = [
    "if CHECK:\n    ...",
    "if not (CHECK):\n    pass\nelse:\n    ...",
    "if len('a') and CHECK:\n    ...",
    "def g_N():\n    if not (CHECK):\n        return\n    ...\ng_N()",
    "for _ in range(1):\n    if not (CHECK):\n        continue\n    ...",
    "def g_N():\n    ...\nif CHECK:\n    g_N()",
    "ok_N = CHECK\nif ok_N:\n    ...",
    "try:\n    ...\nexcept (AssertionError, RuntimeError, TypeError, AttributeError):\n    pass",
]
PRELUDE = """\
import torch as T

FAST = T.cuda.is_available()
SLOW = not FAST

def fast():
    return T.cuda.is_available()

"""
LAYOUTS = [
    lambda text: text.encode(),
    lambda text: text.replace("\n", "\r\n").encode(),
    lambda text: text.replace("    ", "\t").encode(),
    lambda text: text.replace("    ", "  ").rstrip().encode("utf-8-sig"),
    lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    lambda text: text.replace("import torch as T", "import torch").replace("T.", "torch.").encode(),
]


def program(seed, is_guarded):
    choose, blocks = random.Random(seed), []
    for number in range(6):
        code = f"{choose.choice(HAZARDS)}\nprint({number}, t.sum().item(), t.dtype)"
        wrappers = choose.choices(SCOPES, k=choose.randrange(3))
        if is_guarded:
            guard = choose.choice(GUARDS).replace("CHECK", choose.choice(CHECKS))
            wrappers.insert(choose.randint(0, len(wrappers)), guard)
        for depth, wrapper in enumerate(wrappers):
            before, after = wrapper.replace("_N", f"_{number}_{depth}").split("...")
            margin = before.rpartition("\n")[2]
            code = before + textwrap.indent(code, margin).lstrip() + after
        blocks.append(code)
    return choose.choice(LAYOUTS)(PRELUDE + "\n".join(blocks) + "\n")


@pytest.mark.parametrize("seed", range(30))
def test_hazards_are_mended(project, seed):
    project.write("main.py", program(seed, is_guarded=False))
    original = on_gpu(project.path)
    assert not original.error

    assert project.devport("fix").exit_code == 0

    assert on_gpu(project.path) == original
    assert on_cpu(project.path)[:2] == (original.output, "")
    assert project.devport("fix", "--diff").exit_code == 0


@pytest.mark.parametrize("seed", range(30))
def test_guarded_hazards_are_left_alone(project, seed):
    project.write("main.py", program(seed, is_guarded=True))
    assert not on_cpu(project.path).error
    assert project.places() == []
