"""How much a sandbox adds to a run.

    python benchmarks/isolation.py [--rounds N] [--files N]

It times `python -c pass` as a plain run of `verify` and as a trial, in a project with many data
files. A figure is the quickest of the rounds, as other load on the machine only ever adds time.
A trial is the first of its port, so it includes choosing the sandbox and removing it.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from devport.runtime.isolation.choice import KINDS, VARIABLE
from devport.runtime.probe.settings import PLAIN
from devport.verify.launch import Job, launch
from devport.verify.trials import trials_in

JOB = Job([sys.executable, "-c", "pass"], PLAIN, None)
LAYOUTS = {"one folder": 1, "1,000 folders": 1000}


def lay_out(project: Path, files: int, folders: int) -> None:
    for number in range(50):
        (project / f"module_{number}.py").write_text("import torch\n" * 200)
    for number in range(folders):
        (project / "data" / str(number)).mkdir(parents=True)
    for number in range(files):
        (project / "data" / str(number % folders) / f"{number}.jpg").write_bytes(b"image")


def plain_run() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        assert launch(JOB, Path(scratch)).status == 0


def trial() -> None:
    with trials_in(Path.cwd()) as trials:
        assert trials.run(JOB, {}).status == 0


def quickest(work: Callable[[], None], rounds: int) -> float:
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--files", type=int, default=100_000)
    options = parser.parse_args()
    for layout, folders in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            project, scratch = (
                Path(folder).resolve() / "project",
                Path(folder).resolve() / "scratch",
            )
            project.mkdir()
            scratch.mkdir()
            lay_out(project, options.files, folders)
            os.chdir(project)
            plain = quickest(plain_run, options.rounds)
            for kind in (kind for kind in KINDS if kind(scratch, project).is_available()):
                os.environ[VARIABLE] = kind.name
                seconds = quickest(trial, options.rounds)
                added, ratio = seconds - plain, seconds / plain
                print(layout, kind.name, f"{added:+.2f} s", f"{ratio:.1f}x", sep=" | ")
            os.chdir(project.anchor)


if __name__ == "__main__":
    main()
