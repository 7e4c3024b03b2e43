import ast
from collections.abc import Iterator, Sequence
from functools import partial

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, Replace, quote
from devport.index.project import Project
from devport.rule import Hazard
from devport.semantic.calls import field_read
from devport.semantic.names import call_taking, called_word
from devport.syntax.tree import parent, word_of
from devport.syntax.words import Matching
from devport_codemods import heuristics
from devport_codemods.facts.torch_api import called
from devport_codemods.gpu.configs import names_a_gpu
from devport_codemods.gpu.literals import written_down
from devport_codemods.gpu.observed import devices_given, same_reads, source_of
from devport_codemods.gpu.provider import TOO_EARLY, Provider
from devport_codemods.gpu.requests import is_chosen_by_name, is_requested
from devport_codemods.gpu.sinks import is_torch_device_slot, starts_cuda
from devport_codemods.gpu.travel import DEVICE, Route
from devport_codemods.gpu.travelling import Travelling, comes_from_outside
from devport_codemods.gpu.values import CUDA, is_gpu_device


class HardCodedDevice(Travelling):
    """A device is written as `"cuda"`, `"cuda:1"` or `f"cuda:{n}"`, and reaches a use.

    The string is followed through a constant, an attribute, a parameter's default, a dataclass
    field or a command-line option, and into another file. It is fixed where it is written. One
    that is only compared, printed or used as a key stays.

    ```diff
    -parser.add_argument("--device", default="cuda")
    +parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    ```

    Only the default changes, so `--device cuda:0` still asks for that GPU, and raises without it.

    Some values are fixed further on, with `usable_device(...)`, which says on stderr when it falls
    back: a default where a check would be too early, a name that is built from an option, such as
    `f"cuda:{args.gpu}"`, and a device that only a run shows to be a GPU.
    """

    code = "DP102"
    name = "hard-coded-device"
    cure = 'Fall back on `"cpu"` when `torch.cuda.is_available()` is false.'
    precondition = (
        "The value reaches a call that takes a torch device, as devport sees by following it or in "
        "a run. If it only reaches an unknown library, the fix is unsafe."
    )
    cargo = DEVICE
    names = Matching(r"cuda(:.*)?|(?i:.*(dev|location).*)")

    def remedies(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        """A device that comes from a file or the environment is mended where the code gets it."""
        yield from super().remedies(failure)
        message = "This device was a GPU in a run, and raises without one; fall back on the CPU"
        for use in devices_given(failure, self.analysis.symbols) if self.code == "DP102" else ():
            source = source_of(use, self.analysis.symbols)
            for places in (same_reads(source, self.context.project), [source], [use]):
                yield [self.hazard(e, message, partial(_usable, e)) for e in places]

    def may_carry(self, node: ast.expr) -> bool:
        if written_down(node):
            return True
        field = field_read(node)
        is_named = heuristics.is_device(field[1] if field else word_of(node))
        return is_named and comes_from_outside(node) and self.is_mine(node)

    def is_mine(self, read: ast.expr) -> bool:
        return not self.is_configured(read)

    def is_configured(self, read: ast.expr) -> bool:
        values = self.analysis.ported.reads.configured(read)
        return any(each.may_be(is_gpu_device) for each in values)

    def describe(self, node: ast.expr, route: Route) -> str:
        subject = "A hard-coded CUDA device" if written_down(node) else "This CUDA device"
        return f"{subject} raises without a GPU{self.used_at(node, route)}; fall back on the CPU"

    def mend(self, provider: Provider, node: ast.expr, route: Route) -> Edit:
        literal, starts = written_down(node), starts_cuda(route.sink)
        if not literal or (self._is_requested(node) and not provider.is_scripted):
            if not starts and self.analysis.timing.is_early(node):
                raise CannotFix(TOO_EARLY)
            return Replace(node, provider.usable(quote(node)))
        if literal == "cuda" and starts and self._takes_any_device(node, route):
            return Replace(node, provider.device())
        if literal == "cuda" and provider.target == "auto":
            if not starts:
                provider.refuse_if_early()
            whole = parent(node) if called(parent(node)) == "torch.device" else node
            return Replace(whole, provider.fallback() if whole is node else provider.device())
        if literal is CUDA:
            return provider.otherwise(
                node, f"{provider.torch}.device({provider.fallback()})", starts
            )
        return provider.otherwise(node, provider.fallback(), starts)

    def _is_requested(self, literal: ast.expr) -> bool:
        world = self.analysis.today
        is_built = not isinstance(literal, ast.Constant) and is_requested(literal, world)
        return is_built or is_chosen_by_name(literal, world)

    def _takes_any_device(self, node: ast.expr, route: Route) -> bool:
        """A `to` that is not torch's may want the very string."""
        taken = call_taking(node)
        is_move = taken is not None and called_word(taken[0]) == "to"
        is_sure = route.is_sure and not (is_move and self.analysis.travel.has_own_to(node))
        return is_sure and is_torch_device_slot(node)


def _usable(device: ast.expr, provider: Provider) -> Edit:
    return Replace(device, provider.usable(quote(device)))


class ConfiguredDevice(HardCodedDevice):
    """The code reads a device from a configuration file that names a GPU.

    The read falls back on the CPU, so that the YAML, JSON and TOML files can stay as they are.

    ```diff
    -model.to(config["device"])
    +model.to(usable_device(config["device"]))
    ```
    """

    code = "DP107"
    name = "configured-device"
    cure = "Fall back on the CPU where the setting is read."
    precondition = (
        "A configuration file gives a GPU for this key, and the value reaches a call that takes a "
        "torch device. The helper passes any other device on as it is."
    )

    @classmethod
    def can_fire_in(cls, project: Project) -> bool:
        return names_a_gpu(project)

    def check(self, node: ast.expr) -> Iterator[Hazard]:
        return iter(()) if written_down(node) else super().check(node)

    def is_mine(self, read: ast.expr) -> bool:
        return self.is_configured(read)

    def describe(self, node: ast.expr, route: Route) -> str:
        return f"This is configured as a GPU{self.used_at(node, route)}; fall back on the CPU"
