import ast
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, quote
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, has_unpacking, is_constant
from devport_codemods.analysis.devices.fresh_files import was_just_saved
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import called, last_words
from devport_codemods.fixes.device_builder import TOO_EARLY, DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import device_helpers
from devport_codemods.templates.accelerator_helpers import WHERE_GPU_WAS

MODEL_ZOO = "https://download.pytorch.org/"
# The position of `map_location`.
LOADERS = {
    "torch.load": 1,
    "torch.serialization.load": 1,
    "torch.jit.load": 1,
    "torch.hub.load_state_dict_from_url": 2,
    "torch.utils.model_zoo.load_url": 2,
    "torchvision.models.utils.load_state_dict_from_url": 2,
}


class GpuCheckpoint(DeviceRule):
    """Weights are loaded onto the device on which they were saved, which is usually a GPU.

    On a GPU the tensors land where they did.

    ```diff
    -state = torch.load(path)
    +state = torch.load(path, map_location=None if torch.cuda.is_available() else "cpu")
    ```

    It covers `torch.jit.load`, `load_state_dict_from_url` and `model_zoo.load_url` too. devport
    cannot see into the file, so this also fires where only tensors from the CPU are ever loaded.
    It leaves a file that the same function has just saved.
    """

    code = "DP501"
    name = "gpu-checkpoint"
    suggestion = 'Pass `map_location="cpu"` when there is no GPU.'
    precondition = (
        "The loader is torch's, as the imports show, and is given no place for tensors from a GPU. "
        "On a GPU it gets the `map_location` that it had."
    )
    names = last_words(LOADERS)
    only_with = ("torch", "torchvision")

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        position = LOADERS.get(called(node))
        if position is None:
            return
        location = argument(node, "map_location", position)
        if location is None:
            is_hazard = not has_unpacking(node) and not self._is_known_to_be_on_cpu(node)
            is_hazard = is_hazard and bool(self.failures or not was_just_saved(node))
        else:
            is_mapped = isinstance(location, ast.Dict) and any(map(written_down, location.values))
            origins = [] if is_mapped else self.model.origins(location, Target.BEFORE_FIXES)
            is_hazard = is_mapped or all(is_constant(origin, None) for origin in origins)
        if is_hazard and self.runs(node, ({"RuntimeError"},)):
            message = f"`{called_word(node)}` raises on weights saved on a GPU; pass `map_location`"
            yield self.hazard(node, message, lambda builder: self._map(builder, node, location))

    def _is_known_to_be_on_cpu(self, call: ast.Call) -> bool:
        """PyTorch's own model zoo holds no GPU tensors."""
        if not call.args or "url" not in called_word(call):
            return False
        urls = self.model.value_of(call.args[0], Target.BEFORE_FIXES).options
        return bool(urls) and all(str(url).startswith(MODEL_ZOO) for url in urls)

    def _map(self, builder: DeviceFixBuilder, call: ast.Call, location: ast.expr | None) -> Edit:
        is_variable = location is not None and not isinstance(location, ast.Constant | ast.Dict)
        given = quote(location) if location else "None"
        first = f"{given} or " if is_variable else ""
        is_mappable = not isinstance(location, ast.Dict) and called(call) != "torch.jit.load"
        if builder.target == "auto" and is_mappable:
            code = f"{first}{builder.helper(WHERE_GPU_WAS)}()"
        elif self.model.is_early(call) and not isinstance(location, ast.Dict):
            if called(call) == "torch.jit.load":
                raise CannotFix(TOO_EARLY)
            code = f"{first}{builder.helper(device_helpers.CPU_IF_NO_GPU)}()"
        else:
            code = f'{given} if {builder.has_gpu()} else {first}"cpu"'
        if location:
            return EditCall(call, values={location: code})
        return EditCall(call, append=(("map_location", code),))
