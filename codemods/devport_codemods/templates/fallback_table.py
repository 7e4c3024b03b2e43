"""What takes the place of each name of flash-attn, xformers and apex, and for which uses."""

import ast
import re
from functools import cache
from typing import NamedTuple

from devport_codemods.templates import device_helpers
from devport_codemods.templates.fallbacks import apex, flash_attn, xformers
from devport_codemods.templates.helper import FIELD, Helper


class Fallback(NamedTuple):
    pattern: str  # of the full name
    plain: Helper | str  # or a name of torch or of Python
    takes: str = ""  # its parameters, where its code does not show them
    is_kernel: bool = False  # the original fails on the CPU, even if it is installed
    results: int = 0  # how many it returns, where that depends on the version

    def signature(self, member: str = "") -> ast.arguments | None:
        """Of its call or of a method's. None if it has no such member."""
        if isinstance(self.plain, Helper) and (member or not self.takes):
            return _signatures(self.plain).get(member)
        return None if member else _parameters(self.takes or ANYTHING)

    @property
    def is_a_type(self) -> bool:
        """Whether `isinstance` can tell by it what it could by the original."""
        return isinstance(self.plain, str) or "@staticmethod" not in self.plain.code


ANYTHING = "*args, **kwargs"
# A fallback accepts these, but only switched off.
NOT_HONOURED = ("return_attn_probs", "block_table")

FLASH = r"flash_attn\.(flash_attn_interface\.)?flash_attn_"
PADDING, ROTARY = r"flash_attn\.bert_padding\.", r"flash_attn\.layers\.rotary\.apply_rotary_emb"
XFORMERS = r"xformers\.ops\.(\w+\.)*"
NORMS = r"apex\.normalization\.(\w+\.)?(Mixed)?Fused"
OPTIMIZERS, PARALLEL = r"apex\.optimizers\.(\w+\.)?Fused", r"apex\.parallel\.(\w+\.)?"

OLD = "dropout_p, softmax_scale, causal"
OPTIONS = f"{OLD}, window_size, *, softcap, alibi_slopes, deterministic, return_attn_probs"
LENGTHS = "cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k"
PACKED = "qkv, cu_seqlens, max_seqlen"

KERNELS = [
    Fallback(f"{FLASH}func", flash_attn.ATTENTION),
    Fallback(f"{FLASH}qkvpacked_func", flash_attn.QKV_PACKED, f"qkv, {OPTIONS}"),
    Fallback(f"{FLASH}kvpacked_func", flash_attn.KV_PACKED, f"q, kv, {OPTIONS}"),
    Fallback(
        f"{FLASH}varlen_func", flash_attn.VARLEN, f"q, k, v, {LENGTHS}, {OPTIONS}, block_table"
    ),
    Fallback(f"{FLASH}varlen_qkvpacked_func", flash_attn.VARLEN_QKV_PACKED, f"{PACKED}, {OPTIONS}"),
    Fallback(
        f"{FLASH}varlen_kvpacked_func", flash_attn.VARLEN_KV_PACKED, f"q, kv, {LENGTHS}, {OPTIONS}"
    ),
    Fallback(f"{FLASH}unpadded_func", flash_attn.UNPADDED),
    Fallback(
        f"{FLASH}unpadded_qkvpacked_func",
        flash_attn.VARLEN_QKV_PACKED,
        f"{PACKED}, {OLD}, *, deterministic, return_attn_probs",
    ),
    Fallback(
        f"{FLASH}unpadded_kvpacked_func", flash_attn.UNPADDED_KV_PACKED, f"q, kv, {LENGTHS}, {OLD}"
    ),
    Fallback(f"{ROTARY}(_func)?", flash_attn.ROTARY),
    Fallback(f"{ROTARY}_qkv_", flash_attn.ROTARY_QKV),
    Fallback(
        r"flash_attn\.ops\.(rms_norm|triton\.layer_?norm)\.RMSNorm", apex.RMS_NORM, "size, eps"
    ),
    Fallback(
        r"flash_attn\.losses\.cross_entropy\.CrossEntropyLoss",
        "torch.nn.CrossEntropyLoss",
        "*, ignore_index, reduction, label_smoothing",
    ),
    Fallback(r"flash_attn\.ops\.rms_norm\.DropoutAddRMSNorm", flash_attn.ADD_RMS_NORM),
    Fallback(r"flash_attn\.(modules\.mlp|ops\.fused_dense)\.FusedMLP", flash_attn.MLP),
    Fallback(
        r"flash_attn\.ops\.fused_dense\.FusedDense",
        "torch.nn.Linear",
        "in_features, out_features, bias, *, device, dtype",
    ),
    Fallback(f"{XFORMERS}memory_efficient_attention", xformers.ATTENTION),
    Fallback(f"{XFORMERS}index_select_cat", xformers.INDEX_SELECT_CAT),
    Fallback(f"{XFORMERS}scaled_index_add", xformers.SCALED_INDEX_ADD),
]
# Of two for one name, the first that suits the uses is taken.
FALLBACKS = [
    *(each._replace(is_kernel=True) for each in KERNELS),
    Fallback(f"{PADDING}unpad_input", flash_attn.UNPAD, results=4),
    Fallback(f"{PADDING}unpad_input", flash_attn.UNPAD_WITH_LENGTHS, results=5),
    Fallback(f"{PADDING}pad_input", flash_attn.PAD),
    Fallback(f"{PADDING}index_first_axis", flash_attn.INDEX_FIRST_AXIS),
    Fallback(f"{PADDING}index_put_first_axis", flash_attn.INDEX_PUT_FIRST_AXIS),
    Fallback(f"{ROTARY}_torch", flash_attn.ROTARY),
    Fallback(f"{XFORMERS}AttentionBias", xformers.ANY_BIAS, ANYTHING),
    Fallback(f"{XFORMERS}LowerTriangularMask(WithTensorBias)?", xformers.LOWER_TRIANGULAR),
    Fallback(
        f"{XFORMERS}(LowerTriangular|LocalAttention)FromBottomRightMask", xformers.FROM_BOTTOM_RIGHT
    ),
    Fallback(f"{XFORMERS}BlockDiagonalMask", xformers.BLOCK_DIAGONAL, "*, _"),
    Fallback(f"{XFORMERS}BlockDiagonalCausalMask", xformers.BLOCK_CAUSAL),
    Fallback(f"{XFORMERS}BlockDiagonalCausalWithOffsetPaddedKeysMask", xformers.PADDED_KEYS),
    Fallback(f"{XFORMERS}SwiGLU", xformers.SWIGLU),
    Fallback(f"{XFORMERS}unbind", "torch.unbind", "x, dim"),
    Fallback(rf"{XFORMERS}(\w*Attention\w*Op(Base)?|[FB]wOp)", "None"),
    Fallback(
        f"{NORMS}LayerNorm", "torch.nn.LayerNorm", "normalized_shape, eps, elementwise_affine"
    ),
    Fallback(f"{NORMS}LayerNorm", apex.LAYER_NORM),
    Fallback(
        r"apex\.contrib\.layer_norm\.(\w+\.)?FastLayerNorm", "torch.nn.LayerNorm", "size, eps"
    ),
    Fallback(f"{NORMS}RMSNorm", apex.RMS_NORM),
    Fallback(f"{OPTIMIZERS}Adam", apex.ADAM),
    Fallback(f"{OPTIMIZERS}LAMB", apex.LAMB),
    Fallback(
        f"{OPTIMIZERS}SGD",
        "torch.optim.SGD",
        "params, lr, momentum, dampening, weight_decay, nesterov",
    ),
    Fallback(f"{OPTIMIZERS}Adagrad", "torch.optim.Adagrad", "params, lr, *, eps, weight_decay"),
    Fallback(r"apex\.amp", apex.AMP),
    Fallback(f"{PARALLEL}DistributedDataParallel", apex.DISTRIBUTED),
    Fallback(
        f"{PARALLEL}SyncBatchNorm",
        device_helpers.CPU_BATCH_NORM,
        "num_features, eps, momentum, affine, track_running_stats, process_group",
    ),
    Fallback(f"{PARALLEL}convert_syncbn_model", apex.UNSYNCED),
    Fallback(r"apex\.fp16_utils\.(\w+\.)?to_python_float", "float"),
]


def fallbacks_for(name: str) -> list[Fallback]:
    return [each for each in FALLBACKS if re.fullmatch(each.pattern, name)]


@cache
def _parameters(text: str) -> ast.arguments:
    function = ast.parse(f"def _({text}): ...").body[0]
    assert isinstance(function, ast.FunctionDef)
    return function.args


@cache
def _signatures(helper: Helper) -> dict[str, ast.arguments]:
    """By the name of a method, and under no name that of the function or the constructor."""
    definition = ast.parse(FIELD.sub(r"\1", helper.code)).body[-1]
    if isinstance(definition, ast.FunctionDef):
        return {"": definition.args}
    found: dict[str, ast.arguments] = {}
    for member in getattr(definition, "body", []):
        if isinstance(member, ast.FunctionDef):
            member.args.args = [e for e in member.args.args if e.arg not in ("self", "cls")]
            found["" if member.name == "__init__" else member.name] = member.args
        for target in getattr(member, "targets", []):
            found[target.id] = _parameters(ANYTHING)
    return found
