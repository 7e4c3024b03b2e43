"""The command line of `devport port`."""

import os
import shutil
from typing import Any

import click

from devport.errors import SettingsError
from devport.options import (
    DEVICE,
    FROM_TORCH,
    TIMEOUT,
    TRUST_CHECKPOINTS,
    UNSAFE_FIXES,
    as_settings,
)
from devport.reports.text import printable
from devport.targets import Targets


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="Stop a run after N optimizer steps, and count it as working.",
)
@TIMEOUT
@UNSAFE_FIXES
@TRUST_CHECKPOINTS
@FROM_TORCH
@DEVICE
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False),
    default=".",
    help="The folder whose files may be edited. It is the working directory by default.",
)
@click.option("--output-format", type=click.Choice(["full", "json"]), default="full")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.pass_context
def port(
    context: click.Context,
    /,
    command: tuple[str, ...],
    steps: int | None,
    timeout: float | None,
    project: str,
    output_format: str,
    **chosen: Any,
) -> None:
    """Fix the project, then run COMMAND and mend what it fails on, until it works.

    \b
    devport port --steps 3 -- python train.py

    COMMAND is run several times, each time with all its side effects: it may write files,
    download data and log to services. Nothing is installed. With `--device auto` it runs on a
    simulated Mac, unless its torch has real MPS.

    Exits 0 if it runs, 1 on a fault that devport knows but did not mend, 2 on wrong usage, and 3
    when COMMAND failed for another reason.
    """
    if not shutil.which(command[0]):
        raise click.UsageError(printable(f"cannot run {command[0]!r}: it is no program"))
    try:
        targets = Targets.of([project], as_settings({**chosen, "upgrade": True}))
    except SettingsError as error:
        raise click.UsageError(printable(str(error))) from error

    # Imported here, so that `devport --help` does not pay for them.
    from devport.port import account
    from devport.port.session import Session
    from devport.verify.launch import Job
    from devport.verify.probe.settings import ANY_MAC, PLAIN

    is_json = output_format == "json"
    mode = ANY_MAC if any(each.settings.device == "auto" for each in targets) else PLAIN
    job = Job(command, mode, timeout, steps or 0, is_repeated=True, keeps_stdout_free=is_json)
    result, signal = Session(targets, os.path.realpath(project), job).port()
    for line in account.as_json(result) if is_json else account.for_people(result):
        click.echo(line, color=False if os.environ.get("NO_COLOR") else None)
    context.exit(128 + signal if signal else result.status)
