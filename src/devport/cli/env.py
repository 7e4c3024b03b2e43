"""The command line of `devport env`."""

import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from devport.cli.options import PROJECT, WITH
from devport.engine.targets import Targets
from devport.errors import InstallError, SettingsError
from devport.reports.output import show
from devport.reports.text import printable

if TYPE_CHECKING:
    from devport.installer.request import Choice
    from devport.port.plan.command import Command

NOT_INSTALLED = 3


@click.command(context_settings={"allow_interspersed_args": False})
@WITH
@PROJECT(help="The project's folder. It is the working directory by default.")
@click.option("--output-format", type=click.Choice(["full", "json"]), default="full")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def env(
    context: click.Context,
    command: tuple[str, ...],
    extras: tuple[str, ...],
    project: str,
    output_format: str,
) -> None:
    """Install the project's packages, without CUDA, in a virtual environment of its own.

    \b
    devport env
    devport env -- python train.py

    With COMMAND, only the imports of the files that it loads count. It is not run, so the versions
    are not tried; `devport port` does that. Your own Python is never changed.

    Exits 0 if all is there, 2 on wrong usage, and 3 when a package could not be installed.
    """
    # Imported here, so that `devport --help` does not pay for them.
    from devport.installer import report
    from devport.installer.builder import Builder
    from devport.installer.whole_project import request_for
    from devport.interrupts import Interrupted, interrupts_as_exception
    from devport.port.plan.launchers import single_process
    from devport.port.scope import imported_by, named_by

    def say(text: str) -> None:
        click.echo(printable(f"devport env: {text}"), err=True)

    given, choices = parsed_command(command or ["python"]), parsed_extras(extras)
    given = single.command if (single := single_process(given)) else given
    try:
        targets = Targets.of([project], {})
    except SettingsError as error:
        raise click.UsageError(printable(str(error))) from error
    files = imported_by(set(named_by(given.words)), targets)
    builder = Builder(targets.project(os.path.realpath(project)), given.python, say)
    try:
        with interrupts_as_exception():
            request, unknown = request_for(builder, files, choices)
            built = builder.keep(request)
    except (InstallError, OSError) as error:
        say(str(error))
        context.exit(NOT_INSTALLED)
    except Interrupted as interrupt:
        say(f"interrupted by {interrupt.signal.name}")
        context.exit(128 + interrupt.signal)
    environment = builder.environment
    if output_format == "json":
        fields = report.fields(built, environment) if built else None
        show([json.dumps({"environment": fields, "unknown": unknown}, indent=2)])
    else:
        show(report.for_people(built, environment, given.python, unknown))
    context.exit(NOT_INSTALLED if unknown and files else 0)


def parsed_command(words: Sequence[str]) -> "Command":
    from devport.port.plan.command import Command

    try:
        return Command.parse(words)
    except ValueError as error:
        raise click.UsageError(f"the command cannot be read: {error}") from error


def parsed_extras(lines: Sequence[str]) -> "dict[str, Choice]":
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    from devport.installer.request import Choice

    choices: dict[str, Choice] = {}
    for line in lines:
        try:
            wanted = Requirement(line)
        except InvalidRequirement as error:
            forms = "`name`, `name==1.0` or `name @ URL`"
            raise click.UsageError(f"--with takes {forms}, and not {line!r}") from error
        versions, extras = str(wanted.specifier), sorted(wanted.extras)
        choice = Choice(versions, "`--with` names it", "", wanted.url or "", extras)
        choices[canonicalize_name(wanted.name)] = choice
    return choices
