"""What faiss has only on a GPU, and what does the same on the CPU."""

import re
from typing import NamedTuple

from devport_codemods.facts.torch_api import words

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


class Twin(NamedTuple):
    """It takes the same arguments, less the resources at the start and the settings at the end."""

    name: str
    arguments: int
    needs_quantizer: bool = False


TWINS = {
    "GpuIndexBinaryFlat": Twin("IndexBinaryFlat", 1),
    "GpuIndexFlat": Twin("IndexFlat", 2),
    "GpuIndexFlatIP": Twin("IndexFlatIP", 1),
    "GpuIndexFlatL2": Twin("IndexFlatL2", 1),
    "GpuIndexIVFFlat": Twin("IndexIVFFlat", 3, needs_quantizer=True),
    "GpuIndexIVFPQ": Twin("IndexIVFPQ", 5, needs_quantizer=True),
    "GpuParameterSpace": Twin("ParameterSpace", 0),
    "knn_gpu": Twin("knn", 3),
    "pairwise_distance_gpu": Twin("pairwise_distances", 2),
}
