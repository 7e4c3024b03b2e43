"""What the operations of torch and NumPy make of a value's dtype, rank and layout."""

from devport_codemods.data.torch_api import words

CASTS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
    "byte": "uint8",
    "bool": "bool",
}
MODULE_CASTS = words("float double half bfloat16 to type")
DTYPE_NAMES = words("float16 float32 float64 bfloat16 int8 int16 int32 int64 uint8 bool")

# The same values and the same order in memory.
COPIES = words("cuda cpu clone detach detach_ pin_memory requires_grad_ copy to share_memory_")
MOVES = words("cuda cpu to")
ELEMENTWISE = words("""
    abs neg clamp clamp_min clamp_max clip sign round floor ceil relu fmod remainder
""")
TO_FLOAT = words("exp log log1p log2 log10 sqrt rsqrt sigmoid tanh sin cos softmax log_softmax")
ARITHMETIC = {"add": "Add", "sub": "Sub", "mul": "Mult", "div": "Div", "pow": "Pow"}
COMPARISONS = words("eq ne lt le gt ge isnan isinf isfinite")
MAKE_MASKS = COMPARISONS | words("bool any all BoolTensor")
PERMUTATIONS = words("t transpose permute movedim swapaxes")
RESHAPES = words("view reshape expand repeat resize_")
RESHAPES_IN_PLACE = words("resize_ resize_as_ resize squeeze_ unsqueeze_ set_")
# The dtype and the rank stay, and the result is contiguous.
REWRITES = words("masked_fill masked_scatter triu tril flip roll dropout")
# The dtype stays, and nothing is known of the rank.
REARRANGEMENTS = words("""
    gather index_select narrow select flatten ravel masked_select repeat_interleave unfold diag
    mm bmm matmul scatter pad tile
""")
LIKE_OTHER = words("view_as expand_as reshape_as resize_as_")
REDUCTIONS = words("sum mean prod norm std var any all argmax argmin max min median logsumexp")
TO_SCALAR = words("dot trace dist det")
WITH_INDICES = words("topk sort kthvalue mode")
PIECES = words("chunk split unbind")
# The values of an argument go into the result, and so does its gradient.
MIXTURES = words("mm bmm matmul scatter masked_fill masked_scatter")
# The result may share the memory of the first operand.
VIEWS = words("""
    view view_as reshape reshape_as expand expand_as broadcast_to as_strided squeeze unsqueeze
    flatten unflatten ravel narrow select unfold diagonal tensor_split split_with_sizes detach
    contiguous numpy from_numpy as_tensor asarray type type_as dropout Variable Parameter
""").union(PERMUTATIONS, PIECES, MOVES, CASTS)
# Functions that give floats whatever they are given.
FLOAT_FUNCTIONS = words("""
    math.sqrt math.exp math.log math.log2 math.log10 math.pow math.sin math.cos math.tan math.fabs
    time.time time.clock time.perf_counter timeit.default_timer random.random random.uniform
    numpy.sqrt numpy.exp numpy.log numpy.log2 numpy.log10 numpy.sin numpy.cos numpy.tan numpy.float
    numpy.mean numpy.average numpy.std numpy.var numpy.linalg.norm numpy.random.rand
    numpy.random.randn numpy.random.random numpy.random.uniform numpy.random.normal numpy.spacing
""")

# No common class but a tensor has these, so a value on which one is called is a tensor.
TENSORS_ONLY = words("""
    unsqueeze expand_as view_as type_as masked_fill masked_fill_ masked_select contiguous permute
    topk index_select narrow byte long detach clamp clamp_ t new new_zeros new_ones new_full
    new_tensor new_empty fill_ zero_ copy_ numel dim bmm mm scatter_ unbind chunk triu tril
""")

FLOAT_FACTORIES = words("zeros ones empty rand randn eye linspace logspace")
INDEX_FACTORIES = words("randint randperm multinomial nonzero argsort")
LIKE_FACTORIES = words("zeros_like ones_like empty_like full_like rand_like randn_like")
ARRAY_FACTORIES = words("""
    array asarray zeros ones empty full arange linspace eye stack concatenate vstack hstack
    zeros_like ones_like triu tril frombuffer
""")
# Modules of `torch.nn` whose result depends on parameters.
LAYERS = words("Linear Bilinear Embedding Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d")
LAYER_FUNCTIONS = words("linear embedding")
WRAPPERS = words("DataParallel DistributedDataParallel")
# Methods that take a mask, which is their first argument.
TAKE_MASKS = words("masked_fill masked_fill_ masked_select masked_scatter masked_scatter_")
LOSS_FUNCTIONS = words("cross_entropy kl_div binary_cross_entropy binary_cross_entropy_with_logits")

# Methods of a module. `apply` and `type` return it too, but other objects have those as well.
RETURNS_ITS_MODULE = words("to cuda cpu eval train half bfloat16 float double requires_grad_")
