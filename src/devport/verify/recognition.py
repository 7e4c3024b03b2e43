"""Which error this is: the lookup in the table of known errors, for `verify` and `port` alike."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from devport.engine.registry import all_rules
from devport_codemods.data.known_errors import ErrorKind, Row

from .run import Raised
from .source import Surroundings, surroundings

NEED_REAL_GPU = ("DP111", "DP113", "DP702", "DP703", "DP705")


def matches(kind: ErrorKind, error: Raised | str, source: str = "") -> Iterator[Row]:
    """The rows of this kind that fit, each once for every place in the error that it fits."""
    for row in (row for row in kind.value if re.search(row.source, source)):
        own = (rule.error_pattern for rule in all_rules() if rule.code == row.name)
        for found in re.finditer(row.pattern or next(own), str(error)):
            yield row._replace(name=row.name or next(filter(None, found.groups()), ""))


def lookup(kind: ErrorKind, error: Raised | str, source: str = "") -> Row | None:
    return next(matches(kind, error, source), None)


def is_any(kind: ErrorKind, errors: Iterable[Raised]) -> bool:
    return any(lookup(kind, error) for error in errors)


def name_in(kind: ErrorKind, error: Raised | str, source: str = "") -> str:
    """Empty if the error is not of this kind."""
    return row.name if (row := lookup(kind, error, source)) else ""


def broken_rule(raised: Raised) -> str:
    """The rule behind an error on a machine without a GPU, if it is a device failure."""
    if lookup(ErrorKind.ON_MAC, raised):
        return ""
    source = surroundings(raised.site.innermost)
    if code := name_in(ErrorKind.DEVICE, raised, f"{source.statement}\n{source.definitions}"):
        return code
    is_in_loader = any(Path(file).name == "dataloader.py" for file in raised.torch_files)
    if is_in_loader and (code := name_in(ErrorKind.IN_LOADER, raised)):
        return code
    if not _lacks_cuda(raised):
        return _gpu_check(raised, source)
    code = name_in(
        ErrorKind.CUDA_REQUEST, raised, "\n".join([source.statement, *raised.torch_files])
    )
    return code or ("DP201" if raised.cuda_is_default else "DP102")


def is_beyond_simulation(raised: Raised) -> bool:
    return _lacks_cuda(raised) or broken_rule(raised) in NEED_REAL_GPU


def _lacks_cuda(raised: Raised) -> bool:
    """Inside `torch.cuda`, the lack shows as anything: a KeyError, a comparison with None."""
    in_torch_cuda = any(Path(file).parent.name == "cuda" for file in raised.torch_files)
    return in_torch_cuda or bool(lookup(ErrorKind.NO_CUDA, raised))


def _gpu_check(raised: Raised, source: Surroundings) -> str:
    """The rule for it, if the program stopped itself for want of a GPU."""
    if raised.torch_files:
        return ""
    if source.statement.startswith("assert"):
        return name_in(ErrorKind.GPU_CHECK, raised, f"{source.statement} {source.definitions}")
    if source.statement.startswith("raise") or raised.kind == "SystemExit":
        return name_in(ErrorKind.GPU_CHECK, raised, source.condition)
    return ""
