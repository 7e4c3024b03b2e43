"""Workers that are spawned, as on macOS and Windows, get what forked ones got."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.needs_linux("the original runs with forked workers")

START = """\
import multiprocessing, runpy, sys
multiprocessing.set_start_method(sys.argv.pop())
sys.path[0] = "."
runpy.run_path("main.py", run_name="__main__")
"""
POOL = "import multiprocessing as mp\n"
LOADER = "import torch\nfrom torch.utils.data import DataLoader, Dataset\n"
MAIN = '\nif __name__ == "__main__":\n    main()\n'

# Most use a pool, whose workers start in a fraction of the time that importing torch takes.
UNGUARDED = {
    "globals that the workers read": """
        OFFSET = 1
        table = {}
        print("filling")
        for key in range(3):
            table[key] = key * key
        def look_up(key):
            return table[key] + OFFSET
        with mp.Pool(1) as pool:
            print(pool.map(look_up, range(3)))
        """,
    "a file that must be written once": """
        def double(x):
            return 2 * x
        log = open("log.txt", "w")
        log.write("first\\n")
        log.flush()
        print(mp.Pool(1).map(double, [1, 2]))
        log.close()
        print(open("log.txt").read())
        """,
    "a call of main": """
        import concurrent.futures
        def main():
            with concurrent.futures.ProcessPoolExecutor(1) as executor:
                print(executor.submit(abs, -2).result())
        main()
        """,
    "a variable that shares its name with a later function": """
        print("loading")
        checkpoint = {"step": 1}
        step = checkpoint["step"]
        def checkpoint():
            open("saved.txt", "w").close()
        print(mp.Pool(1).map(abs, [step]))
        checkpoint()
        """,
    "a manager": """
        shared = mp.Manager().dict(a=1)
        print(dict(shared))
        """,
    "a process": """
        def work(queue):
            queue.put(LIMIT)
        LIMIT = 3
        queue = mp.Queue()
        child = mp.Process(target=work, args=(queue,))
        child.start()
        print(queue.get(timeout=30))
        child.join()
        """,
    "seeded random values": """
        import random
        print("drawing")
        random.seed(3)
        weights = [random.random() for _ in range(3)]
        def weight(index):
            return weights[index]
        print(mp.Pool(1).map(weight, range(3)))
        """,
    "settings in another module": """
        import settings
        from settings import options, scaled
        print("configuring")
        options.update(scale=5)
        settings.OFFSET = 2
        settings.set_power(2)
        print(mp.Pool(1).map(scaled, [1, 2]))
        """,
    "a global that the workers set for themselves": """
        def prepare(value):
            global factor
            factor = value
        def times(x):
            return x * factor
        print(mp.Pool(1, initializer=prepare, initargs=(4,)).map(times, [1, 2]))
        """,
    "a string of several lines": '''
        text = None
        with mp.Pool(1) as pool:
            text = """a
          b"""
            print(pool.map(len, text.splitlines()))  # 1 and 3
        ''',
}
LOCAL = {
    "a lambda with a parameter of its function": """
        def main(shift=3):
            child = mp.Process(target=lambda x, by=2: print(x * by + shift), args=(5,))
            child.start()
            child.join()
        """,
    "a function that calls another": """
        def main():
            base = 10
            def add(x):
                return base + x  # no overflow
            def work(x):
                '''Add twice.'''
                return add(add(x))
            child = mp.Process(target=show, args=(work,))
            child.start()
            child.join()
        def show(function):
            print(function(1))
        """,
    "a name that is taken": """
        target = task = 7
        def main():
            child = mp.Process(target=lambda: print(target + task, "é"))
            child.start()
            child.join()
        """,
    "a method's lambda": """
        class Job:
            size = 2
            def run(self):
                child = mp.Process(target=lambda n: print(self.size * n), args=(4,))
                child.start()
                child.join()
        def main():
            Job().run()
        """,
}
SETTINGS = """
    options, OFFSET, POWER = {"scale": 1}, 0, 1
    def set_power(power):
        global POWER
        POWER = power
    def scaled(x):
        return (x * options["scale"] + OFFSET) ** POWER
    """
START_CHILD = "child = mp.Process(target=work)\nchild.start()\nchild.join()\n"


def output(project, method):
    command = [sys.executable, "-u", "-c", START, method]
    run = subprocess.run(command, cwd=project.path, capture_output=True, text=True, timeout=120)
    assert (run.returncode, "Traceback" in run.stderr) == (0, False), run.stderr
    return run.stdout


def codes(project):
    return {place.split()[1] for place in project.places()}


def assert_ported(project, *expected):
    original = output(project, "fork")
    assert original and codes(project) == set(expected)
    result = project.devport("fix")
    assert result.exit_code == 0, result.output
    assert output(project, "spawn") == original, project.read("main.py")
    assert output(project, "fork") == original
    assert project.devport("fix", "--diff").exit_code == 0


def assert_only_reported(project, code, reason):
    before = project.files()
    assert codes(project) == {code}
    assert reason in " ".join(project.devport("lint").stdout.split())
    assert project.devport("fix", "--unsafe-fixes").exit_code == 1
    assert project.files() == before


@pytest.mark.parametrize("name", UNGUARDED)
def test_a_script_gets_a_guard(project, name):
    project.write("settings.py", SETTINGS)
    project.write("main.py", POOL + textwrap.dedent(UNGUARDED[name]))
    assert_ported(project, "DP610")


@pytest.mark.parametrize("name", LOCAL)
def test_a_local_function_moves_to_the_top_level(project, name):
    project.write("main.py", POOL + textwrap.dedent(LOCAL[name]) + MAIN)
    assert_ported(project, "DP611")


def test_a_function_under_the_guard_moves_out_with_its_variables(project):
    body = "size = 3\ndef work():\n    print(size)\n" + START_CHILD
    project.write("main.py", POOL + 'if __name__ == "__main__":\n' + textwrap.indent(body, "    "))
    assert_ported(project, "DP611")


def test_a_loader_in_another_file_with_lambdas_and_no_guard(project):
    project.write(
        "data.py",
        """
        import torch
        from torch.utils.data import DataLoader, Dataset

        class Numbers(Dataset):
            def __init__(self, steps):
                self.steps = steps
            def __len__(self):
                return 4
            def __getitem__(self, index):
                value = torch.tensor(float(index))
                for step in self.steps:
                    value = step(value)
                return value

        def load(options, last):
            steps = [lambda x: x + options.shift]
            steps.append(last)
            return DataLoader(Numbers(steps), 2, shuffle=True, num_workers=options.workers)
        """,
    )
    project.write(
        "main.py",
        """
        import argparse
        import torch
        from data import load

        parser = argparse.ArgumentParser()
        parser.add_argument("--workers", type=int, default=1)
        parser.add_argument("--shift", type=float, default=0.5)
        args = parser.parse_args()
        print(args)
        torch.manual_seed(0)
        torch.set_default_dtype(torch.float64)
        loader = load(args, lambda x: x * args.shift + torch.rand(()))
        model = torch.nn.Linear(2, 1)

        def train():
            for step, batch in enumerate(loader):
                print(step, batch.dtype, model(batch).item())

        train()
        """,
    )
    assert_ported(project, "DP610", "DP611")


def test_the_device_that_a_ported_worker_uses_stays_outside_the_guard(project):
    project.write(
        "main.py",
        """
        import multiprocessing as mp
        import torch
        print("start")
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        def work(size):
            return torch.ones(size).cuda().sum().item()
        print(mp.Pool(1).map(work, [2]))
        """,
    )
    assert project.devport("fix").exit_code == 0
    assert output(project, "spawn") == "start\n[2.0]\n"


@pytest.mark.parametrize(
    ("start", "newline", "indent"), [("\ufeff", "\r\n", "    "), ("", "\n", "\t")]
)
def test_line_ends_and_tabs_stay(project, start, newline, indent):
    body = "size = 3\ndef work():\n    if size:\n        print(size)  # größe\n" + START_CHILD
    code = f"{POOL}def main():\n{textwrap.indent(body, '    ')}main()\n"
    project.write("main.py", (start + code.replace("\n", newline).replace("    ", indent)).encode())
    assert_ported(project, "DP610", "DP611")
    fixed = project.read("main.py")
    assert fixed.startswith(start) and "# größe" in fixed
    assert fixed.count("\n") == fixed.count(newline)
    assert ("    " in fixed) == (indent == "    ")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import random\nn = random.random()\n", "other values"),
        ("import time\nn = time.time()\n", "other values"),
        ("n = input()\n", "must not repeat"),
        ("n = 1\n" + START_CHILD + "n = 2\n", "set as the script runs"),
    ],
)
def test_no_guard_if_a_worker_would_see_other_values(project, code, reason):
    project.write("main.py", f"{POOL}def work():\n    print(n)\n{code}{START_CHILD}")
    assert_only_reported(project, "DP610", reason)


def test_no_guard_if_another_module_is_changed_between_starts(project):
    project.write("settings.py", SETTINGS)
    loop = "for n in (1, 2):\n    settings.OFFSET = n\n    mp.Pool(1).map(settings.scaled, [1])\n"
    project.write("main.py", f"{POOL}import settings\n{loop}")
    assert_only_reported(project, "DP610", "need `OFFSET`")


@pytest.mark.parametrize(
    ("name", "code", "reason"),
    [
        ("other.py", "from test_sums import sums", "imports this file"),
        ("test_sums.py", "def test_sums():\n    assert sums", "test runner"),
    ],
)
def test_no_guard_in_a_file_that_is_imported(project, name, code, reason):
    script = f"{POOL}sums = mp.Pool(1).map(sum, [[1]])\n"
    project.write("test_sums.py", script)
    project.write(name, script * (name == "test_sums.py") + code + "\n")
    assert_only_reported(project, "DP610", reason)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("n = 1\nwork = lambda: print(n)\nn = 2", "may be set after"),
        ("for n in range(2):\n    work = lambda: print(n)", "may be set after"),
        ("n = 1\ndef work():\n    nonlocal n\n    n += 1", "`nonlocal`"),
        ("def work(seen=[]):\n    print(seen)", "default"),
        ("@staticmethod\ndef work():\n    pass", "decorator"),
        ("import json\nwork = lambda: json.dumps(1)", "needs `json`"),
        ("n = 1\ndef work():\n    print(n)\nprint(work.__name__)", "`__name__`"),
        ("class work:\n    pass", "only a plain function"),
    ],
)
def test_a_function_stays_if_moving_could_change_it(project, body, reason):
    inside = textwrap.indent(f"{body}\n{START_CHILD}", "    ")
    project.write("main.py", f"{POOL}def main():\n{inside}{MAIN}")
    assert_only_reported(project, "DP611", reason)


@pytest.mark.parametrize(
    "code",
    [
        "print(list(DataLoader([1], collate_fn=lambda batch: batch)))",
        "print(list(DataLoader([1], num_workers=0, collate_fn=lambda batch: batch)))",
        "loader = DataLoader([1], num_workers=2)\nprint(len(loader))",
        "list(DataLoader([1], num_workers=2, multiprocessing_context='fork'))",
        "mp.set_start_method('fork')\nmp.Process(target=lambda: 1).start()",
        "mp.get_context('fork').Pool(1).map(abs, [1])",
        "from multiprocessing.pool import ThreadPool\nThreadPool(1).map(lambda x: x, [1])",
        "from multiprocessing.dummy import Pool\nPool(1).map(lambda x: x, [1])",
        "if __name__ == '__main__':\n    mp.Pool(1).map_async(abs, [1], callback=lambda x: x)",
        "if __name__ == '__main__':\n    mp.Pool(1).apply_async(abs, [1], {}, lambda x: x)",
        "if __name__ == '__main__':\n    mp.Pool(1).map(abs, sorted([1], key=lambda x: -x))",
        "if '__main__' == __name__:\n    mp.Pool(1).map(abs, [1])",
        "if __name__ in ('__main__', 'main'):\n    mp.Pool(1).map(abs, [1])",
        "if __name__ != '__main__':\n    pass\nelse:\n    mp.Pool(1).map(abs, [1])",
        "if mp.current_process().name == 'MainProcess':\n    mp.Pool(1).map(abs, [1])",
        "import sys\nlist(DataLoader([1], num_workers=2 if sys.platform == 'linux' else 0))",
        "import sys\nif sys.platform == 'linux':\n    list(DataLoader([1], num_workers=2))",
        "def main():\n    mp.Pool(1).map(abs, [1])\nCOMMANDS = {'run': main}",
        "import click\n@click.command()\ndef main():\n    mp.Pool(1).map(abs, [1])\n"
        "cli = click.Group()\ncli.add_command(main)\nif __name__ == '__main__':\n    cli()",
        "from concurrent.futures import ProcessPoolExecutor\npool = ProcessPoolExecutor()\n"
        "if __name__ == '__main__':\n    pool.submit(abs, 1)",
        "TABLE = {torch.Tensor.size: lambda self: -1}\ndef run(x):\n"
        "    mp.Process(target=print, args=(x.size,)).start()",
        "JOBS = {'a': lambda: mp.Pool(1).map(abs, [1])}",
        "child = mp.Process(target=print)\nif __name__ == '__main__':\n    child.start()",
    ],
)
def test_what_works_with_spawned_workers_is_not_reported(project, code):
    project.write("main.py", f"{POOL}{LOADER}{code}\n")
    assert project.places() == []


JOB = """
    import copy, inspect, types
    class Job:
        def __init__(self, step):
            self.step = step
        def run(self):
            print(self.step(1))
        def split(self):
            return copy.deepcopy(self)
    def checked(step):
        assert isinstance(step, types.LambdaType)
    def count(steps):
        return [len(inspect.signature(step).parameters) for step in steps]
    def forward(*given):
        return given[0].__name__
    """


DESCRIBE = "def describe(job):\n    print(job.step.__name__)\n"


def write_job(project, use):
    body = f"""\
scales = [2]
def step(x):
    return x * scales[0]
job = Job(step)
{use}
work = job.run
{START_CHILD}"""
    jobs = JOB if "split" in use else JOB.replace("copy.deepcopy(self)", "self")
    project.write("jobs.py", textwrap.dedent(jobs) + (DESCRIBE if "describe" in use else ""))
    start = f"{POOL}import copy, jobs\nfrom jobs import Job\n"
    project.write("main.py", f"{start}def main():\n{textwrap.indent(body, '    ')}{MAIN}")


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        ("other = copy.deepcopy(job)", "a deep copy would get a `scales`"),
        ("other = copy.deepcopy({'jobs': [job]})", "a deep copy"),
        ("other = job.split()", "a deep copy"),
        ("jobs.checked(step)", "`isinstance` would tell"),
        ("jobs.describe(job)", "its `__name__`"),
        ("print(getattr(job.step, '__name__', None))", "its `__name__`"),
        ("step.calls = 0", "its `calls`"),
        ("steps = []\nsteps.append(step)\njobs.count(steps)", "`signature` would tell"),
        ("Job.twice = step", "as a method"),
        ("import torch\ntorch.jit.trace(step, torch.ones(1))", "`trace` would tell"),
        ("import plugins\nplugins.register(step)", "goes to `plugins.register`"),
        ("jobs.forward(step)", "goes to `jobs.forward`"),
    ],
)
def test_no_partial_if_the_program_could_tell(project, use, reason):
    write_job(project, use)
    assert_only_reported(project, "DP611", reason)


@pytest.mark.parametrize(
    "use",
    [
        "print(copy.deepcopy(scales), Job.__name__, main.__name__)",
        "print(list(map(step, [1])), callable(job.step), isinstance(job.step, list))",
        "for each in [step, abs]:\n    print(each(3) if each is not None else 0)",
    ],
)
def test_a_partial_serves_where_the_function_is_only_called(project, use):
    write_job(project, use)
    assert_ported(project, "DP611")


def test_a_lambda_stays_if_its_name_is_read(project):
    body = textwrap.indent(f"work = lambda: 1\nprint(work.__name__)\n{START_CHILD}", "    ")
    project.write("main.py", f"{POOL}def main():\n{body}{MAIN}")
    assert_only_reported(project, "DP611", "its `__name__`")


@pytest.mark.parametrize(
    ("name", "start", "user"),
    [
        ("work", "", "from common import work\nfrom main import *\nprint(work())"),
        ("work", "from common import *\n", "import main\nprint(main.work())"),
        ("work", "", "import main\nprint(getattr(main, 'work', lambda: 0)())"),
        ("int", "def zero():\n    return int()\n", "import main\nprint(main.zero())"),
    ],
)
def test_a_function_from_under_the_guard_hides_no_namesake(project, name, start, user):
    project.write("common.py", "def work():\n    return 0\n")
    project.write("user.py", user + "\n")
    body = f"def work():\n    print(1)\n{START_CHILD}".replace("work", name)
    guarded = textwrap.indent(body, "    ")
    project.write("main.py", f'{POOL}{start}if __name__ == "__main__":\n{guarded}')
    assert_ported(project, "DP611")
    assert subprocess.check_output([sys.executable, "user.py"], timeout=60) == b"0\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("run.sh", 'python -c "import main; print(main.sums)"'),
        ("jobs/run.sh", "python - <<END\nimport os, main\nEND"),
        ("Makefile", "all:\n\tpython -c 'from main import sums'"),
        ("start.py", "import os\nos.system('python -c \"import main\"')"),
        ("settings.yaml", "sums:\n  _target_: main.sums"),
        ("setup.cfg", "[options.entry_points]\nsums = main:sums"),
    ],
)
def test_no_guard_in_a_file_that_another_language_imports(project, name, text):
    project.write("main.py", f"{POOL}sums = mp.Pool(1).map(sum, [[1]])\n")
    project.write(name, text + "\n")
    assert_only_reported(project, "DP610", f"`{name.rpartition('/')[2]}` imports this file")


def test_a_shell_script_that_only_starts_the_file_is_no_importer(project):
    project.write("main.py", f"{POOL}sums = mp.Pool(1).map(sum, [[1]])\nprint(sums)\n")
    project.write("run.sh", "python main.py main.sums=1\npython -m main\n")
    assert_ported(project, "DP610")


ALIASED = """
import heapq, settings
CONFIG = {"scales": [1]}
def work():
    print(CONFIG["scales"], settings.scaled(1))
class Tuner:
    def __init__(self, config):
        self.config = config
    def tune(self):
        self.config["scales"] = [5]
        return True
def current():
    return CONFIG
print("start")
"""
CHANGES = [
    "options = CONFIG\noptions['scales'] = [5]",
    "scales = CONFIG['scales']\nscales.append(5)",
    "scales = CONFIG['scales']\nscales += [5]",
    "for options in (CONFIG, {}):\n    options['scales'] = [5]",
    "for key, scales in CONFIG.items():\n    scales[0] = 5",
    "current()['scales'] = [5]",
    "tuner = Tuner(CONFIG)\nis_tuned = tuner.tune()",
    "heapq.heappush(CONFIG['scales'], 5)",
    "globals()['CONFIG'] = {'scales': [5]}",
    "options = settings.options\noptions['scale'] = 5",
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_under_another_name_reaches_the_workers(project, change):
    project.write("settings.py", SETTINGS)
    project.write("main.py", f"{POOL}{ALIASED}{change}\n{START_CHILD}")
    assert "5" in output(project, "fork")
    assert_ported(project, "DP610")


def test_to_change_what_only_holds_a_value_of_a_global_is_no_change(project):
    project.write("settings.py", SETTINGS)
    start = "history = {'first': CONFIG['scales'], 'codes': []}\n"
    body = (
        START_CHILD + "history['codes'].append(child.exitcode)\ncount = len(CONFIG)\ncount += 1\n"
    )
    loop = "for epoch in range(2):\n" + textwrap.indent(body, "    ")
    project.write("main.py", f"{POOL}{ALIASED}{start}{loop}print(history)\n")
    assert_ported(project, "DP610")


def test_a_list_that_grows_keeps_its_first_functions(project):
    body = "steps = [lambda: print(1)]\nsteps += [lambda: print(2)]\n"
    body += START_CHILD.replace("target=work", "target=run, args=(steps,)")
    run = "def run(steps):\n    for step in steps:\n        step()\n"
    project.write("main.py", f"{POOL}{run}def main():\n{textwrap.indent(body, '    ')}{MAIN}")
    assert_ported(project, "DP611")


def test_no_guard_if_an_alias_is_changed_between_starts(project):
    project.write("settings.py", SETTINGS)
    project.write("main.py", f"{POOL}{ALIASED}{START_CHILD}{CHANGES[0]}\n{START_CHILD}")
    assert_only_reported(project, "DP610", "need `CONFIG`")


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ("go(print)\n", "DP610"),
        ("if __name__ == '__main__':\n    go(lambda: print(1))\n", "DP611"),
        (
            "class Box:\n    def __init__(self):\n        self.it = lambda: print(1)\n"
            "    def __reduce_ex__(self, _):\n        raise TypeError\n"
            "if __name__ == '__main__':\n    go(Box().it)\n",
            "DP611",
        ),
    ],
)
def test_workers_are_found_whatever_the_names(project, code, rule):
    project.write("util.py", f"{POOL}def go(work):\n{textwrap.indent(START_CHILD, '    ')}")
    project.write("main.py", f"from util import go\n{code}")
    assert_ported(project, rule)
