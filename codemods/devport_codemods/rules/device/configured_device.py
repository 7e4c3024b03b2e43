import ast
from collections.abc import Iterator

from devport.index.project import Project
from devport.rule import Hazard
from devport_codemods.analysis.taint.propagation import TaintPath
from devport_codemods.analysis.values.configs import names_a_gpu
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.rules.device.hard_coded_device import HardCodedDevice


class ConfiguredDevice(HardCodedDevice):
    """The code reads a device from a configuration file that names a GPU.

    The read falls back on the CPU, so that the YAML, JSON and TOML files can stay as they are.

    ```diff
    -model.to(config["device"])
    +model.to(usable_device(config["device"]))
    ```
    """

    code = "DP107"
    name = "configured-device"
    suggestion = "Fall back on the CPU where the setting is read."
    precondition = (
        "A configuration file gives a GPU for this key, and the value reaches a call that takes a "
        "torch device. The helper passes any other device on as it is."
    )

    @classmethod
    def can_fire_in(cls, project: Project) -> bool:
        return names_a_gpu(project)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        return iter(()) if written_down(node) else super().check(node)

    def is_mine(self, read: ast.expr) -> bool:
        return self.is_configured(read)

    def describe(self, node: ast.expr, taint_path: TaintPath) -> str:
        return f"This is configured as a GPU{self.used_at(node, taint_path)}; fall back on the CPU"
