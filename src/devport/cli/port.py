"""The command line of `devport port`."""

import os
import sys
from typing import Any

import click

from devport.cli.options import (
    DEVICE,
    FROM_TORCH,
    PROJECT,
    TIMEOUT,
    TRUST_CHECKPOINTS,
    UNSAFE_FIXES,
    WITH,
    as_settings,
)
from devport.engine.targets import Targets
from devport.errors import SettingsError
from devport.reports.output import show
from devport.reports.patch import folder_for, patch
from devport.reports.text import printable

# A README's command trains for days. With no other limit, a run is stopped after this much of it.
TRAINING_SECONDS = 120


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="Stop a run after N optimizer steps. It works only if it takes them.",
)
@TIMEOUT
@click.option(
    "--fake-data",
    is_flag=True,
    help="For the trial alone, make up missing images, text and pretrained weights.",
)
@click.option(
    "--install/--no-install",
    default=True,
    help="Install what is missing, in an environment of the project's own. That is the default.",
)
@WITH
@click.option(
    "--max-memory",
    type=click.FloatRange(min=0, min_open=True),
    metavar="GB",
    help="Let a run use this much at most. Without it, the limit is what is free.",
)
@UNSAFE_FIXES
@TRUST_CHECKPOINTS
@FROM_TORCH
@DEVICE
@PROJECT(help="The folder whose files may be edited. It is the working directory by default.")
@click.option("--diff", is_flag=True, help="Write nothing, and print a patch for `git apply`.")
@click.option(
    "--compare/--no-compare",
    default=True,
    help="At the end, compare the values with the original's, which is the default.",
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
    fake_data: bool,
    install: bool,
    extras: tuple[str, ...],
    max_memory: float | None,
    project: str,
    diff: bool,
    compare: bool,
    output_format: str,
    **chosen: Any,
) -> None:
    """Get COMMAND to work: install its packages, fix its files, and fit it to this machine.

    \b
    devport port --steps 3 -- python train.py
    devport port --fake-data -- torchrun --nproc_per_node=8 main.py

    COMMAND runs several times, in a sandbox that keeps its writes from your files. The edits are
    written at the end, and `devport undo` reverts them. Your own Python is never changed. The
    summary ends with the line that runs the program. With `--device auto` it runs on a simulated
    Mac, unless its torch has real MPS.

    Exits 0 if it runs, 1 on a known fault that is not fixed or a difference from the original, 2
    on wrong usage, and 3 when COMMAND failed for another reason.
    """
    # Imported here, so that `devport --help` does not pay for them.
    from devport.cli.env import parsed_command, parsed_extras
    from devport.port import report
    from devport.port.session import Session
    from devport.runtime.probe.settings import ANY_MAC, PLAIN
    from devport.verify.launch import Job, Output
    from devport.verify.limits import GIGABYTE, Limits

    is_json = output_format == "json"
    if diff and is_json:
        raise click.UsageError("--diff prints a patch, so it does not go with --output-format json")
    if extras and not install:
        raise click.UsageError("--with does not go with --no-install")
    given, choices = parsed_command(command), parsed_extras(extras) if install else None
    options = as_settings({**chosen, "upgrade": True})
    try:
        targets = Targets.of([project], options)
    except SettingsError as error:
        raise click.UsageError(printable(str(error))) from error

    mode = ANY_MAC if any(target.settings.device == "auto" for target in targets) else PLAIN
    output = Output.ALL_TO_STDERR if is_json or diff else Output.WITHOUT_FRAMES
    training = None if steps or timeout else TRAINING_SECONDS
    limits = Limits(max_memory and max_memory * GIGABYTE, training)
    job = Job(command, mode, timeout, steps or 0, output, limits=limits, fakes_data=fake_data)
    session = Session(targets, os.path.realpath(project), given, job, options, choices)
    summary = session.port(compare, not diff)
    if diff:
        changes = summary.draft.changes
        sys.stdout.buffer.write(patch(changes, folder_for(changes)))
    show(report.as_json(summary) if is_json else report.for_people(summary), to_stderr=diff)
    context.exit(summary.status)
