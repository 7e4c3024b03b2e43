import ast
from collections.abc import Iterator
from functools import partial

from devport.errors import CannotFix
from devport.fixing.edits import Edit, MoveToEnd, Wrap, stands_alone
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
)
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.syntax import find
from devport_codemods.analysis.types.types import is_scheduler
from devport_codemods.data.torch_api import words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.fixes.pins import pins_before, version_check
from devport_codemods.rules.base.upgrade import SilentChange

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
    changed_in = ("torch 1.1",)
    suggestion = "Call it after the optimizer's steps."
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
        if self.surely(scheduler, is_scheduler) and self._comes_first(node):
            message = "since torch 1.1, a scheduler that steps first skips the first learning rate"
            yield from self.report_change(node, message, partial(self._fix, node), STEPS_LAST)

    def _fix(self, step: ast.Call, builder: FixBuilder) -> list[Edit]:
        statement = _movable(step)
        loop = loops_around(statement)[-1]
        block, index = block_of(statement_of(loop))
        later = find(ast.Call, *block[index + 1 :])
        if any(map(self._trains, later)):
            raise CannotFix("training goes on after the loop, at the last rate")
        if not pins_before(self.context, STEPS_LAST):
            return [MoveToEnd(statement)]
        # On the pinned version, a step at the end would come one round too late.
        is_new, last = version_check(builder, STEPS_LAST), block_of(statement)[0][-1]
        if last is statement or not stands_alone(last):
            raise CannotFix("the end of its loop cannot be added to")
        before = Wrap(statement, f"if {is_new.replace('>=', '<')}:\n    ...")
        return [before, Wrap(last, f"...\nif {is_new}:\n    {ast.unparse(step)}")]

    def _comes_first(self, step: ast.Call) -> bool:
        rounds = [*loops_around(step), function_of(step)]
        for repeated in filter(None, rounds):
            if training := list(filter(self._trains, find(ast.Call, repeated))):
                return start_of(step) < min(map(start_of, training))
        return False

    def _trains(self, call: ast.Call) -> bool:
        """`model.train()` only sets a mode."""
        receiver, word = method_of(call) or (None, called_word(call))
        if word == "train":
            return not receiver or any(not isinstance(value, ast.Constant) for value in call.args)
        is_scheduled = receiver and word == "step" and self.sometimes(receiver, is_scheduler)
        return heuristics.trains(word) and not is_scheduled


def _movable(step: ast.Call) -> ast.stmt:
    statement, (scheduler, _) = parent(step), method_of(step) or (step, "")
    loop = parent(statement)
    if not isinstance(statement, ast.Expr) or not stands_alone(statement):
        raise CannotFix("it shares its line")
    if not isinstance(loop, ast.For | ast.While):
        raise CannotFix("it is not directly in a loop")
    skips = (node for node in walk(loop) if isinstance(node, ast.Continue | ast.Break))
    is_nested = len(loops_around(statement)) > 1
    for skip in skips:
        if loops_around(skip)[0] is loop and (isinstance(skip, ast.Continue) or is_nested):
            raise CannotFix("the end of its loop may be skipped")
    module = module_of(step)
    saves = [*module.mentions("state_dict"), *module.mentions("load_state_dict")]
    is_saved = any(dotted(getattr(save, "value", save)) == dotted(scheduler) for save in saves)
    if is_saved or module.mentions("last_epoch"):
        raise CannotFix("the scheduler is saved or resumed")
    return statement
