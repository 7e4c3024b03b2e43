"""Where a report or a patch goes: to a standard stream, or to the file of `--output-file`."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from devport.errors import FileError
from devport.files import disk
from devport.findings import Problem, Report


def show(lines: Iterable[str], to_stderr: bool = False) -> None:
    color = False if os.environ.get("NO_COLOR") else None
    click.echo("".join(f"{line}\n" for line in lines), nl=False, err=to_stderr, color=color)


def deliver_lines(
    lines: list[str], file: str | None, report: Report, to_stderr: bool = False
) -> None:
    plain = (f"{click.unstyle(line)}\n".encode(errors="backslashreplace") for line in lines)
    if file is None or not _saved(b"".join(plain), file, report):
        show(lines, to_stderr)


def deliver_bytes(data: bytes, file: str | None, report: Report) -> None:
    if file is None or not _saved(data, file, report):
        sys.stdout.buffer.write(data)


def _saved(data: bytes, file: str, report: Report) -> bool:
    try:
        disk.save(file, data)
    except FileError as error:
        message = f"{error}; the output was printed instead"
        report.problems.append(Problem(Path(file).absolute(), message))
        return False
    return True
