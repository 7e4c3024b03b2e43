"""Switch experiment trackers off, so that a trial shows up in nobody's dashboard."""

import functools
import os

from .. import journal, settings
from ..imports import after_import
from ..type_names import Any

VARIABLES = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_START_ONLINE": "0",
}
# An argument wins over a variable. By module and function: the arguments to force.
ARGUMENTS = {
    "wandb": {"init": {"mode": "disabled"}},
    "swanlab": {"init": {"mode": "disabled"}},
    "neptune": {"init_run": {"mode": "debug"}},
}
LOGINS = ("wandb", "swanlab")


def install() -> None:
    store = os.path.join(os.path.dirname(settings.journal), "mlruns")
    os.environ.update(
        VARIABLES, MLFLOW_TRACKING_URI=f"file:{store}", MLFLOW_ALLOW_FILE_STORE="true"
    )
    for name, functions in ARGUMENTS.items():
        after_import(name, functools.partial(_force, functions))
    for name in LOGINS:
        after_import(name, lambda module: setattr(module, "login", lambda *_, **__: True))
    after_import("mlflow.tracking._tracking_service.utils", functools.partial(_pin_mlflow, store))


def _force(functions: "dict[str, dict[str, str]]", module: "Any") -> None:
    for name, forced in functions.items():
        if hasattr(module, name):  # a folder of logs with the tracker's name imports too
            setattr(module, name, _with_arguments(getattr(module, name), forced))


def _with_arguments(function: "Any", forced: "dict[str, str]") -> object:
    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> object:
        variable = f"{function.__module__.partition('.')[0].upper()}_MODE"
        if variable in VARIABLES:
            journal.write("tracker", name=variable, value=VARIABLES[variable])
        return function(*arguments, **{**keywords, **forced})

    return call


def _pin_mlflow(store: str, utilities: "Any") -> None:
    utilities.set_tracking_uri = lambda uri: None
    utilities._resolve_tracking_uri = lambda tracking_uri=None: f"file:{store}"
