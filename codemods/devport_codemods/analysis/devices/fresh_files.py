"""Whether a checkpoint that is loaded was saved earlier in the same run, so on this machine."""

import ast

from devport.semantic.branches import conditions_over, loops_around
from devport.semantic.names import argument, called_word, calls_to
from devport.syntax.tree import ancestors, dotted, module_of, scope_of, start_of, walk
from devport_codemods.analysis.syntax import is_same
from devport_codemods.data.torch_api import called


def was_just_saved(load: ast.Call) -> bool:
    """The best model so far counts, although a loop of no epochs would not save it."""
    path = _path(argument(load, "f", 0))
    saves = (call for call in calls_to(module_of(load), "save") if called(call) == "torch.save")
    return path is not None and any(
        scope_of(save) is scope_of(load)
        and start_of(save) < start_of(load)
        and _is_same(_path(argument(save, "f", 1)), path)
        and _is_on_the_way(save, load)
        for save in saves
    )


def _path(file: ast.expr | None) -> ast.expr | None:
    """Also through `open(path)` and `with open(path) as file`."""
    for holder in ancestors(file) if isinstance(file, ast.Name) else ():
        for item in getattr(holder, "items", []):
            if item.optional_vars and dotted(item.optional_vars) == getattr(file, "id", ""):
                is_opened = called_word(item.context_expr) == "open"
                return _path(item.context_expr) if is_opened else None
    return argument(file, "file", 0) if file and called_word(file) == "open" else file


def _is_same(saved: ast.expr | None, loaded: ast.expr) -> bool:
    if saved is None or not is_same(saved, loaded):
        return False
    names = filter(None, map(dotted, walk(loaded)))
    bindings = (binding for name in names for binding in scope_of(loaded).bindings.get(name, []))
    return not any(start_of(saved) < start_of(binding) < start_of(loaded) for binding in bindings)


def _is_on_the_way(save: ast.AST, load: ast.AST) -> bool:
    shared = set(conditions_over(load))
    loops = [loop for loop in loops_around(save) if loop not in ancestors(load)]
    tests = (condition.test for condition in conditions_over(save) if condition not in shared)
    return all(any(loop in ancestors(test) for loop in loops) for test in tests)
