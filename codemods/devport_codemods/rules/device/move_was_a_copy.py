import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from os.path import basename

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import AddElse, Edit, EditCall, Prepend, Replace, quote
from devport.index.project import Project
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets, assigned_value, bindings_of
from devport.semantic.names import (
    argument,
    call_of,
    called_word,
    has_unpacking,
    method_of,
    qualified,
)
from devport.semantic.summary import ModuleSummary, Role
from devport.syntax.tree import (
    Module,
    dotted,
    last_identifier,
    own_nodes,
    parent,
    statement_of,
    walk,
)
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.aliasing.calls import MOVING_HELPERS
from devport_codemods.analysis.aliasing.runs import Observation, Site, site_of
from devport_codemods.analysis.aliasing.screening import (
    is_state_after_a_move,
    operand_of,
    shared_operand,
)
from devport_codemods.analysis.devices.copies import Need
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.syntax import arguments_of, of_type
from devport_codemods.analysis.taint.frameworks import Framework
from devport_codemods.data.operations import DTYPE_NAMES
from devport_codemods.data.torch_api import called
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import device_helpers

MESSAGE = "On the CPU this move makes no copy, and {} relies on one"
LOST_COPY = "LostCopy"
CHANGED_SINCE = "modified by an inplace operation"
MAX_TRAIL = 40
METHODS = ("cpu", "cuda", "to", "type", "type_as")
HELPER_NAMES = [helper.names[0] for helper in MOVING_HELPERS]


class MoveWasACopy(DeviceRule):
    """The program relies on the copy that a move made. On the CPU a move copies nothing.

    A snapshot of `state_dict()` taken with `.cpu()` would follow the live weights, and a change
    in place would reach the original. The fix copies on the CPU, and adds no copy on a GPU.

    ```diff
    -best = {k: v.cpu() for k, v in model.state_dict().items()}
    +best = {k: v.to("cpu", copy=not torch.cuda.is_available()) for k, v in ...}
    ```

    A move is reported if one side is changed in place and the other is read afterwards, through
    any view, container, attribute or call. Optimizers, `load_state_dict()`, `backward()`, batch
    normalisation and `inplace=True` all change tensors in place. A move is also reported if the
    code needs its result to be dense, or to be no leaf. `.cpu().numpy()` of a model's output stays
    as it is. `port` also restores a copy whose loss makes a run fail or changes its values.

    Where a check of the GPU skips the move, an unsafe fix clones the tensor for the CPU.
    """

    code = "DP105"
    name = "move-was-a-copy"
    suggestion = "Pass `copy=not torch.cuda.is_available()` to `.to()`."
    precondition = (
        "The operand is a tensor, as its origin or its use shows, and on a GPU it comes from"
        " another device. If its device cannot be traced the fix is unsafe, except for a snapshot"
        " taken with `.cpu()`; if it may be a module or another object there is none."
    )
    error_pattern = "|".join(
        [
            f"^{LOST_COPY}$",
            CHANGED_SINCE,
            r"leaf Variable that requires grad (is being|has been) used in an in-place",
            r"is a view and (is being|its base or another view of its base has been) modified",
            r"A view was created in no_grad mode",
            r"refers? to a single memory location",
            r"view size is not compatible with input tensor's size and stride",
            r"resize storage that is not resizable|cannot resize variables that require grad",
            r"Can't call numpy\(\) on \w+ that requires grad",
            r"(assignment destination|output array) is read-only",
        ]
    )
    names = ("cpu", "cuda", "to", "type_as", "as_tensor", *HELPER_NAMES)

    @classmethod
    def more_names(cls, project: Project, summary: ModuleSummary) -> list[str]:
        """Python's own `type` is no move."""
        is_method = summary.has("type", Role.READ) and summary.has("type", Role.CALLED)
        return ["type"] if is_method else []

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        yield from module.find(ast.Call, where=_may_copy)
        if module.has("cuda"):
            for call in module.find(ast.Call, where=_is_legacy_constructor):
                if not isinstance(call.args[0], ast.List | ast.Constant):
                    yield call

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        is_like_a_move = is_state_after_a_move(node) or _is_legacy_constructor(node)
        if not (is_like_a_move or self._is_move(node)):
            return
        if clone := _clone_for_the_other_branch(node):
            yield from self._check_skipped(node, clone)
        if called_word(node) == "cuda":
            return
        lost = self.model.copies.lost_at(node)
        if lost is None or not self.runs(node) or not self._is_torchs(node):
            return
        message = MESSAGE.format(self._named(lost.cause) if lost.cause else "the code")
        if is_state_after_a_move(node):
            yield self.hazard(node, f"{message}; copy the state", partial(_copied_state, node))
        elif lost.moves_a_module:
            yield Hazard(node, f"{message} (no fix: clone the tensors that share its weights)")
        elif lost.need is Need.MIXED:
            yield Hazard(node, f"{message} (no fix: other calls rely on there being no copy)")
        elif not lost.is_tensor:
            yield Hazard(node, f"{message} (no fix: it may not be a tensor)")
        else:
            yield self._restored(node, message, is_safe=lost.need is Need.CERTAIN)

    def _check_skipped(self, move: ast.Call, clone: Edit) -> Iterator[Hazard]:
        """The code runs without a GPU as it is, so to change its result there is unsafe."""
        if self.model.is_locally_reachable(move):
            return
        lost = self.model.copies.lost_at(move)
        if lost and lost.need is Need.CERTAIN and lost.is_tensor and self._is_torchs(move):
            cause = self._named(lost.cause) if lost.cause else "the code"
            message = f"Without a GPU this move is skipped, and {cause} relies on its copy"
            yield self.hazard(move, f"{message}; clone the tensor", lambda _: clone, is_safe=False)

    def _named(self, statement: Site) -> str:
        path, (line, _), _ = statement
        if not path.endswith(".py"):  # a notebook's lines are counted by cell
            return "the code"
        return f"line {line}" if path == self.context.path else f"{basename(path)}:{line}"

    @classmethod
    def may_fix(cls, failure: Failure) -> bool:
        return not failure.device_rule and super().may_fix(failure)

    def candidate_fixes(self, failure: Failure) -> Iterable[Sequence[Hazard]]:
        """One move at a time, the nearest first, and then all of them."""
        if failure.error == LOST_COPY:
            yield self._restoring(self._moves_in(failure.node))
            return
        # What the error was about is a tensor, so the move that it came from is that of a tensor.
        suspects = dict.fromkeys([*self._moves_behind(failure), *self._moves_written(failure)])
        hazards = self._restoring(filter(self._may_have_copied, suspects))
        yield from ([hazard] for hazard in hazards)
        yield hazards

    def _restoring(self, moves: Iterable[ast.Call]) -> list[Hazard]:
        message = MESSAGE.format("the code")
        return [self._restored(move, message) for move in moves if self._is_torchs(move)]

    def _moves_in(self, node: ast.AST) -> list[ast.Call]:
        """Of several in a statement, it is not known which one the run saw to be a tensor's."""
        nodes = own_nodes(node) if isinstance(node, ast.stmt) else [node]
        moves = [call for call in nodes if isinstance(call, ast.Call) and self._is_move(call)]
        if len(moves) == 1:
            return moves
        return [move for move in moves if self._may_have_copied(move) and self._is_tensors(move)]

    def _moves_behind(self, failure: Failure) -> Iterator[ast.Call]:
        """Those whose result the failed operation works on, itself or through a view."""
        trail: list[ast.AST] = _operands_of(failure.node)
        for node in trail:
            if isinstance(node, ast.Call) and self._is_move(node):
                yield node
            earlier = [shared_operand(node), *self._sources_of(node)]
            trail += [new for new in earlier if new and new not in trail][: MAX_TRAIL - len(trail)]

    def _sources_of(self, node: ast.AST) -> Iterator[ast.AST | None]:
        if isinstance(node, ast.Name):  # the target of `+=` is no read
            yield from map(assigned_value, bindings_of(node)[0])
        yield from self.model.origins(node, Target.BEFORE_FIXES)

    def _moves_written(self, failure: Failure) -> Iterator[ast.Call]:
        """Those in the file to one side of which the statement writes; for `backward()`, any."""
        statement = site_of(statement_of(failure.node))
        mentions = (node for word in ("to", "cpu") for node in self.context.module.mentions(word))
        for move in (call for node in mentions if (call := call_of(node)) and self._is_move(call)):
            writes = {site for seen in self._observations(move) for site in seen.writes}
            is_suspect = statement in writes or (writes and CHANGED_SINCE in failure.error)
            if is_suspect and self._is_tensors(move):
                yield move

    def _may_have_copied(self, move: ast.Call) -> bool:
        """If it did not on a GPU, the error is there too, and has another cause."""
        return any(seen.may_copy and not seen.moves_a_module for seen in self._observations(move))

    def _is_tensors(self, move: ast.Call) -> bool:
        return all(seen.is_tensor for seen in self._observations(move))

    def _observations(self, move: ast.Call) -> list[Observation]:
        return self.model.copies.observations(move, is_thorough=True)

    def _is_move(self, call: ast.Call) -> bool:
        if has_unpacking(call) or argument(call, "copy"):
            return False
        if method_of(call) and called_word(call) in METHODS:
            return True
        if called(call) == "torch.as_tensor":
            return argument(call, "device") is not None
        return device_helpers.called_by(call, self.model.symbols) in MOVING_HELPERS

    def _is_torchs(self, move: ast.Call) -> bool:
        is_helper = device_helpers.called_by(move, self.model.symbols) is not None
        return is_helper or self.model.taint.framework_of(move, 0) is not Framework.OTHER

    def _restored(self, move: ast.Call, message: str, is_safe: bool = True) -> Hazard:
        fix = partial(_copying, move)
        suggestion = "copy the array" if _is_legacy_constructor(move) else "pass `copy=`"
        return self.hazard(move, f"{message}; {suggestion}", fix, is_safe=is_safe)


def _may_copy(call: ast.Call) -> bool:
    """By its form alone. A cast of torch's to a dtype is no move."""
    word, given = called_word(call), arguments_of(call)
    if word == "to":
        return not given or not all(last_identifier(value) in DTYPE_NAMES for value in given)
    if word == "type":
        is_for_cpu = last_identifier(given[0]) in ("FloatTensor", "Tensor") if given else False
        is_cast = bool(given) and re.match(r"torch\.(?!cuda)", dotted(given[0]))
        return isinstance(call.func, ast.Attribute) and bool(given) and (is_for_cpu or not is_cast)
    return word in (*METHODS, "as_tensor", "state_dict", *HELPER_NAMES)


def _is_legacy_constructor(call: ast.Call) -> bool:
    """`FloatTensor(array)`, which on the CPU takes over the array's memory."""
    constructor = call.func.body if isinstance(call.func, ast.IfExp) else call.func
    return len(call.args) == 1 and heuristics.is_tensor_class(last_identifier(constructor))


def _clone_for_the_other_branch(move: ast.Call) -> Edit | None:
    """For `x = x.cuda()` under a condition, where the CPU goes on with `x` itself."""
    operand, holder, statement = operand_of(move), parent(move), statement_of(move)
    if operand is None or not (name := dotted(operand)):
        return None
    if isinstance(holder, ast.IfExp) and holder.body is move and dotted(holder.orelse) == name:
        return Replace(holder.orelse, f"{name}.clone()")
    choice = parent(statement)
    if not isinstance(choice, ast.If) or statement not in choice.body:
        return None
    if name not in map(dotted, assigned_targets(move)) or name in map(dotted, walk(*choice.orelse)):
        return None
    code = f"{name} = {name}.clone()"
    if not choice.orelse:
        return AddElse(choice, code)
    return None if isinstance(choice.orelse[0], ast.If) else Prepend(choice.orelse[0], code)


def _copying(move: ast.Call, builder: DeviceFixBuilder) -> Edit:
    word, operand = called_word(move), operand_of(move)
    assert operand is not None
    if _is_legacy_constructor(move):
        return Replace(operand, f"{quote(operand)}.copy()")
    copy = f"not {builder.has_gpu(starts_cuda=word != 'cpu')}"
    if word in ("to", "cpu") or (word == "type_as" and move.args):
        device = '"cpu"' if word == "cpu" else None
        return EditCall(move, "to", prepend=device, append=(("copy", copy),))
    # `to()` with neither a device nor a dtype aborts torch 1.1.
    if word == "as_tensor" and (given := argument(move, "device")) and dotted(given):
        return Replace(move, f"{quote(move)}.to({quote(given)}, copy={copy})")
    if word in ("as_tensor", "cuda") or not dotted(operand):
        raise CannotFix("this call has no `copy=`")
    return Replace(operand, f"{quote(operand)}.to({quote(operand)}.device, copy={copy})")


def _copied_state(call: ast.Call, builder: DeviceFixBuilder) -> Edit:
    copied = f"{builder.named('copy.deepcopy')}({quote(call)})"
    return builder.otherwise(call, copied, starts_cuda=False)


def _operands_of(node: ast.AST) -> list[ast.AST]:
    """What a failed statement or call writes to, or takes a view of."""
    match node:
        case ast.AugAssign(target=target):
            return [target]
        case ast.Assign(targets=targets):
            return list(of_type(ast.Subscript, targets))
        case ast.Call(func=ast.Attribute(value=receiver)) if not qualified(receiver):
            return [receiver]
        case ast.Call():
            return [given for given in [argument(node, "out") or argument(node, None, 0)] if given]
    return [node]
