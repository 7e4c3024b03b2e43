import json
import os
import re
import subprocess
import sys

import pytest

import devport

MOVE = "import torch\nx = torch.ones(1).cuda()\n"
GATE = "import torch\nassert torch.cuda.is_available()\n"
NASTY_NAME = "[red]a,b::%0A\x1b[31m\n'.py"
NASTY_LINE = 'x.cuda()  # [/bold] <b>"%25" ::error \x1b[2J\x07\u202e'


@pytest.mark.parametrize(
    ("code", "lint", "diff", "fix"),
    [("x = 1\n", 0, 0, 0), (MOVE, 1, 1, 0), (GATE, 1, 0, 1), ("x.cuda(\n", 2, 2, 2)],
)
def test_exit_codes(project, code, lint, diff, fix):
    project.write("a.py", code)
    commands = [["lint"], ["fix", "--diff"], ["fix"]]
    assert [project.devport(*each).exit_code for each in commands] == [lint, diff, fix]


@pytest.mark.parametrize(
    "arguments",
    [["lint", "missing.py"], ["lint", "--select", "X"], ["rule", "DP000"], ["lint", "-", "."]],
)
def test_wrong_usage(project, arguments):
    result = project.devport(*arguments)
    assert result.exit_code == 2
    assert "Error:" in result.stderr


def test_full_output_shows_the_source_and_the_cure(project):
    project.write("a.py", MOVE)
    assert project.devport("lint").stdout.splitlines()[:3] == [
        "a.py:2:19: DP101 [*] `.cuda()` raises without a GPU; use `.to(device)`",
        " 2 | x = torch.ones(1).cuda()",
        "   |                   ^^^^^^",
    ]


def test_the_verdict_names_what_was_ported_what_is_left_and_faults_of_age(project):
    aged = "import numpy as np\nx.sum().data[0], np.float, np.float32  # torch._six\n"
    project.write("a.py", MOVE + aged + "np.int\n" * 20)
    project.write("b.py", GATE)
    output = project.devport("fix").stdout
    assert "ported a.py (DP101 x1)" in output
    assert "DP701 gate (1): Run `devport fix --unsafe-fixes`" in output
    assert "22 version problems left" in output and "`devport fix --upgrade`" in output
    assert "AGE201 scalar-index (1)" in output and "No hazard is left" not in output
    assert len(re.search(r"AGE101 removed-name \(21\): a.py:(.*)", output)[1].split(",")) == 21


def test_the_verdict_names_what_stays_behind_a_switch(project):
    project.write(
        "a.py",
        """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--cuda", action="store_true")
        parser.add_argument("--use-apex", action="store_true")
        args = parser.parse_args()
        if args.cuda:
            x, y = x.cuda(), y.cuda()
        if args.use_apex:
            import apex
        """,
    )
    output = project.devport("fix").stdout
    assert "2 moves stay behind `--cuda`: a.py:7" in output
    assert "`--use-apex` imports apex: a.py:9" in output


def test_statistics(project):
    project.write("a.py", MOVE + "x.cuda()\ntorch.load(p)\n")
    lines = project.devport("lint", "--statistics").stdout.splitlines()
    assert lines[:2] == ["    2  DP101  cuda-move", "    1  DP501  gpu-checkpoint"]


def test_rule_lists_and_explains(project):
    assert len(project.devport("rule").stdout.splitlines()) == len(devport.rules())
    assert project.devport("rule", "dp101").stdout == project.devport("rule", "cuda-move").stdout
    assert "+model = Net().to(device)" in project.devport("rule", "DP101").stdout


def test_standard_input_takes_the_place_of_a_file(project):
    project.write("env.py", "import torch\nFAST = torch.cuda.is_available()\n")
    on_disk = project.write("a.py", "pass\n")
    code = "from env import FAST\r\nif FAST: x.cuda()\r\ny.cuda()\r\n"
    lint = project.devport("lint", "--stdin-filename", "a.py", input=code)
    assert lint.stdout.startswith("a.py:3:1: DP101")
    fix = project.devport("fix", "-", "--stdin-filename", "a.py", input=code)
    assert fix.stdout_bytes.endswith(b"if FAST: x.cuda()\r\ny.to(device)\r\n")
    assert on_disk.read_text() == "pass\n"
    assert project.devport("fix", "-", input="x.cuda(\n").stdout == "x.cuda(\n"


@pytest.fixture
def nasty(project):
    project.write("requirements.txt", "torch")
    project.write(NASTY_NAME, NASTY_LINE.encode())
    return lambda form: project.devport("lint", "--output-format", form).stdout


@pytest.mark.parametrize("form", ["full", "concise", "json", "sarif", "github"])
def test_no_format_lets_control_characters_through(nasty, form):
    assert all(line.isprintable() for line in nasty(form).split("\n"))


def test_text_keeps_markup_as_text(nasty):
    heading, source, *_ = nasty("full").splitlines()
    assert heading.startswith(r"[red]a,b::%0A\x1b[31m\n'.py:1:1: DP101")
    assert source.endswith(r'# [/bold] <b>"%25" ::error \x1b[2J\x07\u202e')


def test_json_holds_the_text_as_it_is(nasty):
    (finding,) = json.loads(nasty("json"))["findings"]
    assert finding == {
        "path": NASTY_NAME,
        "line": 1,
        "column": 1,
        "end_line": 1,
        "end_column": 9,
        "code": "DP101",
        "message": "`.cuda()` raises without a GPU; use `.to(device)`",
        "source_line": NASTY_LINE,
        "fix": "safe",
        "cell": None,
    }


def test_sarif_quotes_the_path(nasty):
    (run,) = json.loads(nasty("sarif"))["runs"]
    (result,) = run["results"]
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "%5Bred%5Da%2Cb%3A%3A%250A%1B%5B31m%0A%27.py"
    assert result["ruleId"] in [rule["id"] for rule in run["tool"]["driver"]["rules"]]


def test_github_escapes_its_separators(nasty):
    (line,) = nasty("github").splitlines()
    assert line.startswith(
        r"::error title=devport DP101,file=[red]a%2Cb%3A%3A%250A\x1b[31m%0A'.py,"
    )


def on_a_terminal(code, **environment):
    import pty

    reader, writer = pty.openpty()
    variables = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | environment
    subprocess.run([sys.executable, "-c", code], stdout=writer, stderr=writer, env=variables)
    os.close(writer)
    with open(reader, "rb", buffering=0) as terminal:
        return terminal.read(1 << 16).decode()


def test_colour_is_for_terminals_that_want_it(project):
    project.write("a.py", MOVE)
    lint = "from devport.cli.main import main; main(['lint'])"
    assert "\x1b[" in on_a_terminal(lint)
    assert "\x1b[" not in on_a_terminal(lint, NO_COLOR="1") + project.devport("lint").stdout


def test_progress_is_shown_on_a_terminal_only(project):
    project.write("a.py", MOVE)
    lint = (
        "from devport.reports import progress; progress.PATIENCE_SECONDS = 0\n"
        "from devport.cli.main import main; main(['lint'])"
    )
    assert "Checking" in on_a_terminal(lint, TERM="xterm")
    assert subprocess.run([sys.executable, "-c", lint], capture_output=True).stderr == b""


def test_lint_imports_no_heavy_package(project):
    project.write("a.py", MOVE)
    command = [sys.executable, "-X", "importtime", "-m", "devport", "lint"]
    imported = subprocess.run(command, capture_output=True, text=True).stderr.split()
    assert "click" in imported
    assert not {"libcst", "rich", "torch", "psutil"} & set(imported)


def test_shell_completion_offers_rule_codes(project):
    variables = {
        "_DEVPORT_COMPLETE": "bash_complete",
        "COMP_WORDS": "devport rule DP5",
        "COMP_CWORD": "2",
    }
    assert (
        project.devport(env=variables, prog_name="devport").stdout == "plain,DP501\nplain,DP502\n"
    )


def test_the_verdict_names_the_option_behind_which_a_package_is_used(project):
    project.write("kernels.py", "import triton\n")
    project.write(
        "a.py",
        """
        import argparse
        import cupy

        parser = argparse.ArgumentParser()
        parser.add_argument("--fast", action="store_true")
        parser.add_argument("--kernel", default="plain")
        given = parser.parse_args()
        if given.fast:
            cupy.zeros(1)
        if given.kernel == "triton":
            import kernels
        """,
    )
    result = project.devport("fix")
    assert result.exit_code == 0
    assert "`--fast` uses cupy.zeros: a.py:13" in result.stdout
    assert "`--kernel` imports triton: kernels.py:1" in result.stdout
