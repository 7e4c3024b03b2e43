import ast
import re
from collections.abc import Iterator

from devport.analysis.bindings import assigned_targets
from devport.analysis.calls import parameter_defaulting_to
from devport.analysis.names import argument, call_taking, called_word, method_of, qualified
from devport.analysis.options import option_of
from devport.analysis.places import Kind
from devport.analysis.tree import parent, word_of
from devport.fixing.edits import Edit, Replace, quote
from devport.rule import Hazard, Trigger
from devport_codemods.analysis.sinks import is_torch_device_slot
from devport_codemods.codemod import Codemod
from devport_codemods.provider import Provider
from devport_codemods.torch_api import called

INDEX_NAME = r"(?:\w*_)?(?:rank|gpu|gpu_?(?:ids?|idx|num)|device_?(?:ids?|idx|index)|GPU\w*)"
AN_INDEX = rf"\s*(?:\d|int\(|[\w.\[\]\"']*?\b{INDEX_NAME}\b)"


def is_device_slot(node: ast.AST) -> bool:
    """`torch.device(0)` raises on the CPU build, although `torch.device("cuda")` does not."""
    taken = call_taking(node)
    if taken and called(taken[0]) == "torch.device":
        return taken[1] == 0 and len(taken[0].args) == 1
    return is_torch_device_slot(node)


class IntegerDevice(Codemod):
    """An integer is used as a device, which always means a GPU.

    The integer is often also a rank, so it is mended where it is used and not where it is made.

    ```diff
    -model.to(0)
    +model.to(0 if torch.cuda.is_available() else "cpu")
    ```
    """

    code = "DP104"
    name = "integer-device"
    cure = 'Fall back on `"cpu"` when `torch.cuda.is_available()` is false.'
    triggers = (
        Trigger(".to", rf"\({AN_INDEX}"),
        Trigger("device", rf"(?:\s*(?::\s*int\s*)?=|\(){AN_INDEX}"),
        Trigger("map_location", f"={AN_INDEX}"),
        Trigger("args.device", "", ("type=int",)),
        Trigger(".to", r"\((?!\w*(?i:dev|type))\w+\s*[,)]"),
    )
    node_types = (ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        if is_device_slot(node):
            uses = [node] if self._is_index(node) else []
        elif _is_given_as_device(node) and self._is_index(node):
            uses = [each for each in self.holders(node) if is_device_slot(each)]
        else:
            return
        message = "An integer device is a GPU, and raises without one; fall back on the CPU"
        for use in filter(self.runs, uses):
            place = use if self.is_here(use) else node
            if place is node and use is not node and not call_taking(node):
                yield Hazard(node, f"{message} (no fix: it is used in another file)")
            else:
                yield self.hazard(place, message, lambda p: self._mend(p, place))  # noqa: B023

    def _is_index(self, node: ast.AST, depth: int = 0) -> bool:
        world = self.analysis.ported
        if isinstance(node, ast.Constant):
            return type(node.value) is int
        if isinstance(node, ast.IfExp):
            branches = (node.body, node.orelse)
            return any(
                world.reach.runs_in_its_function(b) and self._is_index(b, depth) for b in branches
            )
        if isinstance(node, ast.BinOp):
            return not isinstance(node.left, ast.Constant) and self._is_index(node.left, depth)
        if called(node) in ("int", "torch.distributed.get_rank"):
            return True
        definitions = world.value.definitions(node) if depth < 4 else []
        for each in definitions:
            option = option_of(each.site) if each.kind is Kind.OPTION else None
            is_typed = option and word_of(argument(option.call, "type")) == "int"
            if is_typed and not isinstance(each.value, ast.UnaryOp):
                return True
        known = [each.value for each in definitions if each.value]
        if known:
            return any(self._is_index(each, depth + 1) for each in known)
        name = word_of(
            node.value if isinstance(node, ast.Subscript) and not word_of(node) else node
        )
        return bool(re.fullmatch(INDEX_NAME, name)) and not qualified(node).startswith("torch.")

    def _mend(self, provider: Provider, node: ast.expr) -> Edit:
        options = self.analysis.ported.value(node).options
        is_plain = re.fullmatch(r"\w*rank", word_of(node)) or isinstance(node, ast.BinOp)
        if is_plain or called(node) == "int" or all(type(each) is int for each in options):
            return provider.otherwise(
                node, provider.fallback(), is_device_slot(node) and not _is_lazy(node)
            )
        return Replace(node, provider.usable(quote(node)))


def _is_lazy(slot: ast.expr) -> bool:
    taken = call_taking(slot)
    return bool(taken) and called(taken[0]) in ("torch.device", "torch.set_default_device")  # type: ignore[index]


def _is_given_as_device(node: ast.expr) -> bool:
    places = [*assigned_targets(node), parameter_defaulting_to(node), parent(node)]
    return any(
        word_of(each).lower().endswith("device")
        for each in places
        if not isinstance(each, ast.Attribute) or each is not parent(node)
    )


class GetDevice(Codemod):
    """`x.get_device()` is used as a device. For a tensor on the CPU it is -1, which is none.

    ```diff
    -mask = torch.ones(n, device=x.get_device())
    +mask = torch.ones(n, device=x.device)
    ```
    """

    code = "DP103"
    name = "get-device"
    cure = "Use `x.device`."
    triggers = (Trigger(".get_device()"),)

    def check(self, node: ast.Call) -> Iterator[Hazard]:
        method = method_of(node)
        if called_word(node) != "get_device" or not method or node.args:
            return
        if self.analysis.ported.value(node).options != {-1}:
            return
        holders = self.holders(node)
        failing = [each for each in holders if is_device_slot(each) and self.runs(each)]
        is_number = any(
            isinstance(parent(h), ast.Compare | ast.BinOp | ast.Subscript | ast.FormattedValue)
            or called(parent(h)).startswith("torch.cuda.")
            for h in holders
        )

        def mend(provider: Provider, place: ast.expr) -> Edit:
            if place is node:
                return Replace(node, f"{quote(method[0])}.device")
            return Replace(place, f'{quote(place)} if {quote(place)} >= 0 else "cpu"')

        message = "`get_device()` is -1 on the CPU, which is no device; use `.device`"
        yield from self.at_source_or_uses(node, failing, not is_number, message, mend)
