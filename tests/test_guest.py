"""devport leaves its process as it found it, and stops cleanly when it is told to."""

import gc
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import devport
from devport.index.project import Project
from devport.syntax.tree import Module

OLD = "import torch\nx.cuda()\n"
HEED_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
START = "\nfrom devport.__main__ import main\nmain()"
AT_START_UP = """
import signal, sys
class Interrupt:
    def find_spec(self, name, *_):
        if name == "click":
            signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, Interrupt())
"""
WHILE_WRITING = """
import signal
from devport.files import disk
apply = disk.apply
disk.apply = lambda change: (apply(change), signal.raise_signal(signal.SIGINT))
"""


def state():
    return gc.isenabled(), gc.get_freeze_count(), sys.getrecursionlimit(), list(warnings.filters)


def started(code, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", HEED_CTRL_C + code + START, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize("collects", [True, False])
def test_threads_leave_the_interpreter_as_it_was(project, collects):
    project.write("a.py", OLD * 20)
    expected = devport.fix(".", write=False)
    try:
        (gc.enable if collects else gc.disable)()
        before = state()
        with ThreadPoolExecutor(2) as pool:
            reports = list(pool.map(lambda _: devport.fix(".", write=False), range(6)))
        assert state() == before
    finally:
        gc.enable()
    assert reports == [expected] * 6


def test_nothing_of_a_project_is_kept(project):
    project.write("a.py", OLD)
    devport.fix(".", upgrade=True)
    gc.collect()
    kept = [each for each in gc.get_objects() if type(each) in (Module, Project)]
    assert str(project.path) not in repr([vars(each) for each in kept])


def test_ctrl_c_at_start_up(project):
    process = started(AT_START_UP, "lint")
    assert (process.communicate()[1].strip(), process.returncode) == ("Aborted!", 1)


def test_ctrl_c_while_writing_names_the_files(project):
    project.write("a.py", OLD)
    project.write("b.py", OLD)
    said = "".join(started(WHILE_WRITING, "fix").communicate())
    assert "a.py" in said and "b.py" in said and "Traceback" not in said
    assert OLD.encode() not in project.files().values()
