"""Command-line options of argparse, optparse, click and absl, with their defaults."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from devport.semantic.names import argument, called_word, is_constant, text_of
from devport.syntax.tree import Function, adopt, module_of, once_per_node, parent

DECLARERS = ("add_argument", "add_option", "add", "add_arg")


class Option(NamedTuple):
    call: ast.Call
    name: str
    default: ast.expr | None  # None when the user must give a value


def option_of(call: ast.AST) -> Option | None:
    return _read_option(call) if isinstance(call, ast.Call) else None


@once_per_node
def options_in(tree: ast.Module) -> list[Option]:
    calls = module_of(tree).find(ast.Call, where=_may_declare)
    return list(filter(None, map(option_of, calls)))


def names_declared_by(calls: Iterable[ast.Call]) -> Iterator[str]:
    """Each name that these calls may give an option or a default. They need not be linked."""
    for call in filter(_may_declare, calls):
        for text in map(text_of, [*call.args, argument(call, "dest")]):
            yield text.partition("/")[0].strip(" -").replace("-", "_")
        if called_word(call) == "set_defaults":
            yield from (keyword.arg for keyword in call.keywords if keyword.arg)


def _may_declare(call: ast.Call) -> bool:
    word = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    return word in (*DECLARERS, "option", "set_defaults") or word.startswith("DEFINE_")


def decorating_option(function: Function, name: str) -> Option | None:
    options = filter(None, map(option_of, function.decorator_list))
    return next((option for option in options if option.name == name), None)


@once_per_node
def _read_option(call: ast.Call) -> Option | None:
    word = called_word(call)
    names = [text for arg in call.args if (text := text_of(arg))]
    if word.startswith("DEFINE_") and names:
        return Option(call, names[0], argument(call, "default", 1))
    is_click = word == "option" and isinstance(parent(call), Function)
    flags = [name for name in names if name.startswith("-")]
    if not flags or not (is_click or word in DECLARERS):
        return None
    flag = next((name for name in flags if name.startswith("--")), flags[0])
    named = [text_of(argument(call, "dest")), *(name for name in names if name not in flags)]
    name = next(filter(None, named), flag.partition("/")[0].strip(" -").replace("-", "_"))
    return Option(call, name, _default(call, is_flag="/" in flag))


def _default(call: ast.Call, is_flag: bool) -> ast.expr | None:
    if default := argument(call, "default"):
        return default
    if is_constant(argument(call, "required"), True):
        return None
    action = text_of(argument(call, "action"))
    if is_flag or is_constant(argument(call, "is_flag"), True):
        action = "store_true"
    implied = {"store_true": False, "store_false": True}.get(action)
    return adopt(ast.Constant(implied), beside=call)
