import ast
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.names import called_word
from devport_codemods.data.torch_api import UNPORTABLE, called, in_cuda, words
from devport_codemods.rules.base.device import DeviceRule

GPU_ONLY_PARALLEL = words("replicate scatter gather parallel_apply")


class CudaOnlyApi(DeviceRule):
    """A part of torch is used that has no counterpart on the CPU, such as CUDA graphs.

    The others are allocators, `cudart`, `torch.cuda.comm`, and the primitives of `nn.parallel`.
    """

    code = "DP704"
    name = "cuda-only-api"
    suggestion = "Guard it, and give the CPU a path of its own."
    fix = "none"
    names = words("cuda") | GPU_ONLY_PARALLEL
    node_types = (ast.Call, ast.Subscript)

    def check(self, node: ast.Call | ast.Subscript) -> Iterator[Hazard]:
        name = in_cuda(node.func if isinstance(node, ast.Call) else node.value)
        is_harmless = name in ("nccl.version", "nccl.is_available")
        way_out = None if is_harmless else UNPORTABLE.get(name.partition(".")[0])
        word, is_parallel = called_word(node), called(node).startswith("torch.nn.parallel.")
        if way_out and self.runs(node):
            yield Hazard(node, f"`torch.cuda.{name}` has no counterpart on the CPU; {way_out}")
        elif word in GPU_ONLY_PARALLEL and is_parallel and self.runs(node):
            yield Hazard(node, f"`{word}` needs GPUs; call the module itself without them")
