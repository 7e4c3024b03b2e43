"""The helpers that a port may write into a file. Each is known again by its docstring."""

import ast
import re

from devport.syntax.tree import inner_scope, scope_of
from devport_codemods.writer import Helper

GET_DEVICE = Helper(
    ("get_device", "pick_device"),
    '''\
def {name}(gpu=None):
    """The given GPU, or else the current one; the CPU if there is none."""
    if not {torch}.cuda.is_available():
        return {torch}.device("cpu")
    return {torch}.device("cuda" if gpu is None else gpu)''',
)

GET_ACCELERATOR = Helper(
    ("get_device", "pick_device"),
    '''\
def {name}(gpu=None):
    """The given GPU, or else the current one; without CUDA, MPS, XPU or the CPU."""
    if {torch}.cuda.is_available():
        return {torch}.device("cuda" if gpu is None else gpu)
    if hasattr({torch}.backends, "mps") and {torch}.backends.mps.is_available():
        return {torch}.device("mps")
    if hasattr({torch}, "xpu") and {torch}.xpu.is_available():
        return {torch}.device("xpu")
    return {torch}.device("cpu")''',
)

USABLE_DEVICE = Helper(
    ("usable_device", "device_at_hand"),
    '''\
def {name}(device):
    """The given device, unless it is a GPU and this machine has none."""
    is_gpu = isinstance(device, int) or str(device).startswith("cuda")
    if not is_gpu or {torch}.cuda.is_available():
        return device
    return {torch}.device({fallback}) if isinstance(device, {torch}.device) else {fallback}''',
)

TO_GPU = Helper(
    ("to_gpu", "cuda_if_available"),
    '''\
def {name}(value, *args, **kwargs):
    """Call `value.cuda()`, unless that is PyTorch's own method and there is no GPU."""
    method = getattr(type(value), "cuda", None)
    is_torch = method in ({torch}.Tensor.cuda, {torch}.nn.Module.cuda)
    if is_torch and not {torch}.cuda.is_available():
        return value
    return value.cuda(*args, **kwargs)''',
)

PINNED = Helper(
    ("pinned", "pin_if_available"),
    '''\
def {name}(tensor):
    """The tensor in pinned memory, if there is a GPU to copy it to."""
    return tensor.pin_memory() if {torch}.cuda.is_available() else tensor''',
)

# TorchScript cannot compile `torch.cuda.is_available()`, but it takes a default as it is.
HAS_GPU = Helper(
    ("has_gpu", "gpu_is_available"),
    '''\
def {name}(answer: bool = {torch}.cuda.is_available()) -> bool:
    """Whether there is a GPU, in a form that TorchScript can compile."""
    return answer''',
)

HAS_GPU_LAZILY = Helper(
    ("has_gpu", "gpu_is_available"),
    '''\
def {name}() -> bool:
    """Whether there is a GPU. TorchScript cannot ask, and assumes one."""
    if {torch}.jit.is_scripting():
        return True
    else:
        return {torch}.cuda.is_available()''',
)

CPU_EVENT = Helper(
    ("CpuEvent", "ClockEvent"),
    '''\
class {name}:
    """Stands in for `torch.cuda.Event` where there is no GPU."""

    def record(self, stream=None):
        self.seconds = {time}.perf_counter()

    def elapsed_time(self, end):
        return (end.seconds - self.seconds) * 1000

    def query(self):
        return True

    def synchronize(self):
        pass

    def wait(self, stream=None):
        pass''',
    imports=("time",),
)

CPU_BATCH_NORM = Helper(
    ("CpuBatchNorm", "LocalBatchNorm"),
    '''\
class {name}({torch}.nn.modules.batchnorm._BatchNorm):
    """Stands in for `SyncBatchNorm`, which DistributedDataParallel refuses on the CPU."""

    def __init__(self, *args, process_group=None, **kwargs):
        super().__init__(*args[:5], **kwargs)

    def _check_input_dim(self, input):
        pass''',
)

NVTX_RANGE = Helper(
    ("nvtx_range", "profiled_range"),
    '''\
@{contextlib}.contextmanager
def {name}(*args, **kwargs):
    """An NVTX range, if there is a GPU to profile."""
    with {contextlib}.ExitStack() as stack:
        if {torch}.cuda.is_available():
            stack.enter_context({torch}.cuda.nvtx.range(*args, **kwargs))
        yield''',
    imports=("contextlib",),
)

_BY_DOCSTRING = {each.docstring: each for each in list(globals().values()) if type(each) is Helper}
_NAMES = re.compile("|".join(name for each in _BY_DOCSTRING.values() for name in each.names))


def recognise(node: ast.AST) -> Helper | None:
    if not isinstance(node, ast.FunctionDef | ast.ClassDef) or not _NAMES.search(node.name):
        return None
    inner_scope(node)
    return _BY_DOCSTRING.get(ast.get_docstring(node) or "")


def called_by(node: ast.AST) -> Helper | None:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        return None
    return next(map(recognise, scope_of(node).lookup(node.func.id)), None)
