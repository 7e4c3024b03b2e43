import ast
import re
from collections.abc import Iterator

from devport.fixing.edits import EditCall, quote
from devport.rule import Hazard, Trigger
from devport.semantic.names import argument, text_of
from devport_codemods.facts.torch_api import called
from devport_codemods.gpu.provider import Provider
from devport_codemods.gpu.rule import DeviceRule
from devport_codemods.gpu.values import UNKNOWN

LIGHTNING = re.compile(r"(pytorch_lightning|lightning|lightning_fabric)\.(\w+\.)*(Trainer|Fabric)")
HUGGING_FACE = ("transformers.", "diffusers.", "sentence_transformers.", "peft.")


class LibraryDevice(DeviceRule):
    """Lightning, transformers, diffusers or sentence-transformers is told to use a GPU.

    ```diff
    -trainer = Trainer(accelerator="gpu")
    +trainer = Trainer(accelerator="gpu" if torch.cuda.is_available() else "cpu")
    ```

    It covers Lightning's `gpus=`, `accelerator=` and a list of `devices=`, and an integer in
    `device=` or `device_map=`. A `"cuda"` string that is passed to any library is DP102's.
    """

    code = "DP109"
    name = "library-device"
    cure = "Ask the library for the CPU when there is no GPU."
    triggers = (
        *(Trigger(word, r"\(", ("lightning",)) for word in ("Trainer", "Fabric")),
        Trigger("device", r"(?:_map)?\s*=\s*[\d{]", ("transformers", "diffusers", "peft")),
    )

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        name = called(node)
        is_lightning = bool(LIGHTNING.fullmatch(name))
        if is_lightning:
            stand_ins = dict(self._for_lightning(node))
        else:
            stand_ins = dict(_for_hugging_face(node)) if name.startswith(HUGGING_FACE) else {}
        if not stand_ins or not self.runs(node):
            return

        def fix(provider: Provider) -> EditCall:
            check = provider.has_gpu(starts_cuda=not is_lightning)
            fallback = '"auto"' if is_lightning and provider.target != "cpu" else None
            codes = {
                value: f"{quote(value)} if {check} else {code or fallback or provider.fallback()}"
                for value, code in stand_ins.items()
            }
            return EditCall(node, values=codes)

        yield self.hazard(
            node, f"`{name.partition('.')[0]}` is asked for a GPU; fall back on the CPU", fix
        )

    def _for_lightning(self, call: ast.Call) -> Iterator[tuple[ast.expr, str | None]]:
        value = self.analysis.ported.value
        gpus, accelerator, devices = (argument(call, w) for w in ("gpus", "accelerator", "devices"))
        if gpus and (getattr(gpus, "elts", None) or value(gpus).may_be(_is_some)):
            yield gpus, "None"
        wants_gpu = accelerator and value(accelerator).may_be(lambda name: name in ("gpu", "cuda"))
        if accelerator and wants_gpu:
            yield accelerator, None
        # On the CPU, `devices` can only be a positive number of processes.
        if devices and (wants_gpu or not accelerator or text_of(accelerator) == "auto"):
            options = value(devices).options - (
                {"auto", None} if wants_gpu else {"auto", None, UNKNOWN}
            )
            if not all(type(each) is int and each > 0 for each in options):
                yield devices, "1"


def _is_some(gpus: object) -> bool:
    return bool(gpus) and gpus != "0"


def _for_hugging_face(call: ast.Call) -> Iterator[tuple[ast.expr, str | None]]:
    device, mapping = argument(call, "device"), argument(call, "device_map")
    values = mapping.values if isinstance(mapping, ast.Dict) else [mapping]
    if device and _is_index(device):
        yield device, None
    if (
        mapping
        and any(_is_index(each) for each in values)
        and not any(text_of(v).startswith("cuda") for v in values)
    ):
        yield mapping, None


def _is_index(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int
