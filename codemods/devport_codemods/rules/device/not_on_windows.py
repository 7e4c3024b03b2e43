import ast
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.exits import IMPORT_ERRORS
from devport.semantic.names import qualified
from devport.syntax.tree import ancestors, walk
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.guards import exits_before, tests_over
from devport_codemods.analysis.syntax import full_name_of
from devport_codemods.data.torch_api import last_words, words
from devport_codemods.rules.base.device import DeviceRule

MODULES = words("fcntl grp pty pwd resource termios")
NAMES = words("""
    signal.SIGALRM signal.SIGCHLD signal.SIGHUP signal.SIGKILL signal.SIGPIPE signal.SIGQUIT
    signal.SIGUSR1 signal.SIGUSR2 signal.alarm os.fork os.getuid os.killpg os.mkfifo os.setsid
    os.sched_getaffinity os.uname
""")


class NotOnWindows(DeviceRule):
    """A signal, a module or a call that Windows lacks, such as `signal.SIGUSR1` or `fcntl`.

    It is off by default. Turn it on with `--extend-select DP9`.
    """

    code = "DP901"
    name = "not-on-windows"
    suggestion = "Guard it with `hasattr` or a test of `sys.platform`."
    fix = "none"
    is_default = False
    names = last_words(NAMES) | MODULES
    node_types = (ast.Attribute, ast.Import, ast.ImportFrom)

    def check(self, node: ast.Attribute | ast.Import | ast.ImportFrom) -> Iterator[Hazard]:
        if isinstance(node, ast.Attribute):
            names = [qualified(node)]
        elif isinstance(node, ast.ImportFrom) and node.level:
            return
        else:
            names = [getattr(node, "module", ""), *map(full_name_of, node.names)]
        missing = next((name for name in names if name in NAMES | MODULES), None)
        errors = ({"AttributeError"},) if isinstance(node, ast.Attribute) else IMPORT_ERRORS
        if missing and not _is_behind_platform_test(node) and self.runs(node, errors):
            yield Hazard(node, f"Windows has no `{missing}`; guard it with a test of the platform")


def _is_behind_platform_test(node: ast.AST) -> bool:
    tests = [*tests_over(node), *(choice.test for choice in exits_before(ancestors(node)))]
    is_named = heuristics.any_word(heuristics.asks_for_platform, *tests)
    return is_named or "os.name" in map(qualified, walk(*tests))
