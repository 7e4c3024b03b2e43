import ast
import re
from collections.abc import Iterator
from functools import cached_property, partial

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, EditCall, Replace, quote
from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import conditions_over
from devport.semantic.names import argument, call_of, called_word, method_of
from devport.syntax.tree import Module, dotted, lineage, module_of, parent, statement_of, walk
from devport_codemods import heuristics
from devport_codemods.facts.torch_api import called, full_name
from devport_codemods.gpu.casts import (
    BY_METHOD,
    BY_NAME,
    FULL,
    HALF_NAMES,
    UNKNOWN,
    Cast,
    Casts,
    is_autocast,
    is_cast_to,
    is_under_cuda_autocast,
)
from devport_codemods.gpu.own_methods import Definer
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.values import Cause
from devport_codemods.rules.device.slow import OptIn
from devport_codemods.tensors.inference import Inference

NO_HALF_ON_CPU = re.compile(r"torch\.(fft\.\w*fft\w*|linalg\.inv|inverse|cdist)")
LEGACY_TYPES = {"float32": "FloatTensor", "float16": "HalfTensor", "bfloat16": "BFloat16Tensor"}
METHODS = {"float32": "float", "float16": "half", "bfloat16": "bfloat16"}
ONLY_LISTS_IT = ast.Dict | ast.Tuple | ast.List | ast.Set | ast.Compare


class Precision(OptIn):
    """A *site* is where half precision is named: a call of `half()`, or `torch.float16`."""

    node_types = (ast.Call, ast.Attribute)

    @property
    def casts(self) -> Casts:
        return self.context.shared(Casts)

    def casts_from(self, site: ast.Call | ast.Attribute) -> list[ast.Call]:
        if isinstance(site, ast.Call):
            return [site] if _dtype_at(site) and not self.is_own(site) else []
        is_only_listed = isinstance(parent(site), ONLY_LISTS_IT) and not assigned_targets(site)
        if not _dtype_at(site) or is_only_listed:
            return []
        uses = [site] if is_cast_to(site) else self.holders(site)
        holders = map(parent, filter(is_cast_to, uses))
        return [each if isinstance(each, ast.Call) else parent(each) for each in holders]

    def is_own(self, site: ast.AST) -> bool:
        return isinstance(site, ast.Call) and self.casts.definer_of(site) is Definer.PROJECT

    def on_the_cpu(self, site: ast.expr, dtype: str, provider: Provider) -> Edit:
        if not isinstance(site, ast.Call) or not (method := method_of(site)):
            name = LEGACY_TYPES[dtype] if full_name(site).endswith("Tensor") else dtype
            return provider.otherwise(site, f"{provider.torch}.{name}", starts_cuda=False)
        if self.casts.definer_of(site) is Definer.EITHER:
            if not dotted(method[0]) or provider.is_scripted:
                raise CannotFix(f"it may be the project's own `{method[1]}`")
            either = f'getattr({quote(method[0])}, "{METHODS[dtype]}", {quote(site.func)})()'
            return provider.otherwise(site, either, starts_cuda=False)
        if isinstance(parent(site), ast.Expr) and dtype == FULL:
            return provider.only_with_gpu(site, starts_cuda=False)
        # `to` also casts the complex weights of a module, and a class may have its own `half`.
        (receiver, word), check = method, provider.has_gpu(starts_cuda=False)
        if self.context.of(module_of(site)).shared(Inference).is_tensor(receiver):
            choice = f"{provider.torch}.{_dtype_at(site)} if {check} else {provider.torch}.{dtype}"
            return EditCall(site, rename="to", prepend=choice)
        if dotted(receiver) or self.analysis.scripting.at(site):
            return provider.otherwise(site, f"{quote(receiver)}.{METHODS[dtype]}()", False)
        choice = f'"{word}" if {check} else "{METHODS[dtype]}"'
        return Replace(site, f"getattr({quote(receiver)}, {choice})()")


class HalfPrecision(Precision):
    """A model runs in half precision, which works on most processors but many times slower.

    `fft`, `linalg.inv` and `cdist` raise on it. `--unsafe-fixes` gives the model and its inputs
    float32 where there is no GPU, which changes the results there and takes twice the memory.

    ```diff
    -model = model.half()
    +model = model.half() if torch.cuda.is_available() else model.float()
    ```

    `devport port` does the same when a run fails on two precisions that DP804 could not see.
    """

    code = "DP801"
    name = "half-precision"
    cure = "Use float32 when there is no GPU, as `devport fix --unsafe-fixes` does."
    precondition = (
        "Results in float32 will do on the CPU, which only you can say. A `half()` of the "
        "project's own class stays, and one that may be keeps being called on whatever has no "
        "`float()`."
    )
    fix = "unsafe"
    effect = "computes in float32 where there is no GPU"
    symptom = (
        r"(?i)(same|expected|input|but got|but found|mixed).*(dtype|type).*(half|float16)"
        r"|not implemented for '(Half|BFloat16)'|(?:Half|BFloat16).* should be the same|mixed dtype"
        r"|unsupported (scalartype|dtype) (half|bfloat16)|^AssertionError"
    )
    names = HALF_NAMES

    def check(self, node: ast.Call | ast.Attribute) -> Iterator[Hazard]:
        if isinstance(node, ast.Call) and NO_HALF_ON_CPU.fullmatch(called(node)):
            sites = (each for each in walk(*node.args) if _dtype_at(each))
            if any(map(self.runs, sites)):
                yield Hazard(node, f"`{called_word(node)}` raises on half precision; use float32")
        elif _dtype_at(node) and self._has_slow_model and (casts := self.casts_from(node)):
            message = "This goes with a model in half precision; use float32 on the CPU"
            if any(map(self.casts.is_of_a_model, casts)):
                message = "Half precision is very slow on most CPUs; use float32 there"
            if not self.is_unasked(node):
                return
            yield self.hazard(node, message, partial(self.on_the_cpu, node, FULL), is_safe=False)

    def remedies(self, failure: Failure) -> Iterator[list[Hazard]]:
        """The casts of the failing file, then those of the whole project, then a new one."""
        project, statement = self.context.project, statement_of(failure.node)
        if isinstance(statement, ast.Assert):
            yield list(self._without_demand(statement))
        elif re.search(self.symptom, failure.error) and "AssertionError" not in failure.error:
            for paths in ([self.context.path], project.everything.mentioning(*HALF_NAMES)):
                yield [h for each in project.modules(paths) for h in self._only_on_gpu(each)]
            yield from ([each] for each in self._cast_at_the_call(failure))

    def _cast_at_the_call(self, failure: Failure) -> Iterator[Hazard]:
        """Do for one layer's input what CUDA autocast did."""
        call, half = failure.node, "bfloat16" if "bfloat16" in failure.error.lower() else "float16"
        given = argument(call, None, 0)
        if not given or not isinstance(call, ast.Call) or called(call).startswith("torch."):
            return

        def fix(dtype: str, provider: Provider) -> Edit:
            choice = f"None if {provider.has_gpu(starts_cuda=False)} else {provider.torch}.{dtype}"
            return Replace(given, f"{quote(given)}.to(dtype={choice})")

        for dtype in (FULL, half):
            message = f"Without CUDA autocast this input has another dtype; make it {dtype}"
            yield self.hazard(given, message, partial(fix, dtype))

    @cached_property
    def _has_slow_model(self) -> bool:
        casts = (each for each in self.casts.of_models if each.dtypes - {FULL, UNKNOWN})
        return any(self.is_unasked(each.call) for each in casts)

    def _without_demand(self, demand: ast.Assert) -> Iterator[Hazard]:
        """Kernels for the GPU take only half precision, and autocast saw to that."""
        test = demand.test
        nodes = (each for node in walk(test) for each in self.analysis.ported.places.roots(node))
        if heuristics.any_word(heuristics.is_dtype, test) and any(map(_dtype_at, walk(*nodes))):
            yield self.hazard(
                test,
                "Only a GPU's kernel needs half precision; do not ask for it on the CPU",
                lambda provider: Replace(test, f"{quote(test)} or not {provider.has_gpu()}"),
            )

    def _only_on_gpu(self, module: Module) -> Iterator[Hazard]:
        message = "Only one side of an operation is in half precision; use float32 without a GPU"
        for node in self.candidates(module, sorted(HALF_NAMES)):
            is_apart = any(is_autocast(e) or isinstance(e, ast.Compare) for e in lineage(node))
            is_site = isinstance(node, ast.expr) and _dtype_at(node) and not is_apart
            is_site = is_site and not self.is_own(node)
            if is_site and isinstance(node, ast.expr) and self.analysis.ported.reach.runs(node):
                yield self.hazard(node, message, partial(self.on_the_cpu, node, FULL))


class OneSidedPrecision(Precision):
    """Without a GPU, a model and its inputs get different precisions, which raises.

    One side is cast only under a check of the GPU, or to float16 on one branch and bfloat16 on the
    other, or CUDA autocast made up the difference. The fix gives both sides one dtype there.

    ```diff
     if torch.cuda.is_available():
         model.half()
    -y = model(x.half())
    +y = model(x.to(torch.float16 if torch.cuda.is_available() else torch.float32))
    ```
    """

    code = "DP804"
    name = "one-sided-precision"
    cure = "Give the model and its inputs the same dtype when there is no GPU."
    precondition = (
        "The value goes to a model or a product whose other side has another dtype without a GPU,"
        " and the model's `forward` does not begin by casting it. With a GPU the dtype stays."
    )
    names = HALF_NAMES

    def check(self, node: ast.Call | ast.Attribute) -> Iterator[Hazard]:
        if not _dtype_at(node) or not (self._may_differ or self.analysis.has_accelerator):
            return
        if not (casts := self.casts_from(node)):
            return
        if (dtype := self._beside_cudas_own(node)) and self.runs(node):
            message = f"This was for CUDA alone, as other casts still are; use {dtype} elsewhere"
            yield self.hazard(node, message, partial(self.on_the_cpu, node, dtype))
            return
        models = list(filter(self.casts.is_of_a_model, casts))
        dtype = self._for_model(models[0]) if models else self._for_data(casts, _dtype_at(node))
        if dtype and self.runs(node):
            other = "its input is" if models else "the other side is"
            message = f"Without a GPU this is {_dtype_at(node)} and {other} {dtype}; use {dtype}"
            yield self.hazard(node, message, partial(self.on_the_cpu, node, dtype))

    def _beside_cudas_own(self, site: ast.expr) -> str:
        """The CPU's dtype, if a check that was widened to MPS has brought the cast along."""
        for test, holds in conditions_over(site) if self.analysis.has_accelerator else ():
            value, choice = self.analysis.ported.value(test), parent(test)
            if value.cause is Cause.CHECK and value.verdict() is not None:
                break
            if value.cause is Cause.CHECK and self.analysis.with_gpus[0].reach.verdict(
                test
            ) is not (not holds):
                other = getattr(choice, "orelse" if holds else "body", [])
                sites = walk(*other) if isinstance(other, list) else walk(other)
                return next(filter(None, map(_dtype_at, sites)), FULL)
        return ""

    @cached_property
    def _may_differ(self) -> bool:
        if not self.casts.are_all_seen or self.casts.has_cuda_autocast:
            return self.casts.are_all_seen or self.context.module.has("autocast")
        found = [*self.casts.of_models, *self.casts.of_data]
        kinds = {kind for each in found for kind in each.dtypes} - {FULL, UNKNOWN}
        return any(map(_is_for_gpu_alone, found)) or len(kinds) > 1

    def _for_data(self, casts: list[ast.Call], own: str) -> str:
        """The dtype of the model that it is fed to, if that is another."""
        if any(self._stays_float32(e) for cast in casts for e in self.casts.multiplied_with(cast)):
            return FULL
        models = self.casts.of_models
        kinds = {kind for each in models for kind in each.dtypes} - {FULL}
        if not self.casts.are_all_seen or kinds & {own, UNKNOWN} or len(kinds) > 1:
            return ""
        differs = kinds or any(map(_is_for_gpu_alone, models)) or self.casts.has_cuda_autocast
        return next(iter(kinds), FULL) if differs and any(map(self.casts.fed_by, casts)) else ""

    def _for_model(self, cast: ast.Call) -> str:
        """Float32, if that is what its inputs stay."""
        data = [each for each in self.casts.of_data if each.is_half_on_gpu]
        if not self.casts.are_all_seen or not all(map(_is_for_gpu_alone, data)):
            return ""
        inputs = (each for call in self.casts.calls_of(cast) for each in call.args[:1])
        return FULL if any(self._stays_float32(each) for each in inputs if self.runs(each)) else ""

    def _stays_float32(self, value: ast.expr) -> bool:
        """Where a GPU had half precision, through a cast or through autocast."""
        made = set(walk(value, *self.analysis.ported.places.roots(value)))
        if casts := [
            each for each in self.casts.of_data if each.call in made and each.is_half_on_gpu
        ]:
            return all(map(_is_for_gpu_alone, casts))
        types = self.context.shared(Inference).from_text(value)
        return is_under_cuda_autocast(value) and all(
            each.dtype in (FULL, "float") for each in types
        )


def _is_for_gpu_alone(cast: Cast) -> bool:
    return cast.is_half_on_gpu and cast.dtypes <= {FULL}


def _dtype_at(node: ast.AST) -> str:
    if isinstance(node, ast.Call):
        return BY_METHOD.get(called_word(node), "") if method_of(node) and not node.args else ""
    is_named = isinstance(node, ast.Attribute) and not call_of(node)
    return BY_NAME.get(full_name(node), "") if is_named else ""
