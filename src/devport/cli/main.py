"""The command line."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import Any, NoReturn, TypeVar

import click

from devport.cli.options import (
    DEVICE,
    FROM_TORCH,
    TRUST_CHECKPOINTS,
    UNSAFE_FIXES,
    as_settings,
    with_wildcards_expanded,
)
from devport.engine import runner
from devport.engine.registry import all_rules
from devport.engine.results import Action
from devport.engine.targets import Targets
from devport.errors import SettingsError
from devport.files.discovery import is_code
from devport.files.paths import relative
from devport.findings import Report
from devport.interrupts import interrupts_held_back
from devport.reports import manual, text
from devport.reports.output import deliver_bytes, deliver_lines, show
from devport.reports.progress import progress_bar

Command = TypeVar("Command", bound=Callable[..., None])
CLEAN, FOUND, FAILED = 0, 1, 2
ON_DEMAND = ("env", "port", "undo", "verify")
FOR_PEOPLE = ("full", "concise")


class Commands(click.Group):
    """Some commands are loaded on demand, so that `lint` does not pay for them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*super().list_commands(ctx), *ON_DEMAND])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in ON_DEMAND:
            return super().get_command(ctx, cmd_name)
        command: click.Command = getattr(import_module(f"devport.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="devport")
def main() -> None:
    """Make PyTorch code run without an NVIDIA GPU, and on today's libraries."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _complete_code(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [rule.code for rule in all_rules() if rule.code.startswith(typed.upper())]


def _output_file(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    if path and is_code(path):
        raise click.BadParameter(f"{path!r} is named like code, which a report must not replace")
    return None if path is None or path == "-" else os.path.expanduser(path)


def _shared_options(command: Command) -> Command:
    def rules_option(name: str, purpose: str) -> Callable[[Command], Command]:
        return click.option(
            name, multiple=True, metavar="RULES", help=purpose, shell_complete=_complete_code
        )

    options = [
        click.argument("paths", nargs=-1, type=click.Path(allow_dash=True, readable=False)),
        rules_option("--select", "Run only these: codes, prefixes or names, with commas."),
        rules_option("--extend-select", "Run these as well."),
        rules_option("--ignore", "Do not run these."),
        click.option(
            "--exclude",
            multiple=True,
            metavar="PATTERNS",
            help="Skip these paths, written as in .gitignore, with commas.",
        ),
        DEVICE,
        click.option(
            "--upgrade/--no-upgrade",
            default=None,
            help="Also fix what fails on today's torch, NumPy and Python: the AGE rules.",
        ),
        FROM_TORCH,
        TRUST_CHECKPOINTS,
        click.option(
            "--cache/--no-cache",
            default=True,
            help="Use what earlier runs of lint learned, which is the default.",
        ),
        click.option(
            "--output-format",
            type=click.Choice([*FOR_PEOPLE, "json", "sarif", "github"]),
            default="full",
            show_default=True,
        ),
        click.option(
            "--output-file",
            type=click.Path(dir_okay=False, readable=False, allow_dash=True),
            callback=_output_file,
            help="Write the report, in UTF-8, or the patch to this file instead of printing it.",
        ),
        click.option(
            "--statistics", is_flag=True, help="Count the findings by rule instead of listing them."
        ),
        click.option(
            "--stdin-filename",
            type=click.Path(),
            help="Read standard input as the content of this file.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@main.command()
@_shared_options
@click.option("--add-ignores", is_flag=True, help="Silence each finding with an ignore comment.")
def lint(
    add_ignores: bool, output_format: str, output_file: str | None, statistics: bool, **chosen: Any
) -> None:
    """Report what would fail without a GPU, or with --upgrade on today's libraries."""
    targets = _targets(statistics, output_format, **chosen)
    if add_ignores and targets.unsaved:
        raise click.UsageError("--add-ignores rewrites files, so it cannot read standard input")
    with progress_bar() as progress:
        report = runner.run(targets, Action.ADD_IGNORES if add_ignores else Action.LINT, progress)
    with interrupts_held_back() if add_ignores else nullcontext():
        runner.write(report)
        lines = list(_findings(report, output_format, statistics))
        if output_format in FOR_PEOPLE:
            if add_ignores:
                silenced = sum(len(change.fixed) for change in report.changes)
                lines.append(f"Added ignore comments for {text.count(silenced, 'finding')}.")
            lines += text.lint_summary(report)
        deliver_lines(lines, output_file, report)
    _finish(report, bool(report.findings))


@main.command()
@_shared_options
@click.option("--diff", is_flag=True, help="Write nothing, and print a patch for `git apply`.")
@UNSAFE_FIXES
def fix(
    diff: bool, output_format: str, output_file: str | None, statistics: bool, **chosen: Any
) -> None:
    """Rewrite the code so that it runs on a CPU, and as before on a GPU."""
    targets = _targets(statistics, output_format, **chosen)
    with progress_bar() as progress:
        port = partial(runner.run, action=Action.FIX) if diff else runner.fix_and_survey
        report = port(targets, progress=progress)
    if diff:
        _deliver_patch(report, output_file)
        _finish(report, bool(report.changes))
    for data in targets.unsaved.values():
        sys.stdout.buffer.write(report.changes[0].after if report.changes else data)
    with interrupts_held_back():
        if not targets.unsaved:
            runner.write_for_undo(report, "fix")
        lines = list(_findings(report, output_format, statistics))
        if output_format in FOR_PEOPLE:
            lines = [*text.changes(report), *lines, *text.fix_summary(report)]
        deliver_lines(lines, output_file, report, to_stderr=bool(targets.unsaved))
    _finish(report, bool(report.findings))


@main.command()
@click.argument("code", required=False, shell_complete=_complete_code)
@click.option("--all", "explain_all", is_flag=True, help="Explain every rule, in Markdown.")
def rule(code: str | None, explain_all: bool) -> None:
    """List the rules, or explain one."""
    if code is None:
        show(manual.page() if explain_all else manual.listing())
        return
    found = [known for known in all_rules() if code.upper() in (known.code, known.name.upper())]
    if not found:
        raise click.UsageError(f"there is no rule {code!r}; `devport rule` lists them")
    show([manual.explanation(found[0])])


def _targets(
    statistics: bool,
    output_format: str,
    paths: tuple[str, ...],
    stdin_filename: str | None,
    **chosen: Any,
) -> Targets:
    if statistics and output_format not in FOR_PEOPLE:
        raise click.UsageError(f"--statistics cannot be used with --output-format {output_format}")
    options = as_settings(chosen)
    try:
        if stdin_filename is None and "-" not in paths:
            return Targets.of(with_wildcards_expanded(paths or ["."]), options)
        if paths not in ((), ("-",)):
            raise click.UsageError("give either paths or standard input, not both")
        return Targets.of_unsaved(stdin_filename or "stdin.py", sys.stdin.buffer.read(), options)
    except SettingsError as error:
        raise click.UsageError(text.printable(str(error))) from error


def _findings(report: Report, output_format: str, statistics: bool) -> Iterator[str]:
    if output_format in FOR_PEOPLE:
        listing = text.full if output_format == "full" else text.concise
        return text.statistics(report) if statistics else listing(report)
    from devport.reports import machine

    formats = {"json": machine.as_json, "sarif": machine.sarif, "github": machine.github}
    return formats[output_format](report)


def _deliver_patch(report: Report, output_file: str | None) -> None:
    from devport.reports.patch import folder_for, patch

    try:
        folder = folder_for(report.changes)
    except ValueError:
        raise click.UsageError("one patch cannot hold files of several drives") from None
    deliver_bytes(patch(report.changes, folder), output_file, report)
    if (way := text.printable(relative(folder))) != ".":
        advice = f"The patch reaches outside this folder, so run `git apply` in `{way}`."
        show([advice], to_stderr=True)


def _finish(report: Report, found: bool) -> NoReturn:
    show(text.problems(report), to_stderr=True)
    sys.exit(FAILED if report.problems else FOUND if found else CLEAN)
