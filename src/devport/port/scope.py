"""A first guess at the files that a command loads. Each run then corrects it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from devport.engine.targets import Targets
from devport.errors import FileError
from devport.files import disk
from devport.files.discovery import is_code

WORD = re.compile(r"[\w./\\-]+")


def named_by(command: Sequence[str]) -> Iterator[str]:
    """The code files that the command names as a path or a module, itself or in a shell script."""
    words, seen = [*command, *WORD.findall(" ".join(command))], set()
    for word in words:
        module = word.replace(".", os.sep)
        for path in (word, f"{module}.py", os.path.join(module, "__main__.py")):
            if path in seen or not os.path.isfile(path):
                continue
            seen.add(path)
            if is_code(path):
                yield os.path.realpath(path)
            elif path.endswith((".sh", ".bash")):
                with suppress(FileError):
                    words += WORD.findall(os.fsdecode(disk.read(path)))


def imported_by(paths: Iterable[str], targets: Targets) -> set[str]:
    """The files that these import, directly or not."""
    found: set[str] = set()
    for project in map(targets.project, {target.root for target in targets}):
        pending = [path for path in paths if path in project.graph.imports]
        for path in pending:
            found.add(path)
            pending += set(project.graph.imports[path]).difference(found, pending)
    return found
