from devport_codemods.templates.fallbacks import fallback
from devport_codemods.templates.fallbacks.attention import SCALED

ATTENTION = fallback(
    "plain_memory_efficient_attention",
    '''\
def {name}(
    query, key, value, attn_bias=None, p=0.0, scale=None, *, op=None, output_dtype=None
):
    """xformers' attention in plain torch, on (batch, length, [groups, heads,] size)."""
    attend = {scaled_attention}
    q, k, v = (each.movedim(1, -2) for each in (query, key, value))
    if hasattr(attn_bias, "materialize"):
        shape = (*q.shape[:-1], k.shape[-2])
        attn_bias = attn_bias.materialize(shape, dtype=q.dtype, device=q.device)
    bias = None if attn_bias is None else attn_bias.to(q.dtype)
    out = attend(q, k, v, bias, p, scale=scale).movedim(-2, 1)
    return out.contiguous().to(output_dtype or out.dtype)''',
    SCALED,
)

BAND = fallback(
    "band_of_keys",
    '''\
def {name}(queries, keys, from_end=False, left=None, right=None):
    """A bias that hides the keys more than `left` before a query or `right` after."""
    first = keys - queries if from_end else 0
    is_seen = {torch}.ones(queries, keys, dtype={torch}.bool)
    is_seen = is_seen if left is None else is_seen.triu(first - left)
    is_seen = is_seen if right is None else is_seen.tril(first + right)
    return {torch}.where(is_seen, 0.0, float("-inf"))''',
)

ANY_BIAS = fallback(
    "PlainAttentionBias",
    '''\
class {name}({abc}.ABC):
    """Stands in for `AttentionBias`, of which every mask is an instance."""

    @classmethod
    def __subclasshook__(cls, other):
        return hasattr(other, "materialize")''',
    imports=("abc",),
)

LOWER_TRIANGULAR = fallback(
    "PlainLowerTriangularMask",
    '''\
class {name}:
    """Stands in for xformers' causal mask, which starts at the first key."""

    def __init__(self, bias=0):
        self._bias = bias

    def add_bias(self, bias):
        return type(self)(self._bias + bias)

    def materialize(self, shape, dtype={torch}.float32, device="cpu"):
        causal = {band_of_keys}(*shape[-2:], right=0).to(device, dtype)
        return (causal + self._bias).expand(shape)''',
    BAND,
)

FROM_BOTTOM_RIGHT = fallback(
    "PlainBottomRightMask",
    '''\
class {name}:
    """Stands in for xformers' masks that align the last query with the last key."""

    def __init__(self, window_left=None, window_right=0):
        self._band = True, window_left, window_right

    def make_local_attention(self, window_size):
        return type(self)(window_size - 1)

    def materialize(self, shape, dtype={torch}.float32, device="cpu"):
        return {band_of_keys}(*shape[-2:], *self._band).to(device, dtype).expand(shape)''',
    BAND,
)

BLOCK_DIAGONAL = fallback(
    "PlainBlockDiagonalMask",
    '''\
class {name}:
    """Stands in for `BlockDiagonalMask`: each sequence sees only its own keys."""

    def __init__(self, blocks, batch_sizes=None, band=(), padding=None):
        self._blocks, self._batch_sizes = blocks, batch_sizes
        self._band, self._padding = band, padding

    @classmethod
    def from_seqlens(cls, q_seqlen, kv_seqlen=None, device=None):
        lengths = zip(q_seqlen, q_seqlen if kv_seqlen is None else kv_seqlen)
        return cls([(int(queries), int(keys)) for queries, keys in lengths])

    @classmethod
    def from_tensor_list(cls, tensors):
        blocks = [(x.shape[1], x.shape[1]) for x in tensors for _ in range(len(x))]
        joined = {torch}.cat([x.flatten(0, 1) for x in tensors])[None]
        return cls(blocks, [len(x) for x in tensors]), joined

    def split(self, tensor):
        sequences = iter(tensor[0].split([queries for queries, _ in self._blocks]))
        sizes = self._batch_sizes or [1] * len(self._blocks)
        return [{torch}.stack([next(sequences) for _ in range(n)]) for n in sizes]

    def make_causal(self):
        return self._with_band(False, None, 0)

    def make_causal_from_bottomright(self):
        return self._with_band(True, None, 0)

    def make_local_attention(self, window_size):
        return self._with_band(False, window_size - 1, 0)

    def make_local_attention_from_bottomright(self, window_size):
        return self._with_band(True, window_size - 1, 0)

    def to(self, device):
        return self

    def materialize(self, shape, dtype={torch}.float32, device="cpu"):
        bias, row, column = {torch}.full(shape[-2:], float("-inf")), 0, 0
        for queries, keys in self._blocks:
            block = {band_of_keys}(queries, keys, *self._band)
            bias[row : row + queries, column : column + keys] = block
            row, column = row + queries, column + (self._padding or keys)
        return bias.to(device, dtype).expand(shape)

    def _with_band(self, *band):
        return type(self)(self._blocks, self._batch_sizes, band)''',
    BAND,
)

BLOCK_CAUSAL = fallback(
    "PlainBlockDiagonalCausalMask",
    '''\
class {name}:
    """Stands in for `BlockDiagonalCausalMask`."""

    @staticmethod
    def from_seqlens(q_seqlen, kv_seqlen=None, device=None):
        return {PlainBlockDiagonalMask}.from_seqlens(q_seqlen, kv_seqlen).make_causal()''',
    BLOCK_DIAGONAL,
)

PADDED_KEYS = fallback(
    "PlainPaddedKeysMask",
    '''\
class {name}:
    """Stands in for `BlockDiagonalCausalWithOffsetPaddedKeysMask`."""

    @staticmethod
    def from_seqlens(q_seqlen, kv_padding, kv_seqlen, *, device=None):
        blocks = list(zip(q_seqlen, kv_seqlen))
        return {PlainBlockDiagonalMask}(blocks, None, (True, None, 0), kv_padding)''',
    BLOCK_DIAGONAL,
)

SWIGLU = fallback(
    "PlainSwiGLU",
    '''\
class {name}({torch}.nn.Module):
    """Stands in for xformers' `SwiGLU`, with the same weights."""

    def __init__(self, in_features, hidden_features, out_features=None, bias=True):
        super().__init__()
        hidden = hidden_features or in_features
        self.w12 = {torch}.nn.Linear(in_features, 2 * hidden, bias=bias)
        self.w3 = {torch}.nn.Linear(hidden, out_features or in_features, bias=bias)

    def forward(self, x):
        gate, value = self.w12(x).chunk(2, -1)
        return self.w3({torch}.nn.functional.silu(gate) * value)''',
)

INDEX_SELECT_CAT = fallback(
    "plain_index_select_cat",
    '''\
def {name}(sources, indices):
    """The chosen rows of each source, in one flat tensor."""
    return {torch}.cat([x[index].flatten() for x, index in zip(sources, indices)])''',
)

SCALED_INDEX_ADD = fallback(
    "plain_scaled_index_add",
    '''\
def {name}(input, index, source, scaling=None, alpha=1.0):
    """Add `alpha * scaling * source` to the rows `index` of `input`, in place."""
    scaled = source if scaling is None else source * scaling
    return input.index_add_(0, index, scaled.to(input.dtype), alpha=alpha)''',
)
