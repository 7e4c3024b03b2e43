"""The code that does on the CPU what a call of faiss does on a GPU."""

import ast
from collections.abc import Callable

from devport.errors import CannotFix
from devport.semantic.bindings import assigned_targets, assigned_value, bindings_of
from devport.semantic.branches import may_follow
from devport.semantic.names import argument, has_unpacking
from devport.syntax.tree import dotted, last_identifier, module_of, parent, scope_of
from devport_codemods.analysis.model import SemanticModel, Target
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
            return self._index(
                call, equivalent, [each for each in given if not self._is_config(each)]
            )
        kept = [each for each in call.keywords if each.arg not in PLACEMENT]
        if len(given) > equivalent.arguments or any(each.arg in ("D", "I") for each in kept):
            raise CannotFix(f"`faiss.{equivalent.name}` cannot write into a given array")
        keywords = (f"{each.arg}={self._text(each.value)}" for each in kept)
        return self._call(equivalent.name, *map(self._text, given), *keywords)

    def _index(self, call: ast.Call, equivalent: CpuEquivalent, given: list[ast.expr]) -> str:
        has_index = bool(given) and self._is_index(given[0])
        if has_index and len(given) <= 2:
            return self._copy_of(given[0], call)
        if any(each.arg not in PLACEMENT for each in call.keywords):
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
        is_named_so = last_identifier(node).lower().endswith(("index", "quantizer"))
        return is_named_so or any(
            e.lower().startswith(("faiss.index", "faiss.read")) for e in makers
        )

    def _is_config(self, node: ast.expr) -> bool:
        return any(
            called(each).endswith("Config") for each in self._model.origins(node, Target.FAISS_CPU)
        )


def _is_last_use(index: ast.expr) -> bool:
    if not isinstance(index, ast.Name) or scope_of(index).owner(index.id) is not scope_of(index):
        return False
    if not all(isinstance(assigned_value(each), ast.Call) for each in bindings_of(index)[0]):
        return False
    mentions = module_of(index).mentions(index.id, scope_of(index).node)
    reads = [e for e in mentions if isinstance(e, ast.Name) and isinstance(e.ctx, ast.Load)]
    is_shared = any(e is not index and not isinstance(parent(e), ast.Attribute) for e in reads)
    is_read_later = any(may_follow(e, index) or scope_of(e) is not scope_of(index) for e in reads)
    return not (is_shared or is_read_later)
