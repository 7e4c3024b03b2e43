import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from devport.evidence import Failure
from devport.fixing.edits import Edit, EditCall, Replace, quote, quoted_arguments
from devport.rule import Hazard
from devport.semantic.names import argument, call_of, called_word, method_of, text_of
from devport.syntax.tree import parent, walk
from devport_codemods.analysis.devices.accelerator import DOUBLE, is_double_on_gpu, makes_double
from devport_codemods.analysis.syntax import arguments_of, call_given, find
from devport_codemods.data.torch_api import called, full_name, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import OnAccelerator
from devport_codemods.templates import accelerator_helpers as helpers
from devport_codemods.templates.device_helpers import called_by

KEEPS_DEVICE = re.compile(r"double|to|type|set_default_dtype|\w+_like|new_\w+")
CASTS = words("float half bfloat16 long int bool byte")
KEEPS_VALUES = words("permute transpose view reshape unsqueeze squeeze contiguous flatten detach")
FROM_ARRAYS = words("torch.from_numpy torch.as_tensor torch.tensor")


class DoubleOnMps(OnAccelerator):
    """With `device = "auto"`: a tensor is in float64 or complex128, which MPS does not have.

    If it is cast just after the move, the fix casts it before.

    ```diff
    -x = torch.from_numpy(a).cuda().float()
    +x = torch.from_numpy(a).float().to(get_device())
    ```

    Any other is reported, unless it is made with `device="cpu"` or comes straight from `.cpu()`.
    If a run fails on one, `devport port` keeps the program on the CPU, or with `--unsafe-fixes`
    uses float32 on MPS.
    """

    code = "DP803"
    name = "double-on-mps"
    suggestion = "Use float32 on MPS, or keep the tensor on the CPU."
    precondition = (
        "A cast follows the move with nothing but changes of shape between them, so casting first"
        " gives the same values."
    )
    error_pattern = r"(?i)mps.*(float64|complex128)|(float64|complex128).*mps"
    names = words("double float64 cdouble complex128 to cuda")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if makes_double(node):
            is_kept = self.runs(node) if is_double_on_gpu(node) else self.runs_on_mps(node)
            if is_kept and _is_placed(node) and not any(map(_asks_for_cpu, walk(node))):
                yield Hazard(node, "MPS has no double precision; use float32 there")
        elif (tensor := _moved_by(node)) and self.runs_on_mps(node):
            if called_by(tensor, self.model.symbols) is helpers.WITHOUT_FLOAT64:
                return
            kinds = {type_.dtype for type_ in self.model.static_type_of(tensor)}
            makers = set(map(called, self._origins(tensor)))
            is_from_array = not makers.isdisjoint(FROM_ARRAYS)
            may_be_double = "float64" in kinds or (bool(kinds & {"", "float"}) and is_from_array)
            is_numpys = makers <= {"torch.from_numpy"}
            is_double = kinds == {"float64"} or (kinds == {"float"} and is_numpys)
            if may_be_double and (cast := _cast_after(node)):
                yield self._cast_first(node, tensor, cast)
            elif is_double and not _is_cast_by(node) and not self._is_reported(tensor):
                yield Hazard(node, "This is float64, which MPS does not have; cast it first")

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        call = failure.node
        if not isinstance(call, ast.Call) or not re.search(self.error_pattern, failure.error):
            return
        tensor, message = _moved_by(call), "MPS has no double precision; use float32 there"
        if tensor and (cast := _cast_after(call)):
            yield [self._cast_first(call, tensor, cast)]
        elif makes_double(call):
            yield [self.hazard(call, message, partial(_in_float32, call), is_safe=False)]
        elif tensor:
            yield [self.hazard(call, message, partial(_without_float64, tensor), is_safe=False)]
        elif called(call) in FROM_ARRAYS and (device := argument(call, "device")):
            yield [self.hazard(call, message, partial(_made_first, call, device), is_safe=False)]

    def _origins(self, tensor: ast.expr) -> Iterator[ast.AST]:
        for root in self.model.origins(tensor):
            while (method := method_of(root)) and method[1] in KEEPS_VALUES:
                root = method[0]
            yield from self.model.origins(root)

    def _is_reported(self, tensor: ast.expr) -> bool:
        calls = find(ast.Call, *self._origins(tensor))
        return any(makes_double(call) and _is_placed(call) for call in calls)

    def _cast_first(self, move: ast.Call, tensor: ast.expr, cast: ast.Call) -> Hazard:
        def fix(builder: DeviceFixBuilder) -> Edit:
            if parent(parent(move)) is not cast:
                return _without_float64(tensor, builder)
            early = f"{quote(tensor)}.{called_word(cast)}({', '.join(quoted_arguments(cast))})"
            arguments = ", ".join(quoted_arguments(move))
            return Replace(cast, f"{early}.{called_word(move)}({arguments})")

        return self.hazard(move, "MPS has no double precision; cast before the move", fix)


def _asks_for_cpu(node: ast.AST) -> bool:
    is_given = text_of(node) == "cpu" and call_given(node)
    return bool(is_given or (method_of(node) and called_word(node) == "cpu"))


def _is_placed(call: ast.Call) -> bool:
    is_moved = called_word(parent(parent(call))) in ("to", "cuda")
    return bool(is_moved or argument(call, "device") or KEEPS_DEVICE.fullmatch(called_word(call)))


def _moved_by(call: ast.Call) -> ast.expr | None:
    method = method_of(call)
    if not method or method[1] not in ("cuda", "to"):
        return None
    where = argument(call, "device", 0)
    is_move = where is not None and text_of(where) != "cpu" and not _is_dtype(where)
    return method[0] if method[1] == "cuda" or is_move else None


def _is_dtype(node: ast.expr) -> bool:
    return bool(re.fullmatch(r"torch\.(b?float\d*|half|u?int\d*|long|bool)", full_name(node)))


def _is_cast_by(move: ast.Call) -> bool:
    return bool(argument(move, "dtype", 1 if called_word(move) == "to" else None))


def _cast_after(move: ast.Call) -> ast.Call | None:
    call: ast.Call | None = move
    while call and isinstance(parent(call), ast.Attribute) and (call := call_of(parent(call))):
        given = argument(call, "dtype", 0) if called_word(call) in ("to", "type") else None
        if called_word(call) in CASTS or (given and _is_dtype(given) and not makes_double(call)):
            return None if _is_cast_by(move) else call
        if called_word(call) not in KEEPS_VALUES:
            break
    return None


def _in_float32(call: ast.Call, builder: DeviceFixBuilder) -> Edit:
    builder.refuse_if_early()
    on_mps, torch = f'{builder.fallback()} == "mps"', builder.torch
    given = [value for value in arguments_of(call) if full_name(value) in DOUBLE]
    if not given:
        return EditCall(call, "to", prepend=f"{torch}.float32 if {on_mps} else {torch}.float64")
    narrow = "float32" if full_name(given[0]) in DOUBLE[:2] else "complex64"
    return EditCall(call, values={given[0]: f"{torch}.{narrow} if {on_mps} else {quote(given[0])}"})


def _without_float64(tensor: ast.expr, builder: DeviceFixBuilder) -> Edit:
    return Replace(tensor, f"{builder.helper(helpers.WITHOUT_FLOAT64)}({quote(tensor)})")


def _made_first(call: ast.Call, device: ast.expr, builder: DeviceFixBuilder) -> Edit:
    on_mps = f'{builder.fallback()} == "mps"'
    return EditCall(call, append=(("dtype", f"{builder.torch}.float32 if {on_mps} else None"),))
