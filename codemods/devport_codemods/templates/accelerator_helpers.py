"""The helpers of a port with `device = "auto"`."""

from devport_codemods.templates.helper import Helper

HOME = "device_utils"

GET_ACCELERATOR = Helper(
    ("get_device", "pick_device"),
    '''\
def {name}(gpu=None):
    """The given GPU, or else the current one; or MPS, XPU or the CPU."""
    if {torch}.cuda.is_available():
        return {torch}.device("cuda" if gpu is None else gpu)
    if hasattr({torch}.backends, "mps") and {torch}.backends.mps.is_available():
        return {torch}.device("mps")
    if hasattr({torch}, "xpu") and {torch}.xpu.is_available():
        return {torch}.device("xpu")
    return {torch}.device("cpu")''',
    ("torch",),
    HOME,
)


def _helper(names: str, code: str) -> Helper:
    imports = tuple(each for each in ("sys", "time", "torch") if f"{{{each}}}" in code)
    uses = (GET_ACCELERATOR,) if "{get_device}" in code else ()
    return Helper(tuple(names.split()), code, imports, HOME, uses=uses)


# Research code often silences `warnings`, and `logging` here would preempt its `basicConfig`.
WARNING = """\
    if not hasattr({name}, "has_warned"):
        {name}.has_warned = True
        {sys}.stderr.write("There is no GPU for device %s; using %s\\n" % (device, {fallback}))
"""

TO_ACCELERATOR = _helper(
    "to_accelerator move_to_accelerator",
    '''\
def {name}(value, *args, **kwargs):
    """`value.cuda()`, unless that is PyTorch's own and there is no CUDA."""
    move = value.cuda
    owner = getattr(move, "__self__", None)
    method = getattr(move, "__func__", getattr(type(owner), "cuda", None))
    for base in ({torch}.Tensor, {torch}.nn.Module):
        if method == base.cuda and not {torch}.cuda.is_available():
            return base.to(owner, {get_device}())
    return move(*args, **kwargs)''',
)

_WARNING = WARNING.replace("{fallback}", "{get_device}()")
USABLE_ACCELERATOR = _helper(
    "usable_accelerator accelerator_at_hand",
    '''\
def {name}(device):
    """The given device, unless it is a GPU and this machine has no CUDA."""
    is_gpu = isinstance(device, int) or str(device).startswith("cuda")
    if not is_gpu or {torch}.cuda.is_available():
        return device
'''
    + _WARNING
    + "    return {get_device}() if isinstance(device, {torch}.device) else {get_device}().type",
).formerly(_WARNING, "")

IS_ACCELERATED = _helper(
    "is_accelerated is_off_the_host",
    '''\
def {name}(tensor):
    """`tensor.is_cuda`, or the same for MPS or XPU."""
    return tensor.is_cuda or any(getattr(tensor, e, False) for e in ("is_mps", "is_xpu"))''',
)

WHERE_GPU_WAS = _helper(
    "AcceleratorLocation FallbackMapping",
    '''\
class {name}(dict):
    """A `map_location` that puts what was on a GPU on the device at hand."""

    def get(self, location, default=None):
        was_off_cpu = str(location).startswith(("cuda", "mps", "xpu"))
        if was_off_cpu and not {torch}.cuda.is_available():
            return {get_device}().type
        return default''',
)

SYNCHRONIZE = _helper(
    "synchronize_device wait_for_device",
    '''\
def {name}(*args, **kwargs):
    """Wait for the GPU, or for the accelerator in its place."""
    kind = {get_device}().type
    if kind == "cuda":
        {torch}.cuda.synchronize(*args, **kwargs)
    elif kind != "cpu" and hasattr({torch}, kind):
        getattr({torch}, kind).synchronize()''',
).formerly(" and hasattr({torch}, kind)", "")

CLOCK_EVENT = _helper(
    "DeviceEvent AcceleratorEvent",
    '''\
class {name}:
    """Stands in for `torch.cuda.Event`: it waits for the device, and reads the clock."""

    def record(self, stream=None):
        if {get_device}().type != "cpu" and hasattr({torch}, {get_device}().type):
            getattr({torch}, {get_device}().type).synchronize()
        self.seconds = {time}.perf_counter()

    def elapsed_time(self, end):
        return (end.seconds - self.seconds) * 1000

    def query(self):
        return True

    def synchronize(self):
        pass

    def wait(self, stream=None):
        pass''',
).formerly(" and hasattr({torch}, {get_device}().type)", "")

EMPTY_CACHE = _helper(
    "empty_device_cache release_device_cache",
    '''\
def {name}():
    """Free the cached memory of the GPU, or of the accelerator in its place."""
    kind = {get_device}().type
    if kind != "cpu" and hasattr({torch}, kind):
        getattr({torch}, kind).empty_cache()''',
).formerly(" and hasattr({torch}, kind)", "")

SEED = _helper(
    "seed_mps seed_apple_gpu",
    '''\
def {name}(seed):
    """Seed the generator of MPS, if there is one."""
    if hasattr({torch}, "mps") and {torch}.backends.mps.is_available():
        {torch}.mps.manual_seed(seed)''',
)

# MPS has autocast since torch 2.5, but a gradient scaler only since 2.8, and float16 needs both.
_TOO_OLD = ' or {torch}.__version__ < "2.8"'

AMP_DEVICE = _helper(
    "amp_device_type mixed_precision_device",
    '''\
def {name}():
    """Where mixed precision is used. That for CUDA switches itself off on the CPU."""
    kind = {get_device}().type
    return "cuda" if kind == "cpu" or {torch}.__version__ < "2.8" else kind''',
).formerly(_TOO_OLD, "")

AUTOCAST = _helper(
    "device_autocast accelerator_autocast",
    '''\
def {name}(enabled=True, **options):
    """`torch.cuda.amp.autocast`, or the same for the accelerator in CUDA's place."""
    kind = {get_device}().type
    if kind in ("cuda", "cpu") or {torch}.__version__ < "2.8":
        return {torch}.cuda.amp.autocast(enabled, **options)
    return {torch}.autocast(kind, enabled=enabled, **options)''',
).formerly(_TOO_OLD, "")

GRAD_SCALER = _helper(
    "device_grad_scaler accelerator_grad_scaler",
    '''\
def {name}(*args, **kwargs):
    """`torch.cuda.amp.GradScaler`, or the same for the accelerator in CUDA's place."""
    kind = {get_device}().type
    if kind in ("cuda", "cpu") or {torch}.__version__ < "2.8":
        return {torch}.cuda.amp.GradScaler(*args, **kwargs)
    return {torch}.amp.GradScaler(kind, *args, **kwargs)''',
).formerly(_TOO_OLD, "")

PARALLEL = _helper(
    "AcceleratorParallel OneDeviceParallel",
    '''\
class {name}({torch}.nn.DataParallel):
    """`DataParallel` without CUDA, which still moves the module and its inputs."""

    def __init__(self, module, *args, **kwargs):
        super().__init__(module.to({get_device}()))

    def forward(self, *inputs, **kwargs):
        return self.module(*self.moved(inputs), **self.moved(kwargs))

    def moved(self, value):
        if type(value) is dict:
            return dict(zip(value, map(self.moved, value.values())))
        if type(value) in (list, tuple):
            return type(value)(map(self.moved, value))
        return value.to({get_device}()) if {torch}.is_tensor(value) else value''',
)

WITHOUT_FLOAT64 = _helper(
    "float32_for_mps without_float64",
    '''\
def {name}(tensor):
    """The tensor, in float32 if it is in float64 and bound for MPS."""
    is_refused = tensor.dtype == {torch}.float64 and {get_device}().type == "mps"
    return tensor.float() if is_refused else tensor''',
)

THROUGH_CPU = _helper(
    "cpu_if_mps through_the_cpu",
    '''\
def {name}(function, *args, **kwargs):
    """Call what MPS has no kernel for: with a copy to the CPU, and back."""

    def moved(value, source, target):
        if isinstance(value, (list, tuple)):
            return type(value)([moved(each, source, target) for each in value])
        is_there = {torch}.is_tensor(value) and value.device.type == source
        return value.to(target) if is_there else value

    if {get_device}().type != "mps":
        return function(*args, **kwargs)
    values = moved(list(kwargs.values()), "mps", "cpu")
    result = function(*moved(args, "mps", "cpu"), **dict(zip(kwargs, values)))
    return moved(result, "cpu", "mps")''',
)
