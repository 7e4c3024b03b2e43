import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, Replace, Rewrite, Unwrap, quote, quoted_arguments
from devport.index.project import Project
from devport.rule import Hazard
from devport.semantic.names import argument, call_of, called_word, is_constant, text_of
from devport.settings import Settings
from devport.syntax.tree import dotted, inner_scope, last_identifier, parent
from devport.syntax.words import Matching, words_in
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.devices.accelerator import reason_to_stay
from devport_codemods.analysis.devices.receivers import Receiver
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.syntax import call_given, is_elif, is_test, of_type
from devport_codemods.analysis.taint.propagation import DEVICE
from devport_codemods.analysis.values.domain import Cause, is_gpu_device
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import OnAccelerator
from devport_codemods.templates import accelerator_helpers, device_helpers

MESSAGE = "This leaves on the CPU what was on the GPU; let it go to the accelerator"
NO_KERNEL = r"not currently (implemented|supported) (for|on) the MPS|from the '\w*MPS' backend"
OTHERS = '"mps", "xpu"'


class LeftOnTheCpu(OnAccelerator):
    """With `device = "auto"`: a check of the GPU leaves on the CPU what should be on MPS.

    The other moves go to MPS, so devices would mix. The check is widened, and the code behind it
    is then ported like any other.

    ```diff
    -device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    -use_cuda = not args.no_cuda and torch.cuda.is_available()
    +device = get_device()
    +use_cuda = not args.no_cuda and get_device().type != "cpu"
    ```

    If a run fails on an operator that MPS lacks, `devport port` copies its operands to the CPU and
    the result back. Where that does not help, it keeps the whole program on the CPU.
    """

    code = "DP114"
    name = "left-on-the-cpu"
    suggestion = 'Test `get_device().type != "cpu"`, and move to `get_device()`.'
    precondition = (
        "The check decides where tensors or modules go, and all else that a GPU would run can go "
        "to MPS. With CUDA the widened check has the same answer."
    )
    error_pattern = r"(?i)\bmps\b|SparseMPS|_share_\w+: only available on CPU"
    names = Matching(r"is_available|is_cuda|cuda|device_count|(?i:.*gpu.*)")
    node_types = (ast.Call, ast.Attribute, ast.Compare)

    @classmethod
    def assumption(cls, project: Project, path: str, settings: Settings) -> str | None:
        reason = reason_to_stay(project, path)
        return f"Without CUDA the program stays on the CPU: {reason}." if reason else None

    @classmethod
    def may_fix(cls, failure: Failure) -> bool:
        return bool(re.search(cls.error_pattern, failure.error))

    def check(self, node: ast.Call | ast.Attribute | ast.Compare) -> Iterator[Hazard]:
        if not self._is_check(node) or not self.runs_on_mps(node):
            return
        if (choice := _choice_of_device(node)) is not None:
            if self._is_for_torch(choice):
                yield self.hazard(choice, MESSAGE, partial(_by_helper, choice))
        elif self.model.placements.are_decided_by(node, _compares_with_cuda(node)):
            yield self.hazard(node, MESSAGE, partial(self._widened, node))

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        call = failure.node
        is_lacking = re.search(NO_KERNEL, failure.error) and "c10d::" not in failure.error
        if isinstance(call, ast.Call) and is_lacking and _only_gives_a_result(call):
            message = "MPS has no kernel for this; compute it on the CPU there"
            yield [self.hazard(call, message, partial(_through_the_cpu, call, failure))]

    def last_resort(self, failure: Failure) -> Sequence[Hazard]:
        project, why = self.project, failure.error.splitlines()[0].split(". ")[0]
        modules = project.modules(project.everything.mentioning("mps"))
        found = (node for module in modules for node in module.find(ast.FunctionDef))
        message = f"The program now stays on the CPU, as MPS gave: {why}"
        wanted = device_helpers.GET_ACCELERATOR
        helpers = (function for function in found if device_helpers.recognise(function) is wanted)
        return [Hazard(helper, message, _for_the_cpu(helper)) for helper in helpers]

    def _is_for_torch(self, choice: ast.IfExp) -> bool:
        """Unless all that it goes to is text or other libraries."""
        calls = list(filter(None, map(call_given, self.model.taint.aliases(choice, DEVICE))))
        is_printed = all(called(c) in ("print", "str") or self.is_anothers(c) for c in calls)
        return not (is_printed and calls) and not isinstance(parent(choice), ast.FormattedValue)

    def _is_check(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Compare):
            is_asked = last_identifier(node) == "is_cuda" and not call_of(node)
            is_one = is_asked or called(node) == "torch.cuda.is_available"
        elif len(node.ops) > 1:
            return False
        else:
            is_one = _compares_with_cuda(node) or self._counts_gpus(node)
        value = self.model.value_of(node) if is_one else None
        return value is not None and value.cause is not Cause.NONE and value.verdict() is not None

    def _counts_gpus(self, test: ast.Compare) -> bool:
        """Whether it tells one GPU from none."""
        roots = self.model.origins(test.left)
        if not any(called(root) == "torch.cuda.device_count" for root in roots):
            return False
        without, with_one = self.model.verdict(test), self.model.verdict(test, Target.ONE_GPU)
        is_widened = isinstance(parent(test), ast.BoolOp) and "mps" in words_in(parent(test))
        return with_one is not None and with_one is not without and not is_widened

    def _widened(self, check: ast.expr, builder: DeviceFixBuilder) -> Edit:
        if isinstance(check, ast.Attribute):
            name = builder.helper(accelerator_helpers.IS_ACCELERATED)
            return Replace(check, f"{name}({quote(check.value)})")
        holder = parent(check)
        if isinstance(holder, ast.If) and isinstance(check, ast.Call) and self._only_moves(holder):
            return Unwrap(holder, "body")
        if isinstance(check, ast.Call) and isinstance(holder, ast.UnaryOp):
            return Replace(holder, f'{builder.fallback()} == "cpu"')
        if not isinstance(check, ast.Compare):
            return Replace(check, builder.has_accelerator())
        if _compares_with_cuda(check):
            among = "in" if isinstance(check.ops[0], ast.Eq) else "not in"
            return Replace(check, f'{quote(check.left)} {among} ("cuda", {OTHERS})')
        builder.refuse_if_early()
        link = "and {} not in" if self.model.verdict(check) else "or {} in"
        return Replace(check, f"{quote(check)} {link.format(builder.fallback())} ({OTHERS})")

    def _only_moves(self, choice: ast.If) -> bool:
        """Once ported, such moves do nothing on the CPU, and need no check."""
        values = [getattr(statement, "value", None) for statement in choice.body]
        moves = [move for value in values for move in getattr(value, "elts", [value])]
        is_plain = all(isinstance(statement, ast.Assign | ast.Expr) for statement in choice.body)
        is_whole = not is_elif(choice) and not choice.orelse
        return is_plain and is_whole and all(map(self._is_plain_move, moves))

    def _is_plain_move(self, move: ast.AST | None) -> bool:
        match move:
            case ast.Call(func=ast.Attribute(value=receiver, attr="cuda"), args=[], keywords=[]):
                kind = self.model.receivers.classify(move, receiver)
                return bool(dotted(receiver)) and kind is Receiver.TORCH
        return False


def _compares_with_cuda(node: ast.AST) -> bool:
    match node:
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(value="cuda")]):
            return True
    return False


def _choice_of_device(check: ast.expr) -> ast.IfExp | None:
    """`"cuda" if torch.cuda.is_available() else "cpu"`, or the same for a `map_location`."""
    choice = parent(check)
    if not (isinstance(choice, ast.IfExp) and is_test(check) and isinstance(check, ast.Call)):
        return None
    gpu, cpu, slot = _named(choice.body), _named(choice.orelse), last_identifier(parent(choice))
    is_gpu = is_gpu_device(written_down(gpu)) or (slot == "accelerator" and text_of(gpu) == "gpu")
    is_as_saved = slot == "map_location" and is_constant(gpu, None)
    return choice if (is_gpu or is_as_saved) and text_of(cpu) == "cpu" else None


def _named(device: ast.expr) -> ast.expr:
    return device.args[0] if isinstance(device, ast.Call) and _is_device(device) else device


def _is_device(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and called(node) == "torch.device" and len(node.args) == 1


def _by_helper(choice: ast.IfExp, builder: DeviceFixBuilder) -> Edit:
    if last_identifier(parent(choice)) == "accelerator":
        return Replace(choice.orelse, '"auto"')
    if is_constant(choice.body, None):
        if called(call_given(choice)) == "torch.jit.load":
            return Replace(choice.orelse, builder.device())
        return Replace(choice, f"{builder.helper(accelerator_helpers.WHERE_GPU_WAS)}()")
    whole = parent(choice) if _is_device(parent(choice)) else choice
    gpu = _named(choice.body)
    is_current = text_of(gpu) == "cuda"
    if whole is not choice or gpu is not choice.body:
        return Replace(whole, builder.device(None if is_current else gpu))
    return Replace(choice if is_current else choice.orelse, builder.fallback())


def _only_gives_a_result(call: ast.Call) -> bool:
    """What a call changes in place would be changed in the copies alone."""
    is_named_so = heuristics.works_in_place(called_word(call))
    is_in_place = is_named_so or argument(call, "out") or argument(call, "inplace")
    return not is_in_place and not isinstance(parent(call), ast.Expr)


def _through_the_cpu(call: ast.Call, failure: Failure, builder: DeviceFixBuilder) -> Edit:
    function, arguments = quote(call.func), quoted_arguments(call)
    if isinstance(call.func, ast.Attribute) and not called(call).startswith("torch."):
        kind = failure.values.get(call.func.value, {}).get("kind")
        if kind == "tensor" or not (kind or call.args):
            function = f"{builder.torch}.Tensor.{call.func.attr}"
            arguments.insert(0, quote(call.func.value))
    if not arguments:
        raise CannotFix("its operands cannot be told")
    name = builder.helper(accelerator_helpers.THROUGH_CPU)
    return Replace(call, f"{name}({', '.join([function, *arguments])})")


def _for_the_cpu(helper: ast.FunctionDef) -> list[Edit]:
    inner_scope(helper)
    others = list(of_type(ast.If, helper.body))[1:]
    edits: list[Edit] = list(map(Unwrap, others))
    if ast.get_docstring(helper) is not None:
        docstring = device_helpers.GET_DEVICE.code.splitlines()[1].strip()
        edits.append(Rewrite(helper.body[0], docstring))
    return edits
