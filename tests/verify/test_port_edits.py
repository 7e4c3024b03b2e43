"""Which edits `port` makes, and which it takes out again."""

import subprocess

import pytest

MOVES = "import torch\n\n\ndef put(x):\n    return x.cuda(0)\n"
# Its `cuda()` is no move, and reading the project cannot show that.
LIBRARY = (
    "class Job:\n    def cuda(self):\n        return 'sent'\n\n\ndef make():\n    return Job()\n"
)


def test_only_what_the_command_loads_is_edited(folder):
    code = """
        import importlib, shutil
        import used

        def later():
            import never_loaded

        importlib.import_module("plug" + "in").put(used.put(used.torch.ones(1)))
        shutil.copy("vendored/unrelated.py", "backup.py")
        """
    folder.write("main.py", code)
    for name in ("used", "plugin", "never_loaded", "vendored/unrelated"):
        folder.write(f"{name}.py", MOVES)
    before = folder.files()
    status, told = folder.summary("--", "python", "main.py")
    changed = {path.name for path, data in folder.files().items() if before.get(path, data) != data}
    assert (status, changed) == (0, {"used.py", "plugin.py"})
    assert {edit["path"] for edit in told["fixed"]} == changed
    assert (
        subprocess.run(["python", "main.py"], cwd=folder.path, env=folder.environment).returncode
        == 0
    )


def test_diff_prints_the_patch_and_writes_nothing(folder):
    folder.write("main.py", "print(list(xrange(2)))\nopen('output', 'w')\n")
    before = folder.files()
    outcome = folder.port("--diff", "--", "python", "main.py")
    assert (outcome.status, folder.files()) == (0, before) and "it runs" in outcome.stderr
    subprocess.run(["git", "apply"], input=outcome.stdout.encode(), cwd=folder.path, check=True)
    assert folder.read("main.py").startswith("print(list(range(2)))")
    assert folder.undo().status == 1


@pytest.mark.parametrize("has_a_later_edit", [False, True])
def test_a_fix_on_the_failing_line_is_reverted(folder, has_a_later_edit):
    folder.write("../site-packages/jobs.py", LIBRARY)
    folder.environment["PYTHONPATH"] = str(folder.path.parent / "site-packages")
    first = "print(eval('torch.ones(2).sum()')[0])\n" * has_a_later_edit
    folder.write(
        "main.py",
        f"import torch\n{first}job = eval(\"__import__('jobs').make()\")\nprint(job.cuda())\n",
    )
    status, told = folder.summary("--", "python", "main.py")
    assert (status, told["fixed"]) == (0, []), told
    assert told["taken_back"][-1]["edits"][0]["code"] == "DP101"
    assert folder.read("main.py").endswith("print(job.cuda())  # devport: ignore[DP101]\n")


def test_the_summary_says_what_was_compared(folder):
    code = """
        import torch
        model = torch.nn.Linear(2, 1).cuda()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        while True:
            model(torch.randn(2).cuda()).sum().backward()
            optimizer.step()
        """
    folder.write("main.py", code)
    outcome = folder.port("--steps", "3", "--", "python", "main.py", compares=True)
    _, headline, comparison, *_, last = outcome.stdout.splitlines()
    assert headline.startswith("devport port: it runs.") and last == "python main.py"
    assert comparison == "The same weights as the original on a simulated GPU, over 3 steps."


def test_a_buffer_that_is_made_writable_keeps_its_gradient(folder):
    code = """
        import torch
        class Counter(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("used", torch.nn.Parameter(torch.ones(3)))
            def forward(self, x):
                self.used[-1:] = x
                return (self.used * 2).sum()
        """
    folder.write("net.py", code)
    use = "import torch, net\nm = net.Counter().cuda()\ntotal = m(torch.zeros(1).cuda())\n"
    folder.write("main.py", f"{use}print(torch.autograd.grad(total, m.used)[0].tolist())")
    outcome = folder.port("--", "python", "main.py")
    assert outcome.status == 0 and "[2.0, 2.0, 2.0]" in outcome.stdout


@pytest.mark.parametrize(("between", "copies"), [("", 1), ("self.used = self.used", 2)])
def test_a_buffer_is_copied_once_for_writes_in_a_row(folder, between, copies):
    code = f"""
        import torch
        class Counter(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("used", torch.nn.Parameter(torch.ones(3)))
            def forward(self, x):
                self.used[:-1] = self.used[1:].clone()
                {between}
                self.used[-1:] = x
                return self.used.tolist()
        print(Counter().cuda()(torch.zeros(1).cuda()))
        """
    folder.write("main.py", code)
    outcome = folder.port("--", "python", "main.py")
    assert outcome.status == 0 and "[1.0, 1.0, 0.0]" in outcome.stdout
    assert folder.read("main.py").count("self.used = self.used.clone()") == copies


@pytest.mark.parametrize(("call", "scale"), [("def fail():", 2), ("", 3)])
def test_other_checks_of_a_version_stay_unless_the_import_fails(folder, call, scale):
    old, indent = "float(torchvision.__version__[:3]) < 0.7", "    " * bool(call)
    failing = f"{call}\n{indent}if {old}:\n{indent}    from torchvision import gone\n"
    folder.write("../site-packages/torchvision.py", "__version__ = '0.28.0'")
    folder.environment["PYTHONPATH"] = str(folder.path.parent / "site-packages")
    ending = f"{'fail()' * bool(call)}\nprint('scale', scale)"
    folder.write("main.py", f"import torchvision\nscale = 2 if {old} else 3\n{failing}{ending}")
    outcome = folder.port("--no-install", "--", "python", "main.py")
    assert outcome.status == 0 and f"scale {scale}" in outcome.stdout


def test_a_lost_copy_that_only_the_values_show_is_restored(folder):
    code = """
        import torch
        live = torch.zeros(2).cuda()
        saved = live.cpu()
        eval("live.add_(1)")
        print((saved * 2).sum().item())
        """
    folder.write("main.py", code)
    status, told = folder.summary("--", "python", "main.py", compares=True)
    assert (status, told["comparison"]["same"]) == (0, True), told
    assert told["mended"][0]["edits"][0]["code"] == "DP105"
    run = subprocess.run(
        ["python", "main.py"], cwd=folder.path, env=folder.environment, capture_output=True
    )
    assert run.stdout.strip() == b"0.0"


def test_a_difference_that_no_edit_removes_is_a_failure(folder):
    code = "import torch\nprint(torch.ones(2) * (3 if torch.cuda.is_available() else 2))\n"
    folder.write("main.py", code)
    status, told = folder.summary("--", "python", "main.py", compares=True)
    assert (status, told["obstacle"]["kind"], told["obstacle"]["place"]) == (
        1,
        "difference",
        "main.py:2",
    )
