"""Pass the probe on to the processes that this one starts, whatever it makes of its paths."""

import functools
import os

from .. import settings
from ..imports import after_import
from ..patching import wrap
from ..type_names import Any

SHIMS = os.path.join(settings.site, "bin")
FIRST_ENTRIES = {"PYTHONPATH": settings.site, "PATH": SHIMS}

_inherited = {name: os.environ.get(name, "") for name in (settings.VARIABLE, settings.MARK)}


def led_by_probe(name: str, value: str) -> str:
    first, entries = FIRST_ENTRIES[name], value.split(os.pathsep) if value else []
    return os.pathsep.join([first, *(entry for entry in entries if entry != first)])


def install() -> None:
    os.environ[settings.INSIDE_PYTHON] = "1"
    os.putenv = functools.partial(_put_variable, os.putenv)
    after_import("subprocess", lambda module: wrap(module.Popen, "__init__", _start_with_probe))


def _put_variable(put: "Any", name: "Any", value: "Any") -> None:
    """`os.environ` keeps what the program gave it; only a new process sees the difference."""
    key = os.fsdecode(name)
    put(name, led_by_probe(key, os.fsdecode(value)) if key in FIRST_ENTRIES else value)


def _start_with_probe(start: "Any", *arguments: object, **keywords: "Any") -> None:
    if keywords.get("env") is not None:
        given = {"PYTHONPATH": "", "PATH": os.defpath, **keywords["env"]}
        paths = {name: led_by_probe(name, os.fsdecode(given[name])) for name in FIRST_ENTRIES}
        keywords["env"] = {**given, **_inherited, **paths, settings.INSIDE_PYTHON: "1"}
    start(*arguments, **keywords)
