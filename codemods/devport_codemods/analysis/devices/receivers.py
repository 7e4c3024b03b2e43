"""What a method is called on: a tensor, a module, a storage, or an object of the project's."""

import ast
import builtins
from collections.abc import Callable
from enum import Enum, auto
from functools import partial

from devport.index.project import FileSet
from devport.index.symbols import Symbols, are_whole
from devport.semantic.calls import function_having, is_method, is_self
from devport.semantic.names import called_word, method_of, qualified
from devport.semantic.summary import Role
from devport.syntax.tree import class_of, last_identifier, module_of, parameters, parent
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.devices.kinds import LAYER, is_module, is_tensor
from devport_codemods.analysis.devices.overrides import Override, overrides_in
from devport_codemods.analysis.syntax import is_stored, lookup, of_type
from devport_codemods.analysis.taint.frameworks import Framework, Frameworks
from devport_codemods.analysis.types import uses
from devport_codemods.analysis.types.inference import Inference
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.data.operations import FLOAT_FACTORIES, RETURNS_ITS_MODULE
from devport_codemods.data.torch_api import called, is_torch, words

TENSOR_METHODS = words("""
    bool byte clone contiguous detach expand fill_ flatten int long normal_ permute repeat reshape
    squeeze t transpose uniform_ unsqueeze view zero_ new new_zeros new_ones pin_memory
""")
KEEPS_ITS_KIND = RETURNS_ITS_MODULE | {"apply"}
MAX_CHAIN = 12

Kind = Callable[[ast.ClassDef, Symbols], bool]


class Receiver(Enum):
    TORCH = auto()
    STORAGE = auto()
    OTHER = auto()  # its `cuda` is not PyTorch's
    DOUBTFUL = auto()  # its `cuda` or its `to` may be another's, so they may differ


class Definer(Enum):
    LIBRARY = auto()
    PROJECT = auto()
    EITHER = auto()


class Receivers:
    def __init__(
        self, interpreter: AbstractInterpreter, frameworks: Frameworks, inference: Inference
    ) -> None:
        self._reaching = interpreter.reaching
        self._symbols = interpreter.symbols
        self._project = interpreter.project
        self._frameworks = frameworks
        self._inference = inference

    def classify(self, call: ast.Call, receiver: ast.expr) -> Receiver:
        if _is_storage(receiver):
            return Receiver.STORAGE
        if self._is_namespace(receiver) or any(map(_holds_options, self._roots(receiver))):
            return Receiver.OTHER
        owner, overrides = self._frameworks.of(call), self._own_overrides(call)
        path = module_of(call).path
        if owner is Framework.OTHER or (overrides and not self._frameworks.uses_torch(path)):
            return Receiver.OTHER
        if any(override.replaces_torchs for override in overrides):
            return Receiver.DOUBTFUL
        if called_word(receiver) == "super" and (class_ := class_of(call)):
            kinds = {self._of_classes(self._symbols.mro(class_)[1:])}
        elif overrides or self._overrides_to(self._program_of(call)):
            kinds = {self._of_root(root, receiver, overrides) for root in self._roots(receiver)}
        else:
            kinds = {self._of_plain_root(root) for root in self._roots(receiver)}
        kind = kinds.pop() if len(kinds) == 1 else Receiver.DOUBTFUL
        if kind is not Receiver.OTHER and self._overrides_to(self._program_of(call), is_tensor):
            return Receiver.TORCH if self._is_plain(receiver) else Receiver.DOUBTFUL
        if kind is Receiver.OTHER or (kind, owner) == (Receiver.TORCH, Framework.TORCH):
            return kind
        return Receiver.TORCH if self._is_tensor(receiver, overrides) else Receiver.DOUBTFUL

    def definer_of(
        self, call: ast.Call, counts: Callable[[ast.ClassDef], bool] = lambda _: True
    ) -> Definer:
        """Whose method it is. `counts` passes over the classes whose own does as the library's."""
        if not (method := method_of(call)):
            return Definer.LIBRARY
        (receiver, word), mro = method, self._symbols.mro
        paths = self._program_of(call).mentioning(word, role=Role.METHOD)
        nodes = (node for module in self._project.modules(paths) for node in module.mentions(word))
        owners = {parent(node) for node in nodes if is_method(node) and counts(parent(node))}
        if not owners:
            return Definer.LIBRARY

        def of_mro(classes: list[ast.ClassDef]) -> Definer:
            return Definer.LIBRARY if owners.isdisjoint(classes) else Definer.PROJECT

        def of_root(root: ast.AST) -> set[Definer]:
            if classes := self._reaching.classes_of(root):
                return {of_mro(mro(class_)) for class_ in classes}
            return {Definer.LIBRARY if _is_made_by_torch(root) else Definer.EITHER}

        if called_word(receiver) == "super" and (class_ := class_of(call)):
            return of_mro(mro(class_)[1:])
        roots = [receiver] if is_self(receiver) else self._reaching.roots(receiver) or [receiver]
        found = {definer for root in roots for definer in of_root(root)}
        if found == {Definer.EITHER} and self._inference.is_tensor(receiver):
            return Definer.LIBRARY
        return found.pop() if len(found) == 1 else Definer.EITHER

    def can_be_left_out(self, call: ast.Call) -> bool:
        """Whether, without a GPU, no `cuda` that this may be has anything to do."""
        overrides = self._own_overrides(call)
        return all(override.only_moves or override.replaces_torchs for override in overrides)

    def moves_a_tensor(self, move: ast.Call) -> bool:
        method = method_of(move)
        return method is not None and self._is_tensor(method[0], self._own_overrides(move))

    def is_data_parallel(self, model: ast.expr) -> bool:
        return any(called_word(root) == "DataParallel" for root in self._roots(model))

    def _is_plain(self, receiver: ast.expr) -> bool:
        """A layer or a new tensor. An operation on a derived tensor gives one of its class."""
        names = map(called, self._roots(receiver))
        made = (name for name in names if not LAYER.fullmatch(name))
        return all(name.removeprefix("torch.") in FLOAT_FACTORIES for name in made)

    def _program_of(self, node: ast.AST) -> FileSet:
        return self._project.program_of(module_of(node).path)

    def _own_overrides(self, call: ast.Call) -> list[Override]:
        found = overrides_in(self._program_of(call))
        return [override for override in found if override.accepts(call)]

    def _is_tensor(self, receiver: ast.expr, overrides: list[Override]) -> bool:
        """By how it was made or how it is used, unless a class of the project could pass too."""
        if any(override.mimics_a_tensor for override in overrides):
            return False
        if self._inference.is_tensor(receiver):
            return True
        return any(map(uses.is_used_as_tensor, uses.final_uses(parent(parent(receiver)))))

    def looks_like_model(self, node: ast.expr) -> bool:
        is_named = is_self(node) or heuristics.is_model(last_identifier(node))
        return bool(is_named) or any(map(self._makes_a_model, self._roots(node)))

    def _makes_a_model(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        word, declared = called_word(node), self._symbols.declarations(node.func)
        is_named = word[:1].isupper() and heuristics.is_model(word)
        is_own = any(of_type(ast.ClassDef, declared))
        return is_named or is_own or bool(LAYER.fullmatch(called(node)))

    def _overrides_to(self, program: FileSet, is_kind: Kind = is_module) -> bool:
        def look(path: str) -> bool:
            modules = list(self._project.modules([path]))
            found = (node for module in modules for node in module.mentions("to"))
            owners = (parent(node) for node in found if is_method(node))
            is_overridden = any(is_kind(owner, self._symbols.afresh()) for owner in owners)
            return is_overridden or not are_whole(modules, [path])

        paths = program.mentioning("to", role=Role.METHOD)
        return any(self._project.fact((is_kind, p), partial(look, p)) for p in paths)

    def _roots(self, receiver: ast.expr) -> list[ast.AST]:
        pending: list[ast.AST] = [receiver]
        found: list[ast.AST] = []
        for node in pending:
            for root in [node] if is_self(node) else self._reaching.roots(node):
                method = method_of(root)
                if not method or method[1] not in KEEPS_ITS_KIND or len(pending) > MAX_CHAIN:
                    found.append(root)
                elif method[0] not in pending:
                    pending.append(method[0])
        return found or [receiver]

    def _of_classes(self, mro: list[ast.ClassDef]) -> Receiver:
        if self._symbols.member(mro, "cuda"):
            return Receiver.OTHER
        return Receiver.DOUBTFUL if self._symbols.member(mro, "to") else Receiver.TORCH

    def _of_plain_root(self, root: ast.AST) -> Receiver:
        """A class with no base from torch has its `cuda` from `__getattr__`, or from outside."""
        classes = [] if is_self(root) else self._reaching.classes_of(root)
        is_foreign = any(self._has_no_base_from_outside(class_) for class_ in classes)
        return Receiver.DOUBTFUL if is_foreign else Receiver.TORCH

    def _has_no_base_from_outside(self, class_: ast.ClassDef) -> bool:
        bases = self._symbols.bases(class_)
        outside = (base for base in bases if not self._symbols.declarations(base))
        return all(hasattr(builtins, qualified(base)) for base in outside)

    def _of_root(self, root: ast.AST, receiver: ast.expr, overrides: list[Override]) -> Receiver:
        if classes := self._reaching.classes_of(root):
            classes += self._symbols.subclasses(classes[0]) if is_self(root) else []
            kinds = {self._of_classes(self._symbols.mro(class_)) for class_ in classes}
            is_given = any(override.given_in for override in overrides)
            if kinds == {Receiver.TORCH}:
                return Receiver.DOUBTFUL if is_given else self._of_plain_root(root)
            return kinds.pop() if len(kinds) == 1 else Receiver.DOUBTFUL
        overrides = [override for override in overrides if not override.is_confined]
        if not overrides and not self._overrides_to(self._program_of(receiver)):
            return Receiver.TORCH
        is_computed = isinstance(root, ast.BinOp | ast.Compare | ast.UnaryOp | ast.Constant)
        is_made = _is_made_by_torch(root)
        files = (module_of(root).path, module_of(receiver).path)
        if LAYER.fullmatch(called(root)) and any(own.given_in in files for own in overrides):
            return Receiver.DOUBTFUL
        is_mimicked = any(override.mimics_a_tensor for override in overrides)
        if is_made or ((is_computed or called_word(root) in TENSOR_METHODS) and not is_mimicked):
            return Receiver.TORCH
        names = called_word(root) or last_identifier(root), last_identifier(receiver)
        if any(map(heuristics.is_model, names)):
            return Receiver.DOUBTFUL
        # A loop over a loader gives batches, which no class that derives from `Module` is.
        is_batch = is_stored(root) or isinstance(root, ast.Subscript)
        overrides = [own for own in overrides if not (is_batch and own.is_of_a_module)]
        return Receiver.DOUBTFUL if overrides else Receiver.TORCH

    def _is_namespace(self, receiver: ast.expr) -> bool:
        """`numba.cuda()`, `utils.cuda(x)` or `Batch.cuda(x)`: a module or a class."""
        if any(of_type(ast.ClassDef, self._symbols.declarations(receiver))):
            return True
        bindings = lookup(receiver)
        if not bindings or not all(isinstance(binding, ast.alias) for binding in bindings):
            return False
        is_located = self._project.locate(qualified(receiver), module_of(receiver).path)
        return isinstance(parent(bindings[0]), ast.Import) or bool(is_located)


def _is_made_by_torch(root: ast.AST) -> bool:
    return isinstance(root, ast.Call) and is_torch(root.func) and called_word(root) != "load"


def _holds_options(root: ast.AST) -> bool:
    """Its `cuda` is a field, which may hold a function."""
    return called_word(root) in ("parse_args", "Namespace", "SimpleNamespace")


def _is_storage(receiver: ast.expr) -> bool:
    """`x.storage()`, or the first parameter of a function for `map_location`."""
    if heuristics.gives_a_storage(called_word(receiver)):
        return True
    bindings = lookup(receiver)
    if not bindings or not isinstance(bindings[0], ast.arg):
        return False
    function = function_having(bindings[0])
    names = [parameter.arg for parameter in parameters(function) if parameter.arg != "self"]
    if len(names) != 2 or names[0] != bindings[0].arg:
        return False
    holder = parent(function)
    is_passed = last_identifier(holder) == "map_location" or heuristics.loads(called_word(holder))
    return is_passed or heuristics.are_storage_and_location(" ".join(names))
