import ast
import re
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, Unwrap, quote, stands_alone
from devport.rule import Hazard, Trigger
from devport.syntax.tree import block_of, parent
from devport_codemods.gpu.rule import DeviceRule
from devport_codemods.gpu.values import Cause

MESSAGE = "This gate stops the program without a GPU; `fix --unsafe-fixes` lifts it"
STOP_ERRORS = ({"AssertionError", "RuntimeError", "SystemExit", "ValueError"},)
GPU_WORDS = r"""(?:cuda|CUDA|gpu|GPU|Cuda|Gpu|device_count|["']cpu)"""
STOP = r"(?:raise\b|assert (?:False|0)|[\w.]*(?:exit|quit|error|die|abort|fail|fatal)\()"
# The test, the rest of the `if` statement as far as a stop, which may also come just after it.
GUARDS_A_STOP = (
    rf"\b[^:]{{0,300}}?{GPU_WORDS}(?=[^\n]*?(?::[ \t]*{STOP}|$"
    rf"(?:\n(?:\1[ \t)][^\n]*|\1el[^\n]*|\r?)){{0,200}}?\n\1(?:[ \t]{{0,4}}|else: *){STOP}))"
)
OTHER_ACCELERATOR = re.compile(r"(?i)mps|[xnh]pu|mlu|tpu|xla")


class Gate(DeviceRule):
    """The program asserts, raises or exits for want of a GPU.

    That is its author's stated wish, so plain `fix` leaves the gate and the code behind it.
    `--unsafe-fixes` lifts the gate, and ports that code in the same run.

    ```diff
    -if torch.cuda.is_available():
    -    model.cuda()
    -else:
    -    raise RuntimeError("needs a GPU")
    +model.to(device)
    ```
    """

    code = "DP701"
    name = "gate"
    cure = "Run `devport fix --unsafe-fixes`, which lifts the gate and ports what is behind it."
    fix = "unsafe"
    triggers = (
        Trigger("assert", rf"\b(?:[^\n]*|\s*\([^,]{{0,200}}?){GPU_WORDS}"),
        Trigger("if", GUARDS_A_STOP, ("cuda", "gpu", "GPU", "CUDA"), r"(?m)^([ \t]*)(?:el)?"),
    )
    node_types = (ast.Assert, ast.If)

    def check(self, node: ast.Assert | ast.If) -> Iterator[Hazard]:
        if not re.search(GPU_WORDS, ast.unparse(node.test)):
            return
        stops = {outcome: self._stop_when(node, outcome) for outcome in (True, False)}
        if not any(stops.values()):
            return
        value = self.analysis.ported.value(node.test)
        outcome = value.verdict()
        if value.cause is not Cause.CHECK or outcome is None or not (stop := stops[outcome]):
            return
        is_passable = self.analysis.rocm.reach.verdict(node.test) is not outcome
        if is_passable and self.runs(stop, STOP_ERRORS):
            yield self.hazard(
                stop, MESSAGE, lambda _: self._lift(node, stop, outcome), is_safe=False
            )

    def _stop_when(self, gate: ast.Assert | ast.If, outcome: bool) -> ast.stmt | None:
        """The failure to which this outcome of the test leads directly."""
        if isinstance(gate, ast.Assert):
            return None if outcome else gate
        block = gate.body if outcome else gate.orelse
        while not outcome and (choice := _other_accelerator(block)):
            block = choice.orelse
        if not block and not gate.orelse and isinstance(gate.body[-1], ast.Return):
            siblings, index = block_of(gate)
            block = siblings[index + 1 : index + 2]
        return next(filter(self.analysis.ported.reach.gives_up, block), None)

    def _lift(self, gate: ast.Assert | ast.If, stop: ast.stmt, outcome: bool) -> list[Edit]:
        if not stands_alone(gate):
            raise CannotFix("it shares its line with another statement")
        if others := self._other_conditions(gate.test, outcome):
            return [Replace(gate.test, (" or " if outcome else " and ").join(map(quote, others)))]
        if stop is gate:
            return [Unwrap(gate)]
        if parent(stop) is gate:
            return [Unwrap(gate, "orelse" if outcome else "body")]
        if block_of(stop)[0] is block_of(gate)[0]:
            return [Unwrap(gate, "body"), Unwrap(stop)]
        raise CannotFix("it chooses among several accelerators; add a branch for the CPU")

    def _other_conditions(self, test: ast.expr, outcome: bool) -> list[ast.expr]:
        """In `assert available and n > 0`, the second still has to hold."""
        if not isinstance(test, ast.BoolOp) or isinstance(test.op, ast.Or) is not outcome:
            return []
        others = (e for e in test.values if self.analysis.ported.reach.verdict(e) is not outcome)
        return [each for each in others if not re.search("cuda|gpu", ast.unparse(each))]


def _other_accelerator(block: list[ast.stmt]) -> ast.If | None:
    match block:
        case [ast.If(test=test) as choice] if OTHER_ACCELERATOR.search(ast.unparse(test)):
            return choice
    return None
