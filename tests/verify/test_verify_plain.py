import subprocess
import sys

import pytest


def test_names_the_line_and_the_rule_of_each_failing_request(folder):
    folder.add_program("cuda_requests.py")
    outcome = folder.verify("python", "cuda_requests.py")
    assert outcome.named("cuda_requests.py") == folder.marked("cuda_requests.py")
    assert outcome.status == 1


def test_sorts_the_failures_of_a_pytest_run(folder):
    folder.add_program("failing_tests.py")
    outcome = folder.verify("python", "-m", "pytest", "-q", "--tb=no", "failing_tests.py")
    assert outcome.named("failing_tests.py") == folder.marked("failing_tests.py")
    assert outcome.status == 1


def test_a_port_passes_and_its_output_comes_through(folder):
    folder.write("train.py", "import torch\nprint(torch.ones(2).sum().item())")
    outcome = folder.verify("--", "sh", "-c", "python train.py")
    assert (outcome.status, outcome.stdout) == (0, "2.0\n")
    assert outcome.stderr.splitlines() == [
        "devport verify: the command took 0 optimizer steps",
        "devport verify: no device fault without a GPU",
    ]


@pytest.mark.parametrize(
    ("program", "rule"),
    [
        ('raise RuntimeError("torch.cuda.FloatTensor is not enabled.")', "DP201"),
        ('raise RuntimeError("Found no NVIDIA driver on your system.")', "DP102"),
        ('raise RuntimeError("No CUDA GPUs are available")', "DP102"),
        ("x.cuda(async=True)", "DP106"),
        ('import sys; sys.exit("This needs a GPU")', "DP701"),
        ("import flash_attn", "DP702"),
        ('import subprocess; subprocess.run("./nvidia-smi")', "DP705"),
    ],
)
def test_knows_the_error(folder, program, rule):
    folder.write("train.py", program)
    outcome = folder.verify("python", "train.py")
    assert (outcome.status, outcome.named("train.py")) == (1, {1: rule})
    assert "    help: " in outcome.stderr


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("{}['cuda']", "failed at train.py:1, and not for a device fault: KeyError: 'cuda'"),
        ("raise SystemExit(7)", "exited with status 7"),
        ("import os; os.kill(os.getpid(), 9)", "was ended by signal 9"),
        ("raise ValueError('\\x1b[31m[bold]')", "ValueError: \\x1b[31m[bold]"),
    ],
)
def test_another_failure_is_called_that(folder, program, words):
    folder.write("train.py", program)
    outcome = folder.verify("python", "train.py")
    assert outcome.status == 3
    assert words in outcome.stderr.splitlines()[-1]


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("sys.exit(1)", 1), ("1 / 0", 3)])
def test_a_logged_error_counts_only_if_it_explains_the_end(folder, ending, status):
    folder.write(
        "train.py",
        f"""
        import logging, sys
        try:
            raise RuntimeError("No CUDA GPUs are available")
        except RuntimeError:
            logging.exception("no luck")
        {ending}
        """,
    )
    assert folder.verify("python", "train.py").status == status


def test_gpus_stay_hidden_when_the_program_shows_them(folder):
    folder.write(
        "train.py",
        """
        import os
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
        os.system('echo "[$CUDA_VISIBLE_DEVICES]"')
        """,
    )
    assert folder.verify("python", "train.py").stdout == "1\n[]\n"


def test_an_existing_sitecustomize_still_runs(folder):
    folder.write("site/sitecustomize.py", "ANSWER = 42")
    folder.environment["PYTHONPATH"] = str(folder.path / "site")
    program = "import sys; print(sys.modules['sitecustomize'].ANSWER, 'devport' in sys.modules)"
    assert folder.verify("python", "-c", program).stdout == "42 False\n"


def test_a_missing_torch_is_named_with_its_interpreter(folder):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", folder.path / "bare"], check=True
    )
    outcome = folder.verify("bare/bin/python", "-c", "import torch")
    assert outcome.status == 3
    assert f"torch is not installed for {folder.path}/bare/bin/python" in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["no-such-command"], "cannot run 'no-such-command'"),
        ([], "Missing argument"),
        (["--steps", "1", "python"], "add --against"),
        (["--gpu", "--keep-going", "python"], "does not go with --gpu"),
        (["--gpu", "python", "-E", "-c", ""], "loaded the probe"),
    ],
)
def test_wrong_usage(folder, arguments, words):
    outcome = folder.verify(*arguments)
    assert outcome.status == 2
    assert words in outcome.stderr
