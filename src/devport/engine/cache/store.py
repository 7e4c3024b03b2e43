"""A document of JSON for each project, in the user's cache folder. No failure here is an error."""

import io
import json
import os
import pickle
import sys
import zlib
from contextlib import suppress
from enum import Enum
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from devport.files.disk import digest_of

MAX_BYTES = 64 << 20
MAX_DOCUMENTS = 200
SUFFIX = ".devport-cache"


def folder() -> Path:
    return Path(os.environ.get("DEVPORT_CACHE_DIR") or user_cache_path("devport", appauthor=False))


def load(root: str) -> Any:
    """None if there is none, or if it is not as `save` wrote it."""
    with suppress(OSError, ValueError, zlib.error):
        digest, _, text = zlib.decompress(_path_for(root).read_bytes()).partition(b"\n")
        return json.loads(text) if digest == digest_of(text).encode() else None


def save(root: str, document: object) -> None:
    """By a rename, so of two runs at once the later wins whole."""
    import tempfile

    text = json.dumps(document, separators=(",", ":")).encode()
    with suppress(OSError):
        folder().mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder(), suffix=SUFFIX, delete=False) as file:
            file.write(zlib.compress(digest_of(text).encode() + b"\n" + text, 1))
        os.replace(file.name, _path_for(root))
    with suppress(OSError):
        _drop_the_oldest()


def packed(value: object) -> str:
    return pickle.dumps(value).hex()


def unpacked(text: str) -> Any:
    return _DataUnpickler(io.BytesIO(bytes.fromhex(text))).load()


class _DataUnpickler(pickle.Unpickler):
    """It makes only devport's own named tuples and enums, so a cache can run no code."""

    def find_class(self, module: str, name: str) -> type:
        is_own = module.startswith(("devport.", "devport_codemods.")) and "." not in name
        found = super().find_class(module, name) if is_own else None
        if not (isinstance(found, type) and issubclass(found, tuple | Enum)):
            raise pickle.UnpicklingError(f"{module}.{name} is not data")
        return found


def _drop_the_oldest() -> None:
    documents, total = {path: path.stat() for path in folder().glob(f"*{SUFFIX}")}, 0
    for number, path in enumerate(sorted(documents, key=lambda p: -documents[p].st_mtime_ns)):
        total += documents[path].st_size
        if total > MAX_BYTES or number >= MAX_DOCUMENTS:
            path.unlink()


def _path_for(root: str) -> Path:
    return folder() / (digest_of(os.fsencode(root + _build())) + SUFFIX)


@cache
def _build() -> str:
    """What tells this devport from any other. Its version number does not, in a checkout."""
    specs = filter(None, map(find_spec, ("devport", "devport_codemods")))
    files = (
        os.path.join(place, name)
        for spec in specs
        for top in spec.submodule_search_locations or ()
        for place, _, names in os.walk(top)
        for name in names
        if name.endswith(".py")
    )
    states = ((path, os.stat(path)) for path in sorted(files))
    return repr(
        [sys.version, *((path, s.st_size, s.st_ctime_ns, s.st_mtime_ns) for path, s in states)]
    )
