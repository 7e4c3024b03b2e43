"""Code that has a path for the CPU, on which its author never ran it."""

import ast
import re
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard, Trigger
from devport.semantic.branches import conditions_over
from devport.semantic.names import called_word, is_constant, method_of, text_of
from devport.syntax.tree import (
    parent,
)
from devport_codemods.facts.torch_api import called_in_cuda, words
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import DeviceRule

KEEPS_THE_WRAPPER = words("to cuda eval train half float")
ASKS_FOR_WRAPPER = re.compile(r"(?i)module|parallel|isinstance|hasattr|ddp|distributed")
MAX_STEPS = 40


class WrappedOnlyOnGpu(DeviceRule):
    """`.module` is read of a model that is wrapped in `DataParallel` only if there is a GPU.

    ```diff
     if torch.cuda.is_available():
         net = nn.DataParallel(net)
    -torch.save(net.module.state_dict(), path)
    +torch.save(getattr(net, "module", net).state_dict(), path)
    ```
    """

    code = "DP606"
    name = "wrapped-only-on-gpu"
    cure = 'Read `getattr(model, "module", model)`.'
    symptom = r"^AttributeError: '\w+' object has no attribute 'module'"
    triggers = (Trigger(".module", r"\b"),)
    node_types = (ast.Attribute,)

    def check(self, node: ast.Attribute) -> Iterator[Hazard]:
        if node.attr != "module" or not isinstance(node.ctx, ast.Load):
            return
        has_failed = node in self.context.evidence.failures
        if has_failed or (self._is_bare(node) and self.runs(node, ({"AttributeError"},))):
            model = quote(node.value)
            message = "Without a GPU the model is not wrapped, and has no `module`; use `getattr`"
            if not any(isinstance(each, ast.Call) for each in ast.walk(node)):
                code = f'getattr({model}, "module", {model})'
                yield self.hazard(node, message, lambda _: Replace(node, code))
            else:
                yield self.hazard(node, message, lambda p: p.otherwise(node, model, False))

    def _is_bare(self, read: ast.Attribute) -> bool:
        if not self.context.program.containing("DataParallel"):
            return False
        if any(ASKS_FOR_WRAPPER.search(ast.unparse(each.test)) for each in conditions_over(read)):
            return False
        world, made = self.analysis.ported, list[ast.AST]([read.value])
        for each in made:
            method = method_of(each)
            is_same = method and method[1] in KEEPS_THE_WRAPPER
            steps = [method[0]] if method and is_same else world.places.roots(each)
            made += [step for step in steps if step not in made and len(made) < MAX_STEPS]
        wrappers = [each for each in made if re.search("DataParallel|DDP", called_word(each))]
        return bool(wrappers) and not any(map(world.reach.runs_in_its_function, wrappers))


class Capturable(DeviceRule):
    """An optimizer is made with `capturable=True`, and raises at its first step on the CPU.

    ```diff
    -optimizer = AdamW(weights, capturable=True)
    +optimizer = AdamW(weights, capturable=torch.cuda.is_available())
    ```
    """

    code = "DP405"
    name = "capturable"
    cure = "Pass `capturable=torch.cuda.is_available()`."
    triggers = (Trigger("capturable", r"""["']?\s*[=:]\s*(?!False)"""),)
    node_types = (ast.keyword, ast.Dict)

    def check(self, node: ast.keyword | ast.Dict) -> Iterator[Hazard]:
        if isinstance(node, ast.keyword):
            given = [node.value] if node.arg == "capturable" else []
        else:
            pairs = zip(node.keys, node.values, strict=True)
            given = [value for key, value in pairs if text_of(key) == "capturable"]
        for value in given:
            if self.analysis.with_defaults.value(value).options == {True} and self.runs(value):
                yield self._only_with_gpu(value)

    def _only_with_gpu(self, value: ast.expr) -> Hazard:
        def fix(provider: Provider) -> Edit:
            wanted = "" if is_constant(value, True) else f"{quote(value)} and "
            return Replace(value, wanted + provider.has_gpu(starts_cuda=False))

        return self.hazard(value, "`capturable` raises on the CPU; ask for it only on a GPU", fix)


class MemoryStatistic(DeviceRule):
    """A figure is looked up in `torch.cuda.memory_stats()`, which is empty without a GPU.

    ```diff
    -peak = torch.cuda.memory_stats()["allocated_bytes.all.peak"]
    +peak = torch.cuda.memory_stats().get("allocated_bytes.all.peak", 0)
    ```
    """

    code = "DP406"
    name = "memory-statistic"
    cure = "Look it up with `.get(key, 0)`."
    triggers = (Trigger("memory_stats"),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called_in_cuda(node)
        if name not in ("memory_stats", "memory_stats_as_nested_dict"):
            return
        for table in filter(self.is_here, self.holders(node)):
            look_up = parent(table)
            is_read = isinstance(look_up, ast.Subscript) and isinstance(look_up.ctx, ast.Load)
            if is_read and look_up.value is table and self._raises(look_up):
                yield self._with_default(look_up)

    def _raises(self, look_up: ast.Subscript) -> bool:
        tests = (ast.unparse(each.test) for each in conditions_over(look_up))
        is_asked_first = any(ast.unparse(look_up.value) in each for each in tests)
        return not is_asked_first and self.runs(look_up, ({"KeyError", "LookupError"},))

    def _with_default(self, look_up: ast.Subscript) -> Hazard:
        whole, message = look_up, "`memory_stats()` is empty without a GPU; give the figure as 0"
        while isinstance(parent(whole), ast.Subscript) and parent(whole).value is whole:
            whole = parent(whole)
        if whole is not look_up:
            return self.hazard(whole, message, lambda provider: provider.otherwise(whole, "0"))
        code = f"{quote(look_up.value)}.get({quote(look_up.slice)}, 0)"
        return self.hazard(look_up, message, lambda _: Replace(look_up, code))
