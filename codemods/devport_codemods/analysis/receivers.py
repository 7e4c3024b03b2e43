"""Whose `.cuda()` a call is: PyTorch's, a storage's, or that of a class in the project."""

import ast
import re
from enum import Enum, auto

from devport.analysis.calls import function_having, is_method, is_self
from devport.analysis.names import called_word, method_of, qualified
from devport.analysis.places import is_named_like_settings
from devport.analysis.tree import (
    Function,
    class_of,
    inner_scope,
    module_of,
    parameters,
    parent,
    scope_of,
    word_of,
)
from devport_codemods.analysis.world import World
from devport_codemods.torch_api import called, is_torch, words

MODEL = re.compile(r"(?i)model|net($|\d|work|_?[gd]$)|module|[cd]oder|generator|discriminator|pipe")
TENSOR_METHODS = words("""
    bool byte clone contiguous detach expand fill_ flatten int long normal_ permute repeat reshape
    squeeze t transpose uniform_ unsqueeze view zero_ new new_zeros new_ones pin_memory
""")
KEEPS_ITS_KIND = words("cuda to float half double eval train cpu requires_grad_ apply")


class Receiver(Enum):
    TORCH = auto()
    STORAGE = auto()
    OTHER = auto()  # its `cuda` is not PyTorch's
    EITHER = auto()  # PyTorch's or the project's: it cannot be told


def classify(world: World, call: ast.Call, receiver: ast.expr) -> Receiver:
    if _is_storage(receiver):
        return Receiver.STORAGE
    if is_named_like_settings(receiver) and word_of(receiver) in ("args", "opt", "config", "cfg"):
        return Receiver.OTHER
    if _is_foreign_module(world, receiver):
        return Receiver.OTHER
    rivals = [each for each in _own_methods(world) if _accepts(each, call)]
    if called_word(receiver) == "super" and (owner := class_of(call)):
        inherited = world.symbols.member(world.symbols.ancestry(owner)[1:], "cuda")
        return Receiver.OTHER if inherited else Receiver.TORCH
    if not rivals:
        return Receiver.TORCH
    kinds = {_kind(world, root, rivals) for root in _roots(world, receiver)}
    return kinds.pop() if len(kinds) == 1 else Receiver.EITHER


def looks_like_model(world: World, node: ast.expr) -> bool:
    if is_self(node) or MODEL.search(word_of(node)):
        return True
    return any(_is_module_made(world, root) for root in _roots(world, node))


def _is_module_made(world: World, node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    is_layer = re.fullmatch(r"torch\.nn\.(\w+\.)*(?!Parameter)[A-Z]\w+", called(node))
    is_own = any(isinstance(each, ast.ClassDef) for each in world.symbols.declarations(node.func))
    return bool(
        is_layer or is_own or MODEL.search(called_word(node)[:1].isupper() * called_word(node))
    )


def _roots(world: World, receiver: ast.expr) -> list[ast.AST]:
    pending: list[ast.AST] = [receiver]
    found: list[ast.AST] = []
    for node in pending:
        for root in [node] if is_self(node) else world.places.roots(node):
            method = method_of(root)
            if method and method[1] in KEEPS_ITS_KIND and len(pending) < 12:
                pending += [method[0]] if method[0] not in pending else []
            else:
                found.append(root)
    return found or [receiver]


def _own_methods(world: World) -> list[Function]:
    project = world.project
    modules = project.modules(project.matching("cuda", r"def cuda\s*\("))
    found = (node for module in modules for node in module.mentions("cuda"))
    return [each for each in found if isinstance(each, Function) and is_method(each)]


def _accepts(method: Function, call: ast.Call) -> bool:
    """Whether the call could be of this method, going by its arguments and its result."""
    names = [each.arg for each in parameters(method)]
    if not method.args.kwarg and any(k.arg and k.arg not in names for k in call.keywords):
        return False
    if not method.args.vararg and len(call.args) >= len(names):
        return False
    returns_a_value = any(each.value for each in inner_scope(method).returns)
    return returns_a_value or isinstance(parent(call), ast.Expr)


def _kind(world: World, root: ast.AST, rivals: list[Function]) -> Receiver:
    symbols = world.symbols
    classes = world.places.classes_of(root)
    if classes and is_self(root):
        classes += symbols.heirs(classes[0])
    if classes:
        overrides = {bool(symbols.member(symbols.ancestry(each), "cuda")) for each in classes}
        if len(overrides) > 1:
            return Receiver.EITHER
        return Receiver.OTHER if overrides.pop() else Receiver.TORCH
    is_computed = isinstance(root, ast.BinOp | ast.Compare | ast.UnaryOp | ast.Constant)
    is_made = isinstance(root, ast.Call) and is_torch(root.func) and called(root) != "torch.load"
    if is_computed or is_made or called_word(root) in TENSOR_METHODS:
        return Receiver.TORCH
    # A loop over a loader gives batches, which no class that derives from `Module` is.
    all_modules = all("Module" in "".join(map(word_of, _bases(world, each))) for each in rivals)
    is_batch = isinstance(root, ast.Name | ast.Subscript) and not MODEL.search(ast.unparse(root))
    is_bound = not isinstance(root, ast.Name) or isinstance(root.ctx, ast.Store)
    return Receiver.TORCH if all_modules and is_batch and is_bound else Receiver.EITHER


def _bases(world: World, method: Function) -> list[ast.expr]:
    owner = class_of(method)
    return [
        base for each in (world.symbols.ancestry(owner) if owner else []) for base in each.bases
    ]


def _is_storage(receiver: ast.expr) -> bool:
    if "storage" in called_word(receiver).lower():
        return True
    bindings = scope_of(receiver).lookup(receiver.id) if isinstance(receiver, ast.Name) else []
    if not bindings or not isinstance(bindings[0], ast.arg):
        return False
    function = function_having(bindings[0])
    signature = [each for each in parameters(function) if each.arg != "self"]
    if len(signature) != 2 or signature[0] is not bindings[0]:
        return False
    is_passed = word_of(parent(function)) == "map_location" or "load" in called_word(
        parent(function)
    )
    return is_passed or bool(
        re.match(r"stor\w* |\w+ (loc|tag)", " ".join(p.arg for p in signature))
    )


def _is_foreign_module(world: World, receiver: ast.expr) -> bool:
    """`numba.cuda()`, `utils.cuda(x)` or `Batch.cuda(x)`: the receiver is a module or a class."""
    if any(isinstance(each, ast.ClassDef) for each in world.symbols.declarations(receiver)):
        return True
    bindings = scope_of(receiver).lookup(receiver.id) if isinstance(receiver, ast.Name) else []
    if not bindings or not all(isinstance(each, ast.alias) for each in bindings):
        return False
    is_located = world.project.locate(qualified(receiver), module_of(receiver).path)
    return isinstance(parent(bindings[0]), ast.Import) or bool(is_located)
