"""A file as users really save it gives the same port, and keeps every other byte."""

import subprocess

import pytest

import devport
from machines import on_cpu

ORIGINAL = """\
import torch

def run(x):  # réglé
    if x is not None:
        torch.cuda.synchronize(
            0)
        try:
            return "é", x.cuda(),  x . cuda ( 1 )
        except ValueError :
            pass
"""
PORTED = '''\
import torch


def get_device(gpu=None):
    """The given GPU, or else the current one; the CPU if there is none."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda" if gpu is None else gpu)


def run(x):  # réglé
    if x is not None:
        if torch.cuda.is_available():
            torch.cuda.synchronize(
                0)
        try:
            return "é", x.to(get_device()),  x . to ( get_device(1) )
        except ValueError :
            pass
'''
QUOTED_NAME = pytest.param('a b/"é".py', marks=pytest.mark.needs_unix("quotes in file names"))
LAYOUTS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two-spaces": lambda text: text.replace("    ", "  ").encode(),
    "coding-line": lambda text: f"#!/bin/python\n# coding: latin-1\n{text}".encode("latin-1"),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "form-feed": lambda text: f"\f\n{text}".encode(),
    "large": lambda text: (text + "def other():\n" + "    x = 1\n" * 3000).encode(),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_fix_keeps_the_layout(project, layout):
    file = project.write("main.py", layout(ORIGINAL))
    assert project.devport("fix").exit_code == 0
    assert file.read_bytes() == layout(PORTED)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("name", ["main.py", "a b/é.py", QUOTED_NAME])
def test_git_applies_the_patch(project, layout, name):
    file = project.write(name, layout(ORIGINAL))
    result = project.devport("fix", "--diff")
    assert (result.exit_code, file.read_bytes()) == (1, layout(ORIGINAL))
    subprocess.run(["git", "apply"], input=result.stdout_bytes, check=True)
    assert file.read_bytes() == layout(PORTED)


def test_columns_count_characters(project):
    project.write("main.py", "x = 'éé'; y = x.cuda()\n")
    (finding,) = devport.lint("main.py").findings
    assert (finding.column, finding.end_column) == (15, 23)


def test_mixed_line_endings_stay(project):
    file = project.write("main.py", b"import torch\r\nx = f(\n  1).cuda(\n  0)\r\ny = 1\n")
    project.devport("fix")
    assert file.read_bytes().endswith(b"\r\nx = f(\n  1).to(\n  get_device(0))\r\ny = 1\n")


def test_a_licence_stays_above_a_new_import(project):
    project.write("requirements.txt", "torch\n")
    project.write("main.py", "# Copyright\n# MIT\ndef put(x):\n    return x.cuda()\n")
    project.devport("fix")
    assert project.read("main.py").startswith("# Copyright\n# MIT\nimport torch\n")


def test_a_new_string_in_an_f_string_takes_the_other_quote(project):
    project.write("main.py", 'import torch\nprint(f"{torch.cuda.get_device_name(0)}")\n')
    project.devport("fix")
    assert "is_available() else 'cpu')}" in project.read("main.py")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"x.cuda(\n", "does not parse"),
        (b"print 'a', x.cuda()\n", "is Python 2"),
        (b"try: x.cuda()\nexcept IOError, e: pass\n", "is Python 2"),
        ("x.cuda()\n".encode("utf-16"), "UTF-16"),
        ("x.cuda()  # é\n".encode("latin-1"), "cannot be decoded"),
        (b"# coding: nonsense\nx.cuda()\n", "cannot be decoded"),
        (b"x.cuda()\ndef f():\n" + b"    x = 1\n" * 3000 + b"    x = = 1\n", "does not parse"),
    ],
    ids=["syntax", "print", "except", "utf-16", "latin-1", "coding", "unread-body"],
)
@pytest.mark.parametrize("command", ["lint", "fix"])
def test_a_bad_file_gets_one_message_and_the_others_are_done(project, command, content, cause):
    bad = project.write("bad.py", content)
    project.write("good.py", "x.cuda()\n")
    result = project.devport(command)
    assert result.exit_code == 2
    (message,) = result.stderr.splitlines()
    assert message.startswith("error: bad.py") and cause in message
    assert bad.read_bytes() == content
    assert "good.py" in result.stdout


def test_a_body_with_odd_indentation_is_read(project):
    odd = "def odd():\n    total = [\n1, 2]\n" + "    x = 1\n" * 20 + "    return y.cuda()\n"
    hidden = 'def doc():\n    # """\n' + "    x = 1\n" * 20 + "    return y.cuda()\n"
    project.write("main.py", odd + hidden + "def other():\n" + "    x = 1\n" * 3000 + '"""end"""\n')
    assert project.places() == ["main.py:24 DP101", "main.py:47 DP101"]


def test_a_plugin_whose_functions_are_collected_gains_none(project):
    project.write("plugins/__init__.py", "")
    project.write("plugins/a.py", "import torch\n\n\ndef twice(x):\n    return x.cuda(0) * 2\n")
    loader = """
        import importlib, inspect, pkgutil, torch, plugins

        for found in pkgutil.iter_modules(plugins.__path__):
            plugin = importlib.import_module("plugins." + found.name)
            for name, function in inspect.getmembers(plugin, inspect.isfunction):
                print(name, function(torch.ones(())).item())
        """
    project.write("main.py", loader)
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path).output == "twice 2.0\n"
