"""The probe's entry point, called by the `sitecustomize` that the tool puts on PYTHONPATH."""

import importlib
import importlib.util
import os
import sys

from . import choice, errors, hiding, journal, progress, settings
from .imports import after_import
from .type_names import Any


def start(sitecustomize: str) -> None:
    sys.path.remove(os.path.dirname(sitecustomize))
    arguments = getattr(sys, "argv", [])
    is_worker = "--multiprocessing-fork" in arguments
    is_inline = arguments[:1] == ["-c"] and not is_worker
    journal.write("start", python=sys.executable, is_worker=is_worker, is_inline=is_inline)
    if settings.mode != settings.GPU:
        hiding.hide_gpus()
    if settings.values:
        os.environ.update(settings.NO_COMPILER)
        from . import clock

        clock.install()
        after_import("random", lambda random: random.seed(0))
        after_import("numpy.random", lambda random: random.seed(0))
        after_import("torch", lambda torch: torch.manual_seed(0))
    progress.watch()
    after_import("torch", _on_torch)
    if settings.site:
        from .trial.install import install

        install()
    try:
        _import_hidden_sitecustomize()
    finally:
        errors.watch()


def _import_hidden_sitecustomize() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize"):
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def _on_torch(torch: "Any") -> None:
    journal.write("torch", version=torch.__version__, arguments=getattr(sys, "argv", []))
    if settings.mode == settings.ANY_MAC:
        settings.mode = _mode_for_a_mac(torch)
    if settings.mode != settings.PLAIN:
        _simulate(torch)
    if settings.values and not choice.unmet_needs(settings.GPU, torch):
        from .recording.install import install

        install()


def _simulate(torch: "Any") -> None:
    needs = choice.unmet_needs(settings.mode, torch)
    if needs:
        journal.write("too old", needs=needs)
        raise SystemExit(1)
    if settings.mode == settings.MPS:
        journal.write("simulated mac")
        os.environ.update(settings.NO_COMPILER)
        from .mps.install import install
    else:
        from .cuda.install import install

    install()


def _mode_for_a_mac(torch: "Any") -> str:
    if choice.has_real_mps(torch):
        return settings.PLAIN
    needs = choice.unmet_needs(settings.MPS, torch)
    if needs:
        journal.write("too old", needs=needs)
    return settings.PLAIN if needs else settings.MPS
