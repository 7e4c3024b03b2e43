import ast
from collections.abc import Iterator

from devport.fixing.edits import Replace, quote
from devport.rule import Hazard
from devport.syntax.tree import parent, walk
from devport_codemods.analysis.guards import tests_over
from devport_codemods.analysis.syntax import is_same
from devport_codemods.data.torch_api import called_in_cuda, words
from devport_codemods.rules.base.device import DeviceRule


class MemoryStatistic(DeviceRule):
    """A figure is looked up in `torch.cuda.memory_stats()`, which is empty without a GPU.

    ```diff
    -peak = torch.cuda.memory_stats()["allocated_bytes.all.peak"]
    +peak = torch.cuda.memory_stats().get("allocated_bytes.all.peak", 0)
    ```
    """

    code = "DP406"
    name = "memory-statistic"
    suggestion = "Look it up with `.get(key, 0)`."
    precondition = "The dictionary comes from `torch.cuda.memory_stats()`, and is not tested first."
    names = words("memory_stats memory_stats_as_nested_dict")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called_in_cuda(node)
        if name not in ("memory_stats", "memory_stats_as_nested_dict"):
            return
        for table in filter(self.is_here, self.model.uses(node)):
            look_up = parent(table)
            is_read = isinstance(look_up, ast.Subscript) and isinstance(look_up.ctx, ast.Load)
            if is_read and look_up.value is table and self._raises(look_up):
                yield self._with_default(look_up)

    def _raises(self, look_up: ast.Subscript) -> bool:
        is_asked_first = any(is_same(node, look_up.value) for node in walk(*tests_over(look_up)))
        return not is_asked_first and self.runs(look_up, ({"KeyError", "LookupError"},))

    def _with_default(self, look_up: ast.Subscript) -> Hazard:
        whole, message = look_up, "`memory_stats()` is empty without a GPU; give the figure as 0"
        while isinstance(parent(whole), ast.Subscript) and parent(whole).value is whole:
            whole = parent(whole)
        if whole is not look_up:
            return self.hazard(whole, message, lambda builder: builder.otherwise(whole, "0"))
        code = f"{quote(look_up.value)}.get({quote(look_up.slice)}, 0)"
        return self.hazard(look_up, message, lambda _: Replace(look_up, code))
