"""Report the first loss and the first weights that are not finite."""

import contextlib

from .. import callers, journal, progress
from ..imports import after_import
from ..patching import before
from ..type_names import Any

# Weights stay NaN once they are, so in a long run a look now and then is enough.
FIRST_STEPS, EVERY = 20, 20

_reported: "set[str]" = set()


def install() -> None:
    after_import("torch", _watch)


def _watch(torch: "Any") -> None:
    def check_weights(optimizer: "Any", step: int) -> None:
        if step <= FIRST_STEPS or step % EVERY == 0:
            _check(torch, "weights", [p for g in optimizer.param_groups for p in g["params"]])

    before(torch.Tensor, "backward", lambda loss, *_, **__: _check(torch, "loss", [loss]))
    progress.after_step.append(check_weights)


def _check(torch: "Any", what: str, tensors: "list[Any]") -> None:
    if what in _reported:
        return
    # Some kinds of tensor, such as sparse ones, have no such test.
    with contextlib.suppress(RuntimeError, TypeError), progress.unseen_by_simulation():
        if not all(torch.isfinite(tensor.detach()).all() for tensor in tensors):
            _reported.add(what)
            journal.write("not finite", what=what, site=callers.here())
