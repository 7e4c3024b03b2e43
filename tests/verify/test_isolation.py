"""Under each kind of sandbox, a program works as usual and changes none of the user's files."""

import http.server
import os
import random
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from devport.runtime.isolation.choice import KINDS, VARIABLE

pytestmark = pytest.mark.needs_unix("symbolic links and signals")

fcntl, termios = map(pytest.importorskip, ("fcntl", "termios"))

LARGE = 2 << 20
VANDAL = """
import multiprocessing, os, pathlib, shutil, sqlite3, subprocess, sys, tempfile

def read(path):
    return pathlib.Path(path).read_text()

def write(path, mode="w"):
    with open(path, mode) as file:
        file.write("new")

assert not os.path.exists("out") and read("checkpoints/best.pt") == "old"
assert sum(len(names) for _, _, names in os.walk("data")) == 600
os.makedirs("out/logs")
for path in ("out/logs/a", "checkpoints/best.pt", "linked/kept", "../beside", "data/set/7"):
    write(path)
    assert read(path) == "new"
write("checkpoints/large.pt", "a")
assert os.path.getsize("checkpoints/large.pt") == 3 + (2 << 20)
shutil.rmtree("runs/first")
os.rename("runs", "archived")
assert os.listdir("archived") == ["second"]
os.remove("data/set/8")
with tempfile.NamedTemporaryFile("w", delete=False) as file:
    file.write("moved")
os.replace(file.name, "out/moved")
sqlite3.connect("linked/base.db").execute("create table t (a)")
sqlite3.connect("file:linked/base%202.db?mode=rwc", uri=True).execute("create table t (a)")
subprocess.run([sys.executable, "-c", "open('linked/child', 'w')"], check=True)
write(os.path.join(sys.argv[1], "named"))
multiprocessing.Lock()
print("all is as usual")
"""


@pytest.fixture(params=KINDS, ids=lambda kind: kind.name)
def sandboxed(request, folder, tmp_path_factory):
    if not request.param(tmp_path_factory.mktemp("scratch"), folder.path).is_available():
        pytest.skip(f"needs a system with {request.param.name}")
    folder.environment[VARIABLE] = request.param.name
    folder.write("../outside/kept", "old")
    folder.write("../beside", "old")
    (folder.path / "linked").symlink_to(folder.path.parent / "outside")
    for name in ("checkpoints/best.pt", "runs/first/metrics", "runs/second/metrics"):
        folder.write(name, "old")
    (folder.path / "checkpoints/large.pt").write_bytes(bytes(LARGE))
    return folder


def test_a_program_reads_back_its_writes_and_the_user_sees_none(sandboxed):
    for number in range(600):
        sandboxed.write(f"data/set/{number}", "old")
    # The first run fails at its end, so the second has to start from the same files.
    sandboxed.write("late.py", "xrange(1)\n")
    sandboxed.write("main.py", VANDAL + "__import__('la' + 'te')\n")
    before, outside = sandboxed.files(), sandboxed.path.parent / "outside"
    status, told = sandboxed.summary("--", "python", "main.py", str(outside))
    assert (status, told["runs"]) == (0, 2), told["obstacle"]
    assert sandboxed.files() == before | {sandboxed.path / "late.py": b"range(1)\n"}
    assert {"checkpoints/best.pt", "out/logs/a", "out/moved"} <= set(told["outputs"]["files"])
    assert "data/set/9" not in told["outputs"]["files"]
    assert Path(told["outputs"]["folder"], "checkpoints/best.pt").read_text() == "new"
    assert list(sandboxed.temporary.iterdir()) == []


def test_a_launch_script_harms_nothing(sandboxed):
    sandboxed.write("main.py", "import os\nassert not os.path.exists('runs')\n")
    script = """
        set -e
        LOG=train-$(date +%s).log
        rm -rf runs checkpoints/large.pt
        echo new > checkpoints/best.pt
        mkdir -p out && cp main.py out/
        python main.py 2>&1 | tee $LOG
        python main.py >> $LOG
        """
    sandboxed.write("run.sh", script)
    before = sandboxed.files()
    status, told = sandboxed.summary("--", "bash", "run.sh")
    assert (status, sandboxed.files()) == (0, before), told["obstacle"]


@pytest.mark.parametrize(
    "line",
    [
        "python -c \"open('{outside}/kept', 'w')\"",
        "python -c \"import shutil; shutil.rmtree('{outside}')\"",
        "python -I -c \"open('{outside}/kept', 'w')\"",
        "rm -r {outside}/",
        "rm linked/kept",
        "echo new > {outside}/kept",
        "echo new > $(echo linked)/kept",
        "echo new >> checkpoints/large.pt",
        "cp run.sh checkpoints/large.pt",
        "cd linked; echo new > kept",
        "sort -olinked/kept run.sh",
        "split -a 1 run.sh linked/part_",
        "awk '{{print > \"linked/kept\"}}' run.sh",
        "export PATH=/usr/bin:/bin:$PATH; rm -rf linked/*",
        "python -c \"import os; os.environ['PATH'] = '/usr/bin:/bin'; os.system('rm linked/*')\"",
        "cd {outside} && sed -i s/old/new/ kept",
    ],
)
def test_a_write_is_contained_or_refused(sandboxed, line):
    sandboxed.write("../outside/part_a", "old")
    sandboxed.write("run.sh", line.format(outside=sandboxed.path.parent / "outside"))
    before = sandboxed.files()
    outcome = sandboxed.port("--", "sh", "run.sh")
    assert sandboxed.files() == before and "run 1" in outcome.stderr


def test_a_launch_script_writes_through_links_and_to_large_files(sandboxed):
    script = """
        set -e
        python -c pass > linked/log
        python -c pass | tee -a checkpoints/large.pt
        rm -rf linked/* data/set/1*
        test ! -e linked/kept
        """
    sandboxed.write("run.sh", script)
    before = sandboxed.files()
    status, told = sandboxed.summary("--", "bash", "run.sh")
    assert (status, sandboxed.files()) == (0, before), told["obstacle"]


def test_git_works_after_a_walk_of_the_project(sandboxed):
    code = "list(os.walk('.'))\nsubprocess.run(['git', 'rev-parse', 'HEAD'], check=True)\n"
    sandboxed.write("main.py", f"import os, subprocess\n{code}")
    sandboxed.commit()
    assert sandboxed.port("--", "python", "main.py").status == 0


def test_half_a_download_does_not_reach_the_cache(sandboxed):
    cache = sandboxed.path.parent / "cache"
    cache.mkdir()
    sandboxed.environment["XDG_CACHE_HOME"] = str(cache)
    code = """
        import os, pathlib, time
        cache = pathlib.Path(os.environ["XDG_CACHE_HOME"])
        (cache / "whole").write_text("all")
        with open(cache / "half", "wb", buffering=0) as file:
            file.write(b"some")
            time.sleep(600)
        """
    sandboxed.write("main.py", code)
    sandboxed.port("--timeout", "3", "--", "python", "main.py")
    assert not (cache / "half").exists() and (cache / "whole").exists()


def test_code_that_a_script_copies_is_fixed_where_it_comes_from(sandboxed):
    sandboxed.write("src/train.py", "import sizes\nprint(sizes.WIDTH)\n")
    sandboxed.write("src/sizes.py", "import numpy as np\nWIDTH = np.int(2.5)\n")
    sandboxed.write("run.sh", "mkdir -p exp/1\ncp src/*.py exp/1\npython exp/1/train.py\n")
    assert sandboxed.port("--", "sh", "run.sh").status == 0
    assert "np.int(" not in sandboxed.read("src/sizes.py")


def test_a_program_still_finds_a_terminal_on_its_input(folder):
    folder.write("main.py", "import os\nprint(os.popen('stty size').read().split(), input())\n")
    keyboard, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, 90, 0, 0))
    os.write(keyboard, b"typed\n")
    done = subprocess.run(
        [sys.executable, "-m", "devport", "port", "--", "python", "main.py"],
        cwd=folder.path,
        env=folder.environment,
        stdin=terminal,
        capture_output=True,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        timeout=120,
    )
    assert b"['30', '90'] typed" in done.stdout, done.stdout


def test_torch_saves_into_the_sandbox(sandboxed):
    code = """
        import torch
        for path in ("checkpoints/large.pt", "linked/kept"):
            torch.save(torch.ones(1), path)
            assert torch.load(path, map_location="cpu") == 1
        """
    sandboxed.write("main.py", code)
    before = sandboxed.files()
    assert (sandboxed.port("--", "python", "main.py").status, sandboxed.files()) == (0, before)


def test_a_refused_write_is_named(folder):
    folder.environment[VARIABLE] = "copy"
    folder.write("main.py", f"open({str(folder.path.parent / 'log')!r}, 'w')\n")
    status, told = folder.summary("--", "python", "main.py")
    assert (status, told["obstacle"]["kind"]) == (3, "isolation")
    assert str(folder.path.parent / "log") in told["obstacle"]["advice"]


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            server.asked.append(self.path)
            body = self.path.encode() * 50_000
            self.send_response(200)
            if self.path == "/chunked":
                self.send_header("Transfer-Encoding", "chunked")
                body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
            else:
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_nothing_is_downloaded_twice(sandboxed, server):
    code = f"""
        import os, pathlib, shutil, urllib.request, requests

        URL = "http://127.0.0.1:{server.server_port}"
        os.mkdir("fetched")
        urllib.request.urlretrieve(URL + "/plain", "fetched/a")
        assert pathlib.Path("fetched/a").read_text() == "/plain" * 50_000
        with requests.Session() as session:
            for path in ("/chunked", "/poll", "/poll"):
                assert session.get(URL + path).text == path * 50_000
        if shutil.which("curl"):
            os.system(f"curl -s -o fetched/b {{URL}}/curl")
            assert pathlib.Path("fetched/b").read_text() == "/curl" * 50_000
        weights = pathlib.Path(os.environ["TORCH_HOME"], "hub", "weights")
        if not weights.exists():
            print("fetching weights")
            weights.parent.mkdir(parents=True)
            weights.write_text("weights")
        __import__("la" + "te")
        """
    sandboxed.write("main.py", code)
    sandboxed.write("late.py", "xrange(1)\n")
    home = sandboxed.path.parent / "torch"
    sandboxed.environment |= {"TORCH_HOME": str(home), "NO_PROXY": "127.0.0.1"}
    outcome = sandboxed.port("--", "python", "main.py")
    assert outcome.status == 0 and "2 runs" in outcome.stdout, outcome.stdout
    once = ["/chunked", "/plain", *["/curl"] * bool(shutil.which("curl"))]
    assert sorted(server.asked) == sorted([*once, "/poll", "/poll", "/poll"])
    assert outcome.stdout.count("fetching weights") == 1 and (home / "hub/weights").exists()


def test_trackers_are_off(folder):
    folder.write("../libraries/wandb.py", "def init(**options):\n    return options['mode']\n")
    folder.environment |= {"PYTHONPATH": "../libraries", "WANDB_MODE": "online"}
    code = "import os, wandb\nprint(wandb.init(mode='online'), os.environ['WANDB_MODE'])\n"
    folder.write("main.py", code)
    assert "disabled disabled" in folder.port("--", "python", "main.py").stdout


def test_every_run_gets_the_same_input(folder):
    folder.write("main.py", "import sys\nprint(sys.stdin.read())\n__import__('la' + 'te')\n")
    folder.write("late.py", "xrange(1)\n")
    assert folder.port("--", "python", "main.py", stdin="sample").stdout.count("sample\n") == 2


def test_the_command_dies_with_devport(sandboxed):
    code = """
        import os, subprocess, time
        subprocess.run("sleep 600 >&- 2>&- & echo $!", shell=True, start_new_session=True)
        print(os.getpid(), flush=True)
        time.sleep(600)
        """
    sandboxed.write("main.py", code)
    process = sandboxed.start("--", "python", "main.py", command="port")
    family = [psutil.Process(int(process.stdout.readline())) for _ in range(2)]
    watchdogs = [child for child in psutil.Process(process.pid).children() if child not in family]
    process.kill()
    process.communicate()
    wait_for([*family, *watchdogs])
    assert list(sandboxed.temporary.iterdir()) == []


def wait_for(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while any(map(is_alive, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


# Each audit event is a moment. Those of writing come last, and are drawn from apart.
KILLER = """
import os, signal, sys
from devport.__main__ import main

kind, left = sys.argv.pop(1), int(sys.argv.pop(1))
me = os.getpid()

def count(event, arguments):
    global left
    is_write = event in ("open", "os.rename", "os.chmod") and ".devport-" in str(arguments[0])
    is_moment = is_write if kind == "write" else event.startswith(("os.", "subprocess.", "shutil."))
    if is_moment and os.getpid() == me:
        left -= 1
        if left == 0:
            os.kill(me, signal.SIGKILL)

sys.addaudithook(count)
main()
"""


@pytest.mark.parametrize("seed", range(12))
def test_a_kill_at_any_moment_leaves_whole_files_and_a_working_undo(folder, seed):
    folder.write("checkpoint", "old")
    for name in "abc":
        folder.write(f"{name}.py", "def put(x):\n    return x.cuda(0)\n" * 50 + "xrange(1)\n")
    folder.write("main.py", "open('checkpoint', 'w')\nimport a, b, c\n")
    folder.write("torch.py", "")
    folder.write("../killer.py", KILLER)
    before = folder.files()
    assert folder.port("--", "python", "main.py").status == 0
    after = folder.files()
    assert folder.undo().status == 0 and folder.files() == before != after

    kind, moments = ("write", 12) if seed % 2 else ("any", 150)
    moment = random.Random(seed).randint(1, moments)
    killed = folder.start(
        *[kind, str(moment), "port", "--", "python", "main.py"], program=["../killer.py"]
    )
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    for path, data in folder.files().items():
        assert data in (before.get(path), after.get(path)) or path.name.startswith(".devport-")
    is_untouched = folder.files() == before
    assert folder.undo().status == 0 or is_untouched
    assert folder.files() == before


def test_a_full_disk_is_named_and_costs_no_file(folder):
    folder.write("main.py", "xrange(1)\n")
    limited = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))\n"
    folder.write("../limited.py", limited + "from devport.__main__ import main\nmain()\n")
    folder.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    for command in ("port", "verify"):
        process = folder.start(command, "python", "main.py", program=["../limited.py"])
        output = "".join(process.communicate())
        assert process.returncode == 3 and "TMPDIR" in output and "Traceback" not in output
    assert os.listdir(folder.path) == ["main.py"]
