"""Seeded programs, built from hazards, scopes, guards and layouts, and run under real torch."""

import os
import random
import re
import textwrap

import pytest

import devport
from machines import on_cpu, on_gpu, on_mps

SEEDS = range(int(os.environ.get("DEVPORT_TEST_SEEDS", "30")))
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
    "try:\n    ...\nexcept (AssertionError, RuntimeError, TypeError, AttributeError):\n    pass",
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


@pytest.mark.parametrize("seed", SEEDS)
def test_hazards_are_mended(project, seed):
    project.write("main.py", program(seed, is_guarded=False))
    original = on_gpu(project.path)
    assert not original.error

    assert project.devport("fix").exit_code == 0

    assert on_gpu(project.path) == original
    assert on_cpu(project.path)[:2] == (original.output, "")
    assert project.devport("fix", "--diff").exit_code == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_guarded_hazards_are_left_alone(project, seed):
    project.write("main.py", program(seed, is_guarded=True))
    assert not on_cpu(project.path).error
    assert project.places() == []


@pytest.mark.parametrize("seed", SEEDS)
def test_guarded_hazards_go_to_the_accelerator_without_harm(project, seed):
    project.write("main.py", program(seed, is_guarded=True))
    original, without = on_gpu(project.path), on_cpu(project.path)

    assert project.devport("fix", "--device", "auto").exit_code == 0

    assert on_gpu(project.path) == original
    assert on_cpu(project.path)[:2] == without[:2]
    assert not on_mps(project.path).error
    assert project.devport("fix", "--device", "auto", "--diff").exit_code == 0


# What a port of several files must not disturb. Each file defines `run()`, which returns a tensor.
IMPORTS = [
    "import torch as T",
    "import torch as T\nfrom time import time",
    "import warnings\nwarnings.simplefilter('ignore')\nimport torch as T",
    "import torch as T\ndevice = T.device('cuda' if T.cuda.is_available() else 'cpu')",
    "import torch as T\ndevice, get_device, torch = 1, 2, 3",
    "import torch as T\nmax, str, type, getattr = 1, 2, 3, 4",
]
IN_THE_FUNCTION = [
    "...",
    "...\nimport torch.nn",
    "...\nimport time, contextlib",
    "device = 'thermometer'\n...",
    "...\nfor torch in range(1):\n    pass",
    "...\nprint(sorted(locals()))",
    "...\nprint([name for name in globals() if name.isupper()])",
    "...\nprint([name for name in globals() if not name.startswith('__')])",
    "assert T.cuda.is_available()\n...",
    "if not T.cuda.is_available() or T.cuda.get_device_properties(0).major < 1:\n    exit()\n...",
    "assert (n := T.cuda.device_count()) > 0\n...\nprint(n >= 0)",
]
MORE_HAZARDS = [
    "t = T.ones(2).cuda() * (T.cuda.Event() is not None)",
    "t = T.ones(7 // T.cuda.device_count() * 0 + 2)",
    "t = [each.cuda() for each in [Box(T.ones(2)), T.ones(2)]][0].x",
    "box = Box(T.ones(2))\nbox.cuda()\nt = T.ones(2).cuda()",
    "t = T.nn.parallel.data_parallel(T.nn.Identity(), (T.ones(2).cuda(),), [0])",
    "some_device = 1 % T.cuda.device_count()\nt = T.ones(2).to(some_device).cuda(some_device)",
]
BOX = "class Box:\n    def __init__(self, x):\n        self.x = x\n\n"
BOXES = [
    BOX + "    def cuda(self):\n        self.x = self.x.cuda()\n        return self",
    BOX + "    def up(self):\n        return Box(self.x.cuda() + 1)\n\n    cuda = up",
    BOX + "Box.cuda = lambda self: Box(self.x.cuda() + 1)",
]
USES = [
    "import MODULE\n...MODULE.run()",
    "import MODULE as NAME\n...NAME.run()",
    "from MODULE import run as NAME\n...NAME()",
    "from MODULE import *\nNAME = run\n...NAME()",
    "import importlib\nNAME = importlib.import_module('MODULE')\n...NAME.run()",
    "import MODULE as NAME\n...print([k for k in vars(NAME) if k[0] != '_']) or NAME.run()",
    "import MODULE as NAME\n...print([k for k in dir(NAME) if k[:2] != '__']) or NAME.run()",
    "import MODULE as NAME\n...setattr(NAME, 'device', 'cpu') or NAME.run()",
]
CHOICES_OF_GPU = [
    "",
    "",
    "os.environ['CUDA_VISIBLE_DEVICES'] = '1'",
    "for key in ['CUDA_VISIBLE' + '_DEVICES']:\n    os.environ[key] = '1'",
    "os.environ.update(dict.fromkeys(['CUDA_VISIBLE' + '_DEVICES'], '1'))",
    "def choose(**settings):\n    os.environ.update(settings)\nchoose(CUDA_VISIBLE_DEVICES='1')",
]


def project_of(seed):
    choose, files, imports, calls = random.Random(seed), {}, [], []
    choice_of_gpu = choose.choice(CHOICES_OF_GPU)
    # With one GPU left visible, no other can be named.
    usable = [
        h for h in HAZARDS + MORE_HAZARDS if not (choice_of_gpu and re.search(r"\b1\b[,)'\n]", h))
    ]
    for number, module in enumerate(choose.sample(["a", "b", "pkg.c", "pkg.d", "pkg.sub.e"], 3)):
        hazards = "\n".join(choose.choices(usable, k=2))
        body = choose.choice(IN_THE_FUNCTION).replace("...", hazards) + "\nreturn t"
        parts = [choose.choice(IMPORTS), *([choose.choice(BOXES)] if "Box" in body else [])]
        code = "\n\n".join([*parts, f"def run():\n{textwrap.indent(body, '    ')}\n"])
        files[module.replace(".", "/") + ".py"] = choose.choice(LAYOUTS[:5])(code)
        use = choose.choice(USES).replace("MODULE", module).replace("NAME", f"part_{number}")
        imports.append(use.split("...")[0])
        calls.append(f"print(({use.split('...')[1]}).sum().item())\n")
    files["main.py"] = "".join(["import os\n", *imports, choice_of_gpu, "\n", *calls]).encode()
    return files | ({"pkg/__init__.py": b""} if choose.random() < 0.5 else {})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_project_is_ported_without_harm(project, seed):
    for name, content in project_of(seed).items():
        project.write(name, content)
    original = on_gpu(project.path)
    assert not original.error

    report = devport.fix(".", unsafe_fixes=True)

    assert report.changes and not report.problems
    assert on_gpu(project.path) == original
    assert all("(no fix: " in each.message for each in report.findings)
    assert report.findings or on_cpu(project.path)[:2] == (original.output, "")
    assert not devport.fix(".", unsafe_fixes=True, write=False).changes
