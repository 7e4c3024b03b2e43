"""Code that has a path for the CPU, on which its author never ran it."""

import ast
from collections.abc import Iterator

from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard
from devport.semantic.branches import conditions_over
from devport.semantic.names import argument, called_word, is_constant, text_of
from devport.syntax.tree import parent, word_of
from devport_codemods.facts.torch_api import called, called_in_cuda, words
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import DeviceRule

OPTIMIZER_SETTINGS = words("lr params betas weight_decay")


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
    precondition = (
        "The value is true by default and goes to an optimizer: one of `torch.optim`, or a call "
        "that also gets `lr` or a model's `parameters()`. On a GPU it is unchanged."
    )
    names = words("capturable")
    node_types = (ast.keyword, ast.Dict)

    def check(self, node: ast.keyword | ast.Dict) -> Iterator[Hazard]:
        if isinstance(node, ast.keyword):
            given = [node.value] if node.arg == "capturable" else []
        else:
            pairs = zip(node.keys, node.values, strict=True)
            given = [value for key, value in pairs if text_of(key) == "capturable"]
        settings = parent(node) if isinstance(node, ast.keyword) else node
        for value in given if given and self._is_for_optimizer(settings) else ():
            if self.analysis.with_defaults.value(value).options == {True} and self.runs(value):
                yield self._only_with_gpu(value)

    def _is_for_optimizer(self, settings: ast.AST) -> bool:
        """A call, or a dictionary that may be unpacked into one."""
        uses = self.holders(settings) if isinstance(settings, ast.expr) else []
        unpacked = (parent(use) for use in uses if isinstance(parent(use), ast.keyword))
        return any(map(_sets_up_optimizer, [settings, *map(parent, unpacked)]))

    def _only_with_gpu(self, value: ast.expr) -> Hazard:
        def fix(provider: Provider) -> Edit:
            wanted = "" if is_constant(value, True) else f"{quote(value)} and "
            return Replace(value, wanted + provider.has_gpu(starts_cuda=False))

        return self.hazard(value, "`capturable` raises on the CPU; ask for it only on a GPU", fix)


def _sets_up_optimizer(settings: ast.AST) -> bool:
    names = [*getattr(settings, "keywords", ()), *getattr(settings, "keys", ())]
    weights = argument(settings, "params", 0)
    has_weights = called_word(weights) == "parameters"
    is_torch = called(settings).startswith("torch.optim.")
    return is_torch or has_weights or not OPTIMIZER_SETTINGS.isdisjoint(map(word_of, names))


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
    precondition = "The dictionary comes from `torch.cuda.memory_stats()`, and is not tested first."
    names = words("memory_stats memory_stats_as_nested_dict")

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
