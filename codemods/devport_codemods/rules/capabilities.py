import ast
import re
from collections.abc import Iterator

from devport.analysis.bindings import assigned_targets
from devport.analysis.names import called_word, qualified, text_of
from devport.analysis.tree import function_of, lineage, parent, walk, word_of
from devport.rule import Hazard, Trigger
from devport_codemods.analysis.literals import written_down
from devport_codemods.analysis.machine import BY_BUILD
from devport_codemods.analysis.values import is_gpu_device
from devport_codemods.codemod import Codemod
from devport_codemods.torch_api import called, called_in_cuda, full_name

MEANS_A_GPU = re.compile(
    r"(?i)(?!.*(built|build|compiled|version|support))(.*gpu.*|\w*use_cuda|\w*cuda_(is_)?avail\w*|_*(has|have)_cuda)"
)
FLAGS = {
    "lapack": "torch._C.has_lapack",
    "magma": "torch.cuda.has_magma",
    r"not compiled with cuda|no nvidia driver|no cuda|cuda driver|cuda.* not (available|enabled)": (
        "torch.cuda.is_available()"
    ),
}


class BuiltIsNotAvailable(Codemod):
    """Being built with CUDA is taken for having a GPU.

    The usual build of torch for Linux has CUDA whether or not the machine has a GPU. There,
    `torch.version.cuda`, `torch.backends.cuda.is_built()` and `dist.is_nccl_available()` are all
    true. What such a test was meant to guard is ported by the other rules.
    """

    code = "DP302"
    name = "built-is-not-available"
    cure = "Test `torch.cuda.is_available()`."
    fix = "none"
    triggers = tuple(
        Trigger(".".join(query.rstrip("()").split(".")[-2:]).removeprefix("distributed."))
        for query in BY_BUILD
        if not query.endswith(("hip", "magma"))
    )
    node_types = (ast.Attribute, ast.Call)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        query = f"{called(node)}()" if isinstance(node, ast.Call) else full_name(node)
        if query not in BY_BUILD or query.endswith(("hip", "magma")):
            return
        test = node
        while (
            isinstance(parent(test), ast.Compare | ast.BoolOp | ast.UnaryOp)
            or called(parent(test)) == "bool"
        ):
            test = parent(test)
        built = self.analysis.cpu_build.reach.verdict(test)
        if (
            built is None
            or self.analysis.ported.reach.verdict(test) is not None
            or not self.runs(node)
        ):
            return
        tests = [each for each in self.holders(test) if getattr(parent(each), "test", None) is each]
        if any(self._guards_gpu_work(parent(each), not built) for each in tests) or (
            not tests and _is_named_for_gpu(test)
        ):
            yield Hazard(
                node, f"`{query}` tells of the build, not of a GPU; use `torch.cuda.is_available()`"
            )

    def _guards_gpu_work(self, choice: ast.AST, when_built: bool) -> bool:
        if not isinstance(choice, ast.If | ast.IfExp):
            return False
        branch = choice.body if when_built else choice.orelse
        for node in walk(*branch) if isinstance(branch, list) else walk(branch):
            is_device = is_gpu_device(written_down(node)) and not isinstance(
                parent(node), ast.Compare
            )
            is_work = called_word(node) == "cuda" or called_in_cuda(node) in (
                "set_device",
                "synchronize",
                "current_device",
            )
            if (is_device or is_work) and self.runs(node):
                return True
        return False


def _is_named_for_gpu(test: ast.expr) -> bool:
    is_returned = isinstance(parent(test), ast.Return)
    places = [function_of(test)] if is_returned else assigned_targets(test)
    return any(MEANS_A_GPU.fullmatch(word_of(each)) for each in places)


class ErrorTextAsCapability(Codemod):
    """What torch can do is found by catching an exception and matching its text.

    The text differs between builds and versions: without a GPU, one says "Torch not compiled with
    CUDA enabled" and another "Found no NVIDIA driver". Ask `torch.cuda.is_available()`,
    `torch._C.has_lapack` or `torch.cuda.has_magma`.
    """

    code = "DP303"
    name = "error-text-as-capability"
    cure = "Ask torch's own flag."
    fix = "none"
    triggers = tuple(
        Trigger(word, "", ("except",))
        for word in (
            "apack",
            "LAPACK",
            "MAGMA",
            "magma",
            "ompiled with CUDA",
            "NVIDIA driver",
            "CUDA driver",
            "o CUDA",
            "is not enabled",
            "ompiled with cuda",
            "nvidia driver",
        )
    )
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


class HomeMadeDeviceCount(Codemod):
    """The GPUs are counted in a way that raises where there are none.

    NVML, the driver's library and `torch._C._cuda_getDeviceCount` are missing on such a machine,
    and `CUDA_VISIBLE_DEVICES` is not set. `torch.cuda.device_count()` gives 0.
    """

    code = "DP304"
    name = "home-made-device-count"
    cure = "Use `torch.cuda.device_count()`."
    fix = "none"
    triggers = (
        *map(
            Trigger,
            (
                "_cuda_getDeviceCount",
                "nvmlDeviceGetCount",
                "libcuda",
                "Device.count",
                "runtime.getDeviceCount",
            ),
        ),
        Trigger("CUDA_VISIBLE_DEVICES", r"""["'][\])]\.split"""),
    )

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        word = called_word(node)
        is_driver = (
            word in ("CDLL", "LoadLibrary")
            and bool(node.args)
            and "libcuda" in text_of(node.args[0])
        )
        is_count = word.endswith(("etDeviceCount", "nvmlDeviceGetCount")) or qualified(
            node.func
        ).endswith("Device.count")
        errors = ({"AttributeError", "OSError", "KeyError", "NVMLError", "RuntimeError"},)
        if (is_driver or is_count or self._splits_variable(node)) and self.runs(node, errors):
            yield Hazard(node, "This count raises without a GPU; use `torch.cuda.device_count()`")

    def _splits_variable(self, call: ast.Call) -> bool:
        is_split = re.fullmatch(
            r"os\.(environ\[|environ\.get\(|getenv\()'CUDA_VISIBLE_DEVICES'[\])]\.split",
            ast.unparse(call.func),
        )
        return (
            bool(is_split) and self.context.module.source.text.count(b"CUDA_VISIBLE_DEVICES") == 1
        )
