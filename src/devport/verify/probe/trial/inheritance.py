"""Pass the probe on to the processes that this one starts, whatever it makes of PYTHONPATH."""

import functools
import os

from .. import settings
from ..imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SEARCH_PATH = "PYTHONPATH"

_inherited = {name: os.environ.get(name, "") for name in (settings.VARIABLE, settings.MARK)}


def with_probe(search_path: str) -> str:
    entries = search_path.split(os.pathsep) if search_path else []
    return os.pathsep.join([settings.site, *(entry for entry in entries if entry != settings.site)])


def install() -> None:
    os.putenv = functools.partial(_put_variable, os.putenv)
    after_import("subprocess", _watch_subprocess)


def _put_variable(put: "Any", name: "Any", value: "Any") -> None:
    """`os.environ` keeps what the program gave it; only a new process sees the difference."""
    put(name, with_probe(os.fsdecode(value)) if os.fsdecode(name) == SEARCH_PATH else value)


def _watch_subprocess(subprocess: "Any") -> None:
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_with_probe(*arguments: object, **keywords: "Any") -> None:
        given = keywords.get("env")
        if given is not None:
            search_path = with_probe(os.fsdecode(given.get(SEARCH_PATH, "")))
            keywords["env"] = {**given, **_inherited, SEARCH_PATH: search_path}
        start(*arguments, **keywords)

    subprocess.Popen.__init__ = start_with_probe
