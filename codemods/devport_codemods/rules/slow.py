import ast
import re
from collections.abc import Iterator

from devport.analysis.branches import conditions_over
from devport.analysis.names import argument, called_word, method_of
from devport.analysis.tree import Function, parent, walk
from devport.rule import Hazard, Trigger
from devport.settings import Settings
from devport_codemods.analysis.receivers import looks_like_model
from devport_codemods.codemod import Codemod
from devport_codemods.torch_api import called, full_name

HALF = ("torch.float16", "torch.half", "torch.bfloat16")
NO_HALF_ON_CPU = re.compile(r"torch\.(fft\.\w*fft\w*|linalg\.inv|inverse|cdist)")
ASKS_FOR_IT = re.compile(r"(?i)half|16|dtype|precision|amp|compile")


class OptIn(Codemod):
    """Slowness is a hazard only if the user has not asked for it."""

    def is_unasked(self, node: ast.AST) -> bool:
        reach = self.analysis.with_defaults.reach
        tests = (
            each.test
            for each in conditions_over(node)
            if ASKS_FOR_IT.search(ast.unparse(each.test))
        )
        return all(reach.verdict(each) is not None for each in tests) and self.runs_by_default(node)


class HalfPrecision(OptIn):
    """A model runs in half precision, which works on most processors but many times slower.

    `fft`, `linalg.inv` and `cdist` raise on it. There is no fix, since changing the precision
    changes the results.
    """

    code = "DP801"
    name = "half-precision"
    cure = "Use float32 when there is no GPU."
    fix = "none"
    triggers = (
        Trigger(".half()"),
        Trigger(".bfloat16()"),
        Trigger("torch.", r"(?:b?float16|half)\b", ("from_pretrained", "model.to(", "model = ")),
    )

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if NO_HALF_ON_CPU.fullmatch(called(node)):
            if any(map(_casts_to_half, walk(*node.args))) and self.runs(node):
                yield Hazard(
                    node,
                    f"`{called_word(node)}` raises on half precision on the CPU; use float32 there",
                )
            return
        method = method_of(node)
        is_loaded = called_word(node) == "from_pretrained" and any(
            full_name(k.value) in HALF for k in node.keywords
        )
        is_cast = (
            method and _casts_to_half(node) and looks_like_model(self.analysis.today, method[0])
        )
        if (is_loaded or is_cast) and self.is_unasked(node):
            yield Hazard(
                node, "Half precision is very slow on most CPUs; use float32 without a GPU"
            )


def _casts_to_half(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or not method_of(node):
        return False
    given = [*node.args, argument(node, "dtype")] if called_word(node) == "to" else []
    return called_word(node) in ("half", "bfloat16") or any(
        full_name(each) in HALF for each in given if each
    )


class TorchCompile(OptIn):
    """`torch.compile` runs on the CPU too, but needs a C++ compiler there and takes minutes."""

    code = "DP802"
    name = "torch-compile"
    cure = "Compile only if there is a GPU, or set `TORCH_COMPILE_DISABLE=1`."
    fix = "none"
    triggers = (Trigger("torch.compile", r"\b"),)
    node_types = (ast.Attribute,)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        holder = parent(node)
        is_used = isinstance(holder, Function) or getattr(holder, "func", None) is node
        is_tuned = isinstance(holder, ast.Call) and (
            argument(holder, "backend") or argument(holder, "disable")
        )
        if (
            full_name(node) == "torch.compile"
            and is_used
            and not is_tuned
            and self.is_unasked(node)
        ):
            yield Hazard(
                node,
                "`torch.compile` needs a C++ compiler on the CPU, and is slow to start; skip it there",
            )


class DoubleOnMps(Codemod):
    """With `device = "auto"`: a tensor is made float64 or complex128, which MPS does not have.

    Moving such a tensor to MPS raises a `TypeError`. One that is made with `device="cpu"`, or
    that comes straight from `.cpu()`, is left alone.
    """

    code = "DP803"
    name = "double-on-mps"
    cure = "Use float32 on MPS, or keep the tensor on the CPU."
    fix = "none"
    triggers = (Trigger(".double()"), Trigger("torch.", r"(?:float64|c?double|complex128)\b"))

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.device == "auto" and super().applies(settings)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        given = [*node.args, *(each.value for each in node.keywords)]
        is_typed = any(
            re.fullmatch(r"torch\.(float64|c?double|complex128)", full_name(e)) for e in given
        )
        word, device = called_word(node), argument(node, "device")
        is_cast = word == "double" and method_of(node) and not called(node).startswith("numpy")
        is_placed = (
            device
            or word in ("to", "type", "set_default_dtype")
            or word.endswith("_like")
            or called_word(parent(parent(node))) in ("to", "cuda")
        )
        if (
            (is_cast or (is_typed and is_placed))
            and not re.search(r"\.cpu\(\)|\('cpu'|='cpu'", ast.unparse(node))
            and self.runs(node)
        ):
            yield Hazard(node, "MPS has no double precision; use float32 there")
