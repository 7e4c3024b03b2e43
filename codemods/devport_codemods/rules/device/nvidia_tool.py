import ast
import re
from collections.abc import Iterator
from functools import partial

from devport.fixing.edits import Edit, Replace, Wrap, quote
from devport.rule import Hazard
from devport.semantic.exits import may_be_caught
from devport.semantic.names import argument, called_word, is_constant, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import function_of, module_of, parent
from devport_codemods.analysis.extensions.builds import strings_behind
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.packages.empty_answers import EmptyAnswers, Outcome
from devport_codemods.analysis.packages.monitoring import (
    MAY_COPE,
    SEVERAL,
    outcome_of_shell,
    reservations,
    waits_for_several,
)
from devport_codemods.analysis.syntax import call_given
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates.fallback import HELPERS

TOOL = re.compile(r"(^|[\s/|;&(\"])(nvidia-smi|nvcc)(\.exe)?\"?(\s|$)")
# Another machine, XML, and the reports that go on for ever or draw a table of their own.
UNKNOWN_FORM = re.compile(
    r"(^|\s)(ssh|-x|--xml-format|-l|-lms|--loop\S*|[dp]mon|topo|nvlink)(\s|$)"
)
COUNTS = re.compile(r"(^|\s)(-L|--list-gpus|wc|--query-gpu=(count|index|uuid))\b")
ERRORS = {"FileNotFoundError", "CalledProcessError"}
MEASURES = re.compile(r"(?i)memory|utilization|power|temperature")
# `os.system` and `os.popen` do not raise, but what reads the output of the second then does.
LAUNCHERS = words("run call check_call check_output Popen popen getoutput")


class NvidiaTool(DeviceRule):
    """`nvidia-smi` or `nvcc` is run, and is not installed on a machine without a GPU.

    Without a card, the fix gives the program the report on one idle card with 80 GiB free. So what
    parses the report still works, and a loop that waits for free memory ends.

    ```diff
    -card = subprocess.check_output(["nvidia-smi", "-L"])
    +card = subprocess.check_output(or_idle_card(["nvidia-smi", "-L"]))
    ```

    Code that only asks whether there is a card is not told that there is one. A tensor that is made
    to reserve the card's memory is skipped. A loop that waits for several cards is only reported.

    `nvcc` is only reported. `torch.version.cuda` answers the usual question.
    """

    code = "DP705"
    name = "nvidia-tool"
    suggestion = "Ask `torch.cuda`, or run the tool only if `shutil.which` finds it."
    precondition = (
        "The command is `nvidia-smi` on this machine, with a query or a list whose form devport "
        "knows. Where the tool or a GPU is there, the command stays as it is."
    )
    names = words("nvidia-smi nvcc")
    role = Role.ANY
    node_types = (ast.Constant,)

    def check(self, node: ast.Constant) -> Iterator[Hazard]:
        tool = TOOL.search(text_of(node))
        launch = self._launch_of(node) if tool else None
        if not (tool and launch and self.runs(launch, (ERRORS,))) or _is_only_shown(launch, node):
            return
        command = argument(launch, "args", 0)
        texts = list(strings_behind(command or node))
        is_known = tool[2] == "nvidia-smi" and not any(map(UNKNOWN_FORM.search, texts))
        outcome = self._without_the_tool(launch, texts)
        if is_known and outcome is Outcome.COPES:
            return
        place = launch if self.is_here(launch) else node
        if is_known and waits_for_several(self.context.module):
            yield Hazard(place, SEVERAL)
        elif is_known and command and place is launch and not _reads_status(launch):
            message = "`nvidia-smi` is missing without a GPU; answer for an idle card there"
            is_safe, fix = outcome is Outcome.FAILS, partial(self._or_idle_card, command)
            message += "" if is_safe else f" {MAY_COPE}"
            yield self.hazard(launch, message, fix, is_safe=is_safe)
        else:
            message = f"`{tool[2]}` is missing without a GPU; ask `torch.cuda`, or guard the call"
            yield Hazard(place, message)

    def _without_the_tool(self, launch: ast.Call, texts: list[str]) -> Outcome:
        references = self.model.symbols.references
        if _raises(launch):
            return Outcome.UNKNOWN if may_be_caught(launch, ERRORS, references) else Outcome.FAILS
        if _asks_for_a_card(launch, texts):
            return Outcome.COPES
        return outcome_of_shell(launch, texts, EmptyAnswers(self.model.uses, references))

    def _or_idle_card(self, command: ast.expr, builder: DeviceFixBuilder) -> list[Edit]:
        helper = builder.helper(HELPERS["or_idle_card"])
        reached = (pair for pair in reservations(self.context.module) if self.runs(pair[0]))
        guards = (Wrap(made, f"if {builder.has_gpu()}:\n    ...", last) for made, last in reached)
        return [Replace(command, f"{helper}({quote(command)})"), *guards]

    def _launch_of(self, command: ast.expr) -> ast.Call | None:
        for use in self.model.uses(command, Target.BEFORE_FIXES, _part_of_command):
            call = call_given(use)
            if called_word(call).endswith("or_idle_card"):
                return None
            is_launch = called_word(call) in LAUNCHERS or called(call) == "os.system"
            if is_launch and called(call).startswith(("subprocess.", "os.")):
                return call
        return None


def _is_only_shown(launch: ast.Call, command: ast.Constant) -> bool:
    """The shell complains, and the program goes on."""
    is_statement = isinstance(parent(launch), ast.Expr) and parent(command) is launch
    return is_statement and called(launch) == "os.system" and ">" not in text_of(command)


def _raises(launch: ast.Call) -> bool:
    """A shell only complains of a missing program."""
    if called_word(launch) in ("popen", "getoutput", "system"):
        return False
    is_checked = called_word(launch).startswith("check_") or argument(launch, "check")
    return bool(is_checked) or not is_constant(argument(launch, "shell"), True)


def _reads_status(launch: ast.Call) -> bool:
    if called_word(launch) in ("call", "system"):
        return not isinstance(parent(launch), ast.Expr)
    reads = module_of(launch).mentions("returncode", function_of(launch))
    return not _raises(launch) and bool(reads)


def _asks_for_a_card(launch: ast.Call, texts: list[str]) -> bool:
    """With no tool, such code finds none, as it should."""
    is_count = any(map(COUNTS.search, texts)) and not any(map(MEASURES.search, texts))
    return is_count or _reads_status(launch)


def _part_of_command(node: ast.expr) -> Iterator[ast.expr]:
    holder = parent(node)
    if isinstance(holder, ast.List | ast.Tuple | ast.BinOp | ast.JoinedStr):
        yield holder
    elif isinstance(holder, ast.Attribute) and holder.attr in ("split", "format"):
        yield parent(holder)
    elif called_word(holder) in ("split", "join"):
        yield holder
