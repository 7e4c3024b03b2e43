"""The rules of `device = "auto"` for what differs between CUDA and MPS."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from devport.evidence import Failure
from devport.fixing.edits import (
    Edit,
    EditCall,
    Replace,
    Rewrite,
    quote,
    quoted_arguments,
    stands_alone,
)
from devport.rule import Hazard
from devport.semantic.names import argument, call_of, called_word, is_constant, method_of, text_of
from devport.syntax.tree import dotted, function_of, parent, walk
from devport_codemods.facts.torch_api import called, called_in_cuda, full_name, words
from devport_codemods.gpu import accelerator_helpers as helpers
from devport_codemods.gpu.accelerator import DOUBLE, is_double_on_gpu, makes_double
from devport_codemods.gpu.helpers import called_by
from devport_codemods.gpu.provider import Provider
from devport_codemods.helper import Helper
from devport_codemods.rules.device.accelerator import OnAccelerator
from devport_codemods.tensors.inference import Inference

KEEPS_DEVICE = re.compile(r"double|to|type|set_default_dtype|\w+_like|new_\w+")
ON_THE_CPU = re.compile(r"\.cpu\(\)|[(=]'cpu'")
CASTS = words("float half bfloat16 long int bool byte")
KEEPS_VALUES = words("permute transpose view reshape unsqueeze squeeze contiguous flatten detach")
FROM_ARRAYS = words("torch.from_numpy torch.as_tensor torch.tensor")
SEEDS = words("manual_seed manual_seed_all")
AMP = {"autocast": helpers.AUTOCAST, "GradScaler": helpers.GRAD_SCALER}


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
    cure = "Use float32 on MPS, or keep the tensor on the CPU."
    precondition = (
        "A cast follows the move with nothing but changes of shape between them, so casting first"
        " gives the same values."
    )
    symptom = r"(?i)mps.*(float64|complex128)|(float64|complex128).*mps"
    names = words("double float64 cdouble complex128 to cuda")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if makes_double(node):
            is_kept = self.runs(node) if is_double_on_gpu(node) else self.runs_on_mps(node)
            if is_kept and _is_placed(node) and not ON_THE_CPU.search(ast.unparse(node)):
                yield Hazard(node, "MPS has no double precision; use float32 there")
        elif (tensor := _moved_by(node)) and self.runs_on_mps(node):
            if called_by(tensor, self.analysis.symbols) is helpers.WITHOUT_FLOAT64:
                return
            kinds = {each.dtype for each in self.context.shared(Inference).from_text(tensor)}
            is_from_array = any(called(e) in FROM_ARRAYS for e in self._origins(tensor))
            may_be_double = "float64" in kinds or (bool(kinds & {"", "float"}) and is_from_array)
            is_numpys = all(called(each) == "torch.from_numpy" for each in self._origins(tensor))
            is_double = kinds == {"float64"} or (kinds == {"float"} and is_numpys)
            if may_be_double and (cast := _cast_after(node)):
                yield self._cast_first(node, tensor, cast)
            elif is_double and not _is_cast_by(node) and not self._is_reported(tensor):
                yield Hazard(node, "This is float64, which MPS does not have; cast it first")

    def remedies(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        call = failure.node
        if not isinstance(call, ast.Call) or not re.search(self.symptom, failure.error):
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
        for root in self.analysis.ported.places.roots(tensor):
            while (method := method_of(root)) and method[1] in KEEPS_VALUES:
                root = method[0]
            yield from self.analysis.ported.places.roots(root)

    def _is_reported(self, tensor: ast.expr) -> bool:
        calls = (e for e in walk(*self._origins(tensor)) if isinstance(e, ast.Call))
        return any(makes_double(each) and _is_placed(each) for each in calls)

    def _cast_first(self, move: ast.Call, tensor: ast.expr, cast: ast.Call) -> Hazard:
        def fix(provider: Provider) -> Edit:
            if parent(parent(move)) is not cast:
                return _without_float64(tensor, provider)
            early = f"{quote(tensor)}.{called_word(cast)}({', '.join(quoted_arguments(cast))})"
            return Replace(
                cast, f"{early}.{called_word(move)}({', '.join(quoted_arguments(move))})"
            )

        return self.hazard(move, "MPS has no double precision; cast before the move", fix)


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


def _in_float32(call: ast.Call, provider: Provider) -> Edit:
    provider.refuse_if_early()
    on_mps, torch = f'{provider.fallback()} == "mps"', provider.torch
    given = [e for e in (*call.args, *(k.value for k in call.keywords)) if full_name(e) in DOUBLE]
    if not given:
        return EditCall(call, "to", prepend=f"{torch}.float32 if {on_mps} else {torch}.float64")
    narrow = "float32" if full_name(given[0]) in DOUBLE[:2] else "complex64"
    return EditCall(call, values={given[0]: f"{torch}.{narrow} if {on_mps} else {quote(given[0])}"})


def _without_float64(tensor: ast.expr, provider: Provider) -> Edit:
    return Replace(tensor, f"{provider.helper(helpers.WITHOUT_FLOAT64)}({quote(tensor)})")


def _made_first(call: ast.Call, device: ast.expr, provider: Provider) -> Edit:
    on_mps = f'{provider.fallback()} == "mps"'
    return EditCall(call, append=(("dtype", f"{provider.torch}.float32 if {on_mps} else None"),))


class NonBlocking(OnAccelerator):
    """With `device = "auto"`: a copy with `non_blocking=True` can give wrong data on MPS.

    That is PyTorch's issue 139550. The copy stays asynchronous on CUDA.

    ```diff
    -x = x.to(device, non_blocking=True)
    +x = x.to(device, non_blocking=torch.cuda.is_available())
    ```
    """

    code = "DP805"
    name = "non-blocking-on-mps"
    cure = "Pass `non_blocking=torch.cuda.is_available()`."
    precondition = (
        "Always: a blocking copy gives the same data, and with CUDA the argument keeps its value."
    )
    symptom = r"non_blocking"
    names = words("non_blocking")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        wanted = argument(node, "non_blocking")
        if (
            not wanted
            or called_word(node) not in ("to", "cuda", "copy_", "type")
            or not method_of(node)
        ):
            return
        if self.analysis.ported.value(wanted).truth() is not False and self.runs_on_mps(node):

            def fix(provider: Provider) -> Edit:
                asked = "" if is_constant(wanted, True) else f"{quote(wanted)} and "
                return Replace(wanted, asked + provider.has_gpu(starts_cuda=False))

            message = "`non_blocking` can give wrong data on MPS; keep it for CUDA"
            yield self.hazard(wanted, message, fix)


class ForCudaAlone(OnAccelerator):
    """With `device = "auto"`: a seed, autocast or `empty_cache` does nothing on MPS.

    The fix has it follow the device. `torch.manual_seed` seeds MPS too, so beside that a seed for
    CUDA stays. On the CPU autocast stays off, as it does on MPS before torch 2.8.

    ```diff
    -with torch.autocast("cuda"):
    +with torch.autocast(amp_device_type()):
    ```
    """

    code = "DP407"
    name = "for-cuda-alone"
    cure = "Do the same for the device at hand."
    precondition = (
        "The call is torch's, by its import, and is meant for CUDA. With CUDA it does what it "
        "did, and on a torch that lacks the same for MPS it stays without effect."
    )
    names = SEEDS.union(AMP, ["empty_cache"])

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name, word = called_in_cuda(node), called(node).rpartition(".")[2]
        kind = argument(node, "device_type" if word == "autocast" else "device", 0)
        if name in SEEDS:
            fix = partial(_with_seed, node) if self._is_only_seed(node) else None
        elif name == "empty_cache":
            fix = partial(_through, node.func, helpers.EMPTY_CACHE)
        elif name.startswith("amp.") and word in AMP:
            fix = partial(_through, node.func, AMP[word]) if len(node.args) < 2 else None
        elif called(node).startswith("torch.") and word in AMP:
            is_cuda_by_default = word == "GradScaler" and not called(node).startswith("torch.cpu.")
            is_cuda = text_of(kind) == "cuda" or (is_cuda_by_default and not kind)
            fix = partial(_on_amp_device, node, kind) if is_cuda else None
        else:
            return
        if fix and self.runs_on_mps(node):
            hazard = self.hazard(
                node, f"`{word}` does nothing on MPS; have it follow the device", fix
            )
            yield from [hazard] if hazard.edits else []  # it harms nothing to leave it

    def _is_only_seed(self, call: ast.Call) -> bool:
        statement = parent(call)
        if not isinstance(statement, ast.Expr) or not stands_alone(statement) or not call.args:
            return False
        beside = walk(function_of(call) or self.context.module.tree)
        seeds = [each for each in beside if re.search("seed", called_word(each))]
        others = [each for each in seeds if not re.match(r"torch\.cuda|numpy|random", called(each))]
        is_plain = dotted(call.args[0]) or isinstance(call.args[0], ast.Constant | ast.BinOp)
        return bool(is_plain) and not others and call is next(e for e in seeds if called_in_cuda(e))


def _with_seed(call: ast.Call, provider: Provider) -> Edit:
    seed = f"{provider.helper(helpers.SEED)}({quote(call.args[0])})"
    return Rewrite(parent(call), f"{quote(call)}\n{seed}")


def _through(function: ast.expr, helper: Helper, provider: Provider) -> Edit:
    provider.refuse_if_early()
    return Replace(function, provider.helper(helper))


def _on_amp_device(call: ast.Call, kind: ast.expr | None, provider: Provider) -> Edit:
    provider.refuse_if_early()
    code = f"{provider.helper(helpers.AMP_DEVICE)}()"
    return EditCall(call, values={kind: code}) if kind else EditCall(call, prepend=code)


class NotScattered(OnAccelerator):
    """With `device = "auto"`: `DataParallel` moves its inputs to the GPU, but not to MPS.

    Much code relies on that, and gives it tensors on the CPU. The fix writes a subclass that does.

    ```diff
    -net = nn.DataParallel(net)
    +net = (nn.DataParallel if torch.cuda.is_available() else AcceleratorParallel)(net)
    ```
    """

    code = "DP607"
    name = "not-scattered"
    cure = "Move the inputs to the model's device."
    precondition = "The class is torch's `DataParallel`, by its import. With CUDA it is still used."
    names = words("DataParallel")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        is_torchs = re.fullmatch(r"torch\.nn\.(\w+\.)*DataParallel", called(node))
        if is_torchs and self.runs_on_mps(node):
            yield self.hazard(
                node,
                "`DataParallel` does not move its inputs to MPS; use a subclass that does",
                lambda provider: provider.otherwise(node.func, provider.helper(helpers.PARALLEL)),
            )
