import ast
from collections.abc import Iterator
from functools import partial

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, MoveToEnd, Wrap, stands_alone
from devport.rule import Hazard
from devport.semantic.branches import loops_around
from devport.semantic.names import called_word, method_of
from devport.semantic.summary import Role
from devport.syntax.tree import (
    block_of,
    dotted,
    function_of,
    module_of,
    parent,
    start_of,
    statement_of,
    walk,
    word_of,
)
from devport_codemods import heuristics
from devport_codemods.age.rule import SilentChange
from devport_codemods.facts.torch_api import words
from devport_codemods.pins import pins_before, version_check
from devport_codemods.tensors.types import OBJECT, Type
from devport_codemods.writer import Writer

STEPS_LAST = "torch 1.1"


class EarlySchedulerStep(SilentChange):
    """A scheduler steps before the optimizer, which since torch 1.1 skips the first rate.

    The step moves to the end of its loop. Where it stands elsewhere, or the scheduler is saved or
    resumed, there is no fix.

    ```diff
     for epoch in range(epochs):
    -    scheduler.step()
         train(model, optimizer)
    +    scheduler.step()
    ```
    """

    code = "AGE306"
    name = "early-scheduler-step"
    cure = "Call it after the optimizer's steps."
    precondition = (
        "The code shows one of torch's own schedulers, the file predates torch 1.1, every round of "
        "the loop gets to its end, and no training follows the loop."
    )
    names = words("step")
    role = Role.CALLED

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        scheduler, word = method_of(node) or (node, "")
        if word != "step" or node.args or node.keywords or not self.may_predate(STEPS_LAST):
            return
        if self.surely(scheduler, _is_scheduler) and self._comes_first(node):
            message = "since torch 1.1, a scheduler that steps first skips the first learning rate"
            yield from self.report_change(node, message, partial(self._fix, node), STEPS_LAST)

    def _fix(self, step: ast.Call, writer: Writer) -> list[Edit]:
        statement = _movable(step)
        loop = loops_around(statement)[-1]
        block, index = block_of(statement_of(loop))
        later = (node for node in walk(*block[index + 1 :]) if isinstance(node, ast.Call))
        if any(map(self._trains, later)):
            raise CannotFix("training goes on after the loop, at the last rate")
        if not pins_before(self.context, STEPS_LAST):
            return [MoveToEnd(statement)]
        # On the pinned version, a step at the end would come one round too late.
        is_new, last = version_check(writer, STEPS_LAST), block_of(statement)[0][-1]
        if last is statement or not stands_alone(last):
            raise CannotFix("the end of its loop cannot be added to")
        return [
            Wrap(statement, f"if {is_new.replace('>=', '<')}:\n    ..."),
            Wrap(last, f"...\nif {is_new}:\n    {ast.unparse(step)}"),
        ]

    def _comes_first(self, step: ast.Call) -> bool:
        rounds = [*loops_around(step), function_of(step)]
        for each in filter(None, rounds):
            if training := [e for e in walk(each) if isinstance(e, ast.Call) and self._trains(e)]:
                return start_of(step) < min(map(start_of, training))
        return False

    def _trains(self, call: ast.Call) -> bool:
        """`model.train()` only sets a mode."""
        receiver, word = method_of(call) or (None, called_word(call))
        if word == "train":
            return not receiver or any(not isinstance(each, ast.Constant) for each in call.args)
        is_scheduled = receiver and word == "step" and self.sometimes(receiver, _is_scheduler)
        return heuristics.trains(word) and not is_scheduled


def _movable(step: ast.Call) -> ast.stmt:
    statement, (scheduler, _) = parent(step), method_of(step) or (step, "")
    loop = parent(statement)
    if not isinstance(statement, ast.Expr) or not stands_alone(statement):
        raise CannotFix("it shares its line")
    if not isinstance(loop, ast.For | ast.While):
        raise CannotFix("it is not directly in a loop")
    skips = (e for e in walk(loop) if isinstance(e, ast.Continue | ast.Break))
    is_nested = len(loops_around(statement)) > 1
    for each in (each for each in skips if loops_around(each)[0] is loop):
        if isinstance(each, ast.Continue) or is_nested:
            raise CannotFix("the end of its loop may be skipped")
    module = module_of(step)
    saves = (each for word in ("state_dict", "load_state_dict") for each in module.mentions(word))
    is_saved = any(dotted(getattr(each, "value", each)) == dotted(scheduler) for each in saves)
    if is_saved or module.mentions("last_epoch"):
        raise CannotFix("the scheduler is saved or resumed")
    return statement


class SchedulerRate(SilentChange):
    """A scheduler's `get_lr()` is read, which since torch 1.4 is not the rate in use.

    ```diff
    -print(scheduler.get_lr()[0])
    +print(scheduler.get_last_lr()[0])
    ```
    """

    code = "AGE307"
    name = "scheduler-rate"
    cure = "Use `get_last_lr()`."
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
        if self.surely(scheduler, _is_scheduler):
            message = "since torch 1.4, `get_lr()` applies the schedule's last change once more"
            edit = EditCall(node, rename="get_last_lr")
            yield from self.report_change(node, message, edit, "torch 1.4", needs="torch 1.4")


def _is_scheduler(value: Type) -> bool:
    """One of torch's own: a subclass may count its steps in any way."""
    is_torchs = value.kind == OBJECT and not isinstance(value.origin, ast.ClassDef)
    return is_torchs and value.name.startswith("torch.optim.lr_scheduler.")


def _is_in_a_scheduler(call: ast.Call) -> bool:
    """One that wraps another asks it for the next rate."""
    return word_of(function_of(call)) == "get_lr"
