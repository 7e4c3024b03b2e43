"""The uses that make a device, a backend or a tensor type a hazard. Any other use is harmless."""

import ast
import builtins
import re

from devport.index.symbols import Symbols
from devport.semantic.bindings import assigned_targets
from devport.semantic.calls import fallback_of, makes_record, receiving
from devport.semantic.heuristics import is_logger
from devport.semantic.names import call_of, call_taking, called_word, method_of, qualified, text_of
from devport.semantic.options import option_of
from devport.syntax.tree import dotted, last_identifier, module_of, parent, statement_of, walk
from devport_codemods.data.torch_api import called, called_in_cuda, words

DEVICE_KEYWORDS = words("""
    device map_location device_map torch_device target_device execution_device onload_device
""")
UNPACKED_DEVICES = ("device", "device_map")
DEVICE_POSITIONS = {
    "torch.load": 1,
    "torch.jit.load": 1,
    "torch.Generator": 0,
    "torch.set_default_device": 0,
    "torch.hub.load_state_dict_from_url": 2,
    "torch.utils.model_zoo.load_url": 2,
    "torch.distributed.device_mesh.init_device_mesh": 0,
    "torch.distributed.init_device_mesh": 0,
}
# These take a device and do not mind if it is absent; the DDP rule handles `device_ids`.
TOLERANT = words("autocast GradScaler device DataParallel DistributedDataParallel custom_fwd cuda")
BOOKKEEPING = re.compile(r"append|add\w*|join|assert\w+|param\w*|set\w*|get|is_\w+")
BACKEND_POSITIONS = {"init_process_group": 0, "new_group": 2, "init_distributed": 0}


def is_torch_device_slot(node: ast.AST) -> bool:
    """Whether torch itself takes `node` for the device of a tensor, a module or a generator."""
    if not (taken := call_taking(node)):
        return False
    call, slot = taken
    name, word = called(call), called_word(call)
    if method_of(call) and not name.startswith("torch."):
        is_move = word in ("to", "to_empty") and slot in (0, "device")
        return is_move or (word.startswith("new") and slot == "device")
    if not name.startswith("torch.") or word in TOLERANT or _is_run_time_call(call):
        return False
    return slot in ("device", "map_location") or DEVICE_POSITIONS.get(name, -1) == slot


def is_index_slot(node: ast.AST) -> bool:
    """`torch.device(0)` raises on the CPU build, although `torch.device("cuda")` does not."""
    taken = call_taking(node)
    if taken and called(taken[0]) == "torch.device":
        return taken[1] == 0 and len(taken[0].args) == 1
    return is_torch_device_slot(node)


def starts_cuda(sink: ast.AST) -> bool:
    """Naming a device or setting a default does not, so a check there can still be too early."""
    taken = call_taking(sink)
    return not (taken and called(taken[0]).startswith(("torch.set_default", "torch.device")))


def _is_run_time_call(call: ast.Call) -> bool:
    return bool(called_in_cuda(call)) and not called_word(call).endswith("Tensor")


def takes_device(symbols: Symbols, node: ast.expr) -> bool:
    holder = parent(node)
    if is_torch_device_slot(node) or isinstance(holder, ast.withitem):
        return True
    if isinstance(holder, ast.Dict) and node in holder.values:
        key = last_identifier(holder.keys[holder.values.index(node)])
        return _is_device_map(holder) or (key in UNPACKED_DEVICES and _is_unpacked(holder))
    if not (taken := call_taking(node)):
        entries = (target for target in assigned_targets(node) if isinstance(target, ast.Subscript))
        return any(
            "device_map" in (last_identifier(entry), last_identifier(entry.value))
            for entry in entries
        )
    call, slot = taken
    if makes_record(call):
        return slot in UNPACKED_DEVICES and _is_unpacked(call)
    word = called_word(call)
    if called(call).startswith("torch.") or word in TOLERANT or BOOKKEEPING.fullmatch(word):
        return False
    if is_logger(word) or option_of(call) or fallback_of(call) or _is_builtin(call):
        return False
    is_named = (
        slot in DEVICE_KEYWORDS
        if isinstance(slot, str)
        else last_identifier(node).lower() == "device"
    )
    return is_named and not _can_be_followed(symbols, call, slot)


def _is_device_map(record: ast.Dict) -> bool:
    holder = parent(record)
    names = [holder, *assigned_targets(record)]
    if isinstance(holder, ast.Dict) and record in holder.values:
        return last_identifier(holder.keys[holder.values.index(record)]) == "device_map"
    return "device_map" in map(last_identifier, names) or called_word(holder) == "dispatch_model"


def _can_be_followed(symbols: Symbols, call: ast.Call, slot: int | str) -> bool:
    if callees := symbols.callees(call):
        return any(receiving(callee, call, slot) for callee in callees)
    classes = (node for node in symbols.declarations(call.func) if isinstance(node, ast.ClassDef))
    return any(symbols.member(symbols.mro(class_), str(slot)) for class_ in classes)


def _is_builtin(call: ast.Call) -> bool:
    return hasattr(builtins, qualified(call.func))


def _is_unpacked(record: ast.AST) -> bool:
    """Whether a dictionary is passed on as `**keywords`, or is named as if it will be."""
    holder = parent(record)
    if isinstance(holder, ast.keyword) and holder.arg is None:
        return True
    name = last_identifier(holder.targets[0] if isinstance(holder, ast.Assign) else holder)
    uses = map(parent, module_of(record).mentions(name))
    return "kwargs" in name or any(isinstance(use, ast.keyword) and not use.arg for use in uses)


def takes_backend(symbols: Symbols, node: ast.expr) -> bool:
    if not (taken := call_taking(node)):
        return False
    call, slot = taken
    word = called_word(call)
    if word not in BACKEND_POSITIONS:
        return str(slot).endswith("backend") and word.endswith(("Strategy", "GroupKwargs"))
    is_backend = slot in (BACKEND_POSITIONS[word], "backend", "dist_backend")
    return is_backend and not symbols.callees(call, guess=False)


def takes_type(symbols: Symbols, node: ast.expr) -> bool:
    if call_of(node):
        return True
    holder = parent(node)
    if isinstance(holder, ast.Compare):
        asks_type = any(called_word(side) == "type" for side in (holder.left, *holder.comparators))
        return (
            asks_type and isinstance(holder.ops[0], ast.Eq | ast.NotEq) and _expects_a_match(holder)
        )
    if not (taken := call_taking(holder if isinstance(holder, ast.Tuple) else node)):
        return False
    call, slot = taken
    if called(call) == "isinstance":
        return slot == 1 and _expects_a_match(call)
    is_cast = called_word(call) == "type" and bool(method_of(call))
    return is_cast or called(call) == "torch.set_default_tensor_type"


def _is_cpu_type(node: ast.AST) -> bool:
    return bool(re.search(r"(?<!cuda)\.[A-Z]\w+Tensor$", dotted(node) or text_of(node)))


def _expects_a_match(test: ast.AST) -> bool:
    """Not so if the CPU's types are handled as well, or if the test guards work on the GPU."""
    statement = statement_of(test)
    while isinstance(parent(statement), ast.If) and parent(statement).orelse == [statement]:
        statement = parent(statement)
    if any(map(_is_cpu_type, walk(statement))):
        return False
    guarded = [] if isinstance(statement, ast.Expr | ast.Assert) else walk(statement)
    return not any(called_word(node) in ("cuda", "cpu", "get_device") for node in guarded)
