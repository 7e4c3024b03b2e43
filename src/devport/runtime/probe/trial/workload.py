"""Report how much work a step is: the loaders' sizes, and when the first pass begins and turns."""

import contextlib
import time

from .. import callers, journal, settings
from ..imports import after_import
from ..patching import after_init, before, wrap
from ..type_names import Any
from . import audit

MOST_LOADERS = 20

_reported: "list[str]" = []


def install() -> None:
    after_import("torch.utils.data.dataloader", _watch_loaders)
    after_import("torch", _watch_passes)
    if settings.compiles:
        audit.listen("compile", _on_compile)


def _on_compile(source: object, path: object) -> None:
    """No bytecode outlasts a sandbox, so the tool compiles these for the next run."""
    if isinstance(path, str) and path.startswith(settings.compiles) and path.endswith(".py"):
        journal.write("compiled", path=path)


def _watch_loaders(module: "Any") -> None:
    if not hasattr(module, "_BaseDataLoaderIter"):  # before torch 1.2
        return

    def reporting(iterate: "Any", loader: "Any") -> object:
        if _reported.count("loader") < MOST_LOADERS:
            _reported.append("loader")
            length = items = None
            with contextlib.suppress(Exception):
                length, items = len(loader), len(loader.dataset)
            size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
            journal.write(
                "loader",
                length=length,
                items=items,
                batch_size=size if isinstance(size, int) else None,
                site=callers.here(),
            )
        try:
            return iterate(loader)
        finally:
            _once("workers started")

    def noted_fetch(fetch: "Any", iterator: object) -> object:
        _once("fetch")
        try:
            return fetch(iterator)
        finally:
            _once("batch")

    wrap(module.DataLoader, "__iter__", reporting)
    wrap(module._BaseDataLoaderIter, "__next__", noted_fetch)


def _once(event: str) -> None:
    if event not in _reported:
        _reported.append(event)
        journal.write(event, time=time.time())


def _watch_passes(torch: "Any") -> None:
    """The first pass is the first call of a module that trains, once there is an optimizer."""
    if not hasattr(torch, "optim"):  # a file of the project may have that name
        return
    hook = getattr(torch.nn.modules.module, "register_module_forward_pre_hook", None)
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
    handles: list[Any] = []

    def on_forward(module: "Any", inputs: object) -> None:
        if not is_compiling() and module.training and torch.is_grad_enabled():
            handles[0].remove()
            _once("forward")

    def on_optimizer(*_: object, **__: object) -> None:
        if hook and not handles:
            handles.append(hook(on_forward))

    after_init(torch.optim.Optimizer, on_optimizer)
    before(torch.Tensor, "backward", lambda *_, **__: _once("backward"))
