import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import ClassVar

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Prepend, Replace, Unwrap, quote, stands_alone
from devport.rule import Hazard
from devport.semantic.names import call_of, called_word
from devport.syntax.tree import Module, block_of, parent, walk
from devport.syntax.words import Matching, words_in
from devport_codemods.analysis.heuristics import any_word, names_other_accelerator
from devport_codemods.analysis.model import GPU_COUNTS, Target
from devport_codemods.analysis.syntax import find, is_elif, of_type
from devport_codemods.analysis.values.domain import Cause
from devport_codemods.analysis.values.relevance import may_concern_gpu, tests_of_plain_names
from devport_codemods.data.torch_api import called, is_torch
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule

Check = ast.Assert | ast.If
MESSAGE = "This check stops the program without a GPU; `fix --unsafe-fixes` lifts it"
STOP_ERRORS = ({"AssertionError", "RuntimeError", "SystemExit", "ValueError"},)
QUESTIONS = re.compile(r"torch\.\w+\.(is_available|device_count)|torch\.device|bool|int|len|str")


class GpuCheck(DeviceRule):
    """The program asserts, raises or exits for want of a GPU.

    That is its author's stated wish, so plain `fix` leaves the check and the code behind it.
    `--unsafe-fixes` lifts the check, and ports that code in the same run.

    ```diff
    -if torch.cuda.is_available():
    -    model.cuda()
    -else:
    -    raise RuntimeError("needs a GPU")
    +model.to(device)
    ```

    Checks of the GPUs' number, memory or model still apply when there is a GPU.

    ```diff
    -assert torch.cuda.device_count() >= 2
    +assert torch.cuda.device_count() >= 2 or not torch.cuda.is_available()
    ```
    """

    code = "DP701"
    name = "gate"
    suggestion = (
        "Run `devport fix --unsafe-fixes`, which lifts the check and ports what is behind it."
    )
    fix = "unsafe"
    precondition = (
        "The test fails only for want of a GPU, and the code behind it can do without one. Only "
        "the first can be seen, so the fix is unsafe. Any other part of the test is kept."
    )
    names: ClassVar[Matching] = Matching(r"(?i:.*(cuda|gpu).*)|device_count|cpu")
    node_types = (ast.Assert, ast.If)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return [*super().candidates(module, words), *tests_of_plain_names(module)]

    def check(self, node: Check) -> Iterator[Hazard]:
        if not may_concern_gpu(node.test):
            return
        stops = {outcome: self._stop_when(node, outcome) for outcome in (True, False)}
        if not any(stops.values()):
            return
        value = self.model.value_of(node.test)
        outcome = value.verdict()
        if value.cause is not Cause.CHECK or outcome is None or not (stop := stops[outcome]):
            return
        gpus = (Target.ROCM, Target.MANY_GPUS)
        is_passable = any(self.model.verdict(node.test, target) is not outcome for target in gpus)
        if is_passable and self.runs(stop, STOP_ERRORS):
            fix = partial(self._lift, node, stop, outcome)
            yield self.hazard(stop, MESSAGE, fix, node.test, is_safe=False)

    def _stop_when(self, check: Check, outcome: bool) -> ast.stmt | None:
        """The failure to which this outcome of the test leads directly."""
        if isinstance(check, ast.Assert):
            return None if outcome else check
        block = check.body if outcome else check.orelse
        while not outcome and (choice := _other_accelerator(block)):
            block = choice.orelse
        if not block and not check.orelse and isinstance(check.body[-1], ast.Return):
            siblings, index = block_of(check)
            block = siblings[index + 1 : index + 2]
        return next(filter(self.model.gives_up, block), None)

    def _lift(
        self, check: Check, stop: ast.stmt, outcome: bool, builder: DeviceFixBuilder
    ) -> list[Edit]:
        if not stands_alone(check):
            raise CannotFix("it shares its line with another statement")
        named = getattr(check.test, "operand", check.test)
        walrus = named if isinstance(named, ast.NamedExpr) and not is_elif(check) else None
        if walrus and self._only_asks(check.test, outcome, kept=walrus):
            assignment = f"{ast.unparse(walrus.target)} = {ast.unparse(walrus.value)}"
            return [Prepend(check, assignment), *self._remove(check, stop, outcome)]
        if rest := self._rest_of_test(builder, check.test, outcome):
            return [Replace(check.test, rest)]
        return self._remove(check, stop, outcome)

    def _remove(self, check: Check, stop: ast.stmt, outcome: bool) -> list[Edit]:
        if stop is check:
            return [Unwrap(check)]
        if parent(stop) is check:
            return [Unwrap(check, "orelse" if outcome else "body")]
        if block_of(stop)[0] is block_of(check)[0]:
            return [Unwrap(check, "body"), Unwrap(stop)]
        raise CannotFix("it chooses among several accelerators; add a branch for the CPU")

    def _rest_of_test(self, builder: DeviceFixBuilder, test: ast.expr, stops_at: bool) -> str:
        """The test, less what only asks for a GPU. What else it asks of one is still asked."""
        is_list = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or) is stops_at
        parts, is_behind_check = [], False
        for value in test.values if isinstance(test, ast.BoolOp) and is_list else [test]:
            is_blocking = self.model.verdict(value) is stops_at
            is_about_gpu = is_behind_check and any(word in self.names for word in words_in(value))
            if not is_blocking and not is_about_gpu:
                parts.append(quote(value))
            elif not self._only_asks(value, stops_at):
                has_gpu = builder.has_gpu() if stops_at else f"not {builder.has_gpu()}"
                has_walrus = any(find(ast.NamedExpr, value))
                # What the CPU has evaluated so far it still does, and the driver starts no sooner.
                goes_first = has_walrus or not is_behind_check
                pair = [quote(value), has_gpu] if goes_first else [has_gpu, quote(value)]
                either = (" and " if stops_at else " or ").join(pair)
                parts.append(either if stops_at else f"({either})")
            is_behind_check = is_behind_check or is_blocking
        if len(parts) == 1:
            return parts[0].removeprefix("(").removesuffix(")") if not stops_at else parts[0]
        return (" or " if stops_at else " and ").join(parts)

    def _only_asks(self, test: ast.expr, stops_at: bool, kept: ast.AST | None = None) -> bool:
        """Whether it lets any machine with a GPU pass, and does nothing."""
        values = (self.model.value_of(test, target) for target in GPU_COUNTS)
        passes = all(value.truth() is (not stops_at) for value in values)
        # What it is compared with may be another number for another caller.
        bounds = ([node.left, *node.comparators] for node in find(ast.Compare, test))
        is_fixed = all(any(of_type(ast.Constant, sides)) for sides in bounds)
        parts = (node for node in walk(test) if node is not kept)
        return passes and is_fixed and not any(map(self._may_act, parts))

    def _may_act(self, node: ast.AST, depth: int = 0) -> bool:
        if isinstance(node, ast.Attribute) and not call_of(node) and not is_torch(node):
            return self.context.program.defines(node.attr)  # a property
        if not isinstance(node, ast.Call) or QUESTIONS.fullmatch(called(node) or called_word(node)):
            return isinstance(node, ast.NamedExpr | ast.Await)
        callees = self.model.symbols.callees(node, guess=False) if depth < 2 else []
        inside = (part for callee in callees for part in walk(callee) if part is not callee)
        return not callees or any(
            (isinstance(part, ast.stmt) and not isinstance(part, ast.Return | ast.Expr | ast.If))
            or self._may_act(part, depth + 1)
            for part in inside
        )


def _other_accelerator(block: list[ast.stmt]) -> ast.If | None:
    match block:
        case [ast.If(test=test) as choice] if any_word(names_other_accelerator, test):
            return choice
    return None
