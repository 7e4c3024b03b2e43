"""In a scratch copy, make ready the paths that other programs may write to, before they run.

The probe cannot watch their writes. So where no kernel confines them, a program runs only if each
path that it is given leads into the copy, and a shell only if that can be seen of its redirections.
"""

import errno
import glob
import os
import re
import shlex
import shutil
from contextlib import contextmanager

from .. import journal, settings
from ..type_names import Any, Iterator
from . import audit, writes

REFUSAL = "devport's scratch copy cannot contain what this writes"
SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "cmd", "powershell", "pwsh")
SCRIPT_SUFFIXES = (".sh", ".bash", ".bat", ".cmd", ".ps1")
PYTHON = re.compile(r"python[\d.w]*|torchrun|accelerate|deepspeed|pytest|jupyter")
# On PATH each has a shim, which checks its arguments once the shell has expanded them.
WRITERS = (
    *("rm", "rmdir", "mv", "cp", "ln", "mkdir", "touch", "tee", "truncate", "dd", "sed", "find"),
    *("tar", "unzip", "zip", "gzip", "gunzip", "rsync", "install", "chmod", "wget", "curl"),
)
WRITERS_OF_CMD = ("del", "erase", "rd", "move", "copy", "xcopy", "robocopy", "ren", "remove-item")
READERS = (
    *("git", "ldconfig", "uname", "file", "lscpu", "nvidia-smi", "which", "ls", "cat", "ver"),
    *("echo", "printf", "test", "[", "grep", "head", "tail", "wc", "cut", "awk", "du", "df"),
    *("stat", "diff", "cmp", "dirname", "basename", "readlink", "realpath", "md5sum", "sha256sum"),
)
SHELL_WORDS = ("if", "then", "else", "do", "while", "time", "exec", "(", "{")
REDIRECTION = re.compile(r""">[>|]?\s*(?![&(])((?:"[^"]*"|'[^']*'|[^\s;|&)<>])+)""")
QUOTED_REDIRECTION = re.compile(r'>\s*("[^"]+")')  # also within a program for awk
SETS_PATH = re.compile(r"\bPATH=|\bactivate\b")
ASSIGNMENT = re.compile(r"""(?m)(?:^|;)\s*(?:export\s+)?(\w+)=([^\s;]*)\s*(?=;|$)""")
SUBSTITUTION = re.compile(r"\$\([^()]*\)|`[^`]*`")
UNKNOWN = re.compile(r"\$\{[^}]*\}|\$\w+|%\w+%")


def install() -> None:
    audit.listen("os.system", lambda line: check_script(os.fsdecode(line)))
    audit.listen("os.exec", lambda program, words, environment: check(words))
    audit.listen("subprocess.Popen", lambda program, words, folder, environment: check(words))


def check(command: "Any") -> None:
    """Raise `PermissionError` unless the command's writes stay in the copy."""
    if isinstance(command, str):  # as on Windows
        command = [word.strip('"') for word in shlex.split(command, posix=False)]
    program, *arguments = map(os.fsdecode, command)
    name = re.sub(r"\.exe$", "", os.path.basename(program).lower())
    if name in SHELLS or program.endswith(SCRIPT_SUFFIXES):
        check_script(" ".join([program, *arguments]))
    elif PYTHON.fullmatch(name):
        lacks_probe = arguments[:1] and re.fullmatch(r"-[A-Za-z]*[IES][A-Za-z]*", arguments[0])
        if lacks_probe and not settings.is_enforced:
            _refuse(" ".join([program, arguments[0]]))
    elif name in WRITERS or (name not in READERS and not settings.is_enforced):
        for path in _changed_by(name, arguments):
            _prepare_for(name, path)


def _prepare_for(program: str, path: str) -> None:
    """An unknown program may take a path for the start of several names, as `split` does."""
    is_prefix = program not in WRITERS and os.sep in path and not os.path.exists(path)
    with _unless_the_kernel_decides():
        for found in [path, *(glob.glob(glob.escape(path) + "*") if is_prefix else ())]:
            _prepare(found, changes_content=program not in ("rm", "rmdir", "mkdir", "mv"))


@contextmanager
def _unless_the_kernel_decides() -> "Iterator[None]":
    try:
        yield
    except PermissionError:
        if not settings.is_enforced:
            raise


def _changed_by(name: str, arguments: "list[str]") -> "list[str]":
    paths = [word.rpartition("=")[2] for word in arguments if "=" in word or word[:1] != "-"]
    paths += [w[2:] for w in arguments if re.match(r"-\w", w) and os.path.exists(w[2:])]  # `-oFILE`
    if name in ("sed", "find"):
        is_writing = any(word.startswith(("-i", "--in-place", "-delete")) for word in arguments)
        return [path for path in paths if is_writing and os.path.exists(path)]
    if name in ("cp", "ln") and not any(word.startswith(("-t", "--target")) for word in arguments):
        return paths[-1:]
    is_extracting = name in ("tar", "unzip", "wget", "rsync")
    return [path for path in paths if "://" not in path] + [os.curdir] * is_extracting


def _prepare(path: str, changes_content: bool) -> None:
    if os.path.isdir(path):
        writes.prepare_folder(path)
        if changes_content:
            _prepare_below(path)
    elif changes_content:
        writes.prepare_file(path)
    else:
        writes.prepare_entry(os.path.abspath(path))


def _prepare_below(folder: str) -> None:
    """A program that is given a folder may write to any file in it."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir() and entry.name == ".git":
            continue
        writes.prepare_file(entry.path)
        if entry.is_dir() and not os.path.islink(entry.path):
            _prepare_below(entry.path)


def check_script(text: str) -> None:
    variables, folders, has_shims = dict(os.environ), [os.curdir], True
    for script in _with_named_scripts(text):
        script = SUBSTITUTION.sub(lambda code: "." if "dirname" in code[0] else "${?}", script)
        for name, value in ASSIGNMENT.findall(script):
            variables[name] = _expanded(value, variables)
        # Only bash puts the shims first again.
        has_shims = has_shims and (not SETS_PATH.search(script) or "bash" in text + script[:40])
        for line in (line for line in script.splitlines() if not line.lstrip().startswith("#")):
            with _unless_the_kernel_decides():
                _check_line(line, folders, variables, has_shims)


def _check_line(
    line: str, folders: "list[str]", variables: "dict[str, str]", has_shims: bool
) -> None:
    for word in re.findall(r"\b(?:cd|pushd)\s+([^\s;&|]+)", line):
        folders += _possible_paths(word, folders, variables)
        for folder in folders:
            writes.prepare_folder(folder)
    for word in [*REDIRECTION.findall(line), *QUOTED_REDIRECTION.findall(line)]:
        for path in _possible_paths(word, folders, variables):
            writes.prepare_file(path)
    if settings.is_enforced:
        return
    _check_programs(line)
    for program, word in _given_to_programs_without_shims(line, has_shims):
        if program in WRITERS or not UNKNOWN.match(_expanded(word, variables)):
            for path in _possible_paths(word, folders, variables):
                _prepare_for(program, path)


def _possible_paths(word: str, folders: "list[str]", variables: "dict[str, str]") -> "list[str]":
    """A part that only the shell knows, such as a date, may be any name. The start may not."""
    pattern = UNKNOWN.sub("*", os.path.expanduser(_expanded(word, variables)))
    if pattern.startswith("*"):
        _refuse(word)
    patterns = [os.path.join(folder, pattern) for folder in folders]
    return [*patterns, *(path for whole in patterns for path in glob.glob(whole))]


def _given_to_programs_without_shims(line: str, has_shims: bool) -> "Iterator[tuple[str, str]]":
    """Each installed program with a path that it gets, unless it only starts a checked one."""
    checked = (*SHELLS, *(WRITERS if has_shims else ()))
    for command in re.split(r"[;&|]", re.sub(r"[<>]+\s*\S+", "", line)):
        words = [word for word in command.split() if word not in SHELL_WORDS]
        names = [os.path.basename(word) for word in words]
        is_checked = any(PYTHON.fullmatch(name) or name in checked for name in names)
        if words and not is_checked and names[0] not in READERS and shutil.which(words[0]):
            yield from ((names[0], path) for path in _changed_by(names[0], words[1:]))


def _check_programs(line: str) -> None:
    for word in re.findall(r"(?:^|[;&|]|/c)\s*\"?([^\s;&|]+)", line):
        name = os.path.basename(word).lower()
        has_no_shim = os.sep in word or os.name == "nt"
        if has_no_shim and name in (*WRITERS_OF_CMD, *WRITERS) and name != "mkdir":
            _refuse(line.strip())


def _with_named_scripts(text: str) -> "Iterator[str]":
    texts, seen = [text], set()
    for script in texts:
        yield script
        for word in re.findall(r"[^\s;&|\"']+", script):
            if word.endswith(SCRIPT_SUFFIXES) and word not in seen and os.path.isfile(word):
                seen.add(word)
                with open(word, errors="replace") as file:
                    texts.append(file.read())


def _expanded(text: str, variables: "dict[str, str]") -> str:
    bare = re.sub("[\"']", "", text)
    return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda m: variables.get(m[1] or m[2], m[0]), bare)


def _refuse(what: str) -> None:
    if not settings.is_enforced:
        journal.write("refused", path=what)
    raise PermissionError(errno.EACCES, REFUSAL, what)
