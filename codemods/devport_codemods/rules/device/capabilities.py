import ast
import re
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import argument, called_word, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import function_of, lineage, parent, walk, word_of
from devport.syntax.words import Matching
from devport_codemods import heuristics
from devport_codemods.facts.torch_api import (
    COMMANDS,
    called,
    called_in_cuda,
    full_name,
    last_words,
    words,
)
from devport_codemods.gpu.literals import written_down
from devport_codemods.gpu.machine import BY_BUILD
from devport_codemods.gpu.rule import DeviceRule
from devport_codemods.gpu.values import is_gpu_device

BUILD_QUERIES = [each for each in BY_BUILD if not each.endswith(("hip", "magma"))]
COUNTERS = ("_cuda_getDeviceCount", "nvmlDeviceGetCount", "Device.count", "runtime.getDeviceCount")
COUNT_ERRORS = ({"AttributeError", "OSError", "KeyError", "NVMLError", "RuntimeError"},)
SPLITS_VARIABLE = re.compile(
    r"os\.(environ\[|(environ\.get|getenv)\()'CUDA_VISIBLE_DEVICES'.\.split"
)
FLAGS = {
    "lapack": "torch._C.has_lapack",
    "magma": "torch.cuda.has_magma",
    r"not compiled with cuda|no nvidia driver|no cuda|cuda driver|cuda.* not (available|enabled)": (
        "torch.cuda.is_available()"
    ),
}


class BuiltIsNotAvailable(DeviceRule):
    """Being built with CUDA is taken for having a GPU.

    The usual build of torch for Linux has CUDA whether or not the machine has a GPU. There,
    `torch.version.cuda`, `torch.backends.cuda.is_built()` and `dist.is_nccl_available()` are all
    true. What such a test was meant to guard is ported by the other rules.
    """

    code = "DP302"
    name = "built-is-not-available"
    cure = "Test `torch.cuda.is_available()`."
    fix = "none"
    names = words("cuda cudnn is_nccl_available current_accelerator has_cuda _has_cuda")
    node_types = (ast.Attribute, ast.Call)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        query = f"{called(node)}()" if isinstance(node, ast.Call) else full_name(node)
        if query in BUILD_QUERIES and self._stands_for_a_gpu(_whole_test(node)) and self.runs(node):
            yield Hazard(node, f"`{query}` tells of the build; use `torch.cuda.is_available()`")

    def _stands_for_a_gpu(self, test: ast.expr) -> bool:
        if_not_built = self.analysis.cpu_build.reach.verdict(test)
        if if_not_built is None or self.analysis.ported.reach.verdict(test) is not None:
            return False
        choices = [parent(h) for h in self.holders(test) if getattr(parent(h), "test", None) is h]
        if not choices:
            return _is_named_for_gpu(test)
        branches = (getattr(each, "orelse" if if_not_built else "body", []) for each in choices)
        nodes = (n for b in branches for n in (walk(*b) if isinstance(b, list) else walk(b)))
        return any(_needs_a_gpu(each) and self.runs(each) for each in nodes)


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
    return any(heuristics.means_gpu_is_present(word_of(each)) for each in places)


class ErrorTextAsCapability(DeviceRule):
    """What torch can do is found by catching an exception and matching its text.

    The text differs between builds and versions: without a GPU, one says "Torch not compiled with
    CUDA enabled" and another "Found no NVIDIA driver". Ask `torch.cuda.is_available()`,
    `torch._C.has_lapack` or `torch.cuda.has_magma`.
    """

    code = "DP303"
    name = "error-text-as-capability"
    cure = "Ask torch's own flag."
    fix = "none"
    names = Matching(r"(?i).*(lapack|magma|cuda|driver).*")
    role = Role.ANY
    only_with = ("try",)
    node_types = (ast.Constant,)

    def check(self, node: ast.Constant) -> Iterator[Hazard]:
        flag = next(
            (f for text, f in FLAGS.items() if re.search(text, text_of(node).lower())), None
        )
        if not flag or not any(isinstance(each, ast.ExceptHandler) for each in lineage(node)):
            return
        holder = parent(node)
        holder = parent(holder) if isinstance(holder, ast.Tuple | ast.List) else holder
        is_matched = called_word(holder) in ("search", "match", "startswith", "endswith", "find")
        if is_matched or isinstance(holder, ast.Compare | ast.comprehension):
            yield Hazard(node, f"This error's text differs between builds; ask `{flag}`")


class HomeMadeDeviceCount(DeviceRule):
    """The GPUs are counted in a way that raises where there are none.

    NVML, the driver's library and `torch._C._cuda_getDeviceCount` are missing on such a machine,
    and `CUDA_VISIBLE_DEVICES` is not set. `torch.cuda.device_count()` gives 0.
    """

    code = "DP304"
    name = "home-made-device-count"
    cure = "Use `torch.cuda.device_count()`."
    fix = "none"
    names = last_words(COUNTERS) | words("libcuda CUDA_VISIBLE_DEVICES")
    role = Role.ANY

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        is_counter = qualified(node.func).endswith(COUNTERS)
        loads = called_word(node) in ("CDLL", "LoadLibrary")
        is_driver = loads and "libcuda" in text_of(argument(node, None, 0))
        if (is_counter or is_driver or self._splits_variable(node)) and self.runs(
            node, COUNT_ERRORS
        ):
            yield Hazard(node, "This count raises without a GPU; use `torch.cuda.device_count()`")

    def _splits_variable(self, call: ast.Call) -> bool:
        """Any other mention in the file may set the variable, or test for it."""
        is_split = called_word(call) == "split" and SPLITS_VARIABLE.fullmatch(
            ast.unparse(call.func)
        )
        mentions = self.context.module.containing("CUDA_VISIBLE_DEVICES")
        is_keyword = any(isinstance(node, ast.keyword) for node in mentions)
        return bool(is_split) and not is_keyword and len(list(filter(text_of, mentions))) == 1
