"""Code that has a path for the CPU, on which its author never ran it."""

import sys

import pytest

from machines import on_cpu, on_gpu


def assert_same_after(project, *command):
    original = on_gpu(project.path)
    assert not original.error
    result = project.devport(*command)
    assert result.exit_code == 0, result.output
    assert on_gpu(project.path) == original
    assert on_cpu(project.path)[:2] == original[:2]
    assert project.places() == []


def test_a_name_that_is_bound_only_on_a_gpu_gets_the_same_value_on_the_cpu(project):
    project.write(
        "main.py",
        """
        import torch

        use_cuda = torch.cuda.is_available()
        if use_cuda:
            device = torch.device("cuda", 0)
            Tensor = torch.cuda.FloatTensor
            criterion = torch.nn.L1Loss().cuda()  # the loss

        def error(x, y):
            if use_cuda: x, target = x.cuda(), y.cuda()
            return criterion(x, target).item()

        def doubled():
            data = torch.ones(2)
            if not use_cuda:
                pass
            else:
                moved = data.cuda()
            moved.mul_(2)
            return data.sum().item(), moved.sum().item()

        print(error(torch.ones(2), torch.zeros(2)), doubled())
        print((Tensor([1.0]) + torch.ones(1, device=device)).item())
        """,
    )
    assert_same_after(project, "fix")


@pytest.mark.parametrize(
    "branch",
    [
        "if use_cuda:\n    y = x.cuda()\n    y = y / 255",
        "if use_cuda:\n    y = x.cuda()\n    y.mul_(2)",
        "if use_cuda:\n    y = x.cuda()\n    y[0] = 2",
        "if use_cuda:\n    x = x * 2\n    y = x.cuda()",
        "if use_cuda:\n    y = x.cuda().half()",
        "if use_cuda:\n    y = 4",
        "if use_cuda and len(x) > 0:\n    y = x.cuda()",
    ],
)
def test_a_name_whose_value_on_the_cpu_is_unknown_is_only_reported(project, branch):
    head = "import torch\nuse_cuda, x = torch.cuda.is_available(), torch.ones(1)"
    project.write("main.py", code := f"{head}\n{branch}\nprint(y)\n")
    assert project.devport("fix", "--unsafe-fixes").exit_code == 1
    assert project.read("main.py") == code


def test_a_disabled_scaler_has_a_scale_of_one(project):
    project.write(
        "main.py",
        """
        import torch

        class Scaler:
            def __init__(self):
                self._scaler = torch.cuda.amp.GradScaler()

            def state_dict(self):
                return self._scaler.state_dict()

        def scale_of(loss_scaler):
            return loss_scaler.state_dict()["scale"]

        state = torch.cuda.amp.GradScaler().state_dict()
        print(scale_of(Scaler()), state["growth_interval"], state["_growth_tracker"])
        """,
    )
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == ("1.0 2000 0\n", "")


def test_look_alikes_are_left_alone(project):
    project.write(
        "main.py",
        """
        import torch

        class Piece:
            def __init__(self, capturable):
                self.capturable = capturable

        layer = torch.nn.Module()
        layer.scale = torch.nn.Parameter(torch.ones(1))
        scaler = torch.cuda.amp.GradScaler()
        print(layer.state_dict()["scale"], Piece(capturable=True), {"capturable": True})
        if scaler.is_enabled():
            print(scaler.state_dict()["scale"])
        if torch.cuda.is_available():
            layer = torch.nn.DataParallel(layer)
        layer.load_state_dict(layer.state_dict(), strict=False)
        """,
    )
    assert not on_cpu(project.path).error
    assert project.places() == []


WEIGHTS = """
import torch

def make(value):
    net = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False), torch.nn.BatchNorm1d(1))
    torch.nn.init.constant_(net[0].weight, value)
    return net

def show(net):
    print(next(net.parameters()).item())

def save():
    torch.save({"net": torch.nn.DataParallel(make(7.0)).state_dict()}, "author.pt")
"""


def test_weights_from_a_wrapper_are_not_dropped_in_silence(project):
    project.write("weights.py", WEIGHTS)
    project.write(
        "main.py",
        """
        import torch
        from weights import make, save, show

        def build():
            net = make(0.0)
            if torch.cuda.is_available():
                net = torch.nn.DataParallel(net)
            return net

        save()
        saved = torch.load("author.pt")["net"]
        lenient, tried, filtered = build(), build(), build()
        lenient.load_state_dict(saved, strict=False)
        try:
            tried.load_state_dict(saved)
        except Exception:
            pass
        own = filtered.state_dict()
        own.update({key: value for key, value in saved.items() if key in own})
        filtered.load_state_dict(own)
        show(lenient), show(tried), show(filtered)
        """,
    )
    assert_same_after(project, "fix")


def test_port_matches_the_keys_of_a_wrapped_part(project):
    project.write(
        "main.py",
        """
        import torch

        def make(is_wrapped):
            part = torch.nn.Linear(1, 1)
            return torch.nn.Sequential(torch.nn.DataParallel(part) if is_wrapped else part)

        net = make(torch.cuda.is_available())
        print(net.load_state_dict(make(True).state_dict()))
        """,
    )
    assert_same_after(project, "port", "--", sys.executable, "main.py")


def test_port_fixes_what_only_a_run_shows(project):
    project.write(
        "main.py",
        """
        import sys, torch

        nets, y = [torch.nn.Linear(2, 3)], torch.ones(2)
        if torch.cuda.is_available():
            nets[0] = torch.nn.DataParallel(nets[0])
            target = y.cuda()
        if len(sys.argv) < 9:
            print(nets[0].module.in_features, target.sum().item())
        """,
    )
    assert_same_after(project, "port", "--", sys.executable, "main.py")


@pytest.mark.parametrize(("pin", "output"), [("2.4.0", "False\n"), ("2.6.0", "")])
def test_the_query_for_bfloat16_is_guarded_for_a_torch_in_which_it_raises(project, pin, output):
    project.write("requirements.txt", f"torch=={pin}\n")
    project.write("query.py", "import torch\nprint(torch.cuda.is_bf16_supported())\n")
    project.write("main.py", "import torch\ntorch.cuda.is_bf16_supported = None\nimport query\n")
    assert project.devport("fix", "query.py").exit_code == 0
    assert on_cpu(project.path).output == output
