"""Many launch scripts copy the code to an experiment's folder, and run it from there."""

import glob
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from devport.runtime.isolation.sandbox import Sandbox


def source_path(sandbox: Sandbox, contents: Mapping[str, object], seen: str | Path) -> Path:
    """The user's path for one that the run saw; for a copy that it made, that of the original."""
    path = sandbox.real_path(seen)
    if path.suffix == ".py" and sandbox.has_written(path):
        with suppress(OSError):
            code = sandbox.stored(path).read_bytes()
            for original in _namesakes(path, sandbox.project, contents):
                if original != path and code == (contents.get(str(original)) or _read(original)):
                    return original
    return path


def _namesakes(copy: Path, project: Path, contents: Mapping[str, object]) -> Iterator[Path]:
    """Those with the longest end of the path in common come first."""
    for start in range(1, len(copy.parts)):
        end = Path(*copy.parts[start:])
        yield project / end
        yield from project.glob(f"*/{glob.escape(str(end))}")
    yield from (Path(path) for path in contents if Path(path).name == copy.name)


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
