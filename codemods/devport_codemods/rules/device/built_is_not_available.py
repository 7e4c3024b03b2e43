import ast
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import called_word
from devport.syntax.tree import function_of, last_identifier, parent, walk
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.guards import written_branch
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.syntax import is_test
from devport_codemods.analysis.values.domain import is_gpu_device
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.analysis.values.machine import BY_BUILD
from devport_codemods.data.torch_api import COMMANDS, called, called_in_cuda, words
from devport_codemods.rules.base.device import DeviceRule

BUILD_QUERIES = [query for query in BY_BUILD if not query.endswith(("hip", "magma"))]


class BuiltIsNotAvailable(DeviceRule):
    """Being built with CUDA is taken for having a GPU.

    The usual build of torch for Linux has CUDA whether or not the machine has a GPU. There,
    `torch.version.cuda`, `torch.backends.cuda.is_built()` and `dist.is_nccl_available()` are all
    true. What such a test was meant to guard is ported by the other rules.
    """

    code = "DP302"
    name = "built-is-not-available"
    suggestion = "Test `torch.cuda.is_available()`."
    fix = "none"
    names = words("cuda cudnn is_nccl_available current_accelerator has_cuda _has_cuda")
    node_types = (ast.Attribute, ast.Call)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        query = self.model.qualified_name(node) or f"{called(node)}()"
        if query in BUILD_QUERIES and self._stands_for_a_gpu(_whole_test(node)) and self.runs(node):
            yield Hazard(node, f"`{query}` tells of the build; use `torch.cuda.is_available()`")

    def _stands_for_a_gpu(self, test: ast.expr) -> bool:
        if_not_built = self.model.verdict(test, Target.CPU_BUILD)
        if if_not_built is None or self.model.verdict(test) is not None:
            return False
        choices = list(map(parent, filter(is_test, self.model.uses(test))))
        if not choices:
            return _is_named_for_gpu(test)
        branches = (written_branch(choice, not if_not_built) for choice in choices)
        nodes = (node for branch in branches for node in walk(*branch))
        return any(_needs_a_gpu(node) and self.runs(node) for node in nodes)


def _whole_test(node: ast.expr) -> ast.expr:
    operators = ast.Compare | ast.BoolOp | ast.UnaryOp
    while isinstance(holder := parent(node), operators) or called(holder) == "bool":
        node = holder
    return node


def _needs_a_gpu(node: ast.AST) -> bool:
    is_device = is_gpu_device(written_down(node)) and not isinstance(parent(node), ast.Compare)
    return is_device or called_word(node) == "cuda" or called_in_cuda(node) in COMMANDS


def _is_named_for_gpu(test: ast.expr) -> bool:
    is_returned = isinstance(parent(test), ast.Return)
    places = [function_of(test)] if is_returned else assigned_targets(test)
    return any(heuristics.means_gpu_is_present(last_identifier(place)) for place in places)
