"""A few numbers that stand for a tensor of any size.

A *sketch* is the norm of the elements, two fixed random projections of them, and a projection of
where they are not finite. Projections tell a permutation apart, and the difference of two
estimates the distance between the tensors.
"""

from __future__ import annotations

import functools
import itertools
import math
import random
from typing import Any

from ..machines import torch
from ..machines.tags import tags_of
from . import SAMPLE

CHUNK = 1 << 16
STORAGE, MOVED_AT = "_devport_storage", "_devport_moved_at"

_serial_numbers = itertools.count()


def fingerprint(tensor: Any, whole: bool = False) -> list[Any] | None:
    """None if its elements cannot be read. A large tensor is sampled, and also read if `whole`."""
    with torch._C.DisableTorchFunction():
        try:
            elements = _elements(tensor.detach())
            is_large = elements.numel() > SAMPLE
            sample = elements.take(_positions(elements.numel())) if is_large else elements
            tags = tags_of(tensor)
            return [
                str(tensor.dtype).rpartition(".")[2],
                list(tensor.shape),
                _sketch(sample),
                _sketch_in_chunks(elements) if whole and is_large else None,
                storage_number(tensor),
                int(tensor.requires_grad and torch.is_grad_enabled()),
                tags.get(MOVED_AT),
            ]
        except Exception:  # a meta, nested or batched tensor, or a subclass with rules of its own
            return None


def storage_number(tensor: Any) -> int:
    """The same for a tensor and its views. An address would be used again."""
    tags = tags_of(tensor)
    if STORAGE not in tags:
        tags[STORAGE] = next(_serial_numbers)
    return int(tags[STORAGE])


def _elements(tensor: Any) -> Any:
    if tensor.is_quantized:
        return tensor.dequantize()
    if tensor.layout != torch.strided:
        entries = tensor.to_sparse_coo().coalesce()
        return torch.cat([entries.indices().flatten(), _elements(entries.values()).flatten()])
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


@functools.lru_cache(maxsize=256)
def _positions(size: int) -> Any:
    """One from each of equal stretches, so that no stride of the tensor is missed."""
    stretches = torch.arange(SAMPLE, dtype=torch.float64) + _uniform(SAMPLE)
    return (stretches * (size / SAMPLE)).long().clamp(max=size - 1)


def _uniform(*shape: int) -> Any:
    generator = torch._C.Generator().manual_seed(0)  # the program's own must not advance
    return torch.rand(shape, generator=generator, dtype=torch.float64)


@functools.lru_cache(maxsize=1)
def _directions() -> Any:
    """No weight is near zero, so that every element counts."""
    centred = _uniform(2, CHUNK) * 2 - 1
    return centred + centred.sign() / 2


def _sketch(elements: Any) -> list[float]:
    # Always a new tensor: the order of a sum can depend on the alignment of its memory.
    flat = elements.reshape(-1).to(torch.float64, copy=True)
    directions = _directions()[:, : flat.numel()]
    square, not_finite = flat.dot(flat).item(), 0.0
    if not math.isfinite(square):
        flat[flat.abs() > 1e150] *= math.inf  # its square would overflow
        kinds = flat.nan_to_num(1.0, 2.0, 3.0) * ~flat.isfinite()
        not_finite = directions[0].dot(kinds).item()
        flat = flat.nan_to_num(0.0, 0.0, 0.0)
        square = flat.dot(flat).item()
    return [math.sqrt(square), *directions.mv(flat).tolist(), not_finite]


def _sketch_in_chunks(elements: Any) -> list[float]:
    norm, sums, weights = 0.0, [0.0, 0.0, 0.0], random.Random(0)
    for chunk in _chunks(elements):
        length, *projections = _sketch(chunk)
        norm = math.hypot(norm, length)
        for position, projection in enumerate(projections):
            sums[position] += projection * weights.uniform(0.5, 1.5) * weights.choice((-1, 1))
    return [norm, *sums]


def _chunks(elements: Any) -> Any:
    """In the order of the indices, without a copy of the whole."""
    elements = elements.squeeze()
    if elements.numel() <= CHUNK:
        yield elements
    elif elements.numel() // len(elements) > CHUNK:
        for row in elements:
            yield from _chunks(row)
    else:
        yield from elements.split(CHUNK // (elements.numel() // len(elements)))
