import ast
import re
from collections.abc import Iterator
from functools import partial

from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Prepend, Replace, Wrap, stands_alone
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, has_unpacking, qualified
from devport.syntax.tree import ancestors, module_of, statement_of
from devport_codemods.analysis.syntax import is_elif
from devport_codemods.analysis.versions import saves
from devport_codemods.analysis.versions.saves import NAMESPACE, NUMPY
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.fixes.pins import pins_before, version_check
from devport_codemods.rules.base.upgrade import Fix, UpgradeRule, renamed_to
from devport_codemods.templates import upgrade_helpers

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
YAML_LOADS = ("yaml.load", "yaml.load_all")
YAML_TAG = re.compile(r"'(tag:yaml\.org,2002:python/[\w/]+:([\w.]+))'")
WEIGHTS_ONLY = "torch 2.6"
UNTRUSTED = "if you trust the file, pass `--trust-checkpoints`"


class PickledObjects(UpgradeRule):
    """A checkpoint holds more than weights, and `torch.load` refuses that since torch 2.6.

    Loading a pickle can run any code. So if the project saves only harmless classes, such as
    `argparse.Namespace` and NumPy's arrays, just those are allowed.

    ```diff
    -state = torch.load(path)
    +with torch.serialization.safe_globals([argparse.Namespace]):
    +    state = torch.load(path)
    ```

    Any other class needs `weights_only=False`, which is written only with `--trust-checkpoints`.
    That option also covers loads whose content the project does not show, and `numpy.load` and
    `yaml.load` of objects where a run fails on them. A load of plain weights is left alone.
    """

    code = "AGE401"
    name = "pickled-objects"
    changed_in = ("torch 2.6",)
    suggestion = f"Allow the classes that it holds; or, {UNTRUSTED}."
    precondition = (
        "The project's own `torch.save` calls, or a run, show what the file holds, and building "
        "those classes runs no code; or else you have passed `--trust-checkpoints`."
    )
    raises = words("UnpicklingError")
    error_pattern = (
        "Weights only load failed|weights_only=True|allow_pickle=False|yaml.org,2002:python/"
    )
    names = words("load")
    only_with = ("torch",)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        failure, is_trusted = self.failure(node), self.context.settings.trust_checkpoints
        if failure and called(node) == "numpy.load" and not argument(node, "allow_pickle", 2):
            fix = EditCall(node, append=(("allow_pickle", "True"),))
            yield from self._if_trusted(node, "objects", fix)
        if failure and called(node) in YAML_LOADS and (tag := YAML_TAG.search(failure.error)):
            yield from self._yaml(node, *tag.groups())
        if called(node) != "torch.load" or argument(node, "weights_only"):
            return
        if failure:
            refused = REFUSED.search(failure.error)
            name = refused[1] or refused[2] if refused else "an old format"
            classes = {NUMPY if name.startswith("numpy.") and "Object" not in name else name}
        elif has_unpacking(node) or self._allows_some(node) or saves.holds_only_weights(node):
            return
        else:
            found = saves.read_by(node, saves.saves_in_project(self.model.inference))
            classes = {name for save in found for name in save.classes}
            classes = {"a whole model"} if saves.is_used_as_object(node) else classes
            classes |= {"what may be objects"} if is_trusted and not found else set()
        if others := sorted(classes - HARMLESS - {NUMPY}):
            fix = EditCall(node, append=(("weights_only", "False"),))
            yield from self._if_trusted(node, others[0], fix, "torch 1.13")
        elif classes:
            message = f"`torch.load` refuses {', '.join(sorted(classes))} since torch 2.6"
            yield from self.report(node, message, partial(self._allowed, node, sorted(classes)))

    def _if_trusted(self, call: ast.Call, held: str, fix: Fix, needs: str = "") -> Iterator[Hazard]:
        message = f"the file holds {held}, and loading that can run code; {UNTRUSTED}"
        is_trusted = self.context.settings.trust_checkpoints
        return self.report(call, message, fix if is_trusted else None, needs=needs)

    def _yaml(self, load: ast.Call, tag: str, held: str) -> Iterator[Hazard]:
        """`FullLoader` has built no objects since PyYAML 5.4."""
        loader = argument(load, "Loader", 1)
        if loader is None or qualified(loader) == "yaml.SafeLoader":
            return
        if tag.endswith(f"/object:{NAMESPACE}") and not module_of(load).mentions("add_constructor"):
            message = f"`yaml.load` refuses {NAMESPACE} since PyYAML 5.4"
            yield from self.report(load, message, partial(_constructed, load, loader, tag))
        else:
            yield from self._if_trusted(load, held, renamed_to("yaml.Loader", loader))

    def _allows_some(self, call: ast.Call) -> bool:
        return bool(_allowance(call) or self.context.program.mentioning("add_safe_globals"))

    def _allowed(self, load: ast.Call, classes: list[str], builder: FixBuilder) -> Edit:
        names = [
            f"*{builder.helper(upgrade_helpers.NUMPY_GLOBALS)}()"
            if name == NUMPY
            else builder.named(name)
            for name in classes
        ]
        if isinstance(present := _allowance(load), ast.List):
            earlier = list(map(ast.unparse, present.elts))
            if set(names) <= set(earlier):
                raise CannotFix(UNTRUSTED)
            return Replace(present, f"[{', '.join([*earlier, *names])}]")
        statement, listed = _own_statement(load), f"[{', '.join(names)}]"
        module = builder.named("torch.serialization")
        if pins_before(self.context, WEIGHTS_ONLY):
            check = version_check(builder, WEIGHTS_ONLY)
            return Prepend(statement, f"if {check}:\n    {module}.add_safe_globals({listed})")
        if hasattr(statement, "body"):
            return Prepend(statement, f"{module}.add_safe_globals({listed})")
        return Wrap(statement, f"with {module}.safe_globals({listed}):\n    ...")


def _allowance(load: ast.Call) -> ast.expr | None:
    items = (item for node in ancestors(load) if isinstance(node, ast.With) for item in node.items)
    calls = (i.context_expr for i in items if called_word(i.context_expr) == "safe_globals")
    return next((argument(call, None, 0) for call in calls), None)


def _own_statement(load: ast.Call) -> ast.stmt:
    statement = statement_of(load)
    if not stands_alone(statement) or is_elif(statement):
        raise CannotFix("it shares its line with another statement")
    return statement


def _constructed(load: ast.Call, loader: ast.expr, tag: str, builder: FixBuilder) -> Edit:
    namespace = builder.named(NAMESPACE)
    build = f"lambda loader, node: {namespace}(**loader.construct_mapping(node, True))"
    arguments = (f'"{tag}"', build, ast.unparse(loader))
    lines = "".join(f"    {code},\n" for code in arguments)
    return Prepend(_own_statement(load), f"{builder.named('yaml.add_constructor')}(\n{lines})")
