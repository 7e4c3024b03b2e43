"""What programs call their options for devices and sizes. A key is in lower case, with `_`."""

import re

from devport_codemods.data.torch_api import words

ON = words("true 1 yes on")

DEVICE = re.compile(r"(\w+_)?(dev|devices?|accelerator|gpus?)(_\w+)?")
GPU_DEVICE = re.compile(r"cuda(:\d+)?|gpu")
USES_GPU = re.compile(r"(use_?|with_|enable_|on_)?(cuda|gpu|multi_gpu)")
AVOIDS_GPU = re.compile(r"(no|disable|without)_?(cuda|gpu|accel)|(use_|force_|on_)?cpu(_only)?")
GPU_COUNT = re.compile(r"(n|num)_?gpus?|gpus")
GPU_NUMBERS = re.compile(rf"{GPU_COUNT.pattern}|(gpu|cuda|device)_?(ids?|num|idx|list)|gpu|devices")
SHARDING = re.compile(r"(deepspeed|fsdp|sharded_ddp)(_\w+)?")

HALF_SWITCH = re.compile(r"(use_|enable_|native_|apex_)?(fp16|bf16|half|amp|tf32|mixed_precision)")
PRECISION = re.compile(r"(mixed_|amp_|torch_)?(precision|dtype)")
FULL_PRECISION = {
    "16": "32",
    "16-mixed": "32",
    "bf16-mixed": "32",
    "bf16": "fp32",
    "fp16": "fp32",
    "amp": "fp32",
    "half": "full",
    "float16": "float32",
    "bfloat16": "float32",
}
FULL_PRECISION_NAMES = words("no none fp32 float32 32 full")

BATCH_SIZE = re.compile(
    r"(\w+_)?(batch_?size|bsz|bs|micro_?batch)(_per_\w+|_train|_val|_test|_eval)?"
    r"|(train_|global_|mini_?)?batch(_gpu)?|(samples|imgs|ims)_per_(gpu|batch)"
)
HELD_OUT = re.compile(r"val|test")
WORKERS = re.compile(r"(\w+_)?(n|num)?_?workers(_per_gpu)?|n_?threads|num_threads|n_cpu")
ACCUMULATION = re.compile(
    r"(grad(ient)?_)?accum(ulat(e|ion))?(_(steps?|iters?|every|grad_batches|freq))?|update_freq"
)
