"""Devices that come from configuration files, and devices other than the CPU."""

import pytest

from machines import on_cpu, on_gpu

PROGRAM = """
import torch

place = "cuda:1"
a = torch.ones(1).cuda()
b = torch.ones(1).cuda(1) + torch.ones(1, device=place)
c = torch.cuda.FloatTensor(a.shape)
print(a.device.type, b.device.type, c.device.type)
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "# device: cuda\ntrainer:\n  accelerator: gpu\n"),
        ("a.yml", "name: cuda\r\n\r\ndevice: 'cuda:0'  # first\r\n"),
        ("a.json", '{\n"note": "cuda",\n"dist_backend": "nccl"}'),
        ("a.toml", '[run]\nbackend = "gloo"\ndevice = "cuda"\n'),
        ("a.sh", "# --device cuda\necho the device cuda\npython a.py --device cuda:$N\n"),
        ("a.sbatch", "#SBATCH --gres=gpu\n\npython a.py trainer.accelerator=gpu\n"),
    ],
)
def test_a_gpu_in_a_configuration_file_is_reported_and_never_rewritten(project, name, text):
    project.write(name, text.encode())
    assert project.places() == [f"{name}:3 DP110"]
    assert (project.devport("fix").exit_code, project.read(name)) == (1, text)


def test_auto_is_the_same_on_a_gpu_and_takes_the_cpu_last(project):
    project.write("main.py", PROGRAM)
    original = on_gpu(project.path)
    assert project.devport("fix", "--device", "auto").exit_code == 0
    assert on_gpu(project.path) == original
    assert on_cpu(project.path)[:2] == ("cpu cpu cpu\n", "")


@pytest.mark.parametrize(("backend", "kind"), [("torch.backends.mps", "mps"), ("torch.xpu", "xpu")])
def test_auto_prefers_another_accelerator_to_the_cpu(project, backend, kind):
    project.write("model.py", "import torch\ndef put(x):\n    return x.cuda()\n")
    project.devport("fix", "--device", "auto")
    project.write(
        "main.py",
        f"""
        import types, torch, model
        {backend}.is_available = lambda: True
        model.put(types.SimpleNamespace(to=print))
        """,
    )
    assert on_cpu(project.path).output == f"{kind}\n"


def test_a_project_names_its_own_device(project):
    project.write("main.py", PROGRAM)
    project.write("pyproject.toml", '[tool.devport]\ndevice = "pkg.utils.get_device()"\n')
    project.write(
        "pkg/utils.py",
        """
        import torch

        def get_device():
            return torch.device("cuda" if torch.cuda.is_available() else "meta")

        def put(x):
            return x.cuda()
        """,
    )
    original = on_gpu(project.path)
    assert project.devport("fix").exit_code == 0
    assert "from pkg.utils import get_device\n" in project.read("main.py")
    assert project.read("pkg/utils.py").endswith("x.to(get_device())\n")
    assert on_gpu(project.path) == original
    assert on_cpu(project.path)[:2] == ("meta meta meta\n", "")


def test_a_library_that_does_not_import_torch_stays_light(project):
    project.write("setup.py", "requires = ['torch']")
    project.write("pkg/__init__.py", "def put(x):\n    return x.cuda()\n")
    project.devport("fix")
    project.write(
        "main.py",
        """
        import sys
        torch = sys.modules["torch"]
        sys.modules["torch"] = None
        import pkg
        sys.modules["torch"] = torch
        print(pkg.put(torch.ones(1)).item())
        """,
    )
    assert on_cpu(project.path)[:2] == ("1.0\n", "")


def test_only_a_script_loses_its_compilation(project):
    code = "import torch\n\ndef build(model):\n    return torch.compile(model)\n"
    project.write("setup.py", "requires = ['torch']")
    project.write("pkg/__init__.py", code)
    project.write("main.py", f"{code}\nprint(build(abs) is abs)\n")
    assert project.devport("fix", "--unsafe-fixes").exit_code == 1
    assert project.read("pkg/__init__.py") == code
    assert on_cpu(project.path)[:2] == ("True\n", "")
