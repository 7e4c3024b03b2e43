"""The packages that cannot be used without CUDA."""

import re

from devport_codemods.data.extensions import EXTENSION_MODULES

_ATTENTION = "`torch.nn.functional.scaled_dot_product_attention`"
PORTABLE: dict[str, str | None] = {
    **dict.fromkeys(sorted(EXTENSION_MODULES)),
    "apex": "`torch.amp`, `torch.optim` and `torch.nn.LayerNorm`",
    "amp_C": "`torch.optim`",
    "cupy": "`numpy`",
    "cupyx": "`scipy`",
    "cudf": "`pandas`",
    "cuml": "`scikit-learn`",
    "flash_attn": _ATTENTION,
    "flash_attn_3": _ATTENTION,
    "flash_attn_interface": _ATTENTION,
    "xformers": _ATTENTION,
    "triton": "plain torch operations",
    "pycuda": "plain torch operations",
    "pynvrtc": "plain torch operations",
    "transformer_engine": "`torch.nn`",
    "tensorrt": "ONNX Runtime",
    "torch_tensorrt": "the model as it is",
    "nvidia.dali": "`torch.utils.data.DataLoader`",
    "nvdiffrast": "PyTorch3D's rasteriser",
}
# These are often installed where there is no GPU, so that their import proves nothing.
FOR_ATTENTION = ("flash_attn", "flash_attn_3", "flash_attn_interface", "xformers")
WITH_FALLBACKS = (*FOR_ATTENTION, "apex", "amp_C")
# These can be imported anywhere. Only the names that have a fallback need a GPU.
MONITORS = ("pynvml", "nvidia_smi", "GPUtil")
IMPORTABLE = (*MONITORS, "deepspeed", "torch.distributed.fsdp")

PACKAGE_WORD = "|".join([*(name.partition(".")[0] for name in PORTABLE), r"\w+_cuda"])
_PACKAGE = re.compile(rf"({'|'.join(map(re.escape, PORTABLE))}|\w+_cuda)(\.|$)")


def gpu_package(name: str) -> str:
    """The one that a full name is in, if any."""
    return found[1] if (found := _PACKAGE.match(name)) else ""


def importable_package(name: str) -> str:
    return next((package for package in IMPORTABLE if f"{name}.".startswith(f"{package}.")), "")


def is_extension(package: str) -> bool:
    """Whether it is a set of compiled operators. So is any that the tables do not know."""
    return package not in IMPORTABLE and not PORTABLE.get(package)


def way_out(package: str) -> str:
    portable = PORTABLE.get(package)
    return f"use {portable}" if portable else "import it only if there is one"
