"""Whatever goes wrong, each file is afterwards whole and old or whole and new."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import devport
from devport.engine import passes, rounds, runner, workers
from devport.files import disk
from devport.fixing import apply
from devport.fixing.edits import Replace, quote
from devport_codemods.fixes.device_builder import DeviceFixBuilder

OLD = "import torch\nx.cuda()\n"
NOBODY = 65534


def is_new(text):
    return text.startswith("import torch\n") and text.endswith("\nx.to(device)\n")


def messages(report):
    return {problem.path.name: problem.message for problem in report.problems}


def in_a_process(code, *arguments, **keywords):
    command = [
        sys.executable,
        "-c",
        f"{code}\nfrom devport.cli.main import main\nmain()",
        *arguments,
    ]
    return subprocess.run(command, capture_output=True, text=True, **keywords)


@pytest.mark.needs_unix("file modes")
def test_the_mode_is_kept(project):
    file = project.write("a.py", OLD)
    file.chmod(0o751)
    devport.fix(".")
    assert is_new(file.read_text()) and file.stat().st_mode & 0o777 == 0o751


@pytest.mark.needs_unix("limits on resources")
def test_a_kill_while_writing(project):
    for name in ("a.py", "b.py"):
        project.write(name, OLD)
    # Past this size, a write raises a signal that kills: the new content is longer than it.
    limit = (
        "import resource, signal, sys; sys.dont_write_bytecode = True\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))"
    )
    assert in_a_process(limit, "fix").returncode == -signal.SIGXFSZ
    assert project.read("a.py") == project.read("b.py") == OLD
    assert project.devport("fix").exit_code == 0


def test_a_full_disk(project, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    project.write("a.py", OLD)
    monkeypatch.setattr(os, "fsync", full)
    report = devport.fix(".")
    assert messages(report) == {"a.py": "cannot be written: No space left on device"}
    assert (project.files(), report.changes) == ({"a.py": OLD.encode()}, [])


@pytest.mark.needs_unix("file modes")
def test_what_may_not_be_read_or_written():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for path in ("free.py", "locked.py", "secret.py", "frozen/inside.py", "closed/hidden.py"):
            (root / path).parent.mkdir(exist_ok=True)
            (root / path).write_text(OLD)
        (root / "warm-up.py").write_text(OLD)
        is_root = os.geteuid() == 0
        for path in [root, *root.rglob("*")] if is_root else []:
            os.chown(path, NOBODY, NOBODY)
        for path, mode in {
            "locked.py": 0o444,
            "secret.py": 0,
            "frozen": 0o555,
            "closed": 0,
        }.items():
            (root / path).chmod(mode)
        # Root may do anything, and the other user may be unable to read devport's own files.
        as_nobody = (
            f"import os, devport, devport.cli.main; devport.fix('warm-up.py'); os.setuid({NOBODY})"
        )
        result = in_a_process(as_nobody if is_root else "", "fix", cwd=root)
        for path in ("secret.py", "frozen", "closed"):
            (root / path).chmod(0o755)
        assert sorted(result.stderr.splitlines()) == [
            "error: closed: cannot be listed: Permission denied",
            "error: frozen/inside.py: cannot be written: its folder is read-only",
            "error: locked.py: cannot be written: it is read-only",
            "error: secret.py: cannot be read: Permission denied",
        ]
        assert is_new((root / "free.py").read_text())
        assert (root / "locked.py").read_text() == (root / "frozen/inside.py").read_text() == OLD


def test_a_file_edited_meanwhile(project):
    project.write("a.py", OLD)
    report = devport.fix(".", write=False)
    project.write("a.py", OLD + "# more\n")
    runner.write(report)
    assert "was edited while devport ran" in messages(report)["a.py"]
    assert project.files() == {"a.py": f"{OLD}# more\n".encode()}


@pytest.mark.needs_unix("named pipes and symbolic links")
def test_links_and_pipes(project, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "out.py").write_text(OLD)
    project.write("real.py", OLD)
    os.link(project.write("hard.py", OLD), tmp_path / "twin")
    links = {"inner.py": "real.py", "outer.py": outside / "out.py", "loop.py": "loop.py"}
    for name, target in (links | {"folder": outside, "circle": "."}).items():
        os.symlink(target, name)
    os.mkfifo("pipe.py")

    for paths in (["."], [*links, "hard.py", "pipe.py"]):
        found = messages(devport.fix(paths))
        assert set(found) == {"hard.py", "outer.py", "loop.py", "pipe.py"}
        assert "hard links" in found["hard.py"] and "leaves the project" in found["outer.py"]
        assert "symbolic links" in found["loop.py"] and "pipe" in found["pipe.py"]
    assert os.path.islink("inner.py") and is_new(project.read("inner.py"))
    assert (outside / "out.py").read_text() == project.read("hard.py") == OLD


@pytest.mark.needs_linux("forked workers, which see a patch")
def test_a_worker_that_dies(project, monkeypatch):
    check_file, parent = rounds.check_file, os.getpid()

    def fatal(path, *rest):
        if path.endswith("c.py") and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return check_file(path, *rest)

    for name in "abcde":
        project.write(f"{name}.py", OLD)
    monkeypatch.setattr(rounds, "check_file", fatal)
    monkeypatch.setattr(rounds, "PARALLEL_BYTES", 0)
    monkeypatch.setattr(workers, "cores", lambda: 2)
    assert messages(devport.fix(".")) == {"c.py": rounds.WORKER_DIED}
    assert [is_new(project.read(f"{name}.py")) for name in "abcde"] == [1, 1, 0, 1, 1]


def test_a_small_job_starts_no_worker(project, monkeypatch):
    project.write("a.py", OLD)
    project.write("b.py", OLD)
    monkeypatch.delattr(workers, "in_parallel")
    assert len(devport.lint(".").findings) == 2


def test_the_code_is_never_run(project):
    trap = "open('sprung', 'w')\n"
    for name in ("setup.py", "conftest.py", "pkg/__init__.py", "torch.py"):
        project.write(name, trap)
    project.write("pkg/env.py", trap + "import torch\nFAST = torch.cuda.is_available()\n")
    project.write("a.py", "from pkg.env import FAST\nif FAST: x.cuda()\ny.cuda()\n")
    project.write("monitor", "#!/bin/sh\ntouch sprung\n").chmod(0o755)
    subprocess.run("git init -q && git add . && git config core.fsmonitor ./monitor", shell=True)
    assert [len(devport.lint(".").findings), len(devport.fix(".").changes)] == [1, 1]
    assert "sprung" not in project.files()


def test_output_that_would_not_compile_is_not_written(project, monkeypatch):
    project.write("a.py", OLD)
    monkeypatch.setattr(DeviceFixBuilder, "device", lambda *_: "(yield)")
    assert "would not compile" in messages(devport.fix("."))["a.py"]
    assert project.read("a.py") == OLD


def test_a_fix_that_would_lose_a_comment_is_refused(project, monkeypatch):
    code = "import torch\ntorch.cuda.get_device_name(  # which\n    0).upper()\n"
    project.write("a.py", code)
    monkeypatch.setattr(
        DeviceFixBuilder, "otherwise", lambda self, node, *_: Replace(node, '"cpu"')
    )
    (finding,) = devport.fix(".").findings
    assert "would lose a comment" in finding.message and project.read("a.py") == code


def test_fixes_that_never_end_are_dropped(project, monkeypatch):
    code = "import torch\nname = torch.cuda.get_device_name()\n"
    project.write("a.py", code)
    monkeypatch.setattr(
        DeviceFixBuilder, "otherwise", lambda _, n, *rest: Replace(n, f"str({quote(n)})")
    )
    assert messages(devport.fix(".")) == {"a.py": passes.ENDLESS}
    assert project.read("a.py") == code


def test_a_fault_in_devport_costs_one_file(project, monkeypatch):
    apply_fixes = apply.apply_fixes
    monkeypatch.setattr(
        apply, "apply_fixes", lambda m, *f: apply_fixes(m, *f) if "b.py" in m.path else 1 / 0
    )
    project.write("a.py", OLD)
    project.write("b.py", OLD)
    assert "ZeroDivisionError" in messages(devport.fix("."))["a.py"]
    assert project.read("a.py") == OLD and is_new(project.read("b.py"))


def under_caps():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x.cuda()\n" + "a = [1, 2]\n" * (disk.MAX_BYTES // 10), "larger than the limit of 4 MB"),
        ("x.cuda(" + "(" * 5000 + ")" * 5000 + ")\n", "nested too deeply"),
        ("x.cuda()" + " + 1" * 200_000 + "\n", "nested too deeply"),
        ("x" + ".cuda()" * 100_000 + "\n", "nested too deeply"),
    ],
    ids=["size", "brackets", "sum", "chain"],
)
@pytest.mark.needs_linux("a limit on memory")
def test_input_past_a_limit_is_refused(project, code, cause):
    project.write("a.py", code.encode())
    result = in_a_process("", "fix", preexec_fn=under_caps)
    assert result.returncode == 2 and cause in result.stderr
    assert project.read("a.py") == code


@pytest.mark.parametrize(
    "code",
    [
        "y = x.cuda()" + " + 1" * 600 + "\n",
        "y = x" + ".cuda()" * 200 + "\n",
        "if a == 0: pass\n" + "".join(f"elif a == {n}: x.cuda()\n" for n in range(300)),
        "y = " + "f(" * 30 + "x" + ").cuda()" * 30 + "\n",
    ],
    ids=["sum", "chain", "elif", "calls"],
)
@pytest.mark.needs_linux("a limit on memory")
def test_deep_real_code_is_within_the_limits(project, code):
    project.write("a.py", f"import torch\n{code}".encode())
    assert in_a_process("", "fix", preexec_fn=under_caps).returncode == 0
    assert ".cuda()" not in project.read("a.py")


@pytest.mark.parametrize("code", ["def f[T](x: T): return x.cuda()\n", 'f"{x.cuda(), d["a"]}"\n'])
def test_newer_syntax_is_handled_or_the_way_out_is_named(project, code):
    project.write("a.py", f"import torch\n{code}")
    result = project.devport("fix")
    if sys.version_info >= (3, 12):
        assert result.exit_code == 0 and "x.to(device)" in project.read("a.py")
    else:
        assert result.exit_code == 2 and "install devport under a newer Python" in result.stderr
