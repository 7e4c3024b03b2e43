"""Devices that the user names when starting the program. A port never ignores one in silence."""

import ast

from devport.semantic.branches import conditions_over
from devport.semantic.calls import field_read, function_having
from devport.semantic.definitions import Kind
from devport.semantic.exits import fails
from devport.semantic.names import argument, called_word, qualified, text_of
from devport.semantic.options import decorating_option, option_of
from devport.syntax.tree import Function, last_identifier, parent, scope_of, walk
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.values.domain import is_gpu_device
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.analysis.values.literals import written_down
from devport_codemods.data.torch_api import COMMANDS, called_in_cuda

MAX_SOURCES = 60


def is_requested(node: ast.AST, interpreter: AbstractInterpreter) -> bool:
    """Whether its value comes, in part, from an option, `sys.argv` or the environment."""
    sources = [node]
    for source in sources:
        # A launcher gives each process its rank, whatever the machine.
        if heuristics.is_rank(_name_of(source)) or len(sources) > MAX_SOURCES:
            continue
        definitions = interpreter.reaching.definitions(source)
        if _is_input(source) or any(found.kind is Kind.OPTION for found in definitions):
            return True
        if (
            not definitions
            and (field := field_read(source))
            and interpreter.reaching.is_settings(field[0])
        ):
            return True
        steps = [found.value or found.site for found in definitions] or _operands(source)
        sources += [step for step in steps if step not in sources]
    return False


def is_chosen_by_name(node: ast.AST, interpreter: AbstractInterpreter) -> bool:
    """As is the `"cuda"` in `"cuda" if args.device == "gpu" else "cpu"`."""
    tests = (root for test, _ in conditions_over(node) for root in interpreter.reaching.roots(test))
    return any(
        is_requested(test.left, interpreter)
        for test in tests
        if isinstance(test, ast.Compare)
        and text_of(test.comparators[0]).lower() in ("gpu", "cuda", "cpu")
    )


def may_be_none(gpu: ast.expr, interpreter: AbstractInterpreter) -> bool:
    if any(
        holds and ast.unparse(test) == f"{ast.unparse(gpu)} is not None"
        for test, holds in conditions_over(gpu)
    ):
        return False
    roots = interpreter.reaching.roots(gpu)
    return not all(isinstance(root, ast.Constant) and root.value is not None for root in roots)


def chooses_gpu_code(device: ast.expr, interpreter: AbstractInterpreter) -> bool:
    """Whether it is compared with a GPU's name, in the test of code that needs a GPU."""
    test = _comparison_of(device)
    while isinstance(holder := parent(test) if test else None, ast.BoolOp | ast.UnaryOp):
        test = holder
    if not isinstance(holder, ast.If | ast.IfExp) or holder.test is not test:
        return False
    if isinstance(holder, ast.If) and any(map(fails, [*holder.body, *holder.orelse])):
        return False
    return any(_needs_a_gpu(node) and interpreter.reach.runs(node) for node in walk(holder))


def is_option_default(node: ast.AST) -> bool:
    holder = parent(node)
    option = option_of(parent(holder) if isinstance(holder, ast.keyword) else holder)
    return option is not None and option.default is node


def _comparison_of(device: ast.expr) -> ast.expr | None:
    match holder := parent(device):
        case ast.Compare(left=left, comparators=[right]):
            names = [text_of(left), text_of(right)]
            return holder if "cpu" in names or any(map(is_gpu_device, names)) else None
        case ast.Attribute(attr="startswith") if text_of(argument(parent(holder), None, 0)):
            call: ast.expr = parent(holder)
            return call
    return None


def _needs_a_gpu(node: ast.AST) -> bool:
    is_named = written_down(node) and not _is_in_test(node)
    return bool(is_named) or called_word(node) == "cuda" or called_in_cuda(node) in COMMANDS


def _is_in_test(node: ast.AST) -> bool:
    return isinstance(parent(node), ast.Compare) or called_word(parent(node)) == "startswith"


def _name_of(source: ast.AST) -> str:
    if field := field_read(source):
        return field[1]
    is_variable = isinstance(source, ast.Call) and qualified(source.func) == "os.getenv"
    return text_of(argument(source, "key", 0)) if is_variable else last_identifier(source)


def _is_input(source: ast.AST) -> bool:
    if isinstance(source, ast.arg) and isinstance(function := function_having(source), Function):
        return decorating_option(function, source.arg) is not None
    if isinstance(source, ast.Name):
        bindings = scope_of(source).lookup(source.id)
        return any(_is_input(binding) for binding in bindings if isinstance(binding, ast.arg))
    if field := field_read(source):
        return qualified(field[0]) == "os.environ"
    if isinstance(source, ast.Call):
        return qualified(source.func) == "os.getenv"
    return isinstance(source, ast.Subscript) and qualified(source.value) == "sys.argv"


def _operands(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.Call(func=function, args=arguments, keywords=keywords):
            receivers = [function.value] if isinstance(function, ast.Attribute) else []
            return [*receivers, *arguments, *(keyword.value for keyword in keywords)]
        case ast.Subscript(value=items):
            return [items]
        case ast.IfExp(body=body, orelse=orelse):
            return [body, orelse]
        case ast.BinOp() | ast.BoolOp() | ast.JoinedStr() | ast.FormattedValue() | ast.Tuple():
            return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    return []
