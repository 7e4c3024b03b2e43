import ast
import re
from collections.abc import Iterator

from devport.analysis.tree import block_of, parent
from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, Unwrap, quote, stands_alone
from devport.rule import Hazard, Trigger
from devport_codemods.analysis.exits import fails
from devport_codemods.analysis.values import Cause
from devport_codemods.codemod import Codemod

MESSAGE = "This gate stops the program without a GPU; `fix --unsafe-fixes` lifts it and ports what is behind it"
GPU_WORDS = r"""(?:cuda|CUDA|gpu|GPU|Cuda|Gpu|device_count|["']cpu)"""
STOP = r"(?:raise\b|assert (?:False|0)|[\w.]*(?:exit|quit|error)\()"
# The test, the rest of the `if` statement as far as a stop, which may also come just after it.
GUARDS_A_STOP = (
    rf"\b[^:]{{0,300}}?{GPU_WORDS}(?=[^\n]*?(?::[ \t]*{STOP}|$"
    rf"(?:\n(?:\1[ \t)][^\n]*|\1el[^\n]*|\r?)){{0,200}}?\n\1(?:[ \t]{{0,4}}|else: *){STOP}))"
)
OTHER_ACCELERATOR = re.compile(r"(?i)mps|[xnh]pu|mlu|tpu|xla")


class Gate(Codemod):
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
        stops = [node] if isinstance(node, ast.Assert) else list(_stops_of(node))
        if not stops or not re.search(GPU_WORDS, ast.unparse(node.test)):
            return
        value = self.analysis.ported.value(node.test)
        if value.cause is not Cause.CHECK or value.verdict() is None:
            return
        if isinstance(node, ast.Assert):
            stop = None if value.verdict() else node
        else:
            stop = _stop_when(node, bool(value.verdict()))
        if stop and self.runs(
            stop, ({"AssertionError", "RuntimeError", "SystemExit", "ValueError"},)
        ):
            if self._is_for_gpu_only(node):
                yield self.hazard(
                    stop,
                    MESSAGE,
                    lambda _: self._lift(node, stop, bool(value.verdict())),
                    is_safe=False,
                )

    def _is_for_gpu_only(self, gate: ast.Assert | ast.If) -> bool:
        """With a GPU it must be passable: `if x.is_cuda: ... else: raise`, not `assert not x`."""
        return self.analysis.rocm.reach.verdict(gate.test) != self.analysis.ported.reach.verdict(
            gate.test
        )

    def _lift(self, gate: ast.Assert | ast.If, stop: ast.stmt, verdict: bool) -> list[Edit]:
        if not stands_alone(gate):
            raise CannotFix("it shares its line with another statement")
        if others := self._other_conditions(gate.test, verdict):
            joint = " or " if verdict else " and "
            return [Replace(gate.test, joint.join(map(quote, others)))]
        if isinstance(gate, ast.Assert):
            return [Unwrap(gate)]
        if block_of(stop)[0] is block_of(gate)[0]:
            return [Unwrap(gate, "body"), Unwrap(stop)]
        if parent(stop) is not gate:
            raise CannotFix("it chooses among several accelerators; add a branch for the CPU")
        return [Unwrap(gate, "orelse" if verdict else "body")]

    def _other_conditions(self, test: ast.expr, verdict: bool) -> list[ast.expr]:
        """In `assert available and n > 0`, the second still has to hold."""
        if not isinstance(test, ast.BoolOp) or isinstance(test.op, ast.Or) is not verdict:
            return []
        about_gpu = (each for each in test.values if re.search(r"cuda|gpu", ast.unparse(each)))
        checks = {e for e in test.values if self.analysis.ported.reach.verdict(e) is verdict}.union(
            about_gpu
        )
        return [each for each in test.values if each not in checks]


def _stops_of(choice: ast.If) -> Iterator[ast.stmt]:
    return filter(None, (_stop_when(choice, True), _stop_when(choice, False)))


def _stop_when(choice: ast.If, verdict: bool) -> ast.stmt | None:
    """The failure to which this outcome of the test leads directly."""
    block = choice.body if verdict else choice.orelse
    while (
        not verdict
        and len(block) == 1
        and isinstance(block[0], ast.If)
        and OTHER_ACCELERATOR.search(ast.unparse(block[0].test))
    ):
        block = block[0].orelse
    if not verdict and not choice.orelse and isinstance(choice.body[-1], ast.Return):
        siblings, index = block_of(choice)
        block = siblings[index + 1 : index + 2]
    stop = next((each for each in block if fails(each)), None)
    return stop
