"""The type of what a call into torch, NumPy or the builtins returns."""

import ast
from itertools import product

from devport.semantic.calls import is_self
from devport.semantic.names import argument, has_unpacking, is_constant, text_of
from devport.syntax.tree import module_of
from devport_codemods.analysis.types import operations
from devport_codemods.analysis.types.operations import Infer, elements
from devport_codemods.analysis.types.types import (
    ARRAY,
    DICT,
    FLOAT,
    INTEGER,
    ITERATOR,
    LIST,
    OBJECT,
    SET,
    SLICE,
    TENSOR,
    TUPLE,
    VIEW,
    Trait,
    Type,
    Types,
    one,
)
from devport_codemods.data import operations as facts
from devport_codemods.data.torch_api import full_name

RETURN_THEIR_MODULE = facts.RETURNS_ITS_MODULE | {"type"}
VARIABLE = ("torch.autograd.Variable", "torch.autograd.variable.Variable", "Variable")
PLAIN = {
    "len": INTEGER,
    "int": INTEGER,
    "float": FLOAT,
    "set": Type(SET),
    "frozenset": Type(SET),
    "dict": Type(DICT),
    "slice": Type(SLICE),
}
PANDAS = {
    "DataFrame": ["DataFrame"],
    "Series": ["Series"],
    "read_csv": ["DataFrame"],
    "concat": ["DataFrame", "Series"],
}
LEARNED = Type(TENSOR, "float", traits=Trait.NEEDS_GRADIENT)
LOSS = LEARNED._replace(dtype="")  # that of L1 on integers is an integer
PARAMETER = LEARNED.gaining(Trait.PARAMETER)


def called(call: ast.Call, infer: Infer) -> Types | None:
    name = full_name(call.func)
    library, word = name.partition(".")[0], name.rpartition(".")[2]
    first = call.args[0] if call.args else None
    if name in VARIABLE and first:
        flag = argument(call, "requires_grad", 1)
        traits = PARAMETER.traits if is_constant(flag, True) else Trait.PLAIN
        values = (_as_tensor(value).keeping(~Trait.DETACHED) for value in infer(first))
        return one(*(value.gaining(traits) for value in values))
    if name == word:
        return _builtin(word, call, infer)
    if library == "pandas" and word in PANDAS:
        return one(*(Type(OBJECT, name=f"pandas.{class_}") for class_ in PANDAS[word]))
    if library not in ("torch", "numpy"):
        return one(FLOAT) if name in facts.FLOAT_FUNCTIONS else None
    if found := operations.made(library, word, call, infer):
        return one(found)
    if library == "numpy":
        is_alike = word in facts.REDUCTIONS | facts.ELEMENTWISE | facts.TO_FLOAT
        operands = list(infer(first)) if first and is_alike else []
        arrays = [operand for operand in operands if operand.kind == ARRAY]
        is_float = name in facts.FLOAT_FUNCTIONS and not argument(call, "dtype")
        other = Type(dtype="float" if is_float else "", origin=call)
        has_others = not arrays or len(arrays) < len(operands)
        return _as_method(arrays, word, call, infer) | (one(other) if has_others else one())
    if word == "Parameter":
        flag = argument(call, "requires_grad", 1)
        return one(PARAMETER if not flag or is_constant(flag, True) else Type(TENSOR))
    if word in facts.WRAPPERS and first:
        return infer(first)
    if word[:1].isupper():
        return one(_instance(name, call))
    if word.endswith("_loss") or word in facts.LOSS_FUNCTIONS:
        return one(LOSS.ranked(0 if _reduces(call, 2) else None))
    if word in facts.LAYER_FUNCTIONS:
        return one(LEARNED._replace(origin=call))
    if first is None or name.count(".") > 1 + (".functional." in name) * 2:
        return one(Type(origin=call))
    operands = [_as_tensor(each) for each in infer(first)]
    if word in ("cat", "stack"):
        parts = (_as_tensor(part) for each in infer(first) for part in elements(each))
        kept = operations.OF_VALUES & ~Trait.DETACHED & ~Trait.LOSS
        return one(*(part.ranked(None).keeping(kept).gaining(Trait.DIMENSIONED) for part in parts))
    if word in facts.LIKE_FACTORIES:
        given = argument(call, "dtype")
        dtypes = (operations.dtype_named(given) if given else each.dtype for each in operands)
        return one(*(Type(TENSOR, d, t.rank) for d, t in zip(dtypes, operands, strict=True)))
    return _as_method(operands, word, call, infer)


def _as_method(operands: list[Type], word: str, call: ast.Call, infer: Infer) -> Types:
    results = (operations.method(each, word, call.args[1:], call, infer) for each in operands)
    return frozenset().union(*results)


def _as_tensor(value: Type) -> Type:
    if value.kind not in ("", TENSOR):
        return Type(TENSOR)
    return value._replace(kind=TENSOR).keeping(~Trait.CAST)


def _instance(name: str, call: ast.Call) -> Type:
    fields = (node for word in ("reduction", "reduce") for node in module_of(call).mentions(word))
    reduces = _is_loss(name) and _reduces(call, 0) and not any(map(_is_set_from_outside, fields))
    return Type(OBJECT, rank=0 if reduces else None, name=name)


def _is_set_from_outside(node: ast.AST) -> bool:
    """As in `criterion.reduction = "none"`."""
    is_stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    return is_stored and not is_self(getattr(node, "value", node))


def _is_loss(class_name: str) -> bool:
    """`AdaptiveLogSoftmaxWithLoss` gives a tuple."""
    return class_name.endswith("Loss") and not class_name.endswith("WithLoss")


def _reduces(call: ast.Call, operands: int) -> bool:
    reduction, reduce = argument(call, "reduction"), argument(call, "reduce")
    is_default = not has_unpacking(call) and len(call.args) <= operands + 1
    is_reduced = reduction is None or text_of(reduction) not in ("", "none")
    return is_default and is_reduced and (reduce is None or is_constant(reduce, True))


def _builtin(word: str, call: ast.Call, infer: Infer) -> Types | None:
    if word in PLAIN:
        return one(PLAIN[word])
    if word in ("range", "xrange"):
        return one(Type(VIEW, name="range", items=(one(INTEGER),), origin=call))
    if word not in ("iter", "map", "filter", "zip", "enumerate", "list", "sorted", "next", "sum"):
        return None
    given = (value for operand in call.args for value in infer(operand))
    if word == "iter" and any(isinstance(value.origin, ast.ClassDef) for value in given):
        return None  # it may give the object itself
    members = [frozenset().union(*map(elements, infer(each))) for each in call.args]
    if word == "sum" and members:
        return one(
            *(
                operations.binary("Add", operations.binary("Add", INTEGER, a), b)
                for a, b in product(members[0], repeat=2)
            )
        )
    if word == "next" and members:
        return members[0]
    if word in ("list", "sorted"):
        return one(Type(LIST, items=(members[0] if members else one(),)))
    if word in ("zip", "enumerate") and not has_unpacking(call):
        parts = members if word == "zip" else [one(INTEGER), *members[:1]]
        members = [one(Type(TUPLE, items=tuple(parts)))]
    items = () if word in ("map", "filter") or has_unpacking(call) else tuple(members[:1])
    return one(Type(ITERATOR, name=word, items=items, origin=call))


def method(holder: Type, word: str, call: ast.Call, infer: Infer) -> Types:
    if word in ("parameters", "named_parameters") and holder.kind in ("", OBJECT):
        named = Type(TUPLE, items=(one(Type()), one(PARAMETER)))
        item = PARAMETER if word == "parameters" else named
        return one(Type(ITERATOR, items=(one(item),)))
    if word in ("keys", "values", "items") and holder.kind == DICT:
        return one(Type(VIEW, name=f"dict_{word}", items=(one(Type()),), origin=call))
    if word in ("values", "items") and not holder.kind:
        return one(Type())
    if word == "__iter__":
        return one(Type(ITERATOR, name="iter", origin=call))
    if holder.kind == OBJECT:
        return one(holder if word in RETURN_THEIR_MODULE else Type(origin=call))
    if holder.kind == SET and word in ("union", "difference", "intersection"):
        return one(holder)
    found = operations.method(holder, word, call.args, call, infer)
    is_opaque = not holder.kind and found == one(Type(origin=holder.origin))
    return one(Type(origin=call)) if is_opaque and word not in facts.COPIES else found


def attribute(holder: Type, word: str) -> Types:
    if word in ("weight", "bias") and holder.name.startswith("torch.nn."):
        return one(PARAMETER)
    return operations.attribute(holder, word)


def applied(callee: Type, call: ast.Call) -> Type:
    """The result of calling an object, such as a loss or a layer."""
    word = callee.name.rpartition(".")[2]
    if _is_loss(word) or word in facts.LAYERS:
        return (LEARNED if word in facts.LAYERS else LOSS).ranked(callee.rank)._replace(origin=call)
    return Type(origin=call)
