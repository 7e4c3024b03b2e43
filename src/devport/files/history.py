"""What a repository's commits say of when its code was written."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

from devport.files.git import THIS_REPOSITORY, GitError, git

BLAMED_LINE = re.compile(r"(?m)^author-time (\d+)\n(?:[^\t].*\n)*\t[ \t]*([^\s#])?")
SECONDS_IN_A_DAY = 86_400
MOST_PATHS = 200  # on one command line
EPOCH = date(1970, 1, 1)


class Head(NamedTuple):
    """All dates follow from this."""

    commit: str = ""
    shallow_commits: str = ""  # in a shallow clone, the commits whose parents are missing


def head_of(root: str) -> Head:
    lines = _output(root, "rev-parse", "--git-path", "shallow", "HEAD").splitlines()
    if len(lines) != 2:
        return Head()
    with suppress(OSError):
        return Head(lines[1], Path(root, lines[0]).read_text(errors="replace"))
    return Head(lines[1])


def first_commit_date(root: str) -> date | None:
    times = _output(root, "log", "--max-parents=0", "--format=%at", "HEAD", "--").split()
    return _day(min(map(int, times))) if times else None


def last_change(root: str, paths: Iterable[str]) -> date | None:
    """The day of the last commit that touched one of these files."""
    names = [f":(literal){os.path.relpath(path, root)}" for path in paths][:MOST_PATHS]
    time = _output(root, "log", "-1", "--format=%at", "HEAD", "--", *names).strip()
    return _day(int(time)) if time else None


def date_of_code(root: str, path: str) -> date | None:
    """The day by which a quarter of the file's committed lines of code were written.

    So a later edit, such as a port or a change of layout, does not make old code look new.
    """
    name = os.path.relpath(path, root).replace(os.sep, "/")
    blamed = _output(root, "blame", "--line-porcelain", "-w", "HEAD", "--", name)
    times = [time for time, code in BLAMED_LINE.findall(blamed) if code]
    if not blamed:
        # A partial clone lacks the file's old contents, but knows the commits that changed it.
        times = _output(root, "log", "--format=%at", "HEAD", "--", f":(literal){name}").split()
    return _day(sorted(map(int, times))[(len(times) - 1) // 4]) if times else None


def _day(seconds: int) -> date:
    days = EPOCH.toordinal() + seconds // SECONDS_IN_A_DAY
    return date.fromordinal(min(days, date.max.toordinal()))


def _output(root: str, *arguments: str) -> str:
    if os.path.exists(os.path.join(root, ".git")):
        with suppress(GitError):
            return git(root, *THIS_REPOSITORY, *arguments)
    return ""
