import ast
import re
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.names import call_taking, called_word, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import parent
from devport_codemods.data.torch_api import called, words
from devport_codemods.rules.base.device import DeviceRule

TOOL = re.compile(r"(^|[\s/|;&(])(nvidia-smi|nvcc)(\.exe)?(\s|$)")
# `os.system` and `os.popen` do not raise, but what reads the output of the second then does.
LAUNCHERS = words("run call check_call check_output Popen popen getoutput")


class NvidiaTool(DeviceRule):
    """`nvidia-smi` or `nvcc` is run, and is not installed on a machine without a GPU.

    `torch.cuda.device_count()`, `torch.cuda.mem_get_info()` and `torch.version.cuda` answer the
    usual questions.
    """

    code = "DP705"
    name = "nvidia-tool"
    suggestion = "Ask `torch.cuda`, or run the tool only if `shutil.which` finds it."
    fix = "none"
    names = words("nvidia-smi nvcc")
    role = Role.ANY
    node_types = (ast.Constant,)

    def check(self, node: ast.Constant) -> Iterator[Hazard]:
        tool = TOOL.search(text_of(node))
        launch = self._launch_of(node) if tool else None
        errors = ({"OSError", "FileNotFoundError", "CalledProcessError", "EnvironmentError"},)
        if tool and launch and self.runs(launch, errors):
            place = launch if self.is_here(launch) else node
            yield Hazard(
                place, f"`{tool[2]}` is missing without a GPU; ask `torch.cuda`, or guard the call"
            )

    def _launch_of(self, command: ast.expr) -> ast.Call | None:
        interpreter = self.analysis.before_fixes
        for each in interpreter.flow.aliases(
            command, interpreter.reach.runs_in_its_function, _part_of_command
        ):
            call, _ = call_taking(each) or (None, None)
            is_launch = called_word(call) in LAUNCHERS or called(call) == "os.system"
            if is_launch and called(call).startswith(("subprocess.", "os.")):
                return call
        return None


def _part_of_command(node: ast.expr) -> Iterator[ast.expr]:
    holder = parent(node)
    if isinstance(holder, ast.List | ast.Tuple | ast.BinOp | ast.JoinedStr):
        yield holder
    elif isinstance(holder, ast.Attribute) and holder.attr in ("split", "format"):
        yield parent(holder)
    elif called_word(holder) in ("split", "join"):
        yield holder
