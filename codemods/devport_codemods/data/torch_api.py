"""Facts about PyTorch's API. The tests check the tables of `torch.cuda` against the real one."""

import ast
import re
from collections.abc import Iterable

from devport.semantic.names import qualified, starred_names

EXTERNAL = frozenset(["torch", "numpy"])  # never taken for modules of the project
DTYPES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "bool",
}
LEGACY_TYPE = re.compile(
    rf"torch\.cuda\.(sparse\.)?({'|'.join(DTYPES)}|ComplexFloat|ComplexDouble)(Tensor|Storage)"
)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def last_words(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in names)


# Below, names are relative to `torch.cuda`.

HARMLESS = words("""
    CudaError DeferredCudaCallError OutOfMemoryError StreamContext amp check_error cudaStatus
    caching_allocator_disabled caching_allocator_enable device_count device_of empty_cache
    get_arch_list get_gencode_flags get_rng_state_all has_half has_magma host_memory_stats
    host_memory_stats_as_nested_dict is_available is_bf16_supported is_initialized
    is_tf32_supported list_gpu_processes manual_seed manual_seed_all max_memory_allocated
    max_memory_cached max_memory_reserved memory_allocated memory_cached memory_reserved
    memory_stats memory_stats_as_nested_dict seed seed_all set_rng_state set_rng_state_all stream
    nccl.is_available
""")

# Called for their effect, which the CPU does not need.
COMMANDS = words("""
    init ipc_collect set_device set_stream set_sync_debug_mode synchronize
    set_per_process_memory_fraction reset_accumulated_host_memory_stats
    reset_accumulated_memory_stats reset_max_memory_allocated reset_max_memory_cached
    reset_peak_host_memory_stats reset_peak_memory_stats _sleep _lazy_init _record_memory_history
    _dump_snapshot nvtx.mark nvtx.range_end nvtx.range_pop nvtx.range_push nvtx.range_start
    profiler.start profiler.stop
""")

# Asked for their answer, and what stands in for it. `{torch}` is the file's name for torch.
QUERIES = {
    "can_device_access_peer": "False",
    "clock_rate": "0",
    "current_device": "0",
    "device_memory_used": "0",
    "get_allocator_backend": '"native"',
    "get_device_capability": "(0, 0)",
    "get_device_name": '"cpu"',
    "get_device_properties": "",
    "get_per_process_memory_fraction": "1.0",
    "get_rng_state": "{torch}.get_rng_state()",
    "get_sync_debug_mode": "0",
    "initial_seed": "{torch}.initial_seed()",
    "is_current_stream_capturing": "False",
    "mem_get_info": "(0, 0)",
    "memory_snapshot": "[]",
    "memory_summary": '""',
    "memory_usage": "0",
    "nccl.version": "(0, 0, 0)",
    "power_draw": "0",
    "temperature": "0",
    "utilization": "0",
}
PROPERTIES = {
    "name": '"cpu"',
    "major": "0",
    "minor": "0",
    "total_memory": "0",
    "multi_processor_count": "1",
}
CONTEXTS = words("device nvtx.range profiler.profile")
STREAMS = words("Stream current_stream default_stream")
EVENTS = words("Event")

_RUN_EAGERLY = "run the captured code directly when there is no GPU"
_GUARD = "guard it with `torch.cuda.is_available()`"
UNPORTABLE = {
    **dict.fromkeys(words("CUDAGraph graph graph_pool_handle graphs"), _RUN_EAGERLY),
    "make_graphed_callables": "use the callables as they are when there is no GPU",
    "default_generators": "use `torch.default_generator` when there is no GPU",
    "jiterator": "write the kernel with torch operations",
    "comm": "use `torch.cat`, `torch.chunk` or `sum` when there is no GPU",
    "nccl": "use the collectives of `torch.distributed`",
    **dict.fromkeys(
        words("""
            CUDAPluggableAllocator ExternalStream GreenContext MemPool caching_allocator_alloc
            caching_allocator_delete change_current_allocator cudart current_blas_handle
            current_solver_handle gds get_stream_from_external green_contexts tunable use_mem_pool
        """),
        _GUARD,
    ),
}

# Modules whose functions `torch.cuda` also has under its own name.
REEXPORTED = re.compile(r"(memory|random|streams)\.")
CONVENTIONAL = {"nn": "torch.nn", "dist": "torch.distributed", "cudnn": "torch.backends.cudnn"}


def full_name(node: ast.AST) -> str:
    """The qualified name, also where torch comes through a star import or another module."""
    name = qualified(node)
    if not name or name.startswith("torch."):
        return name
    _, torch, rest = f".{name}.".partition(".torch.")
    if torch and rest.startswith(("cuda.", "version.", "load.", "device.")):
        return f"torch.{rest[:-1]}"
    root, dot, rest = name.partition(".")
    if starred := starred_names(node):
        if root in CONVENTIONAL:
            return CONVENTIONAL[root] + dot + rest
        for argument in starred:
            word = argument.removeprefix("torch.cuda.")
            if LEGACY_TYPE.fullmatch(argument) or word in COMMANDS | STREAMS | {"is_available"}:
                return argument
    return name


def called(node: ast.AST | None) -> str:
    return full_name(node.func) if isinstance(node, ast.Call) else ""


def in_cuda(node: ast.AST) -> str:
    """`synchronize` for `torch.cuda.synchronize`; nothing for what is outside `torch.cuda`."""
    name = full_name(node)
    return REEXPORTED.sub("", name[11:], 1) if name.startswith("torch.cuda.") else ""


def called_in_cuda(node: ast.AST | None) -> str:
    return in_cuda(node.func) if isinstance(node, ast.Call) else ""


def is_torch(node: ast.AST) -> bool:
    return full_name(node).partition(".")[0] == "torch"
