"""Calling git in a project that is not trusted: nothing in the project chooses what runs."""

import os
import re
import subprocess
from collections.abc import Sequence

# For a folder that holds `.git`. Git then looks no further up, and ignores `core.worktree`.
THIS_REPOSITORY = ("--git-dir=.git", "--work-tree=.")
# Settings with which a repository can name a program, or have git start one.
OVERRIDES = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.longpaths": "true",
    "gc.auto": "0",
    "log.showSignature": "false",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
SHOW_DIFFS = ("blame", "diff", "log", "show")
APPLY_NO_FILTERS = ("config", "log", "ls-files", "ls-tree", "rev-list", "rev-parse")
# Inside a git hook these point at the user's repository, and would win over the folder.
POINTERS = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_CONFIG")
OWN_FILTER = re.compile(r"(?:^|\0)(?:local|worktree)\0(filter\.[^\0]*)\.\w+(?=\0)")


class GitError(Exception):
    """Git is missing, or the command failed. The message is fit to show to the user."""


def git(folder: str | os.PathLike[str], *arguments: str) -> str:
    """The output of a git command that is run in `folder`. It never reaches the network."""
    position = next(index for index, word in enumerate(arguments) if not word.startswith("-"))
    options, command, rest = arguments[:position], arguments[position], arguments[position + 1 :]
    settings = dict(OVERRIDES)
    if command not in APPLY_NO_FILTERS:
        settings |= _without_filters(folder, options)
    if command in SHOW_DIFFS:
        rest = ("--no-ext-diff", "--no-textconv", *rest)
    overrides = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
    return _run(os.fspath(folder), ["--no-pager", *overrides, *options, command, *rest])


def _without_filters(folder: str | os.PathLike[str], options: Sequence[str]) -> dict[str, str]:
    """The user's own filters, such as that of Git LFS, stay."""
    listed = git(folder, *options, "config", "--list", "--name-only", "--show-scope", "-z")
    drivers = set(OWN_FILTER.findall(listed))
    if any("=" in driver for driver in drivers):
        raise GitError("the repository defines a filter that cannot be turned off")
    values = {"clean": "", "smudge": "", "process": "", "required": "false"}
    return {f"{driver}.{key}": value for driver in drivers for key, value in values.items()}


def _run(folder: str, arguments: list[str]) -> str:
    search_path = _trusted_path(folder)
    name = "git.exe" if os.name == "nt" else "git"
    # `shutil.which` would try the current folder first on Windows.
    candidates = (os.path.join(entry, name) for entry in search_path)
    programs = (path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK))
    program = next(programs, None)
    if program is None:
        raise GitError("git is not on PATH")
    environment = {key: value for key, value in os.environ.items() if key not in POINTERS} | {
        "PATH": os.pathsep.join(search_path),
        "NoDefaultCurrentDirectoryInExePath": "1",
        # A partial clone fetches what it lacks, through a program that its settings can name.
        "GIT_NO_LAZY_FETCH": "1",
        "GIT_ALLOW_PROTOCOL": "none",
    }
    try:
        done = subprocess.run(
            [program, *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise GitError(f"git cannot be started: {error.strerror}") from error
    if done.returncode:
        raise GitError(f"git says {os.fsdecode(done.stderr).strip()!r}")
    return os.fsdecode(done.stdout)


def _trusted_path(folder: str) -> list[str]:
    """The entries of PATH that are absolute and outside the repository."""
    project = os.path.normcase(os.path.join(_top_of(os.path.realpath(folder)), ""))
    return [
        entry
        for entry in filter(os.path.isabs, os.get_exec_path())
        if not os.path.normcase(os.path.join(os.path.realpath(entry), "")).startswith(project)
    ]


def _top_of(folder: str) -> str:
    top = folder
    while not os.path.lexists(os.path.join(top, ".git")):
        if (above := os.path.dirname(top)) == top:
            return folder
        top = above
    return top
