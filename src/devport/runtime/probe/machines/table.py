"""Which operators have a kernel for MPS, by the dispatch table that the user's torch ships."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from ..choice import dispatch_table

COMMENT = re.compile(r"#.*")
KEYS = re.compile(r"^    (\w[\w, ]*):", re.MULTILINE)
DELEGATE = re.compile(r"^  structured_delegate: *(\S+)", re.MULTILINE)
EXPLICIT, IMPLICIT = "CompositeExplicitAutograd", "CompositeImplicitAutograd"


class Entry(NamedTuple):
    keys: frozenset[str]
    delegate: str | None


@functools.lru_cache(maxsize=None)  # noqa: UP033 (`cache` needs Python 3.9)
def _entries() -> dict[str, Entry]:
    with open(dispatch_table(), encoding="utf-8") as file:
        blocks = COMMENT.sub("", file.read()).split("\n- func: ")[1:]
    return {block.partition("(")[0]: _entry(block) for block in blocks}


def _entry(block: str) -> Entry:
    keys = {key.strip() for line in KEYS.findall(block) for key in line.split(",")}
    if "ufunc_inner_loop:" in block:  # its CPU kernel is generated
        keys.add("CPU")
    delegate = DELEGATE.search(block)
    if not delegate and "dispatch:" not in block and not keys:
        keys.add(IMPLICIT)
    return Entry(frozenset(keys), delegate[1] if delegate else None)


@functools.lru_cache(maxsize=None)  # noqa: UP033
def decomposes(operator: str) -> bool:
    entry = _entries().get(operator)
    if entry is None or entry.delegate:
        return False
    return IMPLICIT in entry.keys and not entry.keys & {"CPU", "MPS"}


@functools.lru_cache(maxsize=None)  # noqa: UP033
def lacking(operator: str, layout: str) -> tuple[str, str] | None:
    """The operator and the backend that a Mac finds no kernel for, where the CPU has one.

    `layout` is how the keys for the operands begin: "", "Sparse" or "SparseCsr".
    """
    entry = _entries().get(operator)
    if entry is None or f"{layout}MPS" in entry.keys:
        return None
    if not layout and entry.delegate:
        return lacking(entry.delegate, layout)
    if not layout and entry.keys == {EXPLICIT}:  # it allocates, and calls its `out=` form
        name, _, overload = operator.partition(".")
        return lacking(f"{name}.{overload}_out" if overload else f"{name}.out", layout)
    if any(key.startswith("Composite") for key in entry.keys):
        return None
    if not layout and "CPU" not in entry.keys:  # it makes a sparse tensor of dense ones
        return lacking(operator, "Sparse")
    return (operator, f"{layout}MPS") if f"{layout}CPU" in entry.keys else None
