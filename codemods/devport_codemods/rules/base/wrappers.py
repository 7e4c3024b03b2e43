"""Code that counts on `DataParallel`, in which the model is wrapped only on a GPU."""

import ast
import re

from devport.semantic.names import called_word, method_of
from devport_codemods.analysis.model import SemanticModel
from devport_codemods.data.torch_api import words

KEEPS_THE_WRAPPER = words("to cuda eval train half float")
WRAPPERS = r"\w*DataParallel\w*"
MAX_STEPS = 40


def missing_wrappers(model: ast.expr, semantic: SemanticModel) -> list[ast.AST]:
    """The calls that wrap the model, if none of them is made without a GPU."""
    made = list[ast.AST]([model])
    for value in made:
        method = method_of(value)
        steps = (
            [method[0]] if method and method[1] in KEEPS_THE_WRAPPER else semantic.origins(value)
        )
        made += [step for step in steps if step not in made and len(made) < MAX_STEPS]
    wrappers = [value for value in made if re.search("DataParallel|DDP", called_word(value))]
    return [] if any(map(semantic.is_locally_reachable, wrappers)) else wrappers
