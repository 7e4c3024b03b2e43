"""Move a lambda or a local function to the top level, where that certainly changes nothing."""

import ast
import builtins
import copy
import re

from devport.context import Context
from devport.errors import CannotFix
from devport.fixing.edits import Edit, Prepend, Replace, TakeOut, stands_alone
from devport.fixing.namespace import Namespace, has_run_before
from devport.index.exposure import handling_of, star_importers
from devport.index.project import Project
from devport.semantic.bindings import assigned_targets, is_borrowed
from devport.semantic.branches import is_under_main, loops_around
from devport.semantic.names import call_taking
from devport.syntax.tree import (
    Comprehension,
    Scope,
    ancestors,
    class_of,
    function_of,
    last_identifier,
    module_of,
    parameters,
    parent,
    scope_of,
    start_of,
    statement_of,
    top_statement_of,
    walk,
)
from devport_codemods.analysis.syntax import find, of_type
from devport_codemods.analysis.workers.escapes import Escapes
from devport_codemods.analysis.workers.launches import Launches
from devport_codemods.fixes.builder import FixBuilder

Hoistable = ast.Lambda | ast.FunctionDef
BOUND_TO_ITS_PLACE = ("super", "__class__", "locals", "vars", "eval", "exec")


def hoisted(
    function: Hoistable, context: Context, builder: FixBuilder, has_failed: bool
) -> list[Edit]:
    """The variables that it reads from around it become its first parameters.

    If a run `has_failed` for want of this, the next one will show whether a `partial` does.
    """
    namespace, top = context.shared(Namespace), top_statement_of(function)
    if not context.path.endswith(".py"):
        raise CannotFix("a worker cannot import from a notebook, so it has to move to a module")
    if namespace.is_closed(function) or not stands_alone(top):
        raise CannotFix("there is no place for a new function in this file")
    _refuse_if_tied(function)
    captured = _captured_by(function)
    escapes = Escapes(function, Launches(context.project))
    if captured:
        _refuse_if_partial_differs(function, captured, escapes, context)
    keeps_name = isinstance(function, ast.FunctionDef) and not captured and _owns_name(function)
    keeps_name = keeps_name and _is_new_global(function, context.project)
    if differing := sorted(set(escapes.attributes()) - ({"__name__"} if keeps_name else set())):
        raise CannotFix(f"the program uses its `{differing[0]}`, which would change")
    if captured and not has_failed and (doubt := escapes.doubt()):
        raise CannotFix(f"{doubt}; `devport port` can tell")
    if keeps_name and isinstance(function, ast.FunctionDef):
        return [Prepend(top, _source(function, function.name, []), True), TakeOut(function)]
    name = value = namespace.free_name(_name_for(function))
    if captured:
        value = f"{builder.named('functools.partial')}({name}, {', '.join(captured)})"
    definition = Prepend(top, _source(function, name, captured), is_moved=True)
    if isinstance(function, ast.Lambda):
        return [definition, Replace(function, value)]
    return [definition, TakeOut(function, f"{function.name} = {value}")]


def _refuse_if_tied(function: Hoistable) -> None:
    if isinstance(scope_of(function).node, ast.ClassDef):
        raise CannotFix("it is an attribute of a class")
    if getattr(function, "decorator_list", None) or getattr(function, "type_params", None):
        raise CannotFix("it has a decorator")
    defaults = filter(None, [*function.args.defaults, *function.args.kw_defaults])
    if any(isinstance(node, ast.Name | ast.List | ast.Dict | ast.Set) for node in walk(*defaults)):
        raise CannotFix("a default of its parameters is made anew each time")
    for node in walk(function):
        word = last_identifier(node) if isinstance(node, ast.Name | ast.Attribute) else ""
        is_private = class_of(function) and word.startswith("__") and not word.endswith("__")
        is_tied = isinstance(node, ast.Name) and word in BOUND_TO_ITS_PLACE
        if is_private or is_tied or isinstance(node, ast.Nonlocal):
            raise CannotFix(f"`{word or 'nonlocal'}` would mean something else at the top level")


def _captured_by(function: Hoistable) -> list[str]:
    inside, body = set(walk(function)), function.body
    executed = set(walk(*body) if isinstance(body, list) else walk(body))
    captured: dict[str, None] = {}
    for read in find(ast.Name, function):
        owner = scope_of(read).owner(read.id)
        if owner is None or owner.node in inside:
            continue
        bindings = owner.bindings.get(read.id, [])
        if read not in executed:  # an annotation, which is evaluated with the definition
            if not all(_is_above(binding, function) for binding in bindings):
                raise CannotFix(f"its annotation needs `{read.id}`")
        elif owner.outer or not any(_is_seen_by_workers(binding, owner) for binding in bindings):
            _refuse_if_unsettled(read, owner, function)
            captured[read.id] = None
        elif any(not _is_seen_by_workers(binding, owner) for binding in bindings):
            raise CannotFix(f"a worker would not see the later values of `{read.id}`")
    return list(captured)


def _is_above(binding: ast.AST, function: Hoistable) -> bool:
    is_earlier = start_of(top_statement_of(binding)) < start_of(top_statement_of(function))
    return is_earlier and _is_seen_by_workers(binding, module_of(function).scope)


def _is_seen_by_workers(binding: ast.AST, owner: Scope) -> bool:
    return not function_of(binding) and not is_under_main(binding) and not owner.outer


def _refuse_if_unsettled(read: ast.Name, owner: Scope, function: Hoistable) -> None:
    """A closure reads a variable when it is called, and `partial` when it is made."""
    bindings = owner.bindings.get(read.id, [])
    if any(isinstance(bound, ast.alias | ast.ClassDef) for bound in bindings):
        raise CannotFix(f"it needs `{read.id}`, which a worker cannot import either")
    loops = set(loops_around(function))

    def is_over(binding: ast.AST) -> bool:
        if isinstance(binding, ast.arg):
            return True
        statement = statement_of(binding)
        is_earlier = (statement.end_lineno or 0) < statement_of(function).lineno
        is_repeated = not loops.isdisjoint(loops_around(binding))
        return is_earlier and not is_repeated and not is_borrowed(binding, owner)

    def is_sure(binding: ast.AST) -> bool:
        if isinstance(binding, ast.arg):
            return True
        statement = statement_of(binding)
        is_plain = isinstance(statement, ast.Assign | ast.FunctionDef)
        return is_plain and has_run_before(statement, function)

    # An enclosing function may be called before a variable further out has its last value.
    is_own = function_of(function) is (owner.node if owner.outer else None)
    is_constant = len(bindings) == 1 and isinstance(bindings[0], ast.arg)
    is_deleted = any(isinstance(getattr(bound, "ctx", None), ast.Del) for bound in bindings)
    is_settled = is_own and all(map(is_over, bindings)) and any(map(is_sure, bindings))
    if isinstance(owner.node, Comprehension) or is_deleted or not (is_constant or is_settled):
        raise CannotFix(f"it reads `{read.id}`, which may be set after the function is made")


def _owns_name(function: ast.FunctionDef) -> bool:
    """Whether no other variable in the file has its name."""
    mentions = module_of(function).mentions(function.name)
    others = ast.keyword | ast.Attribute | ast.Constant
    variables = (node for node in mentions if not isinstance(node, others))
    return all(scope_of(variable).lookup(function.name) == [function] for variable in variables)


def _is_new_global(function: Hoistable, project: Project) -> bool:
    """Whether a global of its name would hide nothing, here or in a file that imports this one."""
    module, name = module_of(function), last_identifier(function)
    path, is_nested = module.path, bool(function_of(function))
    if not is_nested and (module.star_imports or hasattr(builtins, name)):
        return False
    if not name.startswith("_") and (
        handling_of(project, path).listed or star_importers(project, path)
    ):
        return False
    # An importer may look for it, and go without it if it is not there.
    return set(project.loaders_of(path).mentioning(name)) <= {path}


def _name_for(function: Hoistable) -> str:
    """Fixes of one round do not know of each other, so namesakes are numbered."""
    word, module = _word_for(function), module_of(function)
    found = module.find(ast.Lambda, ast.FunctionDef)
    namesakes = [other for other in found if _word_for(other) == word]
    place = namesakes.index(function)
    return f"{word}{place + 1}" if place else word


def _word_for(function: ast.AST) -> str:
    if isinstance(function, ast.FunctionDef):
        return function.name.strip("_") or "task"
    call, slot = call_taking(function) or (None, 0)
    if isinstance(slot, str) and slot not in ("target", "func", "fn", "lambd"):
        return slot
    if targets := [last_identifier(target) for target in assigned_targets(function)]:
        return targets[0].strip("_") if targets[0].strip("_").isidentifier() else "transform"
    holders = of_type(ast.Call, ancestors(function))
    words = {last_identifier(holder.func) for holder in holders}
    return "transform" if words & {"Lambda", "Compose"} or not call else "task"


def _source(function: Hoistable, name: str, captured: list[str]) -> str:
    source = module_of(function).source
    if any(_is_long_string(node, function) for node in walk(function)):
        raise CannotFix("it has a string of several lines")
    if isinstance(function, ast.Lambda):
        signature = copy.copy(function.args)
        first = [ast.arg(word) for word in captured]
        if signature.posonlyargs:
            signature.posonlyargs = [*first, *signature.posonlyargs]
        else:
            signature.args = [*first, *signature.args]
        result = _lines(source.of(function.body))
        if "\n" in result or isinstance(function.body, ast.Yield | ast.NamedExpr):
            result = f"({ast.unparse(function.body)})" if "#" not in result else ""
            result = ast.unparse(ast.parse(result)) if result else ""
        if not result:
            raise CannotFix("it has a comment")
        return f"def {name}({ast.unparse(signature)}):\n    return {result}"
    start = source.line_starts[function.lineno - 1]
    text = _lines(source.text[start : source.end_of_line(function.end_lineno or 0)])
    margin = text[: function.col_offset]
    text = re.sub(rf"(?m)^{margin}", "", text)
    head = ", ".join(captured) + ", " * bool(captured and parameters(function))
    return re.sub(r"def\s+\w+\s*\(", lambda _: f"def {name}({head}", text, count=1)


def _refuse_if_partial_differs(
    function: Hoistable, captured: list[str], escapes: Escapes, context: Context
) -> None:
    if function.args.kwarg:
        raise CannotFix("a keyword that it is given could clash with a new parameter")
    if any(parameter.arg in ("self", "cls") for parameter in parameters(function)):
        raise CannotFix("it may be used as a method")
    if reason := escapes.need_of_a_function():
        raise CannotFix(reason)
    if ("self" in captured and context.program.mentioning("deepcopy")) or escapes.is_copied():
        raise CannotFix(f"a deep copy would get a `{captured[0]}` of its own")


def _lines(code: bytes) -> str:
    return code.decode().replace("\r\n", "\n")


def _is_long_string(node: ast.AST, function: Hoistable) -> bool:
    """Moving would change the indentation inside it. That of a docstring is no matter."""
    if not isinstance(node, ast.Constant | ast.JoinedStr) or node.lineno == node.end_lineno:
        return False
    return not (isinstance(parent(node), ast.Expr) and parent(parent(node)) is function)
