"""Telling a CUDA kernel from a fork of it, by a digest that ignores layout, names and types."""

import ast
import hashlib
import re
from collections.abc import Iterator

COMMENT = re.compile(r"(?s)//[^\n]*|/\*.*?\*/|#\s*pragma[^\n]*")
FUNCTION = re.compile(
    r"__(global|device)__\s+(?:__launch_bounds__\s*\([^)]*\)|[\w\s:<>*&])*?"
    r"\b(?!__launch_bounds__)(\w+)\s*(\([^;{]*)\{"
)
TOKEN = re.compile(r"[A-Za-z_]\w*|\d[\w.]*|\.\d\w*|\S")
IGNORED = {"const", "__restrict__", "unsigned", "static", "inline"}
SAME = {
    **dict.fromkeys(["float", "double", "scalar_t", "T", "Dtype", "DType"], "float"),
    **dict.fromkeys(["int", "long", "int32_t", "int64_t", "size_t"], "int"),
}
KEPT = {*SAME.values(), "blockDim", "blockIdx", "gridDim", "threadIdx", "true", "false"}
KEPT |= {"break", "continue", "else", "return"}


def kernel_digests(source: str) -> Iterator[tuple[str, str]]:
    """The name of each kernel, and a digest of it with the file's functions that it calls."""
    source = COMMENT.sub(" ", source)
    matches = FUNCTION.finditer(source)
    found = [(match[1], match[2], _tokens(source, match.start(3))) for match in matches]
    called = {name: _digest(tokens, {}) for kind, name, tokens in found if kind == "device"}
    yield from ((name, _digest(tokens, called)) for kind, name, tokens in found if kind == "global")


def function_digest(function: ast.FunctionDef) -> str:
    """Without brackets, which `unparse` sets differently from one Python to the next."""
    tokens = TOKEN.findall(ast.unparse(function))
    return _digest([token for token in tokens if token not in "()"], {})


def _tokens(source: str, start: int) -> list[str]:
    """Up to the brace that closes the body."""
    tokens, depth = [], 0
    for token in (match[0] for match in TOKEN.finditer(source, start)):
        tokens += [] if token in IGNORED else [SAME.get(token, token)]
        depth += (token == "{") - (token == "}")
        if token == "}" and not depth:
            break
    return tokens


def _digest(tokens: list[str], called: dict[str, str]) -> str:
    variables: dict[str, str] = {}
    normal = []
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        is_variable = token.isidentifier() and token not in KEPT and before != "." and after != "("
        if is_variable and token not in called:
            token = variables.setdefault(token, f"${len(variables)}")
        normal.append(called.get(token, token))
    return hashlib.sha256(" ".join(normal).encode()).hexdigest()[:12]
