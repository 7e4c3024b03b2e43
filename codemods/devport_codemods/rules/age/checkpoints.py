import ast
import re
from collections.abc import Iterator

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Prepend, Replace, Wrap, stands_alone
from devport.rule import Hazard, Trigger
from devport.semantic.names import argument, called_word, has_unpacking
from devport.syntax.tree import lineage, module_of, statement_of
from devport_codemods.age import helpers, saves
from devport_codemods.age.rule import AgeRule
from devport_codemods.age.saves import NAMESPACE, NUMPY
from devport_codemods.facts.torch_api import called, words
from devport_codemods.writer import Writer

# Building one of these runs no code that the file chooses.
HARMLESS = {
    NAMESPACE,
    "types.SimpleNamespace",
    "datetime.datetime",
    "datetime.date",
    "datetime.timedelta",
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
}
REFUSED = re.compile(r"GLOBAL ([\w.]+)|but got <class '([\w.]+)'>")
UNTRUSTED = "if you trust the file, pass `--trust-checkpoints`"


class PickledObjects(AgeRule):
    """A checkpoint holds more than weights, and `torch.load` refuses that since torch 2.6.

    Loading a pickle can run any code. So if the project saves only harmless classes, such as
    `argparse.Namespace` and NumPy's arrays, just those are allowed.

    ```diff
    -state = torch.load(path)
    +with torch.serialization.safe_globals([argparse.Namespace]):
    +    state = torch.load(path)
    ```

    Any other class needs `weights_only=False`, which is written only with `--trust-checkpoints`.
    That option also covers loads whose content the project does not show, and `numpy.load` of
    objects where a run fails on it. A load of plain weights is left alone.
    """

    code = "AGE401"
    name = "pickled-objects"
    cure = f"Allow the classes that it holds; or, {UNTRUSTED}."
    raises = words("UnpicklingError")
    symptom = "Weights only load failed|weights_only=True|allow_pickle=False"
    triggers = (Trigger("torch.load"),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        failure, is_trusted = self.failure(node), self.context.settings.trust_checkpoints
        if failure and called(node) == "numpy.load":
            yield from self._unpickle(node, "objects", ("allow_pickle", "True"))
        if called(node) != "torch.load" or argument(node, "weights_only"):
            return
        if failure:
            refused = REFUSED.search(failure.error)
            name = refused[1] or refused[2] if refused else "an old format"
            classes = {NUMPY if name.startswith("numpy.") and "Object" not in name else name}
        elif has_unpacking(node) or self._allows_some(node) or saves.holds_only_weights(node):
            return
        else:
            found = saves.read_by(node, saves.saves_in_project(self.inference))
            classes = {name for each in found for name in each.classes}
            classes = {"a whole model"} if saves.is_used_as_object(node) else classes
            classes |= {"what may be objects"} if is_trusted and not found else set()
        if others := sorted(classes - HARMLESS - {NUMPY}):
            yield from self._unpickle(node, others[0], ("weights_only", "False"))
        elif classes:
            message = f"`torch.load` refuses {', '.join(sorted(classes))} since torch 2.6"
            yield from self.report(node, message, lambda w: _allowed(w, node, sorted(classes)))

    def _unpickle(self, call: ast.Call, held: str, keyword: tuple[str, str]) -> Iterator[Hazard]:
        message = f"the file holds {held}, and loading that can run code; {UNTRUSTED}"
        is_trusted = self.context.settings.trust_checkpoints
        return self.report(
            call, message, (EditCall(call, append=(keyword,))) if is_trusted else None
        )

    def _allows_some(self, call: ast.Call) -> bool:
        return bool(_allowance(call) or self.context.program.containing("add_safe_globals"))


def _allowance(load: ast.Call) -> ast.expr | None:
    items = (item for each in lineage(load) if isinstance(each, ast.With) for item in each.items)
    calls = (e.context_expr for e in items if called_word(e.context_expr) == "safe_globals")
    return next((argument(each, None, 0) for each in calls), None)


def _allowed(writer: Writer, load: ast.Call, classes: list[str]) -> Edit:
    names = [
        f"*{writer.helper(helpers.NUMPY_GLOBALS)}()" if each == NUMPY else writer.named(each)
        for each in classes
    ]
    statement, present = statement_of(load), _allowance(load)
    if isinstance(present, ast.List):
        earlier = [ast.unparse(each) for each in present.elts]
        if set(names) <= set(earlier):
            raise CannotFix(UNTRUSTED)
        return Replace(present, f"[{', '.join([*earlier, *names])}]")
    if not stands_alone(statement) or module_of(load).source.of(statement).startswith(b"elif"):
        raise CannotFix("it shares its line with another statement")
    if hasattr(statement, "body"):
        allow = writer.named("torch.serialization.add_safe_globals")
        return Prepend(statement, f"{allow}([{', '.join(names)}])")
    manager = writer.named("torch.serialization.safe_globals")
    return Wrap(statement, f"with {manager}([{', '.join(names)}]):\n    ...")
