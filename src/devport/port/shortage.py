"""Whether a run was too large for this machine, and where its size is set."""

import ast
import signal
from collections.abc import Iterator
from pathlib import Path

from devport.index.project import Project
from devport.verify.faults import errors_behind
from devport.verify.limits import Stop
from devport.verify.recognition import is_any
from devport.verify.run import Line, Run
from devport_codemods.data import options
from devport_codemods.data.known_errors import ErrorKind

KILLED = getattr(signal, "SIGKILL", 9)


def shortage_of(run: Run) -> Stop | None:
    if run.stop in (Stop.MEMORY, Stop.SLOW):
        return run.stop
    is_refused = is_any(ErrorKind.OUT_OF_MEMORY, errors_behind(run))
    is_killed = run.status in (-KILLED, 128 + KILLED) and run.notes.has_begun
    if is_refused or is_killed:
        return Stop.MEMORY
    loader = run.notes.loader
    is_empty = run.stop is Stop.NO_BATCH or (loader and loader.length == 0 and not run.steps)
    return Stop.NO_BATCH if is_empty else None


def batch_size_constants(run: Run, project: Project) -> list[Line]:
    """Those that equal the loader's batch size, if that is known."""
    loader = run.notes.loader
    own = sorted(set(map(str, run.loaded or ())).intersection(project.code_files))
    return [
        Line(Path(module.path), constant.lineno)
        for module in project.modules(own)
        for name, constant in _named_numbers(module.tree)
        if options.BATCH_SIZE.fullmatch(name.lower()) and constant.value != 1
        if not (loader and loader.batch_size) or constant.value == loader.batch_size
    ]


def _named_numbers(tree: ast.AST) -> Iterator[tuple[str, ast.Constant]]:
    for node in ast.walk(tree):
        pairs: list[tuple[object, object]] = []
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                pairs += zip(targets, values, strict=False)
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=value)
            ):
                pairs.append((target, value))
            case ast.keyword(value=value):
                pairs.append((node, value))
            case ast.Dict(keys=keys, values=values):
                pairs += zip(keys, values, strict=True)
            case ast.Call(func=function, args=[_, size, *_]) if "Loader" in ast.unparse(function):
                pairs.append((ast.Name("batch_size"), size))
        for key, number in pairs:
            names = (getattr(key, field, None) for field in ("id", "attr", "arg", "value"))
            name = next((name for name in names if isinstance(name, str)), "")
            if isinstance(number, ast.Constant) and type(number.value) is int:
                yield name, number
