"""Filling in the code that a table gives for a removed name or function."""

import ast
import re
from collections.abc import Mapping, Sequence

from devport.errors import CannotFix
from devport.fixing.edits import quote
from devport.semantic.names import has_unpacking
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.fixes.replacements import Form
from devport_codemods.rules.base.upgrade import is_plain

FIELD = re.compile(r"\{([\w.]+)\}")
FULL_NAME = re.compile(r"(?!True|False)[^\W\d]\w*(\.\w+)*")
# A written argument, or the code of a default.
Arguments = Mapping[str, ast.expr | str]


def filled(code: str, builder: FixBuilder, arguments: Arguments | None = None) -> str:
    def fill(field: re.Match[str]) -> str:
        value = (arguments or {}).get(field[1]) or builder.named(field[1])
        return value if isinstance(value, str) else quote(value)

    return builder.named(code) if FULL_NAME.fullmatch(code) else FIELD.sub(fill, code)


def bound(signature: str, call: ast.Call, positional: Sequence[ast.expr]) -> Arguments:
    """By parameter, in the order in which the call evaluates them."""
    defaults = dict(parameter.partition("=")[::2] for parameter in signature.split(", "))
    given: dict[str, ast.expr | str] = dict(zip(defaults, positional, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    is_known = len(positional) <= len(defaults) and set(given) <= set(defaults)
    if has_unpacking(call) or not is_known or not all(given.get(n, d) for n, d in defaults.items()):
        raise CannotFix("its arguments are not those that devport knows")
    return given | {name: default for name, default in defaults.items() if name not in given}


def with_rest(form: Form, arguments: Arguments) -> Form:
    """With a keyword in the place of `{rest}` for each argument that its code leaves out."""
    placed = FIELD.findall(form.code)
    given = (name for name, value in arguments.items() if not isinstance(value, str))
    rest = "".join(f", {name}={{{name}}}" for name in given if name not in placed)
    return form._replace(code=form.code.replace("{rest}", rest))


def fits(form: Form, arguments: Arguments) -> bool:
    """Its constants match, and arguments with effects still run once each, in their order."""
    texts = {n: v if isinstance(v, str) else ast.unparse(v) for n, v in arguments.items()}
    effects = [n for n, v in arguments.items() if not isinstance(v, str) and not is_plain(v)]
    is_in_order = [name for name in FIELD.findall(form.code) if name in effects] == effects
    return is_in_order and all(_matches(texts[name], value) for name, value in form.when.items())


def _matches(code: str, wanted: object) -> bool:
    return bool(wanted.fullmatch(code)) if isinstance(wanted, re.Pattern) else code == repr(wanted)
