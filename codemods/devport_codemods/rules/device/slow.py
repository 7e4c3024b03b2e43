import ast
import re
from collections.abc import Iterator
from functools import partial

from devport.evidence import Failure
from devport.fixing.edits import Edit, quote
from devport.rule import Hazard, Trigger
from devport.semantic.branches import conditions_over
from devport.semantic.names import argument, called_word, method_of
from devport.syntax.tree import Function, Module, lineage, parent, walk
from devport_codemods.facts.torch_api import called, full_name
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import DeviceRule

HALF = ("torch.float16", "torch.half", "torch.bfloat16")
IN_FLOAT32 = dict.fromkeys(HALF, "float32") | {"torch.HalfTensor": "FloatTensor"}
NO_HALF_ON_CPU = re.compile(r"torch\.(fft\.\w*fft\w*|linalg\.inv|inverse|cdist)")
ASKS_FOR_IT = re.compile(r"(?i)half|16|dtype|precision|amp|compile")


class OptIn(DeviceRule):
    """Slowness is a hazard only if the user has not asked for it."""

    def is_unasked(self, node: ast.AST) -> bool:
        reach = self.analysis.with_defaults.reach
        tests = (each.test for each in conditions_over(node))
        requests = (each for each in tests if ASKS_FOR_IT.search(ast.unparse(each)))
        return None not in map(reach.verdict, requests) and self.runs_by_default(node)


class HalfPrecision(OptIn):
    """A model runs in half precision, which works on most processors but many times slower.

    `fft`, `linalg.inv` and `cdist` raise on it. `fix` leaves it, since changing the precision
    changes the results. If a run fails because only one side of an operation is in half precision,
    `devport port` keeps half precision for the GPU, and uses float32 without one.
    """

    code = "DP801"
    name = "half-precision"
    cure = "Use float32 when there is no GPU."
    fix = "none"
    effect = "computes in float32 where there is no GPU"
    symptom = (
        r"(?i)(same|expected|input|but got|but found|mixed).*(dtype|type).*(half|float16)"
        r"|not implemented for '(Half|BFloat16)'|(?:Half|BFloat16).* should be the same|mixed dtype"
    )
    triggers = (
        Trigger(".half()"),
        Trigger(".bfloat16()"),
        Trigger("torch.", r"(?:b?float16|half)\b", ("from_pretrained", "model.to(", "model = ")),
    )

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        if NO_HALF_ON_CPU.fullmatch(called(node)):
            if any(map(_casts_to_half, walk(*node.args))) and self.runs(node):
                yield Hazard(node, f"`{called_word(node)}` raises on half precision; use float32")
        elif self._makes_half_model(node) and self.is_unasked(node):
            yield Hazard(node, "Half precision is very slow on most CPUs; use float32 there")

    def remedies(self, failure: Failure) -> Iterator[list[Hazard]]:
        """The casts of the failing file, and then those of the whole project."""
        project = self.context.project
        if re.search(self.symptom, failure.error):
            words = ("half", "float16", "Half")
            everywhere = {path for word in words for path in project.everything.containing(word)}
            for paths in ([self.context.path], sorted(everywhere)):
                yield [h for each in project.modules(paths) for h in self._only_on_gpu(each)]

    def _only_on_gpu(self, module: Module) -> Iterator[Hazard]:
        message = "Only one side of an operation is in half precision; use float32 without a GPU"
        for node in module.nodes_near(rb"[hH]alf|float16"):
            is_cast = called_word(node) in ("half", "bfloat16") and method_of(node)
            is_dtype = full_name(node) in IN_FLOAT32 and not isinstance(parent(node), ast.Compare)
            is_autocast = any(called_word(each) == "autocast" for each in lineage(node))
            is_half = (is_cast or is_dtype) and not is_autocast
            if isinstance(node, ast.expr) and is_half and self.analysis.ported.reach.runs(node):
                yield self.hazard(node, message, partial(_in_float32, node))

    def _makes_half_model(self, call: ast.Call) -> bool:
        if called_word(call) == "from_pretrained":
            return any(full_name(each.value) in HALF for each in call.keywords)
        method = method_of(call) if _casts_to_half(call) else None
        return method is not None and self.analysis.receivers.looks_like_model(method[0])


def _in_float32(node: ast.expr, provider: Provider) -> Edit:
    if (method := method_of(node)) is None:
        return provider.otherwise(node, f"{provider.torch}.{IN_FLOAT32[full_name(node)]}", False)
    if isinstance(parent(node), ast.Expr):
        return provider.only_with_gpu(node, starts_cuda=False)
    return provider.otherwise(node, f"{quote(method[0])}.float()", starts_cuda=False)


def _casts_to_half(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and called_word(node) == "to":
        given = filter(None, [*node.args, argument(node, "dtype")])
        return any(full_name(each) in HALF for each in given)
    return called_word(node) in ("half", "bfloat16")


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
        is_tuned = argument(holder, "backend") or argument(holder, "disable")
        if (
            full_name(node) == "torch.compile"
            and is_used
            and not is_tuned
            and self.is_unasked(node)
        ):
            yield Hazard(node, "`torch.compile` takes minutes on the CPU; skip it without a GPU")
