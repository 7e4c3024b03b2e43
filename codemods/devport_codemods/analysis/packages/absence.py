"""What code does with a name that is `None` when its package is not installed."""

import ast
from collections.abc import Iterator

from devport.index.project import Project
from devport.semantic.names import call_of, call_taking, is_constant, qualified, text_of
from devport.syntax.tree import Module, last_identifier, module_of, parent, statement_of, walk
from devport_codemods.analysis.guards import stops_on_its_test
from devport_codemods.analysis.syntax import reads_among

ASKS = ("bool", "callable", "hasattr", "getattr", "isinstance")
REFUSE_NONE = (("functools.partial", 0), ("isinstance", 1), ("issubclass", 1))
NONE_HAS_THEM = ("__class__", "__doc__")


def fails_on_none(value: ast.expr) -> bool:
    holder = parent(value)
    if isinstance(holder, ast.Attribute | ast.Subscript):
        return holder.value is value and last_identifier(holder) not in NONE_HAS_THEM
    if call_of(value) or isinstance(holder, ast.ClassDef | ast.withitem):
        return True
    if value in getattr(holder, "decorator_list", ()):
        return True
    if not (taken := call_taking(holder if isinstance(holder, ast.Tuple) else value)):
        return False
    call, slot = taken
    if qualified(call.func) == "getattr":
        return slot == 0 and len(call.args) == 2
    return (qualified(call.func), slot) in REFUSE_NONE


def is_tested(value: ast.expr) -> bool:
    """As in `if amp is not None`, `amp or other` and `hasattr(amp, "initialize")`."""
    holder = parent(value)
    if isinstance(holder, ast.Compare | ast.UnaryOp | ast.BoolOp):
        return True
    is_condition = getattr(holder, "test", None) is value or value in getattr(holder, "ifs", ())
    return is_condition or is_asked_about(value)


def is_insisted_on(value: ast.expr) -> bool:
    """Whether it is tested only to stop the program where it is missing."""
    statement = statement_of(value)
    return stops_on_its_test(statement) and not getattr(statement, "orelse", None)


def is_asked_about(value: ast.expr) -> bool:
    """Whether a builtin tells if it is there."""
    call, slot = call_taking(value) or (None, None)
    return bool(call and slot == 0 and qualified(call.func) in ASKS) and not fails_on_none(value)


def looks_up_module(test: ast.expr, package: str) -> bool:
    """As `"apex" in sys.modules` does."""
    nodes = list(walk(test))
    return "sys.modules" in map(qualified, nodes) and package in map(text_of, nodes)


def is_needed_despite_a_try(module: Module, project: Project) -> bool:
    """Whether other files try to import it, and then go on as if that had worked."""
    aliases = list(_tried_imports_of(module.path, project))
    handlers = [handler for alias in aliases for handler in parent(parent(alias)).handlers]
    if any(map(fails_to_unpack, (statement for handler in handlers for statement in handler.body))):
        return True
    names = (
        mention
        for alias in aliases
        for mention in module_of(alias).mentions(alias.asname or alias.name)
    )
    reads = list(reads_among(names))
    tests = list(filter(is_tested, reads))
    is_unchecked = len(tests) < len(reads) and all(map(is_insisted_on, tests))
    return is_unchecked and all(map(_only_gives_none, handlers))


def fails_to_unpack(statement: ast.stmt) -> bool:
    """As `a, b = None` does, in a handler that its author has never run."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=value):
            values = getattr(value, "elts", [value])
            are_names = all(isinstance(name, ast.Name) for name in names)
            is_uneven = not isinstance(value, ast.Tuple) or len(values) != len(names)
            return are_names and is_uneven and all(is_constant(value, None) for value in values)
    return False


def _tried_imports_of(path: str, project: Project) -> Iterator[ast.alias]:
    """Also those of a package that passes it on."""
    paths = [path]
    for imported in paths:
        for importer in project.modules(project.importers(imported)):
            for alias in importer.find(ast.alias):
                if imported not in project.files_imported_by(alias)[:1]:
                    continue
                if isinstance(parent(parent(alias)), ast.Try):
                    yield alias
                elif importer.path.endswith("__init__.py") and importer.path not in paths:
                    paths.append(importer.path)


def _only_gives_none(handler: ast.ExceptHandler) -> bool:
    statements = (statement for statement in handler.body if not isinstance(statement, ast.Pass))
    values = (getattr(statement, "value", None) for statement in statements)
    items = (item for value in values for item in getattr(value, "elts", [value]))
    return all(is_constant(item, None) for item in items)
