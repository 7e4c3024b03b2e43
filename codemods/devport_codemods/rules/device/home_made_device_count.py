import ast
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.names import argument, called_word, calls_to, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import dotted
from devport_codemods.analysis.syntax import of_type
from devport_codemods.data.torch_api import last_words, words
from devport_codemods.rules.base.device import DeviceRule

COUNTERS = ("_cuda_getDeviceCount", "nvmlDeviceGetCount", "Device.count", "runtime.getDeviceCount")
COUNT_ERRORS = ({"AttributeError", "OSError", "KeyError", "NVMLError", "RuntimeError"},)
NVML_ERRORS = ({"NVMLError"},)

ENVIRONMENT, VISIBLE = ("os.environ", "os.environ.get", "os.getenv"), "CUDA_VISIBLE_DEVICES"


class HomeMadeDeviceCount(DeviceRule):
    """The GPUs are counted in a way that raises where there are none.

    NVML, the driver's library and `torch._C._cuda_getDeviceCount` are missing on such a machine,
    and `CUDA_VISIBLE_DEVICES` is not set. `torch.cuda.device_count()` gives 0.
    """

    code = "DP304"
    name = "home-made-device-count"
    suggestion = "Use `torch.cuda.device_count()`."
    fix = "none"
    names = last_words(COUNTERS) | words("libcuda CUDA_VISIBLE_DEVICES")
    role = Role.ANY

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        is_counter = qualified(node.func).endswith(COUNTERS)
        if called_word(node) == "nvmlDeviceGetCount" and self._copes_without_nvml():
            return
        loads = called_word(node) in ("CDLL", "LoadLibrary")
        is_driver = loads and "libcuda" in text_of(argument(node, None, 0))
        is_count = is_counter or is_driver or self._splits_variable(node)
        if is_count and self.runs(node, COUNT_ERRORS):
            yield Hazard(node, "This count raises without a GPU; use `torch.cuda.device_count()`")

    def _copes_without_nvml(self) -> bool:
        """The error comes from `nvmlInit`, unless a port has given that a fallback."""
        module = self.context.module
        is_caught = any(not self.runs(call, NVML_ERRORS) for call in calls_to(module, "nvmlInit"))
        return is_caught or module.has("IdleNvml")

    def _splits_variable(self, call: ast.Call) -> bool:
        """Any other mention in the file may set the variable, or test for it."""
        match call.func:
            case ast.Attribute(ast.Subscript(source, key) | ast.Call(source, [key], []), "split"):
                if dotted(source) in ENVIRONMENT and text_of(key) == VISIBLE:
                    mentions = self.context.module.containing(VISIBLE)
                    is_keyword = any(of_type(ast.keyword, mentions))
                    return not is_keyword and len(list(filter(text_of, mentions))) == 1
        return False
