"""The simulated driver: which cards a process sees, and from when that is settled."""

from __future__ import annotations

import itertools
import os

from .. import settings
from ..hiding import VISIBLE

DEFAULT_CARDS = "0,1"


class Driver:
    def __init__(self) -> None:
        self._settled: list[str] | None = None
        self._forked = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._on_fork)

    def _on_fork(self) -> None:
        self._forked = self._settled is not None

    def cards(self) -> list[str]:
        """The physical card behind each index. The machine has whichever cards are named."""
        if self._settled is not None:
            return self._settled
        if settings.one_gpu:
            return ["0"]
        named = (card.strip() for card in os.environ.get(VISIBLE, DEFAULT_CARDS).split(","))
        return list(itertools.takewhile(lambda card: card.isdigit() or "GPU-" in card, named))

    def start(self) -> bool:
        self._settled = self.cards()
        return bool(self._settled)

    def use(self, index: int) -> None:
        if self._forked:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        self.start()
        # One GPU answers to any index, so that a program written for `cuda:1` can be compared.
        if not settings.one_gpu and not 0 <= index < len(self.cards()):
            seen = f"cuda:{index} was asked for, and {len(self.cards())} GPU(s) are visible"
            raise RuntimeError(f"CUDA error: invalid device ordinal: {seen}")
