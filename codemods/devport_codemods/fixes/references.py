"""Making an operator call the project's own version in plain torch where there is no GPU."""

import ast
from collections.abc import Iterator, Sequence

from devport.errors import CannotFix
from devport.fixing.edits import Edit, Prepend, stands_alone
from devport.semantic.names import is_constant
from devport.syntax.tree import inner_scope
from devport_codemods.analysis.packages.references import Reference, defaults_of
from devport_codemods.data.extensions import AS_THE_KERNEL, SELECTS_REFERENCE
from devport_codemods.fixes.device_builder import DeviceFixBuilder


def calls_of_references(
    references: Sequence[Reference], builder: DeviceFixBuilder
) -> Iterator[Edit]:
    for operator, plain, only_without in references:
        inner_scope(operator)
        first = operator.body[ast.get_docstring(operator) is not None]
        if not stands_alone(first):
            raise CannotFix("it shares its line with another statement")
        given, taken = defaults_of(operator), defaults_of(plain)
        are_none = {word for word in only_without if is_constant(given[word], None)}
        tests = [f"{word} is None" if word in are_none else f"not {word}" for word in only_without]
        callee = plain.name
        for word in given.keys() & SELECTS_REFERENCE.keys() - {*taken, *only_without}:
            callee = f"({SELECTS_REFERENCE[word]} if {word} else {callee})"
        test = " and ".join([f"not {builder.has_gpu()}", *tests])
        arguments = ", ".join(_arguments(operator, plain))
        yield Prepend(first, f"if {test}:\n    return {callee}({arguments})")


def _arguments(operator: ast.FunctionDef, plain: ast.FunctionDef) -> Iterator[str]:
    """By position up to the first that is left out, and by keyword from there on."""
    given, positional = defaults_of(operator), [parameter.arg for parameter in plain.args.args]
    is_in_step = True
    for word in defaults_of(plain):
        is_in_step = is_in_step and word in given and word in positional
        if word in given:
            yield word if is_in_step else f"{word}={word}"
        elif word in AS_THE_KERNEL:
            yield f"{word}={AS_THE_KERNEL[word]}"
