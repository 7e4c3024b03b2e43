import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


class Folder:
    """A project to run `verify` and `port` in, with a temporary directory of its own."""

    def __init__(self, base):
        self.path, self.temporary = base / "project", base / "tmp"
        self.path.mkdir()
        self.temporary.mkdir()
        self.environment = {
            **{name: value for name, value in os.environ.items() if "CUDA" not in name},
            "TMPDIR": str(self.temporary),
            "OMP_NUM_THREADS": "1",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))

    def add_program(self, name):
        self.write(name, (PROGRAMS / name).read_text())

    def marked(self, name):
        """The labels that comments such as `# -> DP101` expect, by line."""
        lines = enumerate((self.path / name).read_text().splitlines(), 1)
        return {number: text.partition("# -> ")[2] for number, text in lines if "# -> " in text}

    def start(self, *arguments, directory=".", command="verify", program=None):
        return subprocess.Popen(
            [sys.executable, *(program or ["-m", "devport", command]), *arguments],
            cwd=self.path / directory,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def verify(self, *arguments, directory="."):
        process = self.start(*arguments, directory=directory)
        return Outcome(*process.communicate(), process.returncode)

    def port(self, *arguments, directory=".", compares=False, stdin=""):
        """The comparison takes two more runs, so a test has to ask for it."""
        options = [] if compares else ["--no-compare"]
        process = self.start(*options, *arguments, directory=directory, command="port")
        return Outcome(*process.communicate(stdin, timeout=300), process.returncode)

    def summary(self, *arguments, **keywords):
        """The status and the JSON of a port."""
        outcome = self.port("--output-format", "json", *arguments, **keywords)
        assert outcome.stdout, outcome.stderr
        return outcome.status, json.loads(outcome.stdout)

    def undo(self):
        process = self.start(command="undo")
        return Outcome(*process.communicate(), process.returncode)

    def files(self):
        """All that the test has set up, in the project and beside it."""
        tops = (path for path in self.path.parent.iterdir() if path != self.temporary)
        paths = (path for top in tops for path in [top, *top.rglob("*")])
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def read(self, name):
        return (self.path / name).read_text()

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *arguments], cwd=self.path, check=True)

    def commit(self):
        self.git("init", "--quiet")
        self.git("add", ".")
        self.git("commit", "--quiet", "--message", "A state")


class Outcome:
    def __init__(self, stdout, stderr, status):
        self.stdout, self.stderr, self.status = stdout, stderr, status

    def named(self, name):
        """The label of each fault in the file, by line."""
        found = re.findall(rf"^{re.escape(name)}:(\d+):\d+: ([\w-]+)", self.stderr, re.MULTILINE)
        return {int(number): label for number, label in found}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
