"""The uses of a monitor such as `nvidia-smi`, and whether an idle card is the right answer."""

import ast
import io
import re
from collections.abc import Iterator, Sequence
from types import SimpleNamespace

from devport.semantic.names import argument, called_word, calls_to, method_of, text_of
from devport.syntax.tree import (
    Module,
    block_of,
    module_of,
    statement_of,
    walk,
)
from devport_codemods.analysis.extensions.builds import strings_behind
from devport_codemods.analysis.packages.empty_answers import EmptyAnswers, Outcome, overall
from devport_codemods.analysis.syntax import find, lookup
from devport_codemods.data.torch_api import called

ALLOCATION = re.compile(r"torch\.((cuda\.)?\w*Tensor|empty|zeros|ones|full|rand|randn)")
MAY_COPE = "(unless the code copes with finding no card)"
SEVERAL = "A loop waits for several cards, and would never end; skip it without a GPU"


def outcome_of_shell(launch: ast.Call, texts: Sequence[str], answers: EmptyAnswers) -> Outcome:
    """For a command whose shell only complains that `nvidia-smi` is missing."""
    if files := {name for text in texts for name in re.findall(r"(?<!2)>\s*([^\s&;|]+)", text)}:
        opened = calls_to(module_of(launch), "open")
        reads = [call for call in opened if files & set(strings_behind(call))]
        found = [answers.outcome(read, io.StringIO()) for read in reads]
        return overall(found or [Outcome.UNKNOWN])
    process = SimpleNamespace(stdout=io.StringIO(), communicate=lambda: ("", ""), wait=int)
    empty = {"popen": io.StringIO(), "Popen": process, "run": SimpleNamespace(stdout="")}
    return answers.outcome(launch, empty.get(called_word(launch), "sh: nvidia-smi: not found"))


def waits_for_several(module: Module) -> bool:
    """As `while len(free_cards()) < 2: sleep(1)` does."""
    loops = module.find(ast.While, where=lambda loop: "sleep" in map(called_word, walk(loop)))
    comparisons = find(ast.Compare, *loops)
    for comparison in comparisons:
        sides = [comparison.left, *comparison.comparators]
        limits = [side for side in sides if called_word(side) != "len"]
        is_several = any(getattr(limit, "value", 2) not in (0, 1) for limit in limits)
        if is_several and len(limits) < len(sides):
            return True
    return False


def reservations(module: Module) -> Iterator[tuple[ast.stmt, ast.stmt]]:
    """Where a tensor is made only to be deleted, so that torch's cache keeps the card's memory."""
    for deletion in module.find(ast.Delete):
        block, index = block_of(deletion)
        match block[index - 1] if index else None:
            case ast.Assign(targets=[ast.Name(id=word)], value=ast.Call() as value) as made:
                if [word] == list(map(ast.unparse, deletion.targets)) and _fills_the_card(value):
                    yield made, deletion


def _fills_the_card(value: ast.Call) -> bool:
    """It does nothing but allocate: on the GPU, or on some device and as much as was reported."""
    moved, word = method_of(value) or (value, "")
    made = moved if word in ("cuda", "to") else value
    others = (call for call in find(ast.Call, value) if call not in (made, value))
    is_pure = all(called(call) in ("int", "round", "torch.device") for call in others)
    if not (is_pure and ALLOCATION.fullmatch(called(made))):
        return False
    device = argument(value, "device", 0 if word == "to" else None)
    if word == "cuda" or ".cuda." in called(made) or text_of(device).startswith("cuda"):
        return True
    return bool(device) and not text_of(device) and _is_from_the_report(made)


def _is_from_the_report(value: ast.AST) -> bool:
    nodes = [value]
    for node in (part for whole in nodes for part in walk(whole)):
        if "nvidia-smi" in text_of(node):
            return True
        nodes += set(map(statement_of, lookup(node))).difference(nodes)
    return False
