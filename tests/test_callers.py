"""Whether a function is entered without a GPU, however its callers get hold of it."""

import json

import pytest

LIBRARY = "import torch\ndef up(x):\n    return x.cuda()\n"
GUARDED = "import torch\nfrom lib import up\nif torch.cuda.is_available():\n    up(1)\n"
FLAGGED = "import torch\ndef up(x, use_cuda=False):\n    return x.cuda() if use_cuda else x\n"
FOUND = ["lib.py:3 DP101"]


def notebook(*sources):
    cells = [{"cell_type": "code", "source": [text], "metadata": {}} for text in sources]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 2})


def findings(project, files):
    for name, text in files.items():
        project.write(name, text.encode())
    return project.places()


@pytest.mark.parametrize(
    "files",
    [
        {"k.py": "import lib\n", "z.py": "from k import *\nlib.up(1)\n"},
        {"k.py": "import lib as L\n", "z.py": "from k import L\nL.up(1)\n"},
        {"k.py": "from lib import up as go\n", "z.py": "from k import go\ngo(1)\n"},
        {"z.py": "import importlib\nimportlib.import_module('lib').up(1)\n"},
        {"z.py": "import lib\ngetattr(lib, 'up')(1)\n"},
        {"z.py": "import runpy\nrunpy.run_path('lib.py')['up'](1)\n"},
        {"z.py": "exec(open('lib.py').read())\nup(1)\n"},
        {"z.ipynb": notebook("%run lib.py\nup(1)\n")},
        {"z.ipynb": notebook("from lib import up", "print up(1)")},
        {"z.py": "\ufeffimport lib\nprint lib.up(1)\n"},
        {"z.py": "from lib import \\\r\n  up\r\nprint up(1)\r\n"},
        {"z.py": "import sys; import lib\nprint lib.up(1)\n"},
        {"z.py": "try: import lib\nexcept ImportError, e: raise\nlib.up(1)\n"},
        {"z.py": "import lib\nprint '#', lib.up(1)\n"},
    ],
    ids=lambda files: list(files.values())[-1][:60],
)
def test_an_unguarded_caller_beside_a_guarded_one(project, files):
    assert findings(project, {"lib.py": LIBRARY, "guarded.py": GUARDED}) == []
    assert findings(project, files) == FOUND


def test_a_guard_by_any_name(project):
    check = "import torch\nok = torch.cuda.is_available()\n"
    caller = "from check import ok\nfrom lib import up\nif ok:\n    up(1)\n"
    assert findings(project, {"lib.py": LIBRARY, "check.py": check, "z.py": caller}) == []


@pytest.mark.parametrize("others", [1, 30])
def test_one_caller_of_many_turns_a_flag_on(project, others):
    callers = {f"c{number}.py": "from lib import up\nup(1)\n" for number in range(others)}
    assert findings(project, {"lib.py": FLAGGED, **callers}) == []
    assert findings(project, {"z.py": "from lib import up\nup(1, use_cuda=True)\n"}) == FOUND


@pytest.mark.parametrize("code", ['"""No cuda here."""\nprint "a"\n', "print x.cuda()\n"])
def test_a_neighbour_that_does_not_parse_defines_only_what_it_seems_to(project, code):
    findings(project, {"__init__.py": "", "lib.py": LIBRARY, "old.py": code})
    project.devport("fix")
    assert "x.to(" in project.read("lib.py") and "def to_gpu" not in project.read("lib.py")


def test_only_a_real_test_for_a_package_guards_its_import(project):
    tested = "import importlib.util\nfound = importlib.util.find_spec('apex')\n"
    files = {
        "a.py": f"{tested}if found:\n    import apex\n    apex.run()\n",
        "b.py": "def f(spec):\n    if spec:\n        import apex\n        apex.run()\n",
    }
    assert findings(project, files) == ["b.py:3 DP702", "b.py:4 DP707"]
