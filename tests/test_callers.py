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


@pytest.mark.parametrize(
    "caller",
    [
        "from lib import up\nup(1, True)\n",
        "import lib\nlib.Net(True).forward(1)\n",
        "import lib\nlib.Net().move(1, True)\n",
        "import lib\nlib.use_cuda = True\nlib.down(1)\n",
    ],
)
def test_a_flag_that_another_file_turns_on(project, caller):
    library = FLAGGED + (
        "use_cuda = False\n"
        "def down(x):\n    return x.cuda() if use_cuda else x\n"
        "class Net:\n"
        "    def __init__(self, use_cuda=False):\n        self.on = use_cuda\n"
        "    def forward(self, x):\n        return x.cuda() if self.on else x\n"
        "    def move(self, x, use_cuda=False):\n        return x.cuda() if use_cuda else x\n"
    )
    assert findings(project, {"lib.py": library}) == []
    assert [place[-5:] for place in findings(project, {"z.py": caller})] == ["DP101"]


@pytest.mark.parametrize(
    "files",
    [
        {"b.py": "FIRST = 'cuda'\nSECOND = FIRST\nWHERE = SECOND\n"},
        {"a.py": "FIRST = 'cuda'\n", "b.py": "from a import FIRST\nWHERE = FIRST\n"},
        {"a.py": "FIRST = 'cuda'\n", "b.py": "import a\nWHERE = a.FIRST\n"},
        {"a.py": "WHERE = 'cuda'\n", "b.py": "from a import WHERE\n"},
    ],
)
def test_a_device_under_other_names(project, files):
    user = "import torch\nfrom b import WHERE\ntorch.ones(1).to(WHERE)\n"
    assert findings(project, {**files, "z.py": user}) == [f"{min(files)}:1 DP102"]


def test_a_device_that_an_importer_sets(project):
    library = "import torch\ndevice = 'cpu'\ndef up():\n    return torch.ones(1).to(device)\n"
    user = "import lib\nlib.device = 'cuda'\nlib.up()\n"
    assert findings(project, {"lib.py": library, "z.py": user}) == ["z.py:2 DP102"]


@pytest.mark.parametrize("test", ["OK", "ok", "check.ok", "asks()"])
def test_a_flag_that_an_imported_guard_sets(project, test):
    check = "from torch.cuda import is_available\nOK = ok = is_available()\n"
    check += "def asks():\n    return is_available()\n"
    user = (
        "import torch, check\nfrom check import OK, ok, asks\n"
        f"go = False\nif {test}:\n    go = True\nif go:\n    torch.ones(1).cuda()\n"
    )
    assert findings(project, {"check.py": check, "z.py": user}) == []


@pytest.mark.parametrize(
    ("use", "is_found"),
    [
        ("def major():\n{body}attempt(major)\n", False),
        ("def major():\n{body}attempt(function=major)\n", False),
        ("@forgiving\ndef major():\n{body}major()\n", False),
        ("def major():\n{body}attempt(major)\nmajor()\n", True),
        ("def major():\n{body}keep(major)\n", True),
        ("def major():\n{body}retry(major)\n", True),
        ("def major():\n{body}attempt(*[], major)\n", True),
        ("@forgiving\n@keep\ndef major():\n{body}", True),
        ("def make():\n  def major():\n{body}  return major\nattempt(make)()\n", True),
        ("class Tool:\n  def __call__(self):\n{body}attempt(Tool)()\n", True),
    ],
)
def test_a_function_that_is_handed_to_one_that_catches_its_error(project, use, is_found):
    helpers = (
        "import functools, torch\n"
        "def attempt(function):\n"
        "    try:\n        return function()\n    except Exception:\n        return 'none'\n"
        "def retry(function):\n    for _ in range(2):\n"
        "        try:\n            return function()\n"
        "        except Exception as error:\n            last = error\n    raise last\n"
        "def keep(function):\n    return attempt(function), function\n"
        "def forgiving(function):\n    @functools.wraps(function)\n    def wrapper():\n"
        "        try:\n            return function()\n"
        "        except Exception:\n            return 'none'\n"
        "    return wrapper\n"
    )
    body = "    return torch.version.cuda.split('.')[0]\n"
    assert bool(findings(project, {"main.py": helpers + use.format(body=body)})) is is_found


@pytest.mark.parametrize("holder", ["parser.parse_args()", "chosen"])
def test_an_option_and_its_holder_under_any_names(project, holder):
    main = (
        "import argparse, lib\nparser = argparse.ArgumentParser()\n"
        f"parser.add_argument('--on', default='cuda')\nchosen = parser.parse_args()\n"
        f"lib.run({holder})\n"
    )
    library = "import torch\ndef run(given):\n    torch.ones(1, device=given.on)\n"
    assert findings(project, {"main.py": main, "lib.py": library}) == ["main.py:3 DP102"]
