"""Port a copy of each repository in a folder, and check that nothing was damaged.

With `--against REV`, also list the findings that differ from that revision of devport.
"""

import argparse
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tokenize
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import packages

CHECKOUT = Path(__file__).resolve().parent.parent
MAX_COLUMNS = 120
Files = dict[str, bytes]


def devport(folder: Path, *arguments: str, source: Path = CHECKOUT) -> Any:
    path = os.pathsep.join(str(source / part) for part in ("src", "codemods"))
    command = [sys.executable, "-m", "devport", *arguments, "--output-format", "json", str(folder)]
    done = subprocess.run(
        command, cwd=folder.parent, env=os.environ | {"PYTHONPATH": path}, capture_output=True
    )
    if not done.stdout:
        return {"findings": [], "fixed": [], "problems": [crash(done.stderr)]}
    return json.loads(done.stdout)


def crash(stderr: bytes) -> dict[str, str]:
    return {"path": ".", "message": f"please report this: {stderr.decode(errors='replace')[-300:]}"}


def read(folder: Path) -> Files:
    paths = (path for path in folder.rglob("*") if path.suffix in (".py", ".ipynb"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def compiles(code: bytes) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(code, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


def comments(code: bytes) -> Counter[str]:
    tokens = tokenize.tokenize(io.BytesIO(code).readline)
    return Counter(token.string for token in tokens if token.type == tokenize.COMMENT)


def undefined_names(folder: Path) -> set[tuple[str, str]]:
    options = ["--isolated", "--no-cache", "--select", "F821", "--output-format", "json"]
    command = [sys.executable, "-m", "ruff", "check", *options, str(folder)]
    found = json.loads(subprocess.run(command, capture_output=True).stdout)
    return {(each["filename"], each["message"]) for each in found if each["code"] == "F821"}


def damage(before: Files, after: Files) -> Iterator[str]:
    for name, old in before.items():
        if name.endswith(".py") and (new := after[name]) != old:
            if not compiles(new):
                yield from [f"{name} no longer compiles"] if compiles(old) else []
            elif lost := comments(old) - comments(new):
                yield f"{name} lost the comment {next(iter(lost))!r}"


def untidiness(before: Files, after: Files) -> Iterator[str]:
    """A helper twice in a folder, or a line that the port took past the longest usual limit."""
    helpers: Counter[tuple[str, bytes]] = Counter()
    for name, new in after.items():
        old = before.get(name, b"")
        if name.endswith(".py") and new != old:
            added = set(new.splitlines()) - set(old.splitlines())
            defined = (re.match(rb"(?:def|class) _?(\w+)", line) for line in added)
            helpers.update((os.path.dirname(name), each[1]) for each in defined if each)
            removed = set(old.splitlines()) - set(new.splitlines())
            if sum(map(is_long, added)) > sum(map(is_long, removed)):
                yield f"{name} has a new line of over {MAX_COLUMNS} columns"
    for (folder, helper), number in helpers.items():
        yield from [f"{helper.decode()} stands {number} times in {folder or '.'}"] * (number > 1)


def is_long(line: bytes) -> bool:
    return len(line.decode(errors="replace").expandtabs(4)) > MAX_COLUMNS


def faults(copy: Path) -> Iterator[str]:
    before, undefined = read(copy), undefined_names(copy)
    report = devport(copy, "fix", "--unsafe-fixes")
    print(f"{copy.name}: {len(report['fixed'])} fixed, {len(report['findings'])} left")
    crashes = (each for each in report["problems"] if "please report" in each["message"])
    yield from (f"{each['path']}: {each['message']}" for each in crashes)
    yield from damage(before, after := read(copy))
    yield from untidiness(before, after)
    for path, message in undefined_names(copy) - undefined:
        name = os.path.relpath(path, copy)
        # A file that did not parse before had no undefined names that could be seen.
        if not name.endswith(".py") or compiles(before.get(name, b"")):
            yield f"{name}: {message}"
    devport(copy, "fix", "--unsafe-fixes")
    yield from (
        f"{n} changed in a second run" for n, text in read(copy).items() if text != after.get(n)
    )


def differences(copy: Path, other: Path) -> Iterator[str]:
    def findings(source: Path) -> set[str]:
        found = devport(copy, "lint", source=source)["findings"]
        return {"{path}:{line}:{column}: {code}".format(**each) for each in found}

    old, new = findings(other), findings(CHECKOUT)
    yield from (("+ " if each in new else "- ") + each for each in sorted(old ^ new))


def export(revision: str, folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", revision, "src", "codemods"], cwd=CHECKOUT)
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", nargs="?", type=Path, help="a folder of repositories")
    source.add_argument("--pinned", action="store_true", help="use a few packages from PyPI")
    parser.add_argument("--against", metavar="REV")
    options, failures = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        folder = options.folder or scratch / "pinned"
        if options.pinned:
            packages.download([*packages.TIED_TO_CUDA, *packages.PORTABLE], folder)
        if options.against:
            export(options.against, scratch / "other")
        for repository in sorted(each for each in folder.iterdir() if each.is_dir()):
            copy = scratch / "copies" / repository.name
            shutil.copytree(repository, copy, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            for line in differences(copy, scratch / "other") if options.against else ():
                print(line)
            for fault in faults(copy):
                print(f"  FAULT {fault}")
                failures += 1
            shutil.rmtree(copy)
    print(f"{failures} faults")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
