"""Port PyTorch code that assumes an NVIDIA GPU. The names in `__all__` are the public API."""

TYPE_CHECKING = False  # importing `typing` takes longer than starting Python
if TYPE_CHECKING:
    from devport.api import fix, fix_source, lint, lint_source, rules
    from devport.errors import SettingsError
    from devport.findings import Change, Dormant, Finding, Install, Note, Problem, Report

__all__ = [
    "Change",
    "Dormant",
    "Finding",
    "Install",
    "Note",
    "Problem",
    "Report",
    "SettingsError",
    "fix",
    "fix_source",
    "lint",
    "lint_source",
    "rules",
]


def __getattr__(name: str) -> object:
    """The API is imported on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from devport import api, errors, findings

    return next(vars(each)[name] for each in (findings, errors, api) if name in vars(each))


def __dir__() -> list[str]:
    return [*globals(), *__all__]
