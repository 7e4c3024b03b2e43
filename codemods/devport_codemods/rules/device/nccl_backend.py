import ast

from devport.fixing.edits import Edit
from devport.semantic.calls import field_read
from devport.syntax.tree import last_identifier, module_of
from devport.syntax.words import Matching
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.taint.propagation import BACKEND, TaintPath
from devport_codemods.analysis.taint.sinks import BACKEND_POSITIONS
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.taint import TaintRule


class NcclBackend(TaintRule):
    """A process group uses `nccl`, which needs a GPU. On the CPU, `gloo` does the same.

    ```diff
    -dist.init_process_group("nccl")
    +dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    ```
    """

    code = "DP601"
    name = "nccl-backend"
    suggestion = 'Fall back on `"gloo"` when there is no GPU.'
    precondition = (
        "The name reaches the `backend` of a process group, as devport sees by following it. One "
        "that is only compared or printed stays."
    )
    taint_kind = BACKEND
    names = Matching(r"(?i)nccl|.*backend.*")

    def may_carry(self, node: ast.expr) -> bool:
        field = field_read(node)
        is_named = heuristics.is_backend(field[1] if field else last_identifier(node))
        is_read = is_named and not isinstance(node, ast.Constant)
        return bool(written_down(node)) or (is_read and module_of(node).has(*BACKEND_POSITIONS))

    def describe(self, node: ast.expr, taint_path: TaintPath) -> str:
        used = self.used_at(node, taint_path)
        return f"The `nccl` backend needs a GPU{used}; fall back on `gloo`"

    def edit_for(self, builder: DeviceFixBuilder, node: ast.expr, taint_path: TaintPath) -> Edit:
        return builder.otherwise(node, '"gloo"')
