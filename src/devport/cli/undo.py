"""The command line of `devport undo`."""

import sys
from dataclasses import replace
from typing import NoReturn

import click

from devport.engine import history
from devport.errors import FileError
from devport.files import disk
from devport.files.paths import relative
from devport.findings import Change
from devport.interrupts import interrupts_held_back
from devport.reports.output import show
from devport.reports.patch import folder_for, patch
from devport.reports.text import count, printable

REFUSED, FAILED = 1, 2


@click.command()
@click.option("--diff", is_flag=True, help="Write nothing, and print the patch that reverts it.")
def undo(diff: bool) -> None:
    """Revert the last `fix` or `port` in this project, byte for byte.

    Run it again to revert the one before. If you have edited one of its files since, nothing is
    changed.

    Exits 0 if it reverted, 1 if there is nothing to revert or a file was edited since, and 2 if a
    file could not be handled.
    """
    try:
        record = history.last_record()
        if record is None:
            _leave(REFUSED, "There is no `fix` or `port` to undo in this project.")
        if diff:
            changes = [_reversed(change) for change in record.changes if not change.is_new]
            sys.stdout.buffer.write(patch(changes, folder_for(record.changes)))
        elif edited := history.edited_since(record):
            names = ", ".join(map(relative, edited))
            advice = "`devport undo --diff` prints a patch that you can apply by hand."
            _leave(REFUSED, f"Nothing was changed: you have edited {names} since. {advice}")
        else:
            _revert(record)
    except (OSError, FileError) as error:
        _leave(FAILED, f"error: {error}")


def _revert(record: history.Record) -> None:
    changes = history.still_applied(record)
    with interrupts_held_back():
        for change in reversed(changes):  # a helper module goes last, when nothing imports it
            try:
                disk.undo(change)
            except FileError as error:
                raise FileError(f"{relative(change.path)} {error}") from error
            verb = "removed" if change.is_new else "restored"
            show([printable(f"{verb} {relative(change.path)}")])
        history.forget(record)
    if changes:
        show([f"Reverted the last `{record.command}`: {count(len(changes), 'file')}."])
    else:
        show([f"No edit of the last `{record.command}` is in place, so none was reverted."])


def _reversed(change: Change) -> Change:
    return replace(change, before=change.after, after=change.before)


def _leave(status: int, message: str) -> NoReturn:
    show([printable(message)], to_stderr=True)
    sys.exit(status)
