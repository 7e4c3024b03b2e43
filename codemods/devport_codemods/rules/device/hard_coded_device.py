import ast
from collections.abc import Iterator, Sequence
from functools import partial

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.calls import field_read
from devport.semantic.names import call_taking, called_word, method_of
from devport.syntax.tree import last_identifier, parent
from devport.syntax.words import Matching
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.taint.observed import devices_given, same_reads, source_of
from devport_codemods.analysis.taint.propagation import DEVICE, TaintPath
from devport_codemods.analysis.taint.sinks import is_torch_device_slot, starts_cuda
from devport_codemods.analysis.values.domain import CUDA, is_gpu_device
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import TOO_EARLY, DeviceFixBuilder
from devport_codemods.rules.base.taint import TaintRule, comes_from_outside

NEW_TENSORS = {
    f"torch.{name}"
    for name in words("tensor zeros ones empty full arange ByteTensor IntTensor LongTensor Tensor")
}


class HardCodedDevice(TaintRule):
    """A device is written as `"cuda"`, `"cuda:1"` or `f"cuda:{n}"`, and reaches a use.

    The string is followed through a constant, an attribute, a parameter's default, a dataclass
    field or a command-line option, and into another file. It is fixed where it is written. One
    that is only compared, printed or used as a key stays.

    ```diff
    -parser.add_argument("--device", default="cuda")
    +parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    ```

    Only the default changes, so `--device cuda:0` still asks for that GPU, and raises without it.

    Some values are fixed further on, with `usable_device(...)`, which says on stderr when it falls
    back: a default where a check would be too early, a name that is built from an option, such as
    `f"cuda:{args.gpu}"`, and a device that only a run shows to be a GPU.
    """

    code = "DP102"
    name = "hard-coded-device"
    suggestion = 'Fall back on `"cpu"` when `torch.cuda.is_available()` is false.'
    precondition = (
        "The value reaches a call that takes a torch device, as devport sees by following it or in "
        "a run. If it only reaches an unknown library, the fix is unsafe."
    )
    taint_kind = DEVICE
    names = Matching(r"cuda(:.*)?|(?i:.*(dev|location).*)")

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        """A device that comes from a file or the environment is fixed where the code gets it."""
        yield from super().candidate_fixes(failure)
        message = "This device was a GPU in a run, and raises without one; fall back on the CPU"
        for use in devices_given(failure, self.model.symbols) if self.code == "DP102" else ():
            source = source_of(use, self.model.symbols)
            for places in (same_reads(source, self.project), [source], [use]):
                yield [self.hazard(place, message, partial(_usable, place)) for place in places]

    def may_carry(self, node: ast.expr) -> bool:
        if written_down(node):
            return True
        field = field_read(node)
        is_named = heuristics.is_device(field[1] if field else last_identifier(node))
        return is_named and comes_from_outside(node) and self.is_mine(node)

    def is_mine(self, read: ast.expr) -> bool:
        return not self.is_configured(read)

    def is_configured(self, read: ast.expr) -> bool:
        values = self.model.configured_values(read)
        return any(value.may_be(is_gpu_device) for value in values)

    def describe(self, node: ast.expr, taint_path: TaintPath) -> str:
        subject = "A hard-coded CUDA device" if written_down(node) else "This CUDA device"
        used = self.used_at(node, taint_path)
        return f"{subject} raises without a GPU{used}; fall back on the CPU"

    def edit_for(self, builder: DeviceFixBuilder, node: ast.expr, taint_path: TaintPath) -> Edit:
        literal, starts = written_down(node), starts_cuda(taint_path.sink)
        if not literal or (self._is_requested(node) and not builder.is_scripted):
            if not starts and self.model.is_early(node):
                raise CannotFix(TOO_EARLY)
            return Replace(node, builder.usable(quote(node)))
        if literal == "cuda" and starts and self._takes_any_device(node, taint_path):
            return Replace(node, builder.device())
        if literal == "cuda" and builder.target == "auto":
            if not starts:
                builder.refuse_if_early()
            whole = parent(node) if called(parent(node)) == "torch.device" else node
            return Replace(whole, builder.fallback() if whole is node else builder.device())
        if literal is CUDA:
            return builder.otherwise(node, f"{builder.torch}.device({builder.fallback()})", starts)
        return builder.otherwise(node, builder.fallback(), starts)

    def _is_requested(self, literal: ast.expr) -> bool:

        is_built = not isinstance(literal, ast.Constant) and self.model.is_requested(literal)
        return is_built or self.model.is_chosen_by_name(literal)

    def _takes_any_device(self, node: ast.expr, taint_path: TaintPath) -> bool:
        """A `to` that is not torch's may want the very string, and a device mesh does."""
        taken = call_taking(node)
        if taken and called_word(taken[0]) == "init_device_mesh":
            return False
        is_move = taken is not None and called_word(taken[0]) == "to"
        if taken and is_move and self.model.taint.has_own_to(node):
            receiver, _ = method_of(taken[0]) or (None, None)
            return _is_new_tensor(receiver)
        return taint_path.is_sure and is_torch_device_slot(node)


def _is_new_tensor(value: ast.expr | None) -> bool:
    """`torch.as_tensor(x)` may give `x` itself, of any class."""
    if isinstance(value, ast.Call) and called(value) == "torch.as_tensor":
        return all(isinstance(item, ast.Constant) for item in value.args)
    return called(value) in NEW_TENSORS


def _usable(device: ast.expr, builder: DeviceFixBuilder) -> Edit:
    return Replace(device, builder.usable(quote(device)))
