"""Many small programs, ported together and run in one process on each machine."""

import re
from pathlib import Path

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


class Batch:
    """`programs` gives the files of each script. The outputs are by script too."""

    def __init__(self, programs, path, **options):
        self.programs, self.folder = programs, Folder(path)
        for files in programs.values():
            for name, text in files.items():
                self.folder.write(name, text)
        self.original = self._outputs(on_gpu)
        self.report = devport.fix(path, cache=False, **options)
        assert not self.report.problems
        self.on_gpu, self.on_cpu = self._outputs(on_gpu), self._outputs(on_cpu)

    def _outputs(self, machine):
        # It is there only for the run, or devport would take all the scripts for one program.
        runner = self.folder.write("main.py", RUNNER.format(list(self.programs)))
        run = machine(self.folder.path)
        runner.unlink()
        assert not run.error
        return dict(re.findall(r"(?s)=== (\S+)\n(.*?)(?====|\Z)", run.output))

    def text(self, script):
        return "".join(map(self.folder.read, self.programs[script]))

    def findings(self, script):
        files = {self.folder.path / name for name in self.programs[script]}
        return [found for found in self.report.findings if Path(found.path) in files]
