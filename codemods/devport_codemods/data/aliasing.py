"""Which operations of torch and NumPy share their operand's memory, and which write to it."""

from devport_codemods.data.operations import CASTS
from devport_codemods.data.torch_api import words

# Methods and functions whose result is, or may be, the memory of the first operand.
VIEWS = words("""
    as_strided as_subclass atleast_1d atleast_2d atleast_3d broadcast_to detach diagonal expand
    expand_as expand_dims moveaxis movedim narrow permute select squeeze swapaxes swapdims t
    transpose unflatten unfold unsqueeze view view_as view_as_real
""")
VIEW_ATTRIBUTES = words("T H mT mH real imag flat")
# These copy an operand that has gaps.
VIEWS_IF_DENSE = words("ascontiguousarray contiguous flatten ravel reshape reshape_as")
EXPANSIONS = words("broadcast_to expand expand_as")
PIECES = words("array_split chunk hsplit split tensor_split unbind vsplit")
# Methods that may return their receiver, or a view of it.
SHARING = VIEWS | VIEWS_IF_DENSE | PIECES | CASTS.keys()
SHARING |= words("cpu cuda numpy pin_memory to type type_as")
NUMPY_VIEWS = words("asanyarray asarray flip fliplr flipud rollaxis rot90")
# These read no values.
METADATA = words("""
    dim element_size get_device is_contiguous is_floating_point ndimension nelement numel size
""")
METADATA_ATTRIBUTES = words("dtype is_cuda is_leaf is_sparse ndim requires_grad shape")
TO_PYTHON = words("item tobytes tolist")
JOINS = words("cat concatenate hstack stack vstack")
# Methods of a tensor that only read their arguments.
READ_ARGUMENTS = words("add_ copy_ eq gather index_select masked_fill masked_fill_ mul_ view_as")

# Their names end like those of the methods that work in place, but they change no value.
KEEP_VALUES = words("""
    detach_ rename_ requires_grad_ share_memory_ squeeze_ swapaxes_ t_ transpose_ unsqueeze_
""")
ARRAY_WRITES = words("fill itemset partition put sort")
# Functions that write to their first argument.
WRITE_TO_FIRST = words("""
    numpy.copyto numpy.fill_diagonal numpy.place numpy.put numpy.put_along_axis numpy.putmask
    numpy.random.shuffle random.shuffle
    torch.distributed.all_gather torch.distributed.all_reduce torch.distributed.broadcast
    torch.distributed.recv torch.distributed.reduce
    cv2.circle cv2.drawContours cv2.fillPoly cv2.line cv2.polylines cv2.putText cv2.rectangle
""")
# Of NumPy and scikit-learn. With `copy=False` they write to their first argument.
WRITE_UNLESS_THEY_COPY = words("binarize maxabs_scale minmax_scale nan_to_num normalize scale")
ADD_TO_FIRST = words("bisect.insort heapq.heappush heapq.heappushpop heapq.heapreplace")
# Functions of torch that give a module, and packages whose functions may.
WRAP_A_MODULE = words("compile convert_sync_batchnorm spectral_norm weight_norm")
MAKE_MODULES = ("torch.ao", "torch.export", "torch.fx", "torch.hub", "torch.jit", "torch.quant")
CLIP_GRADIENTS = words("clip_grad_norm clip_grad_norm_ clip_grad_value_")
# Their result is on the default device, wherever their operands are.
FACTORIES = words("""
    arange as_tensor empty eye from_numpy full linspace logspace ones rand randint randn randperm
    tensor zeros
""")
# They take memory that is there already, if its dtype suits them.
WRAP_MEMORY = words("""
    as_tensor asarray from_numpy ByteTensor DoubleTensor FloatTensor IntTensor LongTensor Tensor
""")

# Layers of `torch.nn`, by their names without the number of dimensions.
WITH_STATISTICS = words("BatchNorm InstanceNorm SyncBatchNorm")
RETURN_THEIR_INPUT = words("Flatten Identity Unflatten")
WITHOUT_WEIGHTS = RETURN_THEIR_INPUT | words("""
    AdaptiveAvgPool AdaptiveMaxPool AvgPool Dropout ELU GELU Hardswish Hardtanh LeakyReLU LogSoftmax
    MaxPool ReLU ReLU6 SELU SiLU Sigmoid Softmax Tanh Upsample
""")
WORK_IN_PLACE = words("Dropout ELU Hardtanh LeakyReLU ReLU ReLU6 SELU SiLU")  # if told to
LAYER_CONTAINERS = words("Module ModuleDict ModuleList ParameterDict ParameterList Sequential")
