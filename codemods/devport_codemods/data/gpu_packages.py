"""The packages that cannot be used without CUDA."""

import re

_ATTENTION = "`torch.nn.functional.scaled_dot_product_attention`"
PORTABLE = {
    "apex": "`torch.amp`, `torch.optim` and `torch.nn.LayerNorm`",
    "amp_C": "`torch.optim`",
    "cupy": "`numpy`",
    "cupyx": "`scipy`",
    "cudf": "`pandas`",
    "cuml": "`scikit-learn`",
    "flash_attn": _ATTENTION,
    "flash_attn_interface": _ATTENTION,
    "xformers": _ATTENTION,
    "triton": "plain torch operations",
    "pycuda": "plain torch operations",
    "pynvrtc": "plain torch operations",
    "tinycudann": "`torch.nn`",
    "transformer_engine": "`torch.nn`",
    "tensorrt": "ONNX Runtime",
    "torch_tensorrt": "the model as it is",
    "nvidia.dali": "`torch.utils.data.DataLoader`",
    "nvdiffrast": "PyTorch3D's rasteriser",
    "causal_conv1d": "`torch.nn.functional.conv1d`",
    "mamba_ssm": None,
    "diff_gaussian_rasterization": None,
}
# These are often installed where there is no GPU, so that their import proves nothing.
FOR_ATTENTION = ("flash_attn", "flash_attn_interface", "xformers")
WITH_FALLBACKS = (*FOR_ATTENTION, "apex")
_PACKAGE = re.compile(rf"({'|'.join(map(re.escape, PORTABLE))})(\.|$)")


def gpu_package(name: str) -> str:
    """The one that a full name is in, if any."""
    return found[1] if (found := _PACKAGE.match(name)) else ""


def way_out(package: str) -> str:
    return f"use {PORTABLE[package]}" if PORTABLE[package] else "import it only if there is one"
