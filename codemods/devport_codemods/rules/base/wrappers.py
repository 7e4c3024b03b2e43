"""Code that counts on `DataParallel`, in which the model is wrapped only on a GPU."""

import ast

from devport.semantic.names import called_word
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.devices.kinds import without_chain
from devport_codemods.analysis.model import SemanticModel

WRAPPERS = r"\w*DataParallel\w*"
MAX_STEPS = 40


def missing_wrappers(net: ast.expr, model: SemanticModel) -> list[ast.AST]:
    """The calls that wrap the model, if none of them is made without a GPU."""
    made = list[ast.AST]([net])
    for value in made:
        inner = without_chain(value)
        steps = model.origins(value) if inner is value else [inner]
        made += [step for step in steps if step not in made and len(made) < MAX_STEPS]
    wrappers = [value for value in made if heuristics.wraps_a_model(called_word(value))]
    return [] if any(map(model.is_locally_reachable, wrappers)) else wrappers
