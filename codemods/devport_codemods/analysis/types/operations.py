"""The type of an operation's result, from the types of its operands."""

import ast
from collections.abc import Callable, Sequence

from devport.semantic.names import argument, has_unpacking, is_constant
from devport.syntax.tree import last_identifier
from devport_codemods.analysis.types.types import (
    ANYTHING,
    ARRAY,
    FLOAT,
    INTEGER,
    LIST,
    NONE,
    NUMBER,
    SET,
    SLICE,
    TENSOR,
    TUPLE,
    UNKNOWN,
    Trait,
    Type,
    Types,
    one,
)
from devport_codemods.data import operations as facts
from devport_codemods.data.torch_api import DTYPES, full_name

Infer = Callable[[ast.expr], Types]
# What an elementwise operation hands on.
LAYOUT = Trait.PERMUTED | Trait.REORDERED
ONCE_FLOAT = Trait.RANGE | Trait.FILLED
MEANING = Trait.SIGNED | Trait.COUNT | Trait.LOSS | Trait.QUOTIENT | Trait.ROUNDED | ONCE_FLOAT
FLOWING = LAYOUT | Trait.NEEDS_GRADIENT | Trait.DETACHED | Trait.DIMENSIONED | MEANING
OF_MEMORY = Trait.PIECE | Trait.PARAMETER
OF_VALUES = ~(LAYOUT | OF_MEMORY)
NO_GRADIENT = ~(Trait.NEEDS_GRADIENT | Trait.PARAMETER | Trait.PIECE)
SHAPE = Type(LIST, name="torch.Size", items=(one(INTEGER),))


def dtype_named(node: ast.expr | None) -> str:
    """By `torch.uint8`, `np.uint8`, `"uint8"` or `torch.ByteTensor`."""
    word = last_identifier(node).rpartition(".")[2]
    if node and not isinstance(node, ast.Constant) and not full_name(node):
        return ""
    if word in ("int", "float") and node and not full_name(node).startswith("torch."):
        return word + "64"
    legacy = DTYPES.get(word.removesuffix("Tensor"), "")
    return word if word in facts.DTYPE_NAMES else facts.CASTS.get(word, legacy)


def binary(operator: str, left: Type, right: Type) -> Type:
    left, right = _operand(left), _operand(right)
    first, second = sorted((left, right), key=lambda side: _PRECEDENCE.get(side.kind, 4))
    if left.kind == SET:
        return left
    joins = operator in ("Add", "Mult")
    if joins and LIST in (left.kind, right.kind) and first.kind not in (TENSOR, ARRAY):
        items = frozenset().union(*left.items, *right.items)
        return Type(LIST, items=(items,))
    if {left.kind, right.kind} - set(_PRECEDENCE) or {left.kind, right.kind} == {TENSOR, ARRAY}:
        return UNKNOWN
    ranks = [side.rank for side in (left, right)]
    rank = None if None in ranks or operator == "MatMult" else max(known or 0 for known in ranks)
    traits = _combined(left, right) | _computed(first).traits & LAYOUT
    if operator == "Sub":
        traits |= Trait.SIGNED
    if rank is None and any(ranks):
        traits |= Trait.DIMENSIONED
    dtype = _promoted(first, second)
    if operator == "Pow" and dtype == "int" and right.has(Trait.SIGNED):
        dtype = ""
    if operator == "Div" and not first.is_float:
        dtype = "float"
    if dtype == "bool" and operator in ("Mod", "FloorDiv", "Pow"):
        dtype = ""
    if dtype == "bool":
        traits |= left.traits & right.traits & Trait.COMPARISON
    origin = right.origin if right.has(Trait.QUOTIENT) else left.origin or right.origin
    for side in (left, right):
        if operator in ("BitOr", "Add") and side.has(Trait.INVERTED) and side.dtype == "uint8":
            origin, traits = side.origin, traits | Trait.INVERTED
    kind = "" if (first.kind, second.kind) == (ARRAY, "") else first.kind
    return Type(kind, dtype, rank, traits, origin=origin)


def _combined(left: Type, right: Type) -> Trait:
    """Most traits of either operand pass to the result, and some only if both have them."""
    traits = (left.traits | right.traits) & FLOWING & ~LAYOUT
    if not all(side.rank == 0 or side.has(Trait.LOSS) for side in (left, right)):
        traits &= ~Trait.LOSS
    if not (left.is_constant and right.is_constant):
        traits &= ~Trait.DETACHED
    return traits


def _operand(value: Type) -> Type:
    """No module is computed with, so what was cast is a tensor."""
    return value._replace(kind=TENSOR).keeping(~Trait.CAST) if value.has(Trait.CAST) else value


def _computed(value: Type) -> Type:
    """The result of an elementwise operation on it."""
    result = value.keeping(FLOWING)
    return result.gaining(Trait.REORDERED) if value.has(Trait.PERMUTED) else result


_PRECEDENCE = {TENSOR: 0, ARRAY: 1, "": 2, NUMBER: 3}


def _promoted(first: Type, second: Type) -> str:
    if first.is_float or second.is_float:
        return first.dtype if first.is_float else "float"
    if not first.dtype or not second.dtype:
        return ""
    if first.dtype == second.dtype or second.dtype == "bool":
        return "int" if first.dtype == "bool" and first.kind == NUMBER else first.dtype
    if first.dtype == "bool":
        return "int64" if second.kind == NUMBER and first.kind != NUMBER else second.dtype
    if second.kind == NUMBER:
        return first.dtype
    return "" if "uint8" in (first.dtype, second.dtype) else "int64"


def compared(left: Type, right: Type) -> Type:
    result = binary("Compare", left, right).keeping(LAYOUT)
    return result._replace(dtype="bool").gaining(Trait.COMPARISON)


def indexed(value: Type, index: ast.expr, infer: Infer) -> Types:
    if value.kind in (LIST, TUPLE) and isinstance(index, ast.Slice):
        return one(Type(LIST, items=(elements(value),)))
    if value.kind == TUPLE and (position := number_in(index)) is not None:
        return value.items[position] if -len(value.items) <= position < len(value.items) else one()
    if value.kind not in (TENSOR, ARRAY):
        if value.kind == "" and value.dtype:
            return one(value.ranked(None))
        return elements(value)
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    steps = [_rank_step(infer(part)) if not is_constant(part, ...) else 0 for part in parts]
    if None in steps:
        return one(value.ranked(None).keeping(OF_VALUES))
    rank = None if value.rank is None else value.rank + sum(filter(None, steps))
    return one(value.ranked(rank).keeping(~LAYOUT if -1 in steps else ~Trait.PLAIN))


def _rank_step(index: Types) -> int | None:
    steps = {
        {NUMBER: -1, SLICE: 0, NONE: 1}.get(part.kind) if part.dtype != "bool" else None
        for part in index
    }
    return steps.pop() if len(steps) == 1 else None


def elements(value: Type) -> Types:
    """What a loop over the value yields."""
    if value.kind in (TENSOR, ARRAY):
        return one(value.ranked(value.rank - 1 if value.rank else None).keeping(OF_VALUES))
    return frozenset().union(*value.items) if value.items else one(Type(origin=value.origin))


def attribute(value: Type, word: str) -> Types:
    value = _operand(value) if word in ("data", "T") else value
    if word == "data" and (value.is_tensor or (not value.kind and value.rank == 0)):
        return one(_detached(value._replace(kind=TENSOR)))
    if word == "data" and value.kind in (NUMBER, NONE):
        return one()
    if word in ("T", "mT") and value.kind in (TENSOR, ARRAY):
        return one(value._replace(shape=None).keeping(~LAYOUT).gaining(Trait.PERMUTED))
    return one(Type(origin=value.origin))


def _detached(value: Type) -> Type:
    return value.keeping(NO_GRADIENT).gaining(Trait.DETACHED)


def method(
    value: Type, word: str, arguments: Sequence[ast.expr], call: ast.Call, infer: Infer
) -> Types:
    """Also for `torch.word(value, *arguments)`."""
    if word not in facts.MODULE_CASTS | facts.MOVES:
        value = _operand(value)
    if word in facts.MIXTURES or word in ("copy_", "requires_grad_"):
        value = value.keeping(~Trait.DETACHED)
    if word in facts.MOVES:
        value = value.keeping(~OF_MEMORY)  # it is a copy if it crosses devices
    if not value.kind and word in facts.TENSORS_ONLY:
        value = value._replace(kind=TENSOR)
    if value.kind in (NUMBER, NONE):
        return one()
    if value.kind not in (TENSOR, ARRAY, ""):
        return ANYTHING
    first = arguments[0] if arguments else None
    bare = word.removesuffix("_")
    if bare in facts.COMPARISONS or bare in facts.ARITHMETIC:
        others = infer(arguments[-1]) if arguments else one(FLOAT)
        if bare in facts.COMPARISONS:
            results = one(*(compared(value, other) for other in others))
        else:
            results = one(*(binary(facts.ARITHMETIC[bare], value, other) for other in others))
        keeps_dtype = word != bare or argument(call, "rounding_mode")
        if keeps_dtype:
            return one(*(result._replace(dtype=value.dtype) for result in results))
        return results
    if first and (word == "type_as" or word in facts.LIKE_OTHER):
        return one(*(_like(value, word, other) for other in infer(first)))
    if word in ("to", "type", "astype"):
        keywords = [keyword.value for keyword in call.keywords]
        return one(_cast(value, word, [*arguments, *keywords], infer))
    if word in facts.REDUCTIONS:
        return _reduced(value, word, arguments, call, infer)
    return one(_shaped(value, word, arguments, call, infer) or _converted(value, word, call))


def _like(value: Type, word: str, other: Type) -> Type:
    if word == "type_as":
        return value._replace(dtype=other.dtype).keeping(FLOWING & ~ONCE_FLOAT)
    return value._replace(rank=other.rank, shape=other.shape).keeping(OF_VALUES)


def _cast(value: Type, word: str, arguments: list[ast.expr], infer: Infer) -> Type:
    if dtype := next(filter(None, map(dtype_named, arguments)), ""):
        return _as_dtype(value, word, dtype)
    may_cast = any(
        "dtype" in last_identifier(arg)
        or any(type_.is_tensor or type_.is_float for type_ in infer(arg))
        for arg in arguments
    )
    return value._replace(dtype="").keeping(FLOWING) if may_cast or word != "to" else value


def _as_dtype(value: Type, word: str, dtype: str) -> Type:
    result = value._replace(dtype=dtype).keeping(FLOWING & ~ONCE_FLOAT)
    if value.is_constant and value.kind != ARRAY:
        result = result.gaining(Trait.DETACHED)
    if value.kind or word == "astype":
        return result
    may_be_module = word in facts.MODULE_CASTS and result.is_float and value.rank is None
    may_be_module = may_be_module and (not value.dtype or value.has(Trait.CAST))
    return result.gaining(Trait.CAST) if may_be_module else result._replace(kind=TENSOR)


def _reduced(
    value: Type, word: str, arguments: Sequence[ast.expr], call: ast.Call, infer: Infer
) -> Types:
    # The order of a norm comes before the dimension, and `std(False)` has none.
    is_flag = any(type_.dtype == "bool" for first in arguments[:1] for type_ in infer(first))
    skipped = 1 if word == "norm" or (word in ("std", "var") and is_flag) else 0
    if argument(call, "other") or has_unpacking(call):
        return ANYTHING
    dimension = argument(call, "dim") or argument(call, "axis")
    dimension = dimension or next(iter(arguments[skipped:]), None)
    keeps = argument(call, "keepdim") or argument(call, "keepdims")
    keeps = keeps or next(iter(arguments[skipped + 1 :]), None)
    is_one = dimension is not None and all(type_.kind == NUMBER for type_ in infer(dimension))
    if keeps and not is_constant(keeps, False):
        rank = value.rank if is_constant(keeps, True) else None
    elif dimension is None:
        rank = 0
    else:
        rank = value.rank - 1 if value.rank and is_one else None
    result = value.ranked(rank).keeping(Trait.NEEDS_GRADIENT | Trait.SIGNED | Trait.DETACHED)
    if rank is None and keeps:
        result = result.gaining(Trait.DIMENSIONED)
    positions = result._replace(dtype="int64", traits=Trait.POSITION)
    if word in ("max", "min", "median") and dimension and value.kind != ARRAY:
        if not (is_one or argument(call, "dim")) or argument(call, "axis"):
            return ANYTHING
        if not value.kind:
            return one(Type(origin=value.origin))
        return one(Type(TUPLE, items=(one(result), one(positions))))
    if word.startswith("arg"):
        return one(positions)
    if word in ("sum", "prod") and not value.is_float and value.dtype:
        is_count = value.dtype == "bool" or value.has(Trait.COUNT)
        return one(result._replace(dtype="int64").gaining(Trait.COUNT if is_count else Trait.PLAIN))
    if word in ("any", "all"):
        return one(result._replace(dtype="" if value.dtype in ("", "uint8") else "bool"))
    is_kept = result.is_float or word in ("max", "min", "sum", "prod") or value.is_tensor
    is_float = value.kind or word in ("mean", "std", "var")
    return one(result if is_kept else result._replace(dtype="float" if is_float else ""))


def _shaped(
    value: Type, word: str, arguments: Sequence[ast.expr], call: ast.Call, infer: Infer
) -> Type | None:
    rank, bare = value.rank, word.removesuffix("_")
    if bare in facts.PERMUTATIONS:
        return value._replace(shape=None).keeping(~LAYOUT).gaining(Trait.PERMUTED)
    if word == "contiguous":
        return value.keeping(~LAYOUT)
    if word in facts.RESHAPES:
        is_view = word == "view"
        result = value.keeping(~LAYOUT if is_view else OF_VALUES)
        if value.kind == ARRAY and word != "reshape":
            return result.ranked(None)
        if is_view and any(map(dtype_named, arguments)):
            return Type(value.kind)
        is_tensor = (
            not value.kind and is_view and bool(arguments[1:] or any(map(number_in, arguments)))
        )
        return _sized(result._replace(kind=TENSOR) if is_tensor else result, arguments, infer)
    if bare == "unsqueeze":
        if rank is None:
            return value.ranked(None).gaining(Trait.DIMENSIONED)
        return value.ranked(rank + 1)
    if bare == "squeeze":
        return value.ranked(None)
    if word in facts.REARRANGEMENTS:
        is_flat = word in ("flatten", "ravel", "masked_select") and not call.args[1:]
        is_flat = is_flat and (word == "masked_select" or not (arguments or call.keywords))
        return value.ranked(1 if is_flat else None).keeping(OF_VALUES)
    if word in facts.TO_SCALAR and value.is_tensor:
        may_be_batch = word == "det" and rank != 2
        return value.ranked(None if may_be_batch else 0).keeping(Trait.NEEDS_GRADIENT)
    if word in facts.PIECES and value.is_tensor:
        piece = value.ranked(None if word == "unbind" else rank).gaining(Trait.PIECE)
        return Type(LIST, items=(one(piece),))
    if word in facts.WITH_INDICES and value.is_tensor:
        values = value.ranked(rank if word in ("topk", "sort") else None).keeping(OF_VALUES)
        positions = values._replace(dtype="int64", traits=Trait.POSITION)
        return Type(TUPLE, items=(one(values), one(positions)))
    if word.startswith("new") and value.is_tensor:
        return Type(TENSOR, dtype_named(argument(call, "dtype")) or value.dtype)
    return None


def _converted(value: Type, word: str, call: ast.Call) -> Type:
    if word in facts.CASTS and not call.args:
        dtype = facts.CASTS[word]
        result = _as_dtype(value if value.dtype in ("", dtype) else _computed(value), word, dtype)
        if result.is_float:
            return result.gaining(value.traits & ONCE_FLOAT)
        inverted = Trait.INVERTED if value.dtype == dtype == "uint8" else Trait.PLAIN
        return result.keeping(LAYOUT | Trait.SIGNED).gaining(value.traits & inverted)
    if word in facts.COPIES:
        is_new = word in ("clone", "copy")
        result = _computed(value).gaining(value.traits & OF_VALUES) if is_new else value
        return _detached(result) if word.startswith("detach") else result
    if word == "size":
        return INTEGER if call.args else SHAPE
    if word in ("numel", "nelement", "dim"):
        return INTEGER
    if word == "numpy":
        return value._replace(kind=ARRAY, traits=Trait.PLAIN)
    if word == "item":
        return INTEGER if value.is_integer else FLOAT if value.is_float else Type(NUMBER, rank=0)
    if not value.kind:
        return Type(origin=value.origin)
    if word in facts.ELEMENTWISE:
        result = _computed(value).gaining(value.traits & Trait.COMPARISON)
        constants = [*call.args, *(keyword.value for keyword in call.keywords)]
        is_kept = result.is_float or (
            result.is_integer and all(number_in(node) is not None for node in constants)
        )
        result = result if is_kept else result._replace(dtype="")
        return result.keeping(~Trait.SIGNED) if word == "abs" else result
    if word in facts.REWRITES:
        return value.ranked(None if "masked" in word else value.rank).keeping(OF_VALUES)
    if word in facts.TO_FLOAT:
        result = _computed(value)._replace(dtype=value.dtype if value.is_float else "float")
        return result.keeping(~LAYOUT) if "softmax" in word else result
    if word in facts.INDEX_FACTORIES and value.is_tensor and not call.keywords:
        return Type(TENSOR, "int64", traits=Trait.POSITION)
    return value if word.endswith("_") and not word.endswith("__") else Type(origin=call)


def _sized(value: Type, sizes: Sequence[ast.expr], infer: Infer) -> Type:
    """With the shape that `zeros(2, 3)` or `view((2, 3))` asks for."""
    if len(sizes) == 1 and isinstance(sizes[0], ast.Tuple | ast.List):
        sizes = sizes[0].elts
    elif not sizes or (len(sizes) == 1 and any(type_.kind != NUMBER for type_ in infer(sizes[0]))):
        return value.ranked(None)
    if any(isinstance(node, ast.Starred) for node in sizes):
        return value.ranked(None)
    shape = tuple(size if (size := number_in(node)) and size > 0 else None for node in sizes)
    return value._replace(rank=len(shape), shape=shape)


def made(library: str, word: str, call: ast.Call, infer: Infer) -> Type | None:
    """What a function of torch or NumPy makes from nothing, or from plain data."""
    kind, given = (TENSOR if library == "torch" else ARRAY), argument(call, "dtype")
    if kind == ARRAY and word in ("array", "asarray", "zeros", "ones", "empty"):
        given = argument(call, "dtype", 1)
    first = call.args[0] if call.args else None
    if word.endswith("Tensor") and kind == TENSOR:
        result = Type(kind, DTYPES.get(word.removesuffix("Tensor"), "float32"))
        if first and isinstance(first, ast.List | ast.Tuple):
            return _of_data(result, first, infer)._replace(dtype=result.dtype)
        return _sized(result, call.args, infer)
    if kind == ARRAY and word in facts.DTYPE_NAMES and first:
        return _of_data(Type(kind), first, infer)._replace(dtype=word)
    if word in ("tensor", "as_tensor", "from_numpy", "array", "asarray") and first:
        result = _of_data(Type(kind), first, infer)
    elif word in facts.FLOAT_FACTORIES:
        result = Type(kind, "float", {"eye": 2, "linspace": 1, "logspace": 1}.get(word))
        sizes = call.args if kind == TENSOR else call.args[:1]
        result = result if result.rank else _sized(result, sizes, infer)
        if (
            kind == ARRAY
            and "space" in word
            and any(type_.rank != 0 for bound in call.args[:2] for type_ in infer(bound))
        ):
            result = result.ranked(None)
    elif word == "full" and (fill := argument(call, "fill_value", 1)):
        result = _sized(_of_data(Type(kind), fill, infer), call.args[:1], infer)
    elif word == "arange":
        bounds = [type_ for bound in call.args for type_ in infer(bound)]
        dtype = "float" if any(type_.is_float for type_ in bounds) else ""
        result = Type(kind, "int64" if all(type_.is_integer for type_ in bounds) else dtype, 1)
        result = result.gaining(Trait.PLAIN if call.args[1:] else Trait.POSITION)
    elif word in ("randint", "randperm") and kind == TENSOR:
        result = Type(kind, "int64")
    elif kind == ARRAY and word in facts.ARRAY_FACTORIES:
        result = Type(kind)
    else:
        return None
    if is_constant(argument(call, "requires_grad"), True):
        result = result.gaining(Trait.NEEDS_GRADIENT | Trait.PARAMETER)
    if argument(call, "out"):
        return result._replace(dtype="")
    if given:
        return result._replace(dtype=dtype_named(given))
    if word == "full":
        return result._replace(origin=call).gaining(Trait.FILLED)
    return result.gaining(Trait.RANGE) if word == "arange" else result


def _of_data(result: Type, data: ast.expr, infer: Infer) -> Type:
    shape: list[int | None] = []
    written = data
    while isinstance(written, ast.List | ast.Tuple) and written.elts:
        is_counted = not any(isinstance(item, ast.Starred) for item in written.elts)
        shape.append(len(written.elts) if is_counted else None)
        written = written.elts[0]
    leaves, depth = infer(data), 0
    while leaves and all(leaf.kind in (LIST, TUPLE) and leaf.items for leaf in leaves):
        leaves, depth = frozenset().union(*map(elements, leaves)), depth + 1
    dtypes = {"int64" if leaf.dtype == "int" else leaf.dtype for leaf in leaves}
    ranks = {leaf.rank for leaf in leaves}
    dtype = dtypes.pop() if len(dtypes) == 1 else "float" if "float" in dtypes else ""
    inner = ranks.pop() if len(ranks) == 1 else None
    rank = None if inner is None else inner + depth
    signed = Trait.SIGNED if any(leaf.has(Trait.SIGNED) for leaf in leaves) else Trait.PLAIN
    known = tuple(shape) if rank == len(shape) else None
    return result._replace(dtype=dtype, rank=rank, shape=known, traits=signed)


def number_in(node: ast.AST | None) -> int | None:
    """The value of an integer literal, such as `-1`."""
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value))):
            return -value
    return None
