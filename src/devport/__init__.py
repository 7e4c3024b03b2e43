"""Port PyTorch code that assumes an NVIDIA GPU. The names in `__all__` are the public API."""

from devport.api import fix, fix_source, lint, lint_source, rules
from devport.errors import SettingsError
from devport.findings import Change, Dormant, Finding, Note, Problem, Report

__all__ = [
    "Change",
    "Dormant",
    "Finding",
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
