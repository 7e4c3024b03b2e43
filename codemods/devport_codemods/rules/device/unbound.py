import ast
import builtins
import re
from collections.abc import Iterator

from devport.index.packaging import is_library
from devport.rule import Hazard, Trigger
from devport.semantic.branches import conditions_over, is_under_main
from devport.syntax.outline import Declaration
from devport.syntax.tree import (
    function_of,
    module_of,
    own_nodes,
    parent,
    scope_of,
    word_of,
)
from devport_codemods.gpu.installed import package_imported_by
from devport_codemods.gpu.relevance import may_concern_gpu
from devport_codemods.gpu.rule import DeviceRule

THEN_A_BINDING = r"[^\n]*:(?=(?s:.{0,400}?)(?:\w = |\w=|import |def ))"


class BoundOnlyOnGpu(DeviceRule):
    """A name is given a value only if there is a GPU, and is read whether or not there is.

    ```python
    if torch.cuda.is_available():
        scaler = GradScaler()
    scaler.step(optimizer)
    ```

    Only its author knows what it should be on the CPU.
    """

    code = "DP709"
    name = "bound-only-on-gpu"
    cure = "Give the name a value for the CPU too, or read it under the same check."
    fix = "none"
    symptom = r"^(NameError|UnboundLocalError)"
    triggers = (
        Trigger("if", rf"\b[^\n:]*(?:cuda|gpu|CUDA|GPU){THEN_A_BINDING}"),
        Trigger("if", rf" +(?:not +)?\w+(?=:){THEN_A_BINDING}", ("cuda.is_available",)),
    )
    node_types = (ast.If,)

    def check(self, node: ast.If) -> Iterator[Hazard]:
        reach = self.analysis.ported.reach
        sides = [{*map(_name_of, _bound_in(each, node))} for each in (node.body, node.orelse)]
        bindings = {
            word: each
            for each in _bound_in([*node.body, *node.orelse], node)
            if not hasattr(builtins, word := _name_of(each)) and not package_imported_by(each)
            if not all(word in side for side in sides) and not _is_bound_outside(word, each, node)
        }
        reads = {word: _reads_outside(word, each, node) for word, each in bindings.items()}
        if any(reads.values()) and may_concern_gpu(node.test):
            for word in filter(reads.get, reads):
                if not any(map(reach.runs_in_its_function, scope_of(node).lookup(word))):
                    for read in [each for each in reads[word] if self._is_sure(each, node)][:1]:
                        yield Hazard(read, f"`{word}` has a value only if there is a GPU")

    def _is_sure(self, read: ast.Name, choice: ast.If) -> bool:
        """A test that cannot be told may well be another check of the GPU."""
        reach, shared = self.analysis.ported.reach, {*conditions_over(choice)}
        tests = (each.test for each in conditions_over(read) if each not in shared)
        choices = (each for each in tests if not isinstance(parent(each), ast.For | ast.While))
        is_open = any(
            reach.verdict(e) is None and "__name__" not in ast.unparse(e) for e in choices
        )
        is_elsewhere = function_of(read) is not function_of(choice) and not is_under_main(choice)
        if is_open or (is_elsewhere and is_library(self.context.project, self.context.path)):
            return False
        return self.runs(read, ({"NameError", "UnboundLocalError"},))


def _bound_in(block: list[ast.stmt], choice: ast.If) -> Iterator[ast.AST]:
    pending = list(block)
    for statement in pending:
        if isinstance(statement, Declaration):
            yield statement
            continue
        pending += [e for field in ("body", "orelse") for e in getattr(statement, field, [])]
        for each in own_nodes(statement):
            is_stored = isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
            if (is_stored or isinstance(each, ast.alias)) and scope_of(each) is scope_of(choice):
                yield each


def _name_of(binding: ast.AST) -> str:
    return getattr(binding, "asname", None) or word_of(binding).partition(".")[0]


def _is_inside(node: ast.AST, choice: ast.If) -> bool:
    return choice.lineno <= getattr(node, "lineno", 0) <= (choice.end_lineno or 0)


def _is_bound_outside(word: str, binding: ast.AST, choice: ast.If) -> bool:
    scope, module = scope_of(binding), module_of(binding)
    is_open = module.star_imports or re.search(rb"globals\(\)|exec\(", module.source.code)
    if scope.owner(word) is not scope or (scope is module.scope and is_open):
        return True
    return not all(_is_inside(each, choice) for each in scope.lookup(word))


def _reads_outside(word: str, binding: ast.AST, choice: ast.If) -> list[ast.Name]:
    scope = scope_of(binding)
    found = (each for each in scope.module.mentions(word, scope.node) if isinstance(each, ast.Name))
    return [e for e in found if scope_of(e).owner(word) is scope and not _is_inside(e, choice)]
