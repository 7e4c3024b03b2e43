"""A port does not depend on how many files share a name, or how often a variable is assigned."""

import pytest

from devport.index import project as index
from devport_codemods.analysis.values.evaluator import Evaluator
from machines import on_cpu, on_gpu

# The library, what each of the other files does with it, and the one use that matters.
WORKING = {
    "count": (
        "class Host:\n    def cards(self):\n        return torch.cuda.device_count()\n",
        "def rate(host):\n    return 0.1 * host.cards()\n",
        "print(4 if Host().cards() == 0 else 256)\n",
    ),
    "version": (
        "class Host:\n    def __init__(self):\n        self.toolkit = torch.version.cuda\n"
        "    def major(self):\n        return self.toolkit.split('.')[0]\n",
        "def major(host):\n    return host.toolkit.split('.')[0]\n",
        "def size(host):\n    return 4 if host.toolkit is None else 256\nprint(size(Host()))\n",
    ),
}
FOR_A_GPU = {
    "attribute": (
        "class Host:\n    def __init__(self):\n        self.place = 'cuda'\n",
        "def show(host):\n    print(host.place)\n",
        "def run(host):\n    print(torch.ones(1).to(host.place).item())\nrun(Host())\n",
    ),
    "flag": (
        "class Host:\n    def make(self, use_cuda=False):\n"
        "        return torch.ones(1).cuda() if use_cuda else torch.ones(1)\n",
        "def make():\n    return Host().make()\n",
        "print(Host().make(use_cuda=True).item())\n",
    ),
    "copy": (
        "def upload(batch):\n    return batch.cuda()\n",
        "def fill():\n    return upload(torch.zeros(1))\n",
        "kept = torch.ones(1)\nupload(kept).add_(1)\nprint(kept.item())\n",
    ),
}


def write(project, case, others):
    library, other, use = case
    head = "import torch\nfrom library import *\n"
    project.write("library.py", f"import torch\n{library}")
    for number in range(others):
        project.write(f"a{number}.py", head + other)
    project.write("z.py", head + use)
    project.write("main.py", "".join(f"import a{n}\n" for n in range(others)) + "import z\n")


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("name", WORKING)
def test_a_test_of_the_value_in_the_last_of_many_files(project, monkeypatch, name, is_large):
    if is_large:
        monkeypatch.setattr(index, "LARGE_PROGRAM", 20)
    write(project, WORKING[name], 50)
    project.devport("fix")
    assert on_cpu(project.path).output == "4\n"


@pytest.mark.parametrize("others", [3, 50])
@pytest.mark.parametrize("name", FOR_A_GPU)
def test_a_hazard_that_shows_in_the_last_of_many_files(project, name, others):
    write(project, FOR_A_GPU[name], others)
    assert on_gpu(project.path).output == "1.0\n"
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path).output == on_gpu(project.path).output == "1.0\n"


def test_a_large_program_reports_the_device_that_it_cannot_follow(project, monkeypatch):
    monkeypatch.setattr(index, "LARGE_PROGRAM", 20)
    write(project, FOR_A_GPU["attribute"], 50)
    project.write("z.py", "import torch\ndef run(host):\n    torch.ones(1).to(host.place)\n")
    assert "goes further than devport follows" in project.devport("lint").output


def test_the_last_of_many_scripts_needs_a_copy(project):
    library, _, use = FOR_A_GPU["copy"]
    write(project, (library, "print(upload(torch.zeros(1)).item())\n", use), 8)
    project.write("main.py", project.read("z.py"))
    project.write("z.py", "")
    project.devport("fix")
    assert on_cpu(project.path).output == "1.0\n"


def assigned_often(first, later, result, times):
    branches = "".join(f"    if key == {n}:\n        value = {later}\n" for n in range(times))
    return f"import torch\ndef f(key):\n    value = {first}\n{branches}    return {result}\n"


@pytest.mark.parametrize("times", [30, 150])
def test_the_first_of_many_assignments_names_a_gpu(project, times):
    code = assigned_often("'cuda'", "'cpu'", "torch.ones(1).to(value)", times)
    project.write("main.py", f"{code}print(f(-1).item())\n")
    project.devport("fix")
    assert on_cpu(project.path).output == "1.0\n"


@pytest.mark.parametrize("times", [30, 150])
def test_an_early_one_of_many_assignments_is_a_float(project, times):
    whole = "torch.full((1,), 3, dtype=torch.long)"
    first = f"{whole}\n    if key < 0:\n        value = torch.ones(1) * 3"
    project.write("main.py", assigned_often(first, whole, "value / 2", times) + "print(f(-1))\n")
    project.devport("fix", "--upgrade", "--from-torch", "1.4")
    assert on_cpu(project.path).output == "tensor([1.5000])\n"


def test_the_device_of_one_class_says_nothing_of_another_object(project):
    project.write("pool.py", "class Pool:\n    def __init__(self):\n        self.device = 0\n")
    use = "def like(first_arg):\n    return torch.ones(1, device=first_arg.device)\n"
    project.write("main.py", f"import pool, torch\n{use}")
    assert project.places() == []
    project.write("pool.py", project.read("pool.py").replace("Pool", "Config"))
    assert {place[-5:] for place in project.places()} == {"DP104"}


def test_a_field_that_many_files_assign_is_no_guard(project):
    check = "import torch\ndef prepare(thing):\n    thing.on = torch.cuda.is_available()\n"
    write(project, ("", check, "def run(job):\n    if job.on:\n        job.data.cuda()\n"), 15)
    assert project.places() == ["z.py:5 DP101"]


def test_the_work_on_a_shared_flag_grows_like_the_files(project, monkeypatch):
    asked, evaluate = [], Evaluator._evaluate
    monkeypatch.setattr(Evaluator, "_evaluate", lambda *given: asked.append(0) or evaluate(*given))
    code = "def run(args, x):\n    args.cuda = args.cuda and torch.cuda.is_available()\n"
    code += "def step(args, x):\n    return x.cuda() if args.cuda else x\n"
    counts = []
    for others in (20, 60):
        write(project, ("", code, ""), others)
        asked.clear()
        assert project.places("--no-cache") == []
        counts.append(len(asked))
    assert 0 < counts[1] < 4 * counts[0]
