"""Whether a checkpoint that is loaded was saved earlier in the same run, so on this machine."""

import ast

from devport.semantic.branches import conditions_over, loops_around
from devport.semantic.names import argument, called_word, calls_to
from devport.syntax.tree import ancestors, dotted, module_of, scope_of, start_of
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
                return (
                    _path(item.context_expr) if called_word(item.context_expr) == "open" else None
                )
    return argument(file, "file", 0) if file and called_word(file) == "open" else file


def _is_same(saved: ast.expr | None, loaded: ast.expr) -> bool:
    if saved is None or ast.dump(saved) != ast.dump(loaded):
        return False
    names = filter(None, map(dotted, ast.walk(loaded)))
    bindings = (each for name in names for each in scope_of(loaded).bindings.get(name, []))
    return not any(start_of(saved) < start_of(each) < start_of(loaded) for each in bindings)


def _is_on_the_way(save: ast.AST, load: ast.AST) -> bool:
    shared = set(conditions_over(load))
    loops = [each for each in loops_around(save) if each not in ancestors(load)]
    tests = (each.test for each in conditions_over(save) if each not in shared)
    return all(any(loop in ancestors(test) for loop in loops) for test in tests)
