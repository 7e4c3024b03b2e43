import ast
import re
from collections.abc import Iterator

from devport.rule import Hazard
from devport.semantic.names import called_word, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import ancestors, parent
from devport.syntax.words import Matching
from devport_codemods.analysis.syntax import of_type
from devport_codemods.rules.base.device import DeviceRule

FLAGS = {
    "lapack": "torch._C.has_lapack",
    "magma": "torch.cuda.has_magma",
    r"not compiled with cuda|no nvidia driver|no cuda|cuda driver|cuda.* not (available|enabled)": (
        "torch.cuda.is_available()"
    ),
}


class ErrorTextAsCapability(DeviceRule):
    """What torch can do is found by catching an exception and matching its text.

    The text differs between builds and versions: without a GPU, one says "Torch not compiled with
    CUDA enabled" and another "Found no NVIDIA driver". Ask `torch.cuda.is_available()`,
    `torch._C.has_lapack` or `torch.cuda.has_magma`.
    """

    code = "DP303"
    name = "error-text-as-capability"
    suggestion = "Ask torch's own flag."
    fix = "none"
    names = Matching(r"(?i).*(lapack|magma|cuda|driver).*")
    role = Role.ANY
    only_with = ("try",)
    node_types = (ast.Constant,)

    def check(self, node: ast.Constant) -> Iterator[Hazard]:
        text = text_of(node).lower()
        flag = next((flag for pattern, flag in FLAGS.items() if re.search(pattern, text)), None)
        if not flag or not any(of_type(ast.ExceptHandler, ancestors(node))):
            return
        holder = parent(node)
        holder = parent(holder) if isinstance(holder, ast.Tuple | ast.List) else holder
        is_matched = called_word(holder) in ("search", "match", "startswith", "endswith", "find")
        if is_matched or isinstance(holder, ast.Compare | ast.comprehension):
            yield Hazard(node, f"This error's text differs between builds; ask `{flag}`")
