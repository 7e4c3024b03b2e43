"""A move keeps its copy where the program relies on it, and only there.

The programs of an archive are ported together and run in one process on each machine.
"""

import re
from functools import cache
from pathlib import Path

import pytest

import archives
import devport
from conftest import Folder
from machines import on_cpu, on_gpu

IMPORTS = """\
import argparse, collections, copy, dataclasses, io
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
"""
RUNNER = """\
import runpy, torch
for script in {}:
    print("===", script)
    torch.manual_seed(0)
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:
        print("FAILED", repr(error))
"""


def programs(kind):
    found = {}
    for name, _, files in archives.read(f"copies/{kind}.txt"):
        script = name.replace("-", "_") + ".py"
        found[script] = {script: IMPORTS + files.pop("main.py"), **files}
    return found


def outputs(run):
    assert not run.error
    return dict(re.findall(r"(?s)=== (\S+)\n(.*?)(?====|\Z)", run.output))


class Ported:
    def __init__(self, kind, path):
        self.programs, self.folder = programs(kind), Folder(path)
        for files in self.programs.values():
            for name, text in files.items():
                self.folder.write(name, text)
        self.folder.write("main.py", RUNNER.format(list(self.programs)))
        self.original = outputs(on_gpu(path))
        self.report = devport.fix(path)
        assert not self.report.problems
        self.on_gpu, self.on_cpu = outputs(on_gpu(path)), outputs(on_cpu(path))

    def text(self, script):
        return "".join(map(self.folder.read, self.programs[script]))

    def findings(self, script):
        return [found for found in self.report.findings if Path(found.path).name == script]


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    return cache(lambda kind: Ported(kind, tmp_path_factory.mktemp(kind)))


@pytest.mark.parametrize(
    ("kind", "script"), [(kind, s) for kind in ("needed", "needless") for s in programs(kind)]
)
def test_the_values_stay_and_just_the_marked_moves_copy(ported, kind, script):
    port = ported(kind)
    text = port.text(script)
    assert "FAILED" not in port.original[script]
    assert port.on_gpu[script] == port.original[script]
    assert text.count("copy=") == text.count("# copy"), text
    assert port.on_cpu[script] == port.original[script], text
    assert port.findings(script) == []


@pytest.mark.parametrize("script", programs("reported"))
def test_a_copy_that_may_do_harm_is_reported(ported, script):
    port = ported("reported")
    assert "FAILED" not in port.original[script]
    assert port.on_gpu[script] == port.original[script]
    assert "copy=" not in port.text(script)
    (finding,) = port.findings(script)
    assert finding.code == "DP105"
    assert "# hazard" in port.text(script).splitlines()[finding.line - 1]
