"""Time devport beside its peers, as whole processes and in one run, and print the ratios.

It needs Linux, and `ruff`, `ast-grep` and `torchfix` on PATH. A peer that is missing is skipped.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import packages

DEVPORT = str(Path(sys.executable).with_name("devport"))
BARE_LIBCST = """\
import pathlib, libcst
for path in pathlib.Path().rglob("*.py"):
    libcst.parse_module(path.read_bytes()).visit(libcst.CSTVisitor())
"""
FUNCTION = """\
def step_{0}(model, batch, scale={0}):
    total = sum(value * scale for value in range(10))
    if total > {0}:
        batch = batch{1}
    return model(batch), total


"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float


def row(work: str, tool: str, timing: Timing, verdict: str) -> str:
    return f"| {work} | {tool} | {timing.seconds:.3f} | {timing.megabytes:.0f} | {verdict} |"


class Bench:
    def __init__(self, scratch: Path, rounds: int) -> None:
        self.scratch = scratch
        self.rounds = rounds

    def time(self, command: Sequence[str], folder: Path, rounds: int = 0) -> Timing:
        """The quickest of the rounds. What may write gets a fresh copy each time."""
        timings = []
        for _ in range(rounds or self.rounds):
            place = self.scratch / "copy" if {"fix", "--fix"} & set(command) else folder
            if place != folder:
                shutil.rmtree(place, ignore_errors=True)
                shutil.copytree(folder, place)
            start, quiet = time.perf_counter(), subprocess.DEVNULL
            process = subprocess.Popen(command, cwd=place, stdout=quiet, stderr=quiet)
            _, _, usage = os.wait4(process.pid, 0)
            timings.append(Timing(time.perf_counter() - start, usage.ru_maxrss / 1024))
        return Timing(min(t.seconds for t in timings), max(t.megabytes for t in timings))

    def compare(self, work: str, folder: Path, commands: dict[str, list[str]]) -> Iterator[str]:
        """The first command is devport's."""
        own = None
        for name, command in commands.items():
            if not shutil.which(command[0]):
                yield f"| {work} | {name} | not installed | | |"
                continue
            is_slow = name in ("TorchFix", "bare LibCST")
            timing = self.time(command, folder, rounds=1 if is_slow else 0)
            own = own or timing
            ratio = own.seconds / timing.seconds
            verdict = (
                f"{ratio:.1f} times as long" if ratio > 1 else f"{1 / ratio:.0f} times as fast"
            )
            yield row(work, name, timing, "" if timing is own else verdict)

    def project(self, name: str, files: int, functions: int, hazards: int) -> Path:
        folder = self.scratch / name
        for number in range(files):
            path = folder / f"package_{number // 50}" / f"module_{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            calls = (".cuda()" if index < hazards else ".float()" for index in range(functions))
            bodies = (FUNCTION.format(number * functions + i, call) for i, call in enumerate(calls))
            path.write_text("import torch\n\n\n" + "".join(bodies))
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
        return folder


def on_torch(bench: Bench) -> Iterator[str]:
    spec, folder = find_spec("torch"), bench.scratch / "site-packages"
    installed = Path(spec.origin).parent if spec and spec.origin else sys.exit("torch is missing")
    for path in installed.rglob("*.py"):
        copy = folder / path.relative_to(installed.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    commands = {
        "devport": [DEVPORT, "lint", "."],
        "Ruff": ["ruff", "check", "--no-cache", "."],
        "ast-grep": ["ast-grep", "run", "--lang", "python", "--pattern", "$X.cuda()", "."],
    }
    yield from bench.compare("`lint`, torch", folder / "torch", commands)


def on_packages(bench: Bench) -> Iterator[str]:
    packages.download(packages.TIED_TO_CUDA, folder := bench.scratch / "packages")
    commands = {
        "devport": [DEVPORT, "lint", "."],
        "TorchFix": ["torchfix", "."],
        "bare LibCST": [sys.executable, "-c", BARE_LIBCST],
    }
    yield from bench.compare("`lint`, packages", folder, commands)
    commands = {"devport": [DEVPORT, "fix", "."], "TorchFix": ["torchfix", "--fix", "."]}
    yield from bench.compare("`fix`, packages", folder, commands)


def on_one_file(bench: Bench) -> Iterator[str]:
    commands = {
        "devport": [DEVPORT, "lint", "package_7/module_350.py"],
        "`python -c pass`": [sys.executable, "-c", "pass"],
    }
    yield from bench.compare("`lint`, 1 file of 2,000", bench.project("one", 2000, 30, 3), commands)


def on_growth(bench: Bench) -> Iterator[str]:
    sizes = {
        "files": ((200, 30, 3), (2000, 30, 3)),
        "length": ((1, 1000, 100), (1, 10_000, 1000)),
        "findings": ((1, 5000, 500), (1, 5000, 5000)),
    }
    for what, (small, large) in sizes.items():
        folders = bench.project(f"{what}-1", *small), bench.project(f"{what}-10", *large)
        for action in ("lint", "fix"):
            one, ten = (bench.time([DEVPORT, action, "."], each, rounds=1) for each in folders)
            ratio = f"{ten.seconds / one.seconds:.1f} times as long"
            yield row(f"`{action}`, 10 times the {what}", "devport", ten, ratio)


PARTS: dict[str, Callable[[Bench], Iterator[str]]] = {
    "torch": on_torch,
    "packages": on_packages,
    "one-file": on_one_file,
    "growth": on_growth,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Work | Tool | Seconds | Peak MB | devport is |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.only or PARTS:
            for line in PARTS[part](Bench(Path(scratch), options.rounds)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
