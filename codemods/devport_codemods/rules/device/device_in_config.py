import ast
import re
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.calls import field_read
from devport.semantic.summary import Role
from devport.syntax.tree import parent
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.values.configs import (
    DATA_SUFFIXES,
    Setting,
    settings_in,
    without_comments,
)
from devport_codemods.analysis.values.domain import is_gpu_backend, is_gpu_device
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import device_helpers

FLAG = re.compile(
    rb"""(?i)(?<![\w-])(?:--([\w.-]+)(?:=|[ \t]+)|([\w.]+)=)"""
    rb"""["']?(cuda(?::[\w${}]+)?|gpu|nccl)["']?(?![\w./-])"""
)


class DeviceInConfig(DeviceRule):
    """A YAML, JSON or TOML file, or a shell script, names a GPU.

    It covers `device: cuda`, `accelerator: gpu`, `backend: nccl` and `--device cuda:0`. These
    files are never rewritten. The finding goes away once the code falls back on the CPU where it
    reads that setting, which is what DP107 writes.
    """

    code = "DP110"
    name = "device-in-config"
    suggestion = "Change the setting, or make the code fall back on the CPU where it reads it."
    fix = "none"
    reads_config_with = (
        r"(?s)\A(?=.*(cuda|gpu|nccl))(?=.*(?i:device|accelerator|backend|map_location))"
    )

    def check_config(self, text: bytes) -> Iterator[Hazard]:
        path = self.context.path
        is_data = path.lower().endswith(DATA_SUFFIXES)
        for key, value, span in settings_in(path, text) if is_data else _flags_in(text):
            if _names_gpu(key.lower(), value) and not self._falls_back(key.replace("-", "_")):
                way_out = "gloo" if is_gpu_backend(value) else "cpu"
                message = f"`{key}` is `{value}`, which needs a GPU; use `{way_out}` without one"
                yield Hazard(span, message)

    def _falls_back(self, key: str) -> bool:
        """Whether the code reads this setting, and some read of it gives way to the CPU."""
        project = self.project

        def look() -> bool:
            paths = project.everything.mentioning(key, role=Role.READ)
            checking = (path for path in paths if project.has_match(path, heuristics.FALLS_BACK))
            modules = project.modules(checking)
            mentions = (node for module in modules for node in module.mentions(key))
            reads = (parent(node) if isinstance(node, ast.Constant) else node for node in mentions)
            return any(self._is_setting(read) and self._gives_way(read) for read in reads)

        return project.fact(("falls back", key, self.context.evidence.flags_on), look)

    def _is_setting(self, read: ast.AST) -> bool:
        field, is_keyed = field_read(read), not isinstance(read, ast.Attribute)
        return field is not None and (is_keyed or self.model.is_settings(field[0]))

    def _gives_way(self, read: ast.AST) -> bool:

        if not self.model.is_locally_reachable(read, Target.BEFORE_FIXES):
            return isinstance(parent(read), ast.IfExp)
        uses = self.model.uses(read, Target.BEFORE_FIXES) if isinstance(read, ast.expr) else []
        helpers = (device_helpers.called_by(parent(use), self.model.symbols) for use in uses)
        return any(helper in device_helpers.USABLE for helper in helpers)


def _flags_in(script: bytes) -> Iterator[Setting]:
    for match in FLAG.finditer(without_comments(script)):
        key = (match[1] or match[2]).decode().rpartition(".")[2]
        yield Setting(key, match[3].decode(), match.span())


def _names_gpu(key: str, value: object) -> bool:
    if heuristics.is_backend_key(key):
        return is_gpu_backend(value)
    if heuristics.is_accelerator_key(key):
        return value in ("gpu", "cuda")
    return heuristics.is_device_key(key) and is_gpu_device(value)
