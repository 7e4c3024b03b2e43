from devport_codemods.templates.fallbacks import fallback
from devport_codemods.templates.fallbacks.attention import SCALED

ATTENTION = fallback(
    "plain_flash_attn_func",
    '''\
def {name}(
    q,
    k,
    v,
    dropout_p=0.0,
    softmax_scale=None,
    causal=False,
    window_size=(-1, -1),
    *,
    softcap=0.0,
    alibi_slopes=None,
    deterministic=False,
    return_attn_probs=False,
):
    """`flash_attn_func` in plain torch, on tensors of (batch, length, heads, size)."""
    if return_attn_probs:
        raise NotImplementedError("return_attn_probs needs flash-attn and a GPU")
    attend = {scaled_attention}
    scale = q.shape[-1] ** -0.5 if softmax_scale is None else softmax_scale
    k, v = (each.repeat_interleave(q.shape[2] // k.shape[2], 2) for each in (k, v))
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    queries, keys = q.shape[2], k.shape[2]
    has_bias = softcap or alibi_slopes is not None or max(window_size) >= 0
    if not has_bias and (queries == keys or not causal):
        out = attend(q, k, v, None, dropout_p, bool(causal), scale=scale)
        return out.transpose(1, 2).contiguous()

    # flash-attn aligns the last query with the last key, and torch the first ones.
    places = {torch}.arange(keys - queries, keys, device=q.device)
    ahead = {torch}.arange(keys, device=q.device) - places[:, None]
    left, right = window_size[0], 0 if causal else window_size[1]
    is_hidden = (ahead < -left) & (left >= 0) | (ahead > right) & (right >= 0)
    sees_nothing = is_hidden.all(-1, keepdim=True)
    bias = {torch}.where(is_hidden & ~sees_nothing, float("-inf"), 0.0).float()
    if alibi_slopes is not None:
        bias = bias - alibi_slopes.view(-1, q.shape[1], 1, 1).float() * ahead.abs()
    if softcap:
        scores = q.float() @ k.float().transpose(2, 3) * scale
        bias = bias + (softcap * (scores / softcap).tanh() - scores)
    out = attend(q.float(), k.float(), v.float(), bias, dropout_p, scale=scale)
    return out.masked_fill(sees_nothing, 0).to(q.dtype).transpose(1, 2).contiguous()''',
    SCALED,
)

QKV_PACKED = fallback(
    "plain_flash_attn_qkvpacked_func",
    '''\
def {name}(qkv, *args, **kwargs):
    """`flash_attn_qkvpacked_func`, on (batch, length, 3, heads, size)."""
    return {plain_flash_attn_func}(*qkv.unbind(2), *args, **kwargs)''',
    ATTENTION,
)

KV_PACKED = fallback(
    "plain_flash_attn_kvpacked_func",
    '''\
def {name}(q, kv, *args, **kwargs):
    """`flash_attn_kvpacked_func`, with `kv` of (batch, length, 2, heads, size)."""
    return {plain_flash_attn_func}(q, *kv.unbind(2), *args, **kwargs)''',
    ATTENTION,
)

VARLEN = fallback(
    "plain_flash_attn_varlen_func",
    '''\
def {name}(
    q,
    k,
    v,
    cu_seqlens_q,
    cu_seqlens_k,
    max_seqlen_q,
    max_seqlen_k,
    *args,
    alibi_slopes=None,
    block_table=None,
    **kwargs,
):
    """`flash_attn_varlen_func`, on (tokens, heads, size): one sequence at a time."""
    if block_table is not None:
        raise NotImplementedError("block_table needs flash-attn and a GPU")
    out = q.new_zeros(*q.shape[:2], v.shape[2])
    count = len(cu_seqlens_q) - 1
    for n in range(count):
        rows = slice(*cu_seqlens_q[n : n + 2].tolist())
        keys = slice(*cu_seqlens_k[n : n + 2].tolist())
        if alibi_slopes is not None:
            kwargs["alibi_slopes"] = alibi_slopes.expand(count, -1)[n]
        if rows.start < rows.stop and keys.start < keys.stop:
            sequence = q[None, rows], k[None, keys], v[None, keys]
            out[rows] = {plain_flash_attn_func}(*sequence, *args, **kwargs)[0]
    return out''',
    ATTENTION,
)

VARLEN_QKV_PACKED = fallback(
    "plain_flash_attn_varlen_qkvpacked_func",
    '''\
def {name}(qkv, cu_seqlens, max_seqlen, *args, **kwargs):
    """`flash_attn_varlen_qkvpacked_func`, on (tokens, 3, heads, size)."""
    lengths = cu_seqlens, cu_seqlens, max_seqlen, max_seqlen
    return {plain_flash_attn_varlen_func}(*qkv.unbind(1), *lengths, *args, **kwargs)''',
    VARLEN,
)

VARLEN_KV_PACKED = fallback(
    "plain_flash_attn_varlen_kvpacked_func",
    '''\
def {name}(q, kv, *args, **kwargs):
    """`flash_attn_varlen_kvpacked_func`, with `kv` of (tokens, 2, heads, size)."""
    return {plain_flash_attn_varlen_func}(q, *kv.unbind(1), *args, **kwargs)''',
    VARLEN,
)

UNPADDED = fallback(
    "plain_flash_attn_unpadded_func",
    '''\
def {name}(
    q,
    k,
    v,
    cu_seqlens_q,
    cu_seqlens_k,
    max_seqlen_q,
    max_seqlen_k,
    dropout_p,
    softmax_scale=None,
    causal=False,
):
    """The attention of flash-attn 1, whose causal mask starts at the first key."""
    attend = {scaled_attention}
    q, k, v = (each.transpose(0, 1) for each in (q, k, v))
    out = {torch}.zeros_like(q)
    for n in range(len(cu_seqlens_q) - 1):
        rows = slice(*cu_seqlens_q[n : n + 2].tolist())
        keys = slice(*cu_seqlens_k[n : n + 2].tolist())
        sequence = q[:, rows], k[:, keys], v[:, keys]
        out[:, rows] = attend(*sequence, None, dropout_p, causal, scale=softmax_scale)
    return out.transpose(0, 1).contiguous()''',
    SCALED,
)

UNPADDED_KV_PACKED = fallback(
    "plain_flash_attn_unpadded_kvpacked_func",
    '''\
def {name}(q, kv, *args, **kwargs):
    """The same of flash-attn 1, with `kv` of (tokens, 2, heads, size)."""
    return {plain_flash_attn_unpadded_func}(q, *kv.unbind(1), *args, **kwargs)''',
    UNPADDED,
)

UNPAD = fallback(
    "plain_unpad_input",
    '''\
def {name}(hidden_states, attention_mask):
    """The real tokens, their places, where each sequence starts, and the longest."""
    lengths = attention_mask.sum(-1)
    indices = attention_mask.flatten().nonzero().flatten()
    starts = {torch}.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()
    return hidden_states.flatten(0, 1)[indices], indices, starts, int(lengths.max())''',
)

UNPAD_WITH_LENGTHS = fallback(
    "plain_unpad_input_with_lengths",
    '''\
def {name}(hidden_states, attention_mask):
    """`unpad_input` of flash-attn 2.7 and later, which also gives the lengths."""
    unpadded = {plain_unpad_input}(hidden_states, attention_mask)
    return (*unpadded, attention_mask.sum(-1).int())''',
    UNPAD,
)

PAD = fallback(
    "plain_pad_input",
    '''\
def {name}(hidden_states, indices, batch, seqlen):
    """The tokens back in their places of (batch, seqlen, ...), among zeros."""
    padded = hidden_states.new_zeros(batch * seqlen, *hidden_states.shape[1:])
    padded[indices] = hidden_states
    return padded.unflatten(0, (batch, seqlen))''',
)

INDEX_FIRST_AXIS = fallback(
    "plain_index_first_axis",
    '''\
def {name}(input, indices):
    """flash-attn's `index_first_axis`."""
    return input[indices]''',
)

INDEX_PUT_FIRST_AXIS = fallback(
    "plain_index_put_first_axis",
    '''\
def {name}(values, indices, first_axis_dim):
    """flash-attn's `index_put_first_axis`."""
    out = values.new_zeros(first_axis_dim, *values.shape[1:])
    out[indices] = values
    return out''',
)

ROTARY = fallback(
    "plain_apply_rotary_emb",
    '''\
def {name}(x, cos, sin, interleaved=False, inplace=False):
    """Turn pairs of the first features of `x`, of (batch, length, heads, size)."""
    cos, sin = (each[..., : x.shape[1], None, :] for each in (cos, sin))
    width = 2 * cos.shape[-1]
    pairs, axis = ((-1, 2), -1) if interleaved else ((2, -1), -2)
    a, b = x[..., :width].float().unflatten(-1, pairs).clone().unbind(axis)
    turned = {torch}.stack([a * cos - b * sin, a * sin + b * cos], axis).flatten(-2)
    out = {torch}.cat([turned.to(x.dtype), x[..., width:]], -1)
    return x.copy_(out) if inplace else out''',
)

ROTARY_QKV = fallback(
    "plain_apply_rotary_emb_qkv_",
    '''\
def {name}(qkv, cos, sin, cos_k=None, sin_k=None, interleaved=False):
    """Turn the queries and the keys of (batch, length, 3, heads, size) in place."""
    for_keys = (cos, sin) if cos_k is None else (cos_k, sin_k)
    {plain_apply_rotary_emb}(qkv[:, :, 0], cos, sin, interleaved, inplace=True)
    {plain_apply_rotary_emb}(qkv[:, :, 1], *for_keys, interleaved, inplace=True)
    return qkv''',
    ROTARY,
)

MLP = fallback(
    "PlainMLP",
    '''\
class {name}({torch}.nn.Module):
    """Stands in for flash-attn's `FusedMLP`, with the same weights."""

    def __init__(
        self,
        in_features,
        hidden_features=None,
        out_features=None,
        bias1=True,
        bias2=True,
        *,
        checkpoint_lvl=0,
        heuristic="auto",
    ):
        super().__init__()
        hidden = hidden_features or 4 * in_features
        self.fc1 = {torch}.nn.Linear(in_features, hidden, bias1)
        self.fc2 = {torch}.nn.Linear(hidden, out_features or in_features, bias2)

    def forward(self, x):
        return self.fc2({torch}.nn.functional.gelu(self.fc1(x), approximate="tanh"))''',
)

ADD_RMS_NORM = fallback(
    "PlainDropoutAddRMSNorm",
    '''\
class {name}({torch}.nn.Module):
    """Stands in for flash-attn's `DropoutAddRMSNorm`, with the same weight."""

    def __init__(self, hidden_size, prenorm=False, p=0.0, eps=1e-5):
        super().__init__()
        self.prenorm, self.p, self.eps = prenorm, p, eps
        self.weight = {torch}.nn.Parameter({torch}.ones(hidden_size))

    def forward(self, x0, residual=None):
        x = {torch}.nn.functional.dropout(x0, self.p, self.training)
        x = x if residual is None else x + residual
        scale = (x.float().square().mean(-1, keepdim=True) + self.eps).rsqrt()
        out = (x * scale * self.weight).to(x0.dtype)
        return (out, x) if self.prenorm else out''',
)
