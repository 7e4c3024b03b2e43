"""Workers behave alike whether they are forked, as on Linux, or spawned, as elsewhere."""

import concurrent.futures
import multiprocessing
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

import archives
import devport
import jobs
from devport.engine import rounds, workers

OLD = "import torch\nx.cuda()\n"
MORE_THAN_A_PIPE_HOLDS = b"#" * 200_000 + b"\n"
SET_UP = """
import sys
from devport.engine import rounds, workers
rounds.PARALLEL_BYTES, workers.cores, workers.START_METHOD = 0, lambda: 2, {!r}
"""
UNGUARDED = """
import devport
print("started", flush=True)
report = devport.fix("code", write=False)
print(len(report.changes), report.problems, sys.modules["__main__"].__dict__ is globals())
"""
SLOW_COMMAND = f"""
sys.path.append({str(Path(__file__).parent)!r})
import functools, jobs, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
spread = workers.in_parallel
workers.in_parallel = lambda job, indices: spread(functools.partial(jobs.slowly, job), indices)
from devport.__main__ import main
main()
"""


@pytest.fixture(params=sorted({"spawn", workers.START_METHOD}))
def method(request, monkeypatch):
    monkeypatch.setattr(workers, "START_METHOD", request.param)
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(rounds, "PARALLEL_BYTES", 0)
    return request.param


@pytest.fixture
def busy(project, method):
    """A command of which both workers are at work, and they."""
    for number in range(200):
        project.write(f"m{number}.py", OLD)
    command = [sys.executable, "-c", SET_UP.format(method) + SLOW_COMMAND, "lint"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, start_new_session=True) as process:
        pids = set()
        while len(pids) < 2:
            pids.add(int(process.stdout.readline()))
        yield process, list(map(psutil.Process, pids))
        process.kill()


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    return done.stdout, done.stderr


def test_they_find_and_fix_what_one_process_does(project, method, monkeypatch):
    programs = [each for each in archives.read("programs/port.txt") if len(each.files) > 1]
    for name, _, files in programs[:20]:
        for path, content in [*files.items(), ("setup.cfg", "")]:
            project.write(f"{name}/{path}", content)
    folders = sorted(project.path.iterdir())

    def outcome(cache):
        return devport.lint(folders, cache=cache), devport.fix(folders, write=False, cache=cache)

    spread = outcome(cache=True)
    monkeypatch.setattr(workers, "cores", lambda: 1)
    assert spread[1].changes and spread == outcome(cache=False) == outcome(cache=True)


@pytest.mark.parametrize("start", [["script.py"], ["-m", "script"]], ids=" ".join)
def test_a_script_with_no_main_guard_runs_once(project, method, start):
    for name in "ab":
        project.write(f"code/{name}/main.py", OLD.encode() + MORE_THAN_A_PIPE_HOLDS)
    project.write("script.py", SET_UP.format(method) + UNGUARDED)
    assert run_python(*start) == ("started\n2 [] True\n", "")


def test_a_module_named_like_pythons_own_is_not_run(project, method, tmp_path):
    for name in ("socket.py", "signal.py"):
        project.write(name, "open('sprung', 'w')\n" + OLD)
    script = tmp_path / "script.py"
    script.write_text(SET_UP.format(method) + "from devport.__main__ import main\nmain()")
    assert "Found 2 hazards" in run_python(script, "lint")[0]
    assert "sprung" not in project.files()


def test_a_worker_that_dies_costs_one_file(project, method, monkeypatch):
    spread = workers.in_parallel
    monkeypatch.setattr(
        workers, "in_parallel", lambda job, each: spread(partial(jobs.dying_at, 2, job), each)
    )
    for name in "abcde":
        project.write(f"{name}.py", OLD)
    report = devport.lint(".")
    assert [(e.path.name, e.message) for e in report.problems] == [("c.py", rounds.WORKER_DIED)]
    assert [each.path.stem for each in report.findings] == list("abde")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="its workers ignore PYTHONHOME")
def test_workers_that_cannot_start_hang_nothing(project, monkeypatch):
    monkeypatch.setattr(workers, "START_METHOD", "spawn")
    assert dict(workers.in_parallel(abs, [-1])) == {-1: 1}  # the tracker of locks has to start
    monkeypatch.setenv("PYTHONHOME", str(project.path))
    big_job = MORE_THAN_A_PIPE_HOLDS.count
    assert dict(workers.in_parallel(big_job, [0, 1])) == {0: None, 1: None}


def test_no_pool_is_larger_than_windows_allows(monkeypatch):
    sizes, pool = [], concurrent.futures.ProcessPoolExecutor
    monkeypatch.setattr(
        concurrent.futures, "ProcessPoolExecutor", lambda n, *a: sizes.append(n) or pool(1, *a)
    )
    monkeypatch.setattr(workers, "cores", lambda: 128)
    assert (dict(workers.in_parallel(abs, [-1])), sizes) == ({-1: 1}, [61])


def test_a_worker_of_the_callers_own_pool_starts_none(project, method, monkeypatch):
    project.write("a.py", OLD)
    project.write("b.py", OLD)
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert len(devport.lint(".").findings) == 2


def test_they_end_with_a_parent_that_is_killed(busy):
    process, children = busy
    children[0].parent().kill()
    process.communicate(timeout=60)  # until the last that holds its pipes has ended
    alive = psutil.wait_procs(children, timeout=3)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


@pytest.mark.needs_unix("process groups")
def test_two_ctrl_cs_end_them(busy):
    process, children = busy
    os.killpg(process.pid, signal.SIGINT)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[1].strip() == "Aborted!"
    assert not any(each.is_running() for each in children)
