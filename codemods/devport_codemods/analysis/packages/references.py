"""The versions in plain torch that a project keeps beside its kernels, often only for its tests."""

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from devport.semantic.bindings import assigned_value
from devport.semantic.calls import default_of
from devport.semantic.names import is_constant, qualified
from devport.syntax.tree import Module, function_of, inner_scope, module_of, top_statement_of, walk
from devport_codemods.analysis.packages.uses import PackageUses, Use
from devport_codemods.analysis.syntax import find, lookup, of_type
from devport_codemods.data.extensions import (
    KERNEL_ENDINGS,
    REFERENCE_ENDINGS,
    SELECTS_REFERENCE,
    TUNING,
)


class Reference(NamedTuple):
    operator: ast.FunctionDef  # which leads to a kernel
    plain: ast.FunctionDef
    only_without: list[str]  # the operator's options that it lacks


def references_in(
    module: Module, uses: Sequence[Use], packages: PackageUses, runs: Callable[[ast.AST], bool]
) -> list[Reference]:
    """Those that a machine without a GPU needs for these uses, and does not call yet."""

    own = (use for use in uses if module_of(use.root) is module)
    kernels = {top_statement_of(use.root) for use in own if _is_kernel(use)}
    leading = _leading_to(kernels, module)
    found: list[Reference] = []
    for operator in filter(leading.__contains__, of_type(ast.FunctionDef, module.tree.body)):
        for plain in _named_like(operator, module):
            is_called = any(module.mentions(plain.name, operator))
            is_circular = plain in _leading_to({operator}, module)
            is_usable = not (is_called or is_circular or _needs_what_is_absent(plain, packages))
            if is_usable and runs(operator.body[-1]):
                found += _matched(operator, plain, module)
    return found


def is_bypassed(
    node: ast.AST, references: Sequence[Reference], seen: tuple[ast.AST, ...] = ()
) -> bool:
    """Whether only the operators lead to it that are going to call their references."""
    top = top_statement_of(node)
    if not isinstance(top, ast.FunctionDef | ast.ClassDef) or not references:
        return False
    if any(top is reference.operator and not reference.only_without for reference in references):
        return True
    users = set(map(top_statement_of, module_of(top).mentions(top.name))) - {top, *seen}
    return bool(users) and all(is_bypassed(user, references, (*seen, top)) for user in users)


def still_needed(uses: Sequence[Use], references: Sequence[Reference]) -> list[Use]:
    bypassed = {use for use in uses if function_of(use.root) and is_bypassed(use.root, references)}
    return [use for use in uses if use not in bypassed]


def _needs_what_is_absent(plain: ast.FunctionDef, packages: PackageUses) -> bool:
    """Whether it reads a name that a failed import leaves `None`, and that gets no fallback."""

    for name in find(ast.Name, plain):
        bindings = lookup(name)
        is_imported = any(of_type(ast.alias, bindings))
        may_be_none = any(is_constant(assigned_value(binding), None) for binding in bindings)
        if is_imported and may_be_none and not packages.imports_behind(name):
            return True
    return False


def _is_kernel(use: Use) -> bool:
    return not use.name.startswith("triton.") or use.name == "triton.jit"


def _leading_to(definitions: set[ast.stmt], module: Module) -> set[ast.stmt]:
    """With the functions and classes of the file that name one of them, directly or not."""
    found = [top for top in definitions if isinstance(top, ast.FunctionDef | ast.ClassDef)]
    for definition in found:
        for user in map(top_statement_of, module.mentions(definition.name)):
            if isinstance(user, ast.FunctionDef | ast.ClassDef) and user not in found:
                found.append(user)
    return set(found)


def _named_like(operator: ast.FunctionDef, module: Module) -> list[ast.FunctionDef]:
    stems = map(operator.name.removesuffix, filter(operator.name.endswith, KERNEL_ENDINGS))
    names = (stem + ending for stem in stems for ending in REFERENCE_ENDINGS)
    found = (module.scope.bindings.get(name, []) for name in names)
    sole = (bindings[0] for bindings in found if len(bindings) == 1)
    return list(of_type(ast.FunctionDef, sole))[:1]


def _matched(
    operator: ast.FunctionDef, plain: ast.FunctionDef, module: Module
) -> Iterator[Reference]:
    """It must need no more than the operator gets, and lack only options that are off."""
    given, taken = defaults_of(operator), defaults_of(plain)
    is_open = operator.args.vararg or operator.args.kwarg or plain.args.posonlyargs
    is_jitted = "triton.jit" in map(qualified, walk(*operator.decorator_list))
    if is_open or is_jitted or any(taken[word] is None for word in taken.keys() - given.keys()):
        return
    if not _return_alike(operator, plain):
        return
    selecting = {word for word, name in SELECTS_REFERENCE.items() if name in module.scope.bindings}
    lacking = [word for word in given if word not in {*taken, *TUNING, *selecting}]
    defaults = [given[word] for word in lacking]
    if all(is_constant(default, None) or is_constant(default, False) for default in defaults):
        yield Reference(operator, plain, lacking)


def _return_alike(operator: ast.FunctionDef, plain: ast.FunctionDef) -> bool:
    """A kernel that returns nothing works in place, which its reference need not do."""
    own, other = _result_counts(operator), _result_counts(plain)
    return bool(own and other) and (None in own | other or not own.isdisjoint(other))


def _result_counts(function: ast.FunctionDef) -> set[int | None]:
    """None for a call, which may give any number."""
    returns = inner_scope(function).returns
    values = [statement.value for statement in returns if statement.value]
    for value in values:
        values += [value.body, value.orelse] if isinstance(value, ast.IfExp) else []
    return {
        None if isinstance(result, ast.Call) else len(getattr(result, "elts", [result]))
        for result in values
        if not isinstance(result, ast.IfExp)
    }


def defaults_of(function: ast.FunctionDef) -> dict[str, ast.expr | None]:
    """Of each parameter. None where it has none."""
    named = [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]
    return {parameter.arg: default_of(parameter) for parameter in named}
