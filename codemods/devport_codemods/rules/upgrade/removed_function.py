import ast
from collections.abc import Iterable, Iterator, Sequence

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Edit, Replace, Rewrite, quote, quoted_arguments
from devport.rule import Hazard
from devport.semantic.names import call_of, is_constant, qualified
from devport.syntax.tree import Module, dotted, last_identifier, module_of, parent, scope_of
from devport_codemods.analysis.syntax import full_name_of
from devport_codemods.analysis.types.uses import reads_of
from devport_codemods.data.removal import Removal
from devport_codemods.data.removed_functions import DISTINCT_METHODS, FUNCTIONS, NOW_MODULES
from devport_codemods.data.torch_api import last_words, words
from devport_codemods.fixes import imports
from devport_codemods.fixes.builder import FixBuilder, hazard_with_fix
from devport_codemods.fixes.pins import pins_before
from devport_codemods.fixes.replacements import forms_of
from devport_codemods.rules.base.filling import bound, filled, fits, with_rest
from devport_codemods.rules.base.upgrade import UpgradeRule
from devport_codemods.rules.upgrade.removed_name import (
    is_exported,
    is_only_renamed,
    is_own_module,
    is_restored,
    mentions_of,
)
from devport_codemods.templates.helper import helper

HELPERS = "helpers.upgrades"


class RemovedFunction(UpgradeRule):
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
    changed_in = ("torch", "NumPy")
    suggestion = (
        "Call its successor, and mind the order of the arguments and the form of the result."
    )
    precondition = (
        "The imports show the library's own function. A method must be on a tensor, or have a name "
        "that only tensors had. Each argument is still evaluated once, and in its order."
    )
    raises = words("AttributeError ImportError NameError RuntimeError")
    error_pattern = "AttributeError|ImportError|NotFoundError|NameError|removed|not callable"
    names = last_words(FUNCTIONS)
    node_types = (ast.Attribute, ast.Name, ast.ImportFrom)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return mentions_of(FUNCTIONS, module)

    def check(self, node: ast.Attribute | ast.Name | ast.ImportFrom) -> Iterator[Hazard]:
        if isinstance(node, ast.ImportFrom):
            yield from self._import(node)
            return
        name, call = qualified(node), call_of(node)
        receiver = self._receiver(node) if call and not name else None
        name = f"torch.{last_identifier(node)}" if receiver else name
        function = FUNCTIONS.get(name)
        if not function or not isinstance(node.ctx, ast.Load) or (name in NOW_MODULES and not call):
            return
        if is_only_renamed(self.context, name, [node]):
            return
        if isinstance(node, ast.Name) and self._is_fixed_where_bound(node, name):
            return

        def fix(builder: FixBuilder) -> Edit:
            is_pinned = pins_before(self.context, function.needs)
            if is_pinned and isinstance(node, ast.Name):
                raise CannotFix(f"its successor needs {function.needs}; call it through its module")
            return _replaced(node, function, [receiver] if receiver else [], builder, is_pinned)

        if receiver or self._is_the_librarys(node, name):
            message = _message(function)
            yield from self.report(call or node, message, fix, needs=function.needs)

    def _is_the_librarys(self, node: ast.expr, name: str) -> bool:
        if "." not in name:
            return True
        is_imported = bool(scope_of(node).lookup(dotted(node).partition(".")[0]))
        return is_imported and not is_own_module(self.context, name) and not is_restored(self, node)

    def _receiver(self, callee: ast.expr) -> ast.expr | None:
        if not isinstance(callee, ast.Attribute) or f"torch.{callee.attr}" not in FUNCTIONS:
            return None
        is_own = self.context.program.defines(callee.attr)
        is_distinct = callee.attr in DISTINCT_METHODS and not is_own
        is_tensor = is_distinct or self.surely(callee.value, lambda t: t.is_tensor)
        return callee.value if is_tensor else None

    def _is_fixed_where_bound(self, node: ast.Name, name: str) -> bool:
        bindings = scope_of(node).lookup(node.id)
        if not bindings:
            return any(self.model.inference.symbols.exporters(node.id, module_of(node)))
        is_imported = isinstance(bindings[0], ast.alias)
        return not is_imported or bool(FUNCTIONS[name].helper and name not in NOW_MODULES)

    def _import(self, statement: ast.ImportFrom) -> Iterator[Hazard]:
        """The helper takes the imported name. Without one, the import goes after its uses."""
        for alias in statement.names:
            name = full_name_of(alias)
            function, uses = FUNCTIONS.get(name), imports.uses_of(alias)
            if not function or name in NOW_MODULES or is_own_module(self.context, name):
                continue
            if (function.helper or not uses) and not is_only_renamed(self.context, name, uses):
                for hazard in self.report(statement, _message(function)):
                    yield _redefined(self.context, statement, alias, function, hazard.message)


def _message(function: Removal) -> str:
    return (
        f"`{function.old}` is gone since {function.since}, and its successor is called differently"
    )


def _redefined(
    context: Context, statement: ast.ImportFrom, alias: ast.alias, function: Removal, message: str
) -> Hazard:
    word, uses = imports.local_name_of(alias), list[ast.AST](imports.uses_of(alias))
    if is_exported(context, alias):
        uses.append(module_of(alias).tree.body[-1])

    def fix(builder: FixBuilder) -> Edit:
        if uses and (not function.helper or len(scope_of(alias).lookup(word)) > 1):
            raise CannotFix("the name is bound or used elsewhere")
        if uses and pins_before(context, function.needs):
            raise CannotFix(f"its successor needs {function.needs}; call it through its module")
        if uses and function.helper:
            builder.define_as(word, helper(HELPERS, function.helper))
        return imports.replaced(statement, {alias: ""})

    return hazard_with_fix(statement, message, FixBuilder(context, [*uses, alias][0]), fix, True)


def _replaced(
    callee: ast.expr,
    function: Removal,
    receiver: list[ast.expr],
    builder: FixBuilder,
    is_pinned: bool,
) -> Edit:
    """If `is_pinned`, the old call will stand beside the new, so no statement is rewritten."""
    call = call_of(callee)
    if call:
        try:
            arguments = bound(function.signature, call, [*receiver, *call.args])
        except CannotFix:
            arguments = {}
        forms = (with_rest(form, arguments) for form in forms_of(function) if arguments)
        for form in (form for form in forms if fits(form, arguments)):
            if not function.field:
                return Replace(call, filled(form.code, builder, arguments))
            if isinstance(taker := _taker_of_first(call, function.field), ast.expr):
                return Replace(taker, filled(form.code, builder, arguments))
            if is_pinned:
                break
            if isinstance(taker, ast.Assign) and isinstance(taker.targets[0], ast.Tuple):
                first = dotted(taker.targets[0].elts[0])
                return Rewrite(taker, f"{first} = {filled(form.code, builder, arguments)}")
    if not function.helper:
        raise CannotFix("its arguments are not those that devport knows")
    name = builder.helper(helper(HELPERS, function.helper))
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
            unused = (
                last_identifier(name) == "_" or (is_local and not reads_of(name)) for name in rest
            )
            are_names = all(isinstance(target, ast.Name) for target in rest)
            return holder if are_names and all(unused) else None
    return None
