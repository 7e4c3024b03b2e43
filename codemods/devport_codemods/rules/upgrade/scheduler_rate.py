import ast
from collections.abc import Iterator

from devport.fixing.edits import EditCall
from devport.rule import Hazard
from devport.semantic.names import method_of
from devport.semantic.summary import Role
from devport.syntax.tree import function_of, last_identifier
from devport_codemods.analysis.types.types import is_scheduler
from devport_codemods.data.torch_api import words
from devport_codemods.rules.base.upgrade import SilentChange


class SchedulerRate(SilentChange):
    """A scheduler's `get_lr()` is read, which since torch 1.4 is not the rate in use.

    ```diff
    -print(scheduler.get_lr()[0])
    +print(scheduler.get_last_lr()[0])
    ```
    """

    code = "AGE307"
    name = "scheduler-rate"
    changed_in = ("torch 1.4",)
    suggestion = "Use `get_last_lr()`."
    precondition = (
        "The code shows one of torch's own schedulers, the file predates torch 1.4, and the caller "
        "is not a scheduler's own `get_lr`."
    )
    names = words("get_lr")
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        scheduler, word = method_of(node) or (node, "")
        if word != "get_lr" or not self.may_predate("torch 1.4") or _is_in_a_scheduler(node):
            return
        if self.surely(scheduler, is_scheduler):
            message = "since torch 1.4, `get_lr()` applies the schedule's last change once more"
            edit = EditCall(node, rename="get_last_lr")
            yield from self.report_change(node, message, edit, "torch 1.4", needs="torch 1.4")


def _is_in_a_scheduler(call: ast.Call) -> bool:
    """One that wraps another asks it for the next rate."""
    return last_identifier(function_of(call)) == "get_lr"
