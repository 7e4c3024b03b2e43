"""`port` says that a program runs only if it saw the program do its work."""

import subprocess
import sys
import textwrap

import pytest

from devport.verify.echo import FrameFilter

SET_UP = """
import logging, os, sys, torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def step(x):
    model(x).sum().backward()
    optimizer.step()
"""
FAILURES = {
    "logged": """
        try:
            open("no_such_data")
        except Exception:
            logging.exception("training failed")
        """,
    "logged, with a last save": """
        def main():
            open("no_such_data")
        def save():
            open("last", "w")
        try:
            main()
        except Exception:
            logging.exception("training failed")
            save()
        finally:
            save()
        print("done")
        """,
    "logged, with a clean-up": """
        import shutil
        def main():
            open("no_such_data")
        try:
            main()
        except Exception:
            logging.exception("training failed")
        shutil.rmtree("scratch", ignore_errors=True)
        """,
    "in a pool of processes": """
        import multiprocessing
        with multiprocessing.Pool(1) as pool:
            pool.apply_async(open, ["no_such_data"]).wait()
        """,
    "printed before leaving": """
        def load():
            try:
                return open("no_such_data")
            except FileNotFoundError as error:
                print(error)
                sys.exit()
        load()
        open("result", "w")
        """,
    "in a pool": """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor() as pool:
            pool.submit(lambda: open("no_such_data"))
        """,
    "every batch": """
        def load(name):
            return open(name)
        for batch in range(3):
            try:
                load("no_such_data")
            except:
                continue
        open("result", "w")
        """,
}
SUCCESSES = """
    try:
        import no_such_package
    except Exception:
        print("going without it")
    try:
        size = int("many")
    except Exception:
        logging.exception("not a number")
        size = 3
    def load(text):
        return int(text)
    for text in ("bad", "worse", "1"):
        try:
            load(text)
        except Exception as error:
            print("skipped", error)
    for name in ("a", "b"):
        try:
            os.remove(name)
        except Exception:
            pass
    if not os.environ.get("USE_GPU"):
        print("on the CPU")
    import subprocess
    subprocess.run([sys.executable, "-c", "import no_such_package"])
    open("result", "w")
    try:
        os.remove("lock")
    except:
        pass
    try:
        os.mkdir(".")
    except OSError as error:
        print(error)
    """


def write_main(folder, code, start="import logging, os, sys\n"):
    folder.write("main.py", start + textwrap.dedent(code))


@pytest.mark.parametrize("name", FAILURES)
def test_an_error_in_place_of_the_work_is_a_failure(folder, name):
    write_main(folder, FAILURES[name])
    status, told = folder.summary("--", "python", "main.py")
    assert (status, told["obstacle"]["kind"]) == (3, "missing-file")
    assert "no_such_data" in told["obstacle"]["error"]


def test_errors_beside_the_work_are_no_failure(folder):
    write_main(folder, SUCCESSES)
    status, told = folder.summary("--", "python", "main.py")
    assert status == 0, told["obstacle"]
    assert any("no_such_package" in line for line in told["caught"])


def test_steps_without_a_gradient_do_not_make_up_for_failed_batches(folder):
    code = """
        for batch in range(3):
            try:
                model(torch.ones(5)).sum().backward()
            except RuntimeError:
                pass
            optimizer.step()
        """
    write_main(folder, code, SET_UP)
    status, told = folder.summary("--", "python", "main.py")
    assert status == 3 and "shapes cannot be multiplied" in told["obstacle"]["error"]


def test_quitting_for_want_of_a_gpu_is_a_failure(folder):
    code = """
        def main():
            if not torch.cuda.is_available():
                print("No GPU")
                return
            step(torch.ones(2))
        main()
        """
    write_main(folder, code, SET_UP)
    status, told = folder.summary("--", "python", "main.py")
    assert status != 0 and "The program quit" in told["obstacle"]["advice"]


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "sys.exit(2)", "os._exit(2)", "1 / 0"])
def test_a_pipe_hides_no_failure(folder, end):
    write_main(folder, end)
    assert folder.port("--", "sh", "-c", "python main.py | cat").status == 3


@pytest.mark.parametrize(
    "line",
    [
        "python no_such_script.py",
        "python -m no_such_module",
        "no_such_launcher main.py",
        "nohup python late.py > log 2>&1 &",
        "python quits.py",
    ],
)
def test_a_script_hides_no_failure(folder, line):
    folder.write("main.py", "")
    folder.write("late.py", "import time\ntime.sleep(2)\n1 / 0\n")
    folder.write(
        "quits.py", "if len('data'):\n    print('Error: no data')\n    exit()\nopen('a')\n"
    )
    folder.write("run.sh", f"python main.py\n{line}\necho done\n")
    status, told = folder.summary("--", "bash", "run.sh")
    assert status == 3 and not any("devport_probe" in name for name in told["outputs"]["files"])


@pytest.mark.parametrize("steps", [[], ["--steps", "2"]])
def test_a_time_out_before_the_first_step_is_a_failure(folder, steps):
    folder.write("main.py", "import time\ntime.sleep(60)\n")
    status, told = folder.summary(*steps, "--timeout", "1", "--", "python", "main.py")
    assert (status, told["obstacle"]["kind"]) == (3, "too-few-steps")


def test_an_end_before_the_steps_is_a_failure(folder):
    write_main(folder, "step(torch.ones(2))", SET_UP)
    status, told = folder.summary("--steps", "2", "--", "python", "main.py")
    assert (status, told["obstacle"]["kind"], told["steps"]) == (3, "too-few-steps", 1)


def test_two_optimizers_take_one_step_and_the_stop_sets_off_no_handler(folder):
    code = """
        import atexit, signal
        signal.signal(signal.SIGTERM, lambda *_: print("handler", flush=True))
        atexit.register(print, "handler")
        other = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
        while True:
            print("first")
            step(torch.full([2], float("nan")))
            print("second")
            other.step()
        """
    write_main(folder, code, SET_UP)
    outcome = folder.port(
        "--steps", "2", "--", "sh", "-c", "trap 'echo handler' 0 15; python main.py"
    )
    assert outcome.status == 0 and "handler\n" not in outcome.stdout
    assert outcome.stdout.startswith("first\nsecond\n" * 2 + "\ndevport port: it runs, but")
    assert "The loss became NaN" in outcome.stdout and "The weights became NaN" in outcome.stdout


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("sh", "export PYTHONPATH=.; python main.py"),
        ("sh", "PYTHONPATH=. python3 main.py"),
        ("bash", "export PYTHONPATH=.\n{python} main.py"),
        ("bash", "export PATH=$(dirname {python}):$PATH\nPYTHONPATH=. python main.py"),
        ("python", "import os, sys\nos.environ['PYTHONPATH'] = '.'\nos.system('{python} main.py')"),
        ("python", "import subprocess\nsubprocess.run(['{python}', 'main.py'], env={{}})"),
    ],
)
def test_the_probe_survives_a_script_that_sets_pythonpath(folder, shell, script):
    folder.write("main.py", "import os\n__import__('la' + 'te')\n")
    folder.write("late.py", "xrange(1)\n")
    folder.write("launch", script.format(python=sys.executable))
    assert folder.port("--", shell, "launch").status == 0
    assert folder.read("late.py") == "range(1)\n"


@pytest.mark.needs_unix("signals and a shell")
@pytest.mark.parametrize(
    "code",
    [
        "p = multiprocessing.Process(target=signal.raise_signal, args=[9]); p.start(); p.join()",
        "os.system('no_such_launcher main.py')",
    ],
)
def test_a_child_that_dies_or_never_starts_is_a_failure(folder, code):
    folder.write("main.py", f"import multiprocessing, os, signal\n{code}\n")
    assert folder.port("--", "python", "main.py").status == 3


@pytest.mark.needs_unix("bash")
def test_a_script_gets_the_python_that_it_puts_first(folder):
    folder.write("env/bin/python", f'#!/bin/sh\necho its own\nexec {sys.executable} "$@"\n')
    (folder.path / "env/bin/python").chmod(0o755)
    folder.write("main.py", "print('ran')\n")
    folder.write("run.sh", "export PATH=$PWD/env/bin:$PATH\npython main.py\n")
    outcome = folder.port("--", "bash", "run.sh")
    assert outcome.status == 0 and "its own\nran\n" in outcome.stdout


@pytest.mark.parametrize(
    ("path", "advice"),
    [("src/sizes.py", "devport fix --upgrade sizes.py"), ("lib/sizes.py", "--project ..")],
)
def test_a_known_error_in_a_file_that_is_not_ported_says_how_to_port_it(folder, path, advice):
    folder.write(".gitignore", "src/sizes.py\n")
    folder.write("src/main.py", "import sys\nsys.path.append('../lib')\nimport sizes\n")
    folder.write(path, "import numpy as np\nnp.int(2.5)\n")
    folder.commit()
    status, told = folder.summary("--", "python", "main.py", directory="src")
    assert status == 1 and advice in told["obstacle"]["advice"]


def test_a_run_without_the_probe_is_a_failure(folder):
    folder.write("main.py", "")
    status, told = folder.summary("--", "python", "-I", "main.py")
    assert status == 3 and told["obstacle"]["kind"] in ("not-observed", "isolation")


def test_a_package_that_an_own_module_lacks_is_named(folder):
    folder.write("main.py", "from helper import f\n")
    folder.write("helper.py", "import no_such_package\n")
    status, told = folder.summary("--", "python", "main.py")
    assert (status, told["obstacle"]["kind"]) == (3, "missing-package")


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_frames_are_dropped_however_the_output_is_cut(size):
    heading = b"start\nTraceback (most recent call last):\n"
    rest = b'  File "a.py", line 1\n    1 / 0\nZeroDivisionError\n  kept\n50%\r'
    frames = FrameFilter()
    chunks = [heading, *(rest[at : at + size] for at in range(0, len(rest), size))]
    shown = b"".join(map(frames.feed, chunks)) + frames.rest()
    assert shown == b"start\nZeroDivisionError\n  kept\n50%\r"


def test_output_is_passed_on_and_not_held():
    frames, chunk = FrameFilter(), b"." * 150_000
    assert [frames.feed(chunk) for _ in range(3)] == [chunk] * 3


def test_python_is_not_taken_from_the_project(folder):
    folder.write("python", "#!/bin/sh\necho the wrong one\n")
    (folder.path / "python").chmod(0o755)
    folder.environment["PATH"] = ":" + folder.environment["PATH"]
    assert "right\n" in folder.port("--", "python", "-c", "print('right')").stdout


def test_devport_imports_no_file_of_the_project(folder):
    for name in ("click.py", "socket.py", "psutil.py"):
        folder.write(name, "raise SystemExit('the wrong one')\n")
    command = [sys.executable, "-m", "devport", "lint"]
    assert subprocess.run(command, cwd=folder.path, capture_output=True).returncode == 0
