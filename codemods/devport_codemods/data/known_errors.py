"""The errors that devport recognises in a run, by what each means."""

from enum import Enum, unique
from typing import NamedTuple

from devport_codemods.data import processes
from devport_codemods.data.gpu_packages import PORTABLE


class Row(NamedTuple):
    """This is one way in which an error reads."""

    pattern: str  # a regular expression for "Kind: message"
    name: str = ""  # of a rule, a mistake or a package; if empty, what the pattern captures
    advice: str = ""
    source: str = ""  # a regular expression for the code that raised it
    replaces: str = ""  # the package that has to go for the named one


RULES_OWN = ""  # stands for the `error_pattern` of the rule that the row names
GPU_ONLY_MODULES = "|".join(name.partition(".")[0] for name in PORTABLE)
HALF = r"(?i)fp16|bf16|float16|\bhalf|tf32|precision|\bamp\b|scaler"
MIXED_DEVICES = "mixed-devices", "move the operands to one device with `.to(device)`"
NEEDS_CPU_TENSOR = "needs-cpu-tensor", "call `.cpu()` on the tensor first"


@unique
class ErrorKind(Enum):
    """Each kind has its rows, of which the first that matches counts."""

    # On a machine without a GPU: a CPU build, a CUDA build or old torch.
    DEVICE = (
        Row(r"Attempting to deserialize object on (a )?CUDA device", "DP501"),
        Row(r"torch\.cuda\.\w+Tensor('? is)? not (enabled|available)", "DP201"),
        Row(r"have NCCL built in|ProcessGroupNCCL is only supported with GPUs", "DP601"),
        Row(r"DistributedDataParallel device_ids and output_device", "DP602"),
        Row(r"SyncBatchNorm (layers only work|expected input tensor to be on)", "DP603"),
        Row(r"device type could not be determined", "DP604", source="data_parallel"),
        Row(r"must be str, not NoneType", "DP604", source="data_parallel"),
        Row(RULES_OWN, "DP609"),
        Row(processes.STARTED_AT_IMPORT, "DP610"),
        Row(processes.NOT_IN_WORKER, "DP611"),
        Row(processes.NOT_PICKLED, "DP611", source=r"\.(start|submit|apply\w*|\w*map\w*)\("),
        Row(processes.NOT_PICKLED, "DP611", source=r"\b(spawn|Pool)\("),
        Row(r"[Pp]inned memory requires|pin_memory allocator|pin_memory=True requires", "DP402"),
        Row(r"aten::record_stream", "DP403"),
        Row(r"Device index must not be negative", "DP103"),
        Row(r"^SyntaxError", "DP106", source=r"\basync\s*="),
        Row(r"^(Attribute|Type)Error.*\bNone", "DP301", source=r"version\.cuda|cudnn\.version"),
        Row(r"^NoProcess", "DP605"),
        Row(r"^ZeroDivisionError", "DP605", source="device_count"),
        *(Row(RULES_OWN, code) for code in ("DP109", "DP111", "DP112", "DP113")),
        Row(r"^NotImplementedError: .* needs a GPU, and has no fallback", "DP710"),
        Row(r"CUDA_HOME|^(Import|ModuleNotFound)Error: No module named '\w+_cuda'", "DP703"),
        Row(r"^(FileNotFound|CalledProcess)Error.*(nvidia-smi|nvcc)", "DP705"),
        Row(rf"^ModuleNotFoundError: No module named '({GPU_ONLY_MODULES})['.]", "DP702"),
        Row(r"^(Import|OS)Error: lib(cuda|nvidia-ml)\.so|^NVMLError", "DP702"),
    )
    IN_LOADER = (Row(processes.NOT_PICKLED, "DP611"),)
    GPU_CHECK = (
        Row(r".", "DP701", source=r"cuda\.(is_available|device_count)\b|\.is_cuda\b"),
        Row(r"(?i)\b(no|needs?|requires?|without) (an? |any )?(nvidia )?(gpu|cuda)s?\b", "DP701"),
        Row(r"(?i)\b(gpu|cuda)s? (is |are )?(required|(not |un)available|not found)", "DP701"),
    )
    NO_CUDA = (
        Row(r"not compiled with CUDA|not linked with support for cuda|Found no NVIDIA driver"),
        Row(r"No (CUDA|HIP) GPUs are available|CUDA driver version is insufficient"),
        Row(r"NVIDIA driver on your system is too old|CUDA driver initialization failed"),
        Row(r"Cannot initialize CUDA without|Cannot get CUDA generator without|cudaGetDeviceCount"),
        Row(r"Cannot access accelerator device|with arguments from the '\w*CUDA' backend"),
        Row(r"'torch\._C' has no attribute '_(cuda|nccl|scatter|gather|broadcast)"),
        Row(r"compiled without CUDA|requires CUDA support|Invalid device, must be cuda device"),
        Row(r"Device type CUDA is not supported|Invalid device id|invalid device ordinal"),
        Row(r"Expected a (cuda|non cpu) device|no CUDA-capable device|NVTX functions not"),
        Row(r"dummy base class"),
    )
    # `NO_CUDA` serves many rules. The statement, and the files of torch on the stack, decide.
    CUDA_REQUEST = (
        Row(r".", "DP604", source=r"parallel.(data_parallel|scatter_gather|replicate)\.py"),
        Row(r".", "DP704", source=r"CUDAGraph|cuda\.graph\b|make_graphed_callables"),
        Row(r".", "DP404", source=r"\bEvent\b|\.record\(\)|elapsed_time"),
        Row(r".", "DP403", source=r"cuda.streams\.py|\bStream\b|_stream\("),
        Row(r".", "DP402", source=r"pin_memory"),
        Row(r".", "DP101", source=r"\.cuda\("),
        Row(r".", "DP201", source=r"\bcuda\.\w+Tensor|\b[A-Z]\w*Tensor\b"),
        Row(r".", "DP401", source=r"\b(cuda|accelerator)\.(?!is_available|device_count)\w+[(.]"),
        Row(r".", "DP401", source=r"cuda.(memory|random|nvtx)\.py"),
    )

    # Mistakes that only a GPU shows, so that no rule of `lint` has them.
    ON_GPU = (
        Row(r"Expected all tensors to be on the same device", *MIXED_DEVICES),
        Row(r"must have its parameters and buffers", *MIXED_DEVICES),
        Row(r"device type tensor to numpy|'lengths' argument should be", *NEEDS_CPU_TENSOR),
        Row(r"cannot pin a GPU tensor", *NEEDS_CPU_TENSOR),
        Row(
            r"Cannot re-initialize CUDA in forked subprocess",
            "cuda-after-fork",
            "do not touch CUDA (`is_available()` counts) before the fork, or start workers by "
            "`spawn`",
        ),
        Row(
            r"invalid device ordinal|Expected a cuda device|Device index must not be negative",
            "no-such-gpu",
            "name a GPU that CUDA_VISIBLE_DEVICES leaves visible",
        ),
    )
    # The wordings of a real Mac, of which the simulated one uses some.
    ON_MAC = (
        Row(
            r"Cannot convert a (MPS Tensor to float64|float64 Tensor to MPS)"
            r"|Trying to convert (Complex)?Double to the MPS backend",
            "float64-on-mps",
            "MPS has no float64: cast to float32 first, or compute this on the CPU",
        ),
        Row(
            r"operator 'c10d::\w+' is not current(ly)? implemented for the MPS"
            r"|(unsupported|associated with) device type mps",
            "not-on-mps",
            "`torch.distributed` takes no MPS tensors: use the CPU, or one plain process",
        ),
        Row(
            r"is not current(ly)? implemented for the MPS device",
            "no-mps-kernel",
            "compute this on the CPU, or set PYTORCH_ENABLE_MPS_FALLBACK=1 before torch is "
            "imported",
        ),
        Row(
            r"with arguments from the '\w*MPS' backend",
            "no-mps-kernel",
            "compute this on the CPU, or with dense tensors",
        ),
        Row(r"convert mps(:\d+)? device type tensor to numpy", *NEEDS_CPU_TENSOR),
        Row(r"'lengths' argument should be.* mps", *NEEDS_CPU_TENSOR),
        Row(r"cannot pin '(torch\.mps\.|MPS)", *NEEDS_CPU_TENSOR),
        Row(
            r"(?m)^(?=.*(\bmps\b|MPS\w+Type|_mps:)).*(on the same device|should be the same"
            r"|but expected on|device type for generator|generator device but found)"
            r"|Placeholder storage has not been allocated on MPS|Passed CPU tensor to MPS op",
            *MIXED_DEVICES,
        ),
        Row(
            r"_share_(filename|fd)_: only available on CPU",
            "not-on-mps",
            "an MPS tensor cannot be shared with another process: send `.cpu()` of it",
        ),
        Row(
            r"non_blocking=True can give wrong data on MPS",
            "non-blocking-on-mps",
            "leave out `non_blocking=True`, or pass it only for CUDA",
        ),
        Row(
            r"invalid type: 'torch\.mps\.|legacy constructor expects device type.* mps"
            r"|module 'torch\.mps' has no attribute|storage on different device .mps"
            r"|(not supported|unsupported) (on|by|for) MPS|MPS (device )?(does not|doesn't) support"
            r"|Adaptive pool MPS:",
            "not-on-mps",
            "MPS has nothing of the kind: do it only on CUDA, or on the CPU",
        ),
    )

    # A library has changed, and no rule has a fix.
    NO_FIX = (
        Row(
            r"modified by an inplace operation",
            advice="A value that `backward()` needs was changed in place. If that was "
            "`optimizer.step()` before a second `backward()` through the same graph, torch has "
            "refused it since 1.5, as the gradients were wrong. Call every `backward()` before "
            "`step()`, or run the forward pass again after it.",
        ),
        Row(
            r"torchtext\.(legacy|data)",
            advice="torchtext lost `Field` and its iterators in 0.9, and their copy in `legacy` in "
            "0.12. Build the vocabulary and the batches with a `DataLoader`.",
        ),
        Row(
            r"Legacy autograd function",
            advice="Since torch 1.5 an autograd function needs a static `forward` and `backward`, "
            "and is called through `apply`.",
        ),
        Row(
            r"has no attribute '(_backend|_THNN\w*)'|THC/THC\.h",
            advice="It uses the TH and THNN kernels, which torch removed between 1.0 and 1.11. "
            "Rewrite the operation with `torch.nn.functional`.",
        ),
        Row(
            r"(Missing|Unexpected) key.*running_(mean|var).*InstanceNorm"
            r"|InstanceNorm.*running stats",
            advice="`InstanceNorm` has kept no running statistics since torch 0.4. Pass "
            "`track_running_stats=True`, or drop those keys from the checkpoint.",
        ),
        Row(
            r"Expected more than 1 value per channel when training",
            advice="`BatchNorm` has refused a batch of one in training since torch 0.3. Use a "
            "larger batch, or pass `drop_last=True` to the loader.",
        ),
    )
    # The program lacks something that only its user can give.
    NEEDS_INPUT = (
        Row(
            r"(?s)^KeyError: '*(.*?)'*\Z",
            advice="The variable {name} is not set. Put `{name}=VALUE` before the command.",
            source=r"environ\[",
        ),
        Row(
            r"^EOFError: .*reading a line",
            advice="The program waits for an answer. Give it one, as in `yes | devport port`.",
        ),
    )
    NEEDS_TRUST = (Row(r"Weights only load failed"),)

    # Two packages do not go together, and the named requirement settles it.
    CONFLICT = (
        Row(
            r"No module named '(pkg_resources|distutils)'|'packaging' from 'pkg_resources'",
            "setuptools<70",
            "later releases lack `pkg_resources` or a part of it",
        ),
        Row(
            r"compiled using NumPy 1\.x|numpy\.dtype size changed|_ARRAY_API not found"
            r"|numpy\.core\.multiarray failed to import|removed in (the )?NumPy 2",
            "numpy<2",
            "a package was made for NumPy 1",
        ),
        Row(
            r"Descriptors can ?not (not )?be created directly",
            "protobuf<3.21",
            "a package has code that an old protobuf generated",
        ),
        Row(
            r"libGL\.so|libgthread",
            "opencv-python-headless",
            "this machine lacks the libraries for OpenCV's windows",
            replaces="opencv-python",
        ),
        Row(
            r"sndfile library not found|libsndfile\.(so|dylib)",
            "soundfile>=0.12.1",
            "earlier releases do not bring libsndfile",
        ),
        Row(r"cannot load MPI library", "mpich>=4", "mpi4py needs an MPI library"),
    )
    # A library is too old for its neighbours.
    INCOMPATIBILITY = (
        Row(r"No module named '\w+\.|cannot import name|module '[\w.]+' has no attribute"),
        Row(r"(was|is now|has been) removed|unexpected keyword argument|0-dim tensor"),
        Row(r"Weights only load|provided lr scheduler|VersionConflict"),
        Row(r"is required for a normal functioning"),
    )
    # These are as often a program's own mistake, but another release is worth a try.
    PERHAPS_VERSIONS = (
        Row(r"'(?!NoneType')[A-Z]\w*'(?: object)? has no attribute|no longer supported"),
        Row(r"\(\) (takes .* positional argument|missing \d+ required|got multiple values)"),
    )
    MISSING_NAME = (
        Row(r"(?:import name|attribute|keyword argument) '(\w+)'|No module named '[\w.]+\.(\w+)'"),
    )
    MISSING_MODULE = (Row(r"No module named"),)
    MISSING_PACKAGE = (Row(r"No module named '?(\w+)(?![\w.])"),)
    # An import finds `kit/`, a mere folder, in place of the package `kit/kit/`.
    SHADOWED = (Row(r"(?:from|No module named|module) '(\w+)(?:' \(unknown location|\.|' has no)"),)
    ASKS_FOR_PACKAGE = (
        Row(r"(?is)(Import|ModuleNotFound|Runtime|Value)Error.*(pip install|requires the)"),
        Row(r"(?i)PackageNotFoundError|DistributionNotFound"),
    )
    NAMES_PACKAGE = (
        Row(
            r"(?i)(?:pip install(?: -U| --upgrade)?|requires the|was found for"
            r"|NotFound(?:Error:|: The)) [`'\"]?([\w-]+)"
        ),
    )

    MISSING_DATA = (
        Row(r"FileNotFoundError|(?<!object file: )No such file or directory|Dataset not found"),
        Row(r"does not exist|not found\.$|is not a local folder|is not a valid directory"),
        Row(r"DatasetNotFoundError|does not appear to have a file named|is a gated repo"),
    )
    MISSING_FILE = (Row(r"FileNotFoundError"),)
    # What `torch.save` and pandas say, as they open no file then.
    MISSING_FOLDER = (
        Row(r"(?m)(?:Parent directory |non-existent directory: ')(.+?)(?: does not exist|'$)"),
    )
    FILE_OR_FOLDER = (Row(r"ADirectoryError"),)  # one stands where the other should
    # A list of files is empty.
    EMPTY = (
        Row(r"(?i)num_samples|empty|at least one|found 0|no (\w+ )?(files|images|data)"),
        Row(r"(?i)out of (range|bounds)|division (or modulo )?by zero"),
        Row(r"(?i)^AssertionError|^StopIteration"),
    )
    UNREACHABLE = (Row(r"URLError|HTTP\w*Error|Connect\w*Error|gaierror|(?i:couldn't connect)"),)
    DENIED = (Row(r"PermissionError|Read-only file system"),)

    OUT_OF_MEMORY = (
        Row(r"can't allocate memory|not enough memory|^MemoryError|ArrayMemoryError|out of memory"),
        Row(r"Cannot allocate memory|killed by signal: (Killed|Bus error)|with signal SIGKILL"),
    )
    BATCH_TOO_SMALL = (Row(r"(?i)batch.?size|more than 1 value per channel"),)
    MENTIONS_HALF = (Row(HALF),)
    MENTIONS_GPU = (Row(rf"{HALF}|cuda|gpu|nccl|nvidia|accelerator"),)
    PERHAPS_NONE = (Row(r"^(Type|Attribute)Error"),)
