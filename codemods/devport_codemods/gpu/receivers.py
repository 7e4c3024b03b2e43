"""Whose `.cuda()` a call is: PyTorch's, a storage's, or that of a class in the project."""

import ast
import re
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from devport.index.project import FileSet
from devport.index.symbols import are_whole
from devport.semantic.calls import function_having, is_method, is_self
from devport.semantic.names import called_word, method_of, qualified
from devport.syntax.tree import (
    Function,
    class_of,
    inner_scope,
    module_of,
    parameters,
    parent,
    scope_of,
    word_of,
)
from devport_codemods.facts.torch_api import called, is_torch, words
from devport_codemods.gpu.world import World

MODEL = re.compile(r"(?i)model|net($|\d|work|_?[gd]$)|module|[cd]oder|generator|discriminator|pipe")
LAYER = re.compile(r"torch\.nn\.(\w+\.)*(?!Parameter)[A-Z]\w+")
STORAGE_PARAMETERS = re.compile(r"stor\w* |\w+ (loc|tag)")
TENSOR_METHODS = words("""
    bool byte clone contiguous detach expand fill_ flatten int long normal_ permute repeat reshape
    squeeze t transpose uniform_ unsqueeze view zero_ new new_zeros new_ones pin_memory
""")
KEEPS_ITS_KIND = words("cuda to float half double eval train cpu requires_grad_ apply")
MAX_CHAIN = 12


class Receiver(Enum):
    TORCH = auto()
    STORAGE = auto()
    OTHER = auto()  # its `cuda` is not PyTorch's
    DOUBTFUL = auto()  # its `cuda` or its `to` may be the project's, so they may differ


class OwnMethod(NamedTuple):
    """A `cuda` that the project defines. The defaults are for one that could not be read."""

    keywords: frozenset[str] | None = None
    positions: int | None = None
    returns_a_value: bool = True
    is_of_a_module: bool = False

    @classmethod
    def of(cls, method: Function, is_of_a_module: bool) -> "OwnMethod":
        names = frozenset(each.arg for each in parameters(method))
        return cls(
            None if method.args.kwarg else names,
            None if method.args.vararg else len(names) - 1,
            any(each.value for each in inner_scope(method).returns),
            is_of_a_module,
        )

    def accepts(self, call: ast.Call) -> bool:
        """Whether the call could be of this method, going by its arguments and its result."""
        given = {each.arg for each in call.keywords if each.arg}
        if self.keywords is not None and not given <= self.keywords:
            return False
        if self.positions is not None and len(call.args) > self.positions:
            return False
        return self.returns_a_value or isinstance(parent(call), ast.Expr)


class Receivers:
    def __init__(self, world: World) -> None:
        self._places = world.places
        self._symbols = world.symbols
        self._project = world.project

    def classify(self, call: ast.Call, receiver: ast.expr) -> Receiver:
        if _is_storage(receiver):
            return Receiver.STORAGE
        if word_of(receiver) in ("args", "opt", "config", "cfg") or self._is_namespace(receiver):
            return Receiver.OTHER
        if called_word(receiver) == "super" and (owner := class_of(call)):
            return self._of_classes(self._symbols.ancestry(owner)[1:])
        program = self._project.program_of(module_of(call).path)
        rivals = [each for each in self._own_cuda_methods(program) if each.accepts(call)]
        if not rivals and not self._overrides_to(program):
            return Receiver.TORCH
        kinds = {self._of_root(root, receiver, rivals) for root in self._roots(receiver)}
        return kinds.pop() if len(kinds) == 1 else Receiver.DOUBTFUL

    def looks_like_model(self, node: ast.expr) -> bool:
        is_named = is_self(node) or MODEL.search(word_of(node))
        return bool(is_named) or any(map(self._makes_a_model, self._roots(node)))

    def _makes_a_model(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        word, declared = called_word(node), self._symbols.declarations(node.func)
        is_named = LAYER.fullmatch(called(node)) or (word[:1].isupper() and MODEL.search(word))
        return bool(is_named) or any(isinstance(each, ast.ClassDef) for each in declared)

    def _own_cuda_methods(self, program: FileSet) -> list[OwnMethod]:
        def look(path: str) -> list[OwnMethod]:
            modules = list(self._project.modules([path]))
            nodes = (node for module in modules for node in module.mentions("cuda"))
            methods = (each for each in nodes if isinstance(each, Function) and is_method(each))
            found = [OwnMethod.of(each, self._is_of_a_module(each)) for each in methods]
            return found if are_whole(modules, [path]) else [OwnMethod()]

        paths = program.naming("cuda", r"def cuda\s*\(")
        return [m for p in paths for m in self._project.fact((OwnMethod, p), partial(look, p))]

    def _overrides_to(self, program: FileSet) -> bool:
        def look(path: str) -> bool:
            modules = list(self._project.modules([path]))
            found = (node for module in modules for node in module.nodes_near(rb"def to\(self"))
            is_overridden = any(is_method(each) and self._is_of_a_module(each) for each in found)
            return is_overridden or not are_whole(modules, [path])

        paths = program.containing("def to(self")
        return any(self._project.fact(("overrides to", p), partial(look, p)) for p in paths)

    def _roots(self, receiver: ast.expr) -> list[ast.AST]:
        pending: list[ast.AST] = [receiver]
        found: list[ast.AST] = []
        for node in pending:
            for root in [node] if is_self(node) else self._places.roots(node):
                method = method_of(root)
                if not method or method[1] not in KEEPS_ITS_KIND or len(pending) > MAX_CHAIN:
                    found.append(root)
                elif method[0] not in pending:
                    pending.append(method[0])
        return found or [receiver]

    def _of_classes(self, ancestry: list[ast.ClassDef]) -> Receiver:
        if self._symbols.member(ancestry, "cuda"):
            return Receiver.OTHER
        return Receiver.DOUBTFUL if self._symbols.member(ancestry, "to") else Receiver.TORCH

    def _of_root(self, root: ast.AST, receiver: ast.expr, rivals: list[OwnMethod]) -> Receiver:
        if classes := self._places.classes_of(root):
            subclasses = self._symbols.subclasses(classes[0]) if is_self(root) else []
            if subclasses is None:
                return Receiver.DOUBTFUL
            classes += subclasses
            kinds = {self._of_classes(self._symbols.ancestry(each)) for each in classes}
            return kinds.pop() if len(kinds) == 1 else Receiver.DOUBTFUL
        is_computed = isinstance(root, ast.BinOp | ast.Compare | ast.UnaryOp | ast.Constant)
        is_made = isinstance(root, ast.Call) and is_torch(root.func) and called_word(root) != "load"
        if is_computed or is_made or called_word(root) in TENSOR_METHODS:
            return Receiver.TORCH
        if MODEL.search(f"{called_word(root) or word_of(root)} {word_of(receiver)}"):
            return Receiver.DOUBTFUL
        # A loop over a loader gives batches, which no class that derives from `Module` is.
        is_looped = isinstance(getattr(root, "ctx", None), ast.Store)
        is_batch = is_looped or isinstance(root, ast.Subscript)
        rivals = [each for each in rivals if not (is_batch and each.is_of_a_module)]
        return Receiver.DOUBTFUL if rivals else Receiver.TORCH

    def _is_of_a_module(self, method: ast.AST) -> bool:
        ancestry = self._symbols.ancestry(parent(method))
        bases = (base for each in ancestry for base in each.bases)
        return any("Module" in word_of(base) or LAYER.fullmatch(qualified(base)) for base in bases)

    def _is_namespace(self, receiver: ast.expr) -> bool:
        """`numba.cuda()`, `utils.cuda(x)` or `Batch.cuda(x)`: a module or a class."""
        if any(isinstance(each, ast.ClassDef) for each in self._symbols.declarations(receiver)):
            return True
        bindings = scope_of(receiver).lookup(receiver.id) if isinstance(receiver, ast.Name) else []
        if not bindings or not all(isinstance(each, ast.alias) for each in bindings):
            return False
        is_located = self._project.locate(qualified(receiver), module_of(receiver).path)
        return isinstance(parent(bindings[0]), ast.Import) or bool(is_located)


def _is_storage(receiver: ast.expr) -> bool:
    """`x.storage()`, or the first parameter of a function for `map_location`."""
    if "storage" in called_word(receiver).lower():
        return True
    bindings = scope_of(receiver).lookup(receiver.id) if isinstance(receiver, ast.Name) else []
    if not bindings or not isinstance(bindings[0], ast.arg):
        return False
    function = function_having(bindings[0])
    names = [each.arg for each in parameters(function) if each.arg != "self"]
    if len(names) != 2 or names[0] != bindings[0].arg:
        return False
    holder = parent(function)
    is_passed = word_of(holder) == "map_location" or "load" in called_word(holder)
    return is_passed or bool(STORAGE_PARAMETERS.match(" ".join(names)))
