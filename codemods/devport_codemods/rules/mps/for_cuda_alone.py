import ast
import re
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import Edit, EditCall, Replace, Rewrite, quote, stands_alone
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, text_of
from devport.syntax.tree import dotted, function_of, parent, walk
from devport_codemods.analysis import heuristics
from devport_codemods.data.torch_api import called, called_in_cuda, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import OnAccelerator
from devport_codemods.templates import accelerator_helpers as helpers
from devport_codemods.templates.helper import Helper

SEEDS = words("manual_seed manual_seed_all")
AMP = {"autocast": helpers.AUTOCAST, "GradScaler": helpers.GRAD_SCALER}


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
    suggestion = "Do the same for the device at hand."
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
            message = f"`{word}` does nothing on MPS; have it follow the device"
            hazard = self.hazard(node, message, fix)
            yield from [hazard] if hazard.edits else []  # it harms nothing to leave it

    def _is_only_seed(self, call: ast.Call) -> bool:
        statement = parent(call)
        if not isinstance(statement, ast.Expr) or not stands_alone(statement) or not call.args:
            return False
        beside = walk(function_of(call) or self.context.module.tree)
        seeds = [node for node in beside if heuristics.seeds(called_word(node))]
        others = [seed for seed in seeds if not re.match(r"torch\.cuda|numpy|random", called(seed))]
        is_plain = dotted(call.args[0]) or isinstance(call.args[0], ast.Constant | ast.BinOp)
        is_only = is_plain and not others
        return bool(is_only) and call is next(filter(called_in_cuda, seeds))


def _with_seed(call: ast.Call, builder: DeviceFixBuilder) -> Edit:
    seed = f"{builder.helper(helpers.SEED)}({quote(call.args[0])})"
    return Rewrite(parent(call), f"{quote(call)}\n{seed}")


def _through(function: ast.expr, helper: Helper, builder: DeviceFixBuilder) -> Edit:
    builder.refuse_if_early()
    return Replace(function, builder.helper(helper))


def _on_amp_device(call: ast.Call, kind: ast.expr | None, builder: DeviceFixBuilder) -> Edit:
    builder.refuse_if_early()
    code = f"{builder.helper(helpers.AMP_DEVICE)}()"
    return EditCall(call, values={kind: code}) if kind else EditCall(call, prepend=code)
