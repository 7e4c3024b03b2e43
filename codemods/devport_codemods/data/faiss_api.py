"""What faiss has only on a GPU, and what does the same on the CPU."""

import re
from typing import NamedTuple

from devport_codemods.data.torch_api import words

GPU_ONLY = re.compile(r"(Standard)?Gpu\w+|index_\w*gpu\w*|\w+_gpu")
# These only tell an index how to use its GPU.
SETUP = re.compile(r"StandardGpuResources|GpuResourcesVector|Gpu\w*(Config|ClonerOptions)")
GPU_ONLY_METHODS = words("""
    copyFrom copyTo getDevice getNumProbes getNumVecs getResources reclaimMemory reserveMemory
    setNumProbes setPrecomputedCodes
""")
# The functions that copy an index, with its position.
TRANSFERS = {
    "index_cpu_to_all_gpus": 0,
    "index_cpu_to_gpu": 2,
    "index_cpu_to_gpu_multiple": 2,
    "index_cpu_to_gpu_multiple_py": 1,
    "index_cpu_to_gpus_list": 0,
    "index_gpu_to_cpu": 0,
}


class CpuEquivalent(NamedTuple):
    """It takes the same arguments, less the resources at the start and the settings at the end."""

    name: str
    arguments: int
    needs_quantizer: bool = False


CPU_EQUIVALENTS = {
    "GpuIndexBinaryFlat": CpuEquivalent("IndexBinaryFlat", 1),
    "GpuIndexFlat": CpuEquivalent("IndexFlat", 2),
    "GpuIndexFlatIP": CpuEquivalent("IndexFlatIP", 1),
    "GpuIndexFlatL2": CpuEquivalent("IndexFlatL2", 1),
    "GpuIndexIVFFlat": CpuEquivalent("IndexIVFFlat", 3, needs_quantizer=True),
    "GpuIndexIVFPQ": CpuEquivalent("IndexIVFPQ", 5, needs_quantizer=True),
    "GpuParameterSpace": CpuEquivalent("ParameterSpace", 0),
    "knn_gpu": CpuEquivalent("knn", 3),
    "pairwise_distance_gpu": CpuEquivalent("pairwise_distances", 2),
}
