"""The code that does on the CPU what a call of faiss does on a GPU."""

import ast
from collections.abc import Callable
from itertools import filterfalse

from devport.errors import CannotFix
from devport.semantic.bindings import assigned_targets, assigned_value, bindings_of
from devport.semantic.branches import may_follow
from devport.semantic.names import argument, has_unpacking
from devport.syntax.tree import dotted, last_identifier, parent, scope_of
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.model import SemanticModel, Target
from devport_codemods.analysis.syntax import reads_among
from devport_codemods.data.faiss_api import CPU_EQUIVALENTS, TRANSFERS, CpuEquivalent
from devport_codemods.data.torch_api import called, full_name
from devport_codemods.fixes.device_builder import DeviceFixBuilder

# These say where the work is done, and not what it is.
PLACEMENT = ("res", "config", "device", "use_cuvs", "vectorsMemoryLimit", "queriesMemoryLimit")


def in_faiss(node: ast.AST) -> str:
    """`IndexFlat` for `faiss.IndexFlat`; nothing for what is outside faiss."""
    package, _, word = full_name(node).partition(".")
    return word if package == "faiss" else ""


class CpuEquivalents:
    def __init__(
        self, model: SemanticModel, builder: DeviceFixBuilder, text: Callable[[ast.expr], str]
    ) -> None:
        self._model = model
        self._builder = builder
        self._text = text

    def of(self, call: ast.Call) -> str:
        word = in_faiss(call.func)
        if has_unpacking(call):
            raise CannotFix("its arguments cannot be told")
        if word in TRANSFERS and (index := argument(call, "index", TRANSFERS[word])):
            return self._copy_of(index, call)
        if word not in CPU_EQUIVALENTS:
            raise CannotFix("devport knows of nothing that does the same on the CPU")
        equivalent, given = CPU_EQUIVALENTS[word], call.args[1:]
        if word.startswith("Gpu"):
            return self._index(call, equivalent, list(filterfalse(self._is_config, given)))
        kept = [keyword for keyword in call.keywords if keyword.arg not in PLACEMENT]
        if len(given) > equivalent.arguments or any(keyword.arg in ("D", "I") for keyword in kept):
            raise CannotFix(f"`faiss.{equivalent.name}` cannot write into a given array")
        keywords = (f"{keyword.arg}={self._text(keyword.value)}" for keyword in kept)
        return self._call(equivalent.name, *map(self._text, given), *keywords)

    def _index(self, call: ast.Call, equivalent: CpuEquivalent, given: list[ast.expr]) -> str:
        has_index = bool(given) and self._is_index(given[0])
        if has_index and len(given) <= 2:
            return self._copy_of(given[0], call)
        if any(keyword.arg not in PLACEMENT for keyword in call.keywords):
            raise CannotFix("its arguments cannot be told")
        codes = list(map(self._text, given[: equivalent.arguments + has_index]))
        if equivalent.needs_quantizer and not has_index:
            metric = codes[equivalent.arguments - 1 :]
            codes.insert(0, self._call("IndexFlat", *codes[:1], *metric))
        return self._call(equivalent.name, *codes)

    def _copy_of(self, index: ast.expr, call: ast.Call) -> str:
        """The GPU gets a copy, so the index itself will do only if nothing else looks at it."""
        is_replaced = dotted(index) and dotted(index) in map(dotted, assigned_targets(call))
        if is_replaced or isinstance(index, ast.Call) or _is_last_use(index):
            return self._text(index)
        return self._call("clone_index", self._text(index))

    def _call(self, word: str, *arguments: str) -> str:
        return f"{self._builder.named(f'faiss.{word}')}({', '.join(arguments)})"

    def _is_index(self, node: ast.expr) -> bool:
        makers = map(called, self._model.origins(node, Target.FAISS_CPU))
        is_made = any(name.lower().startswith(("faiss.index", "faiss.read")) for name in makers)
        return is_made or heuristics.holds_an_index(last_identifier(node))

    def _is_config(self, node: ast.expr) -> bool:
        makers = map(called, self._model.origins(node, Target.FAISS_CPU))
        return any(name.endswith("Config") for name in makers)


def _is_last_use(index: ast.expr) -> bool:
    scope = scope_of(index)
    if not isinstance(index, ast.Name) or scope.owner(index.id) is not scope:
        return False
    if not all(isinstance(assigned_value(binding), ast.Call) for binding in bindings_of(index)[0]):
        return False
    reads = list(reads_among(scope.module.mentions(index.id, scope.node)))
    others = (read for read in reads if read is not index)
    is_shared = any(not isinstance(parent(read), ast.Attribute) for read in others)
    is_read_later = any(may_follow(read, index) or scope_of(read) is not scope for read in reads)
    return not (is_shared or is_read_later)
