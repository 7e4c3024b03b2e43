"""Guesses from names, for when resolving a name has failed. Most go by whole words.

Those that need no knowledge of PyTorch are in `devport.semantic.heuristics`.
"""

import ast
import re

from devport.semantic.heuristics import Guess, with_words
from devport.syntax.words import words_in

# These stems are in no ordinary word, and are often written together with others: `ngpus`.
GPU = r"[a-z]*(?<!barra)(cuda|gpu)[a-z]*"
PACKAGE = (
    "apex|triton|flash|flashattn|cupy|xformers|bitsandbytes|bnb|deepspeed|tensorrt|(py)?nvml|dali"
    "|fused"
)
DEVICE = r"[a-z]*device[a-z]*"


def any_word(guess: Guess, *nodes: ast.AST) -> bool:
    """Whether the guess holds of an identifier or a short string in this code."""
    return any(map(guess, words_in(*nodes)))


def with_letters(pattern: str) -> Guess:
    """For a name that is told by its capitals, or by how it begins or ends."""
    search = re.compile(pattern).search
    return lambda name: bool(search(name))


# Flags and tests

names_gpu = with_words(GPU)
shows_gpu_code = with_words(rf"{GPU}|torch|nccl|nvidia|nvcc|faiss|lightning|{PACKAGE}")
names_cuda = with_letters("cuda")
names_faiss = with_letters("faiss")
names_device = with_words(DEVICE)
# The default of a place with such a name tells whether the GPU is used.
is_gpu_flag = with_words(
    rf"{GPU}|{DEVICE}|(no|use|on)?cpus?|nccl|accel(erat(or|e|ed))?s?|amp|fp16|half|{PACKAGE}"
)
# One with such a name, and no value that can be seen, is taken to be off.
is_boolean_gpu_flag = with_words(
    rf"^_*(?!no|dis|force_cpu|without|skip)(\w+_)?(use|has|have|is|on|with|enable|test|run)?_?"
    rf"(cuda|gpu|{PACKAGE})(_?(attn|attention|\d))*"
    r"(_?(available|enabled|on|mode|flag|ok|present|installed|device|tensor))?$"
)
# With an accelerator, such a flag asks for that, and so may well be on.
asks_for_gpu = with_words(
    r"^_*((use|enable|with|is|has|on)_?)?(cuda|gpus?)(_?(ids?|mode|available|enabled))?$"
)
is_predicate = with_words("is")
asks_about_the_machine = with_words(r"avail|(un)?available|availability|versions?|built")
asks_what_gpu_can_do = with_words(r"capability|major|is_\w*(bf16|bfloat16|tf32|ampere)")
asks_if_installed = with_words(
    r"avail|(un)?available|availability|has_\w*|have_\w*|find_spec|type_checking|install(ed)?"
)
asks_for_xformers = with_words(r"xformers_?(is_)?(available|installed)|^has_xformers$")
asks_for_slow_mode = with_words(r"half|b?f(p|loat)?16|16|dtype|precision|amp|compiled?")
asks_for_wrapper = with_words(
    r"modules?|(data)?parallel(ism|ize)?|isinstance|hasattr|ddp|distributed"
)
asks_for_platform = with_words(r"platform|hasattr|windows|posix|linux")
asks_for_version = with_words(
    r"(torch|numpy|py|python)?version|^(hasattr|find_spec|type_checking)$"
    r"|^_?(is_)?py(thon)?_?[23]"
    r"|(py)?(torch|numpy|np|scipy|pil)\w*_(\d+|major|minor|greater|less|lower|higher|[lg][et])"
)
names_other_accelerator = with_words(r"mps|[xnh]pu|mlu|tpu|xla")
names_mps_or_xpu = with_words(r"mps|xpu|default_restore_location")
names_attention_package = with_words(r"flash|flashattn|xformers|xops")
means_gpu_is_present = with_words(
    r"^(?!.*(built|build|compiled|version|support))"
    r"(.*gpu.*|\w*use_cuda|\w*cuda_(is_)?avail\w*|_*(has|have)_cuda)$"
)

# Functions

may_stop_the_program = with_words(rf"{GPU}|requires?|ensure|exit|die|abort|fail|fatal")
is_gpu_only_mark = with_words(
    r"^((require|need|only|skip_?(if|unless)_?(no|not)|skip_?unless)\w*(cuda|gpu)\w*"
    r"|(cuda|gpu)_?(only|test|required)|(multi_?)?(cuda|gpu))$"
)
may_be_a_test_mark = with_words(r"skip[a-z]*|requires?|needs?|only|mark")
trains = with_words(r"^(backward|step|fit|run_epoch)$|(pre|re)?train(ing|er)?")
may_move = with_words(rf"to$|torch|{DEVICE}|{GPU}")
runs_a_model = with_words(r"^(forward\w*|generate|(en|de)code\w*)$")
keeps_its_operands_dtype = with_words(r"rearrange|flash_attn|attention$")
is_a_move = with_letters("cuda$")
gives_a_device = with_letters("_device$")
gives_a_storage = with_letters("(?i)storage")
loads = with_letters("load")
is_loader = with_letters("^_?from_")
seeds = with_letters("seed")
wraps_a_model = with_letters("DataParallel|DDP")
works_in_place = with_letters(r"^(backward|step|\w+_)$")
is_hook = with_letters(r"^(__(?!init__)\w+__|forward|run|setup|prepare_data)$")
may_be_a_test = with_letters("^test")
is_test_case = with_letters("^(test_|Test)")
expects_an_error = with_letters(r"^(raises|assert(R|_r)aises\w*|expectedFailure|xfail)$")
# These are patterns, for the index to look up.
LOADER_HOOKS = r"\w*collate\w*|worker_init\w*"
FALLS_BACK = r"is_available|\w*usable_\w+|\w+_at_hand"

# Classes

is_module_class = with_letters("Module")
is_tensor_class = with_letters("Tensor$")
is_settings_class = with_letters("(Arguments|Config)$")
is_trainer = with_letters("Trainer|Fabric")
is_gpu_strategy = with_letters(r"(?i)^(?!xla)\w*(fsdp|deepspeed|fully_?sharded)")
is_parallel_strategy = with_letters("(?i)ddp")

# Values

is_device = with_words(rf"{DEVICE}|dev$|location")
is_device_object = with_words(rf"{DEVICE}|dev")
is_backend = with_words(r"backends?")
is_gpu_index = with_words(r"(rank|process_index|gpu|gpu_?(ids?|idx|num)|device_?(ids?|idx|index))$")
is_gpu_count = with_words(r"n_?gpus?|num_gpus?|gpu_(count|num)s?|(num|n)_devices")
is_rank = with_words(r"(rank|localid|procid)$")
is_model = with_words(
    r"[a-z]*(model|module|coder|network|generator|discriminator)s?|pipe(line)?"
    r"|(?!(mag|pla|cabi|son|bon|inter|ether)net)[a-z]*net($|(?=\d)|_?[gd]$)"
)
is_data = with_words(r"(ins?|inputs?|outs?|outputs?|pred)$|kwargs|(mini)?batch(es)?")
is_dtype = with_words(r"[a-z]*type|b?float|half|precision")
is_mask = with_words(r"[a-z]*mask(s|ed)?")
is_loss = with_words(r"(?!gloss|floss)[a-z]*loss(es)?|^data$")
is_attention_setting = with_words(r"att(n|ention)_impl[a-z]*")
holds_a_device = with_letters("(?i)device$")
holds_a_tensor_type = with_letters("(Tensor|dtype)$")
holds_an_index = with_letters("(?i)(index|quantizer)$")
ends_with_rank = with_letters("rank$")
may_need_a_helper = with_letters("(?i)cuda|device")
is_callback = with_letters("callback")
are_storage_and_location = with_letters(r"^(stor\w* |\w+ (loc|tag))")
is_backend_key = with_letters("backend$")
is_accelerator_key = with_letters("accelerator$")
is_device_key = with_letters("device|^map_location$")
# A field of an unknown object is looked up by its name alone, which for `size` finds anything.
is_work_for_workers = with_words(
    r"transforms?|collat(e|er|or)|data(sets?)?|(train|val|test)?sets?|ds|fn|func(tion)?|workers?"
)


def is_about_devices(name: str) -> bool:
    """Whether a place with this name is worth following into other files."""
    return is_gpu_flag(name) or _holds_what_needs_a_gpu(name)


_holds_what_needs_a_gpu = with_words(r"backends?|tensor$|dev$")
