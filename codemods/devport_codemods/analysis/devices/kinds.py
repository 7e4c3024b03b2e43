"""Which classes are modules or tensors."""

import ast
import re

from devport.index.symbols import Symbols
from devport.semantic.names import method_of, qualified
from devport.syntax.tree import N, last_identifier
from devport_codemods.analysis import heuristics
from devport_codemods.data.operations import RETURNS_ITS_MODULE

LAYER = re.compile(r"torch\.nn\.(\w+\.)*(?!Parameter)[A-Z]\w+")


def is_module(class_: ast.ClassDef, symbols: Symbols) -> bool:
    return any(
        heuristics.is_module_class(last_identifier(base)) or LAYER.fullmatch(qualified(base))
        for base in symbols.bases(class_)
    )


def is_tensor(class_: ast.ClassDef, symbols: Symbols) -> bool:
    return any(last_identifier(base) in ("Tensor", "Parameter") for base in symbols.bases(class_))


def without_chain(node: N) -> N | ast.expr:
    """`net` in `net.cuda().eval()`."""
    method = method_of(node)
    return without_chain(method[0]) if method and method[1] in RETURNS_ITS_MODULE else node
