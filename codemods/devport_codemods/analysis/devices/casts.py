"""Casts to half precision: which are of models and which of data, and which run without a GPU."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import filterfalse
from typing import NamedTuple

from devport.index.project import Project
from devport.semantic.bindings import assigned_targets
from devport.semantic.branches import within_scope
from devport.semantic.names import (
    argument,
    call_of,
    called_word,
    method_of,
    nodes_beside,
    text_of,
)
from devport.semantic.summary import Role
from devport.syntax.magics import is_shown
from devport.syntax.tree import (
    Function,
    dotted,
    last_identifier,
    module_of,
    parameters,
    parent,
    start_of,
)
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.devices.kinds import (
    is_module,
    is_tensor,
    without_chain,
)
from devport_codemods.analysis.devices.receivers import Definer, Receivers
from devport_codemods.analysis.syntax import call_given, is_loaded, of_type
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.data.operations import RETURNS_ITS_MODULE
from devport_codemods.data.torch_api import called, full_name, words

BY_NAME = {
    "torch.float16": "float16",
    "torch.half": "float16",
    "torch.HalfTensor": "float16",
    "torch.bfloat16": "bfloat16",
}
BY_METHOD = {"half": "float16", "bfloat16": "bfloat16"}
FULL, UNKNOWN = "float32", "unknown"
MAKES_A_MODEL = words("from_pretrained from_config set_default_dtype set_default_tensor_type")
KEEPS_DTYPE = words("""
    to cuda cpu contiguous clone detach view reshape flatten permute transpose squeeze unsqueeze
    expand repeat requires_grad_ pin_memory div div_ mul mul_ clamp
""")
CASTS = words("float double type_as")
PRODUCT = re.compile(r"torch\.(nn\.functional\.)?(matmul|b?mm|einsum|linear|conv\w+d)")
HALF_NAMES = words("half float16 bfloat16 HalfTensor")
TAKE_DTYPES = words("dtype torch_dtype to type set_default_dtype set_default_tensor_type")
# A program with casts in more files has several models, and one's dtype says nothing of another's.
MAX_FILES = 12


class Cast(NamedTuple):
    call: ast.Call
    dtypes: frozenset[str]  # that it may give without a GPU; none if it is not made there
    is_half_on_gpu: bool


class Casts:
    def __init__(self, path: str, interpreter: AbstractInterpreter, receivers: Receivers) -> None:
        self._path, self._project = path, interpreter.project
        self._interpreter = interpreter
        self._receivers = receivers

    @cached_property
    def are_all_seen(self) -> bool:
        """Whether the program's casts are in few enough files. If not, only this file is read."""
        return len(self._files) <= MAX_FILES

    @cached_property
    def of_models(self) -> list[Cast]:
        return list(filter(None, map(self.read, filter(self.is_of_a_model, self._calls))))

    @cached_property
    def of_data(self) -> list[Cast]:
        return list(filter(None, map(self.read, filterfalse(self.is_of_a_model, self._calls))))

    @cached_property
    def has_cuda_autocast(self) -> bool:
        program = self._project.program_of(self._path)
        paths = program.mentioning("autocast", role=Role.CALLED)
        look = partial(_has_cuda_autocast, self._project)
        return any(self._project.fact(("autocast", path), partial(look, path)) for path in paths)

    def read(self, call: ast.Call) -> Cast | None:
        runs = self._interpreter.reach.runs_in_its_function
        if called_word(call) in BY_METHOD and method_of(call) and not call.args:
            if self.definer_of(call) is Definer.PROJECT:
                return None
            kinds: dict[ast.AST, str] = {call: BY_METHOD[called_word(call)]}
        elif (given := _dtype_given_to(call)) and not is_autocast(call):
            kinds = {root: _kind(root) for root in self._interpreter.reaching.roots(given)}
        else:
            return None
        dtypes = frozenset(kind for origin, kind in kinds.items() if runs(origin) and runs(call))
        return Cast(call, dtypes, not set(kinds.values()).isdisjoint(BY_METHOD.values()))

    def definer_of(self, cast: ast.Call) -> Definer:
        """A class that has a `float()` beside its `half()` is cast like a tensor."""
        symbols = self._interpreter.symbols

        def means_otherwise(class_: ast.ClassDef) -> bool:
            has_float = symbols.member(symbols.mro(class_), "float")
            return not (has_float or is_module(class_, symbols) or is_tensor(class_, symbols))

        return self._receivers.definer_of(cast, means_otherwise)

    def is_of_a_model(self, call: ast.Call) -> bool:
        if called_word(call) in MAKES_A_MODEL:
            return True
        method = method_of(call) if called_word(call) in ("to", "type", *BY_METHOD) else None
        receiver = method and without_chain(method[0])
        if not receiver or called_word(receiver) in MAKES_A_MODEL:
            return bool(receiver)
        statement = parent(call)
        if isinstance(statement, ast.Expr) and not is_shown(statement, module_of(call).source):
            return True  # only a module is cast in place
        named = (target for target in assigned_targets(call) if isinstance(receiver, ast.Call))
        return any(self._is_model(value) for value in (receiver, *named))

    def fed_by(self, data: ast.Call) -> ast.Call | None:
        """A call of a model or a layer that is given this value."""
        runs = self._interpreter.reach.runs_in_its_function
        for use in self._interpreter.flow.aliases(data, runs, _in_the_same_dtype):
            holder = parent(use)
            call = parent(holder) if isinstance(holder, ast.keyword | ast.Starred) else holder
            if not isinstance(call, ast.Call) or call.func is use:
                continue
            if self.runs_a_model(call) and not self._takes_any_dtype(call, use):
                return call
        return None

    def _takes_any_dtype(self, call: ast.Call, given: ast.expr) -> bool:
        kinds = map(_device_type, _autocasts_over(call))
        return "cpu" in kinds or self._casts_its_input(call, given)

    def _casts_its_input(self, call: ast.Call, given: ast.expr) -> bool:
        """Whether the model's `forward` begins by casting it."""
        symbols, places = self._interpreter.symbols, self._interpreter.reaching
        roots = of_type(ast.expr, places.roots(call.func))
        classes = [class_ for root in roots for class_ in places.classes_of(without_chain(root))]
        found = [member for c in classes for member in symbols.member(symbols.mro(c), "forward")]
        forward = found[0] if len(found) == 1 else None
        if not isinstance(forward, Function) or given not in call.args:
            return False
        names = [parameter.arg for parameter in parameters(forward)][call.args.index(given) + 1 :]
        mentions = module_of(forward).mentions(names[0], forward) if names else []
        reads = list(filter(is_loaded, mentions))
        first = call_of(parent(min(reads, key=start_of))) if reads else None
        return bool(first and (called_word(first) in CASTS or _dtype_given_to(first)))

    def multiplied_with(self, data: ast.Call) -> Iterator[ast.expr]:
        """The other operands of the products that take this value, which need one dtype."""
        runs = self._interpreter.reach.runs_in_its_function
        for use in self._interpreter.flow.aliases(data, runs, _in_the_same_dtype):
            match holder := parent(use):
                case ast.BinOp(op=ast.MatMult()):
                    yield holder.left if holder.right is use else holder.right
                case ast.Call() if PRODUCT.fullmatch(called(holder)):
                    operands = [arg for arg in holder.args if not isinstance(arg, ast.Constant)][:2]
                    yield from (arg for arg in operands if use in operands and arg is not use)

    def runs_a_model(self, call: ast.Call) -> bool:
        method = method_of(call)
        if method and heuristics.runs_a_model(method[1]):
            return self._is_model(method[0]) or self._is_model(call.func)
        is_torchs = called(call).startswith("torch.")
        is_declared = is_torchs or self._interpreter.symbols.declarations(call.func)
        is_other = is_declared or last_identifier(call.func) in KEEPS_DTYPE
        return not is_other and self._is_model(call.func)

    def calls_of(self, cast: ast.Call) -> Iterator[ast.Call]:
        """Those of the model that this casts, in its own file and under a name that it has here."""
        whole: ast.expr = cast
        while called_word(outer := parent(parent(whole))) in RETURNS_ITS_MODULE:
            whole = outer
        names = filter(None, map(dotted, [without_chain(cast), *assigned_targets(whole)]))
        for name in names:
            found = module_of(cast).mentions(name.rpartition(".")[2])
            yield from filter(None, (call_of(node) for node in found if dotted(node) == name))

    def _is_model(self, node: ast.expr) -> bool:
        if heuristics.is_data(last_identifier(node)):
            return False
        roots = self._interpreter.reaching.roots(node)
        found = (without_chain(value) for value in (node, *roots) if isinstance(value, ast.expr))
        looks = self._receivers.looks_like_model
        return any(looks(origin) or called_word(origin) in MAKES_A_MODEL for origin in found)

    @cached_property
    def _files(self) -> list[str]:
        program = self._project.program_of(self._path)
        return program.mentioning(*HALF_NAMES, role=Role.READ | Role.STRING)

    @cached_property
    def _calls(self) -> list[ast.Call]:
        """Those that may be casts. In a large program, only to a dtype that they spell out."""
        modules = self._project.modules(self._files if self.are_all_seen else [self._path])
        near = sorted(HALF_NAMES | TAKE_DTYPES if self.are_all_seen else HALF_NAMES)
        nodes = (node for module in modules for node in nodes_beside(module, near))
        calls = of_type(ast.Call, nodes)
        return [call for call in calls if called_word(call) in BY_METHOD or _dtype_given_to(call)]


def _has_cuda_autocast(project: Project, path: str) -> bool:
    calls = (node for m in project.modules([path]) for node in nodes_beside(m, ["autocast"]))
    autocasts = (call for call in calls if called(call).endswith("autocast"))
    return any("cuda" in called(call) or _device_type(call) == "cuda" for call in autocasts)


def _device_type(autocast: ast.AST) -> str:
    return text_of(argument(autocast, "device_type", 0))


def is_autocast(call: ast.AST) -> bool:
    return called_word(call) == "autocast"


def _autocasts_over(node: ast.AST) -> Iterator[ast.expr]:
    items = (item for outer in within_scope(node) for item in getattr(outer, "items", []))
    return (item.context_expr for item in items if is_autocast(item.context_expr))


def is_under_cuda_autocast(node: ast.AST) -> bool:
    return any(
        "cuda" in called(autocast) + _device_type(autocast)
        or heuristics.any_word(heuristics.names_cuda, argument(autocast, "enabled") or ast.Pass())
        for autocast in _autocasts_over(node)
    )


def is_cast_to(dtype: ast.expr) -> bool:
    call = call_given(dtype)
    return call is not None and _dtype_given_to(call) is dtype and not is_autocast(call)


def _dtype_given_to(call: ast.Call) -> ast.expr | None:
    if given := argument(call, "dtype") or argument(call, "torch_dtype"):
        return given
    word = called_word(call)
    if word not in ("to", "type") and not word.startswith("set_default_"):
        return None
    return next(filter(partial(heuristics.any_word, heuristics.is_dtype), call.args), None)


def _kind(root: ast.AST) -> str:
    name = full_name(root)
    return BY_NAME.get(name, FULL if name.startswith("torch.") else UNKNOWN)


def _in_the_same_dtype(value: ast.expr) -> Iterator[ast.expr]:
    match holder := parent(value):
        case ast.Attribute(attr=word) if word in KEEPS_DTYPE and (call := call_of(holder)):
            yield from [] if _dtype_given_to(call) else [call]
        case ast.Subscript(value=inner) if inner is value:
            yield holder
        case ast.Dict() | ast.List():
            yield holder
        case ast.BinOp(right=ast.Constant()) | ast.BinOp(left=ast.Constant()):
            yield holder
        case ast.Call(args=[first, *_]) if first is value:
            if heuristics.any_word(heuristics.keeps_its_operands_dtype, holder.func):
                yield holder
