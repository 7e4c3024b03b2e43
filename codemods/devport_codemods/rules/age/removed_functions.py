import ast
from collections.abc import Iterator
from functools import partial

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, Rewrite, quote, quoted_arguments
from devport.rule import Hazard, Trigger
from devport.semantic.names import call_of, is_constant, qualified
from devport.syntax.tree import dotted, module_of, parent, scope_of, word_of
from devport_codemods.age import imports
from devport_codemods.age.replacements import (
    DISTINCT_METHODS,
    FUNCTIONS,
    NOW_MODULES,
    Function,
)
from devport_codemods.age.rule import AgeRule
from devport_codemods.age.templates import bound, filled, fits
from devport_codemods.facts.torch_api import words
from devport_codemods.rules.age.removed_names import triggers_for
from devport_codemods.tensors.uses import reads_of
from devport_codemods.writer import Writer, hazard_with_fix


class RemovedFunction(AgeRule):
    """A function is gone, and its successor takes or gives something else.

    `solve` had its arguments the other way round, `symeig` read the upper triangle, and `rfft`
    gave pairs of reals. Where one call cannot say the same, the old function is written into the
    file as a short helper, as for `scipy.misc.imresize`.

    ```diff
    -x, _ = torch.solve(b, a)
    +x = torch.linalg.solve(a, b)
    -values, vectors = torch.symeig(a, eigenvectors=True)
    +values, vectors = torch.linalg.eigh(a, UPLO="U")
    ```
    """

    code = "AGE102"
    name = "removed-function"
    cure = "Call its successor, and mind the order of the arguments and the form of the result."
    raises = words("AttributeError ImportError NameError RuntimeError")
    symptom = "AttributeError|ImportError|NotFoundError|NameError|removed|not callable"
    triggers = (*triggers_for(list(FUNCTIONS)), Trigger("linear_assignment"))
    node_types = (ast.Attribute, ast.Name, ast.ImportFrom)

    def check(self, node: ast.Attribute | ast.Name | ast.ImportFrom) -> Iterator[Hazard]:
        if isinstance(node, ast.ImportFrom):
            yield from self._import(node)
            return
        name, call = qualified(node), call_of(node)
        receiver = self._receiver(node) if call and not name else None
        name = f"torch.{word_of(node)}" if receiver else name
        function = FUNCTIONS.get(name)
        if not function or not isinstance(node.ctx, ast.Load) or (name in NOW_MODULES and not call):
            return
        if isinstance(node, ast.Name) and self._is_mended_where_bound(node, name):
            return
        if receiver or "." not in name or scope_of(node).lookup(dotted(node).partition(".")[0]):
            fix = partial(_replaced, node, function, [receiver] if receiver else [])
            yield from self.report(call or node, _message(name, function), fix)

    def _receiver(self, callee: ast.expr) -> ast.expr | None:
        if not isinstance(callee, ast.Attribute) or f"torch.{callee.attr}" not in FUNCTIONS:
            return None
        is_own = self.context.program.naming(callee.attr, r"def {}\(")
        is_distinct = callee.attr in DISTINCT_METHODS and not is_own
        is_tensor = is_distinct or self.surely(callee.value, lambda each: each.is_tensor)
        return callee.value if is_tensor else None

    def _is_mended_where_bound(self, node: ast.Name, name: str) -> bool:
        bindings = scope_of(node).lookup(node.id)
        if not bindings:
            return any(self.inference.symbols.exporters(node.id, module_of(node)))
        is_imported = isinstance(bindings[0], ast.alias)
        return not is_imported or bool(FUNCTIONS[name].helper and name not in NOW_MODULES)

    def _import(self, statement: ast.ImportFrom) -> Iterator[Hazard]:
        """The helper takes the imported name. Without one, the import goes after its uses."""
        for alias in statement.names:
            name = imports.full_name_of(alias)
            function, uses = FUNCTIONS.get(name), imports.uses_of(alias)
            if function and name not in NOW_MODULES and (function.helper or not uses):
                for hazard in self.report(statement, _message(name, function)):
                    yield _redefined(self.context, statement, alias, function, hazard.message)


def _message(name: str, function: Function) -> str:
    return f"`{name}` is gone since {function.since}, and its successor is called differently"


def _redefined(
    context: Context, statement: ast.ImportFrom, alias: ast.alias, function: Function, message: str
) -> Hazard:
    word, module = imports.local_name_of(alias), module_of(alias)
    others = context.project.importers(module.path)
    is_exported = any(word.encode() in context.project.text(each) for each in others)
    uses: list[ast.AST] = [*imports.uses_of(alias), *module.tree.body[-1:] * is_exported]

    def fix(writer: Writer) -> Edit:
        if uses and (not function.helper or len(scope_of(alias).lookup(word)) > 1):
            raise CannotFix("the name is bound or used elsewhere")
        if uses and function.helper:
            writer.define_as(word, function.helper)
        return imports.replaced(statement, {alias: ""})

    return hazard_with_fix(statement, message, Writer(context, [*uses, alias][0]), fix, True)


def _replaced(
    callee: ast.expr, function: Function, receiver: list[ast.expr], writer: Writer
) -> Edit:
    call = call_of(callee)
    if call and function.forms:
        try:
            arguments = bound(function.signature, call, [*receiver, *call.args])
        except CannotFix:
            arguments = {}
        for form in (each for each in function.forms if arguments and fits(each, arguments)):
            if not form.field:
                return Replace(call, filled(form.code, writer, arguments))
            if isinstance(taker := _taker_of_first(call, form.field), ast.expr):
                return Replace(taker, filled(form.code, writer, arguments))
            if isinstance(taker, ast.Assign) and isinstance(taker.targets[0], ast.Tuple):
                first = dotted(taker.targets[0].elts[0])
                return Rewrite(taker, f"{first} = {filled(form.code, writer, arguments)}")
    if function.helper is None:
        raise CannotFix("its arguments are not those that devport knows")
    name = writer.helper(function.helper)
    if call and receiver:
        return Replace(call, f"{name}({', '.join([quote(receiver[0]), *quoted_arguments(call)])})")
    return Replace(callee, name)


def _taker_of_first(call: ast.Call, field: str) -> ast.AST | None:
    """The expression or the assignment that takes the first result and ignores the others."""
    match holder := parent(call):
        case ast.Subscript(slice=index) if is_constant(index, 0):
            return holder
        case ast.Attribute(attr=word) if word == field:
            return holder
        case ast.Assign(targets=[ast.Tuple(elts=[first, *rest])]) if dotted(first):
            is_local = scope_of(call).outer is not None
            unused = (word_of(each) == "_" or (is_local and not reads_of(each)) for each in rest)
            are_names = all(isinstance(each, ast.Name) for each in rest)
            return holder if are_names and all(unused) else None
    return None
