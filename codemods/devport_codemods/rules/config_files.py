import ast
import re
from collections.abc import Iterator

from devport.analysis.calls import field_read
from devport.analysis.tree import parent
from devport.rule import Hazard, Trigger
from devport_codemods import helpers
from devport_codemods.analysis.configs import DATA_SUFFIXES, settings_in, without_comments
from devport_codemods.analysis.values import is_gpu_backend, is_gpu_device
from devport_codemods.codemod import Codemod

FLAG = re.compile(
    rb"""(?<![\w-])(?:--)?([\w.-]*(?:device|accelerator|backend))(?:=|[ \t]+)["']?"""
    rb"""(cuda(?::[\w${}]+)?|gpu|nccl)["']?(?![\w./-])""",
    re.IGNORECASE,
)


class DeviceInConfig(Codemod):
    """A YAML, JSON or TOML file, or a shell script, names a GPU.

    It covers `device: cuda`, `accelerator: gpu`, `backend: nccl` and `--device cuda:0`. These
    files are never rewritten. The finding goes away once the code falls back on the CPU where it
    reads that setting, which is what DP107 writes.
    """

    code = "DP110"
    name = "device-in-config"
    cure = "Change the setting, or make the code fall back on the CPU where it reads it."
    fix = "none"
    reads_config_files = True
    triggers = tuple(
        Trigger(word, "", ("evice", "EVICE", "ccelerator", "ackend", "ACKEND", "map_location"))
        for word in ("cuda", "gpu", "nccl")
    )

    def check_config(self, text: bytes) -> Iterator[Hazard]:
        if self.context.path.endswith(DATA_SUFFIXES):
            found = [(each.key, each.value, each.span) for each in settings_in(text)]
        else:
            flags = FLAG.finditer(without_comments(text))
            found = [
                (m[1].decode().rpartition(".")[2], m[2].decode(), m.span())
                for m in flags
                if re.search(rb"^--|=", m[0])
            ]
        for key, value, span in found:
            if _names_gpu(key.lower(), value) and not self._falls_back(
                key.replace("-", "_").lstrip("_")
            ):
                way_out = "gloo" if is_gpu_backend(value) else "cpu"
                yield Hazard(
                    span,
                    f"`{key}` is set to `{value}`, which needs a GPU; use `{way_out}` without one",
                )

    def _falls_back(self, key: str) -> bool:
        """Whether the code reads this setting, and some read of it gives way to the CPU."""
        project, world = self.context.project, self.analysis.today
        for module in project.modules(project.matching(key, r"""\.{}\b|["']{}["']""")[:200]):
            for node in module.mentions(key):
                read = parent(node) if isinstance(node, ast.Constant) else node
                if (
                    field_read(read)
                    and _is_mended(self, read)
                    and world.places.is_settings(field_read(read)[0])
                    | (not isinstance(read, ast.Attribute))
                ):  # type: ignore[index]
                    return True
        return False


def _is_mended(rule: Codemod, read: ast.expr) -> bool:
    world, holder = rule.analysis.today, parent(read)
    if isinstance(holder, ast.IfExp):
        return not world.reach.runs_in_its_function(read)
    is_wrapped = isinstance(holder, ast.Call) and any(
        map(helpers.recognise, rule.analysis.symbols.declarations(holder.func))
    )
    return is_wrapped or any(
        _is_mended(rule, each)
        for each in rule.holders(read, world)[1:8]
        if isinstance(parent(each), ast.Call)
    )


def _names_gpu(key: str, value: object) -> bool:
    if key.endswith("backend"):
        return is_gpu_backend(value)
    if key.endswith("accelerator"):
        return value in ("gpu", "cuda")
    return ("device" in key or key == "map_location") and is_gpu_device(value)
