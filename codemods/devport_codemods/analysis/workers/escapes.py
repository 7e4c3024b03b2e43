"""Whether a program could tell a function from the one that replaces it, or from a `partial`."""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto

from devport.semantic.bindings import assigned_targets
from devport.semantic.calls import is_self, makes_record, receiving
from devport.semantic.names import call_of, call_taking, called_word, calls_to, qualified, text_of
from devport.semantic.summary import Role
from devport.syntax.tree import dotted, last_identifier, module_of, parent, scope_of, walk
from devport_codemods.analysis.syntax import find, is_loaded, of_type
from devport_codemods.analysis.workers.launches import Launches
from devport_codemods.analysis.workers.payloads import code_in
from devport_codemods.data import processes
from devport_codemods.data.torch_api import called, words

COLLECTIONS = ast.List | ast.Tuple | ast.Set | ast.Dict | ast.ListComp | ast.DictComp
FUNCTION_TYPES = words("FunctionType LambdaType partial type")
INSPECTING = re.compile(
    r"type|vars|functools\.(wraps|update_wrapper)|(inspect|numba|torch\.(jit|fx))\..*"
)
# These give their argument's items back.
PASSING_ITEMS = words("choice deepcopy enumerate iter list next reversed sample sorted tuple zip")
# These do no more with a function than to call it, show it or send it to a worker.
ONLY_CALLING = processes.TASK_METHODS | words("""
    Pool Process ProcessPoolExecutor Thread callable debug filter format info isinstance len map max
    min print reduce repr shuffle spawn start_processes str
""")


class Holds(Enum):
    """This says what an expression may evaluate to."""

    FUNCTION = auto()  # or a collection that has it
    NAMESAKE = auto()  # the same, going by the name of a field alone
    OWNER = auto()  # an object that keeps it


class Escapes:
    """This follows a lambda or a local function to all of its uses."""

    def __init__(self, function: ast.Lambda | ast.FunctionDef, launches: Launches) -> None:
        self._function, self._launches, self._symbols = function, launches, launches.symbols
        self._program = launches.project.program_of(module_of(function).path)
        self._unknown: list[ast.Call] = []
        self._copiers = self._program.mentioning("deepcopy")
        self._fields: set[tuple[str, Holds]] = set()
        truncations = launches.flow.truncations
        starts: list[ast.expr] = (
            [function]
            if isinstance(function, ast.Lambda)
            else self._symbols.references(function) or []
        )
        self._uses = [(start, Holds.FUNCTION) for start in starts]
        seen = set(self._uses)
        for use in self._uses:
            new = [step for step in dict.fromkeys(self._steps(*use)) if step not in seen]
            seen.update(new)
            self._uses += new
        self._is_whole = launches.flow.truncations == truncations

    def attributes(self) -> Iterator[str]:
        """Those of the function itself that are read or set, such as `__name__`."""
        for use, holds in self._uses:
            member = parent(use)
            if holds is Holds.OWNER:
                continue
            if isinstance(member, ast.Attribute):
                is_special = member.attr.startswith("__") and member.attr != "__call__"
                if is_special or (holds is Holds.FUNCTION and not is_loaded(member)):
                    yield member.attr
            elif called_word(member) in ("getattr", "hasattr", "setattr") and member.args[0] is use:
                names = map(text_of, member.args[1:2])
                yield from (w for w in names if w != "__call__" and w.startswith("__"))

    def need_of_a_function(self) -> str:
        """The use, if any, that is known to treat a `partial` otherwise."""
        for use in (use for use, holds in self._uses if holds is not Holds.OWNER):
            call, _ = call_taking(use) or (use, 0)
            named = set(map(last_identifier, walk(call)))
            is_tested = called_word(call) == "isinstance" and named & FUNCTION_TYPES
            if call is not use and (is_tested or INSPECTING.fullmatch(called(call))):
                return f"`{called_word(call)}` would tell a `partial` from a function"
            if any(map(self._is_in_a_class, assigned_targets(use))):
                return "it may be used as a method"
        return ""

    def is_copied(self) -> bool:
        """A deep copy shares a closure's variables, and copies the arguments of a `partial`."""
        reached = {use for use, _ in self._uses}
        for module in self._launches.project.modules(self._copiers):
            aliases = of_type(ast.alias, module.mentions("deepcopy"))
            calls = calls_to(module, "deepcopy", *(alias.asname or "" for alias in aliases))
            copied = [value for call in calls for value in call.args[:1]]
            if reached.intersection(copied) or self._function in code_in(copied, self._launches):
                return True
        return False

    def doubt(self) -> str:
        """Why the uses that were seen may not be all, if so."""
        if self._unknown:
            return f"it goes to `{ast.unparse(self._unknown[0].func)}`, which may need a function"
        return "" if self._is_whole else "it goes further than devport follows"

    def _is_in_a_class(self, target: ast.expr) -> bool:
        if not isinstance(target, ast.Attribute):
            return isinstance(scope_of(target).node, ast.ClassDef)
        owner = target.value
        is_class = last_identifier(owner) in ("cls", "__class__") or called_word(owner) == "type"
        return is_class or any(of_type(ast.ClassDef, self._symbols.declarations(owner)))

    def _steps(self, use: ast.expr, holds: Holds) -> Iterator[tuple[ast.expr, Holds]]:
        if holds is Holds.OWNER and not self._copiers:
            return
        flow = self._launches.flow
        yield from ((step, holds) for step in (*flow.successors(use), *self._collected(use, holds)))
        for target in assigned_targets(use):
            if isinstance(target, ast.Attribute | ast.Subscript):
                yield from self._reads_of(last_identifier(target), holds)
                is_item = isinstance(target, ast.Subscript)
                yield from self._kept_in(target.value, holds if is_item else Holds.OWNER)
        holder = parent(use)
        if isinstance(holder, ast.keyword) and not holder.arg:
            yield from self._through_call(parent(holder), "", holds)
        elif taken := call_taking(use):
            yield from self._through_call(*taken, holds)

    def _collected(self, use: ast.expr, holds: Holds) -> Iterator[ast.expr]:
        """Into a collection and out of it. `Flow` knows keys, and the places in a tuple."""
        match holder := parent(use):
            case ast.Tuple() if isinstance(parent(holder), ast.Return) or assigned_targets(use):
                pass
            case ast.Subscript(value=value) if value is use and holds is not Holds.OWNER:
                yield from [] if text_of(holder.slice) or not is_loaded(holder) else [holder]
            case ast.Attribute(attr="get" | "pop" | "items" | "values" | "copy"):
                yield from filter(None, [call_of(holder)])
            case ast.For() | ast.comprehension() if holds is not Holds.OWNER:
                for target in find(ast.Name, holder.target):
                    yield from self._launches.flow.reads_of(target, None)
            case ast.Assign(targets=[ast.Tuple() | ast.List() as targets]):
                for target in find(ast.Name, targets):
                    yield from self._launches.flow.reads_of(target, None)
            case ast.AugAssign(target=target):
                yield from (read for read, _ in self._kept_in(target, holds))
            case ast.BinOp() | ast.Starred():
                yield holder
            case _ if isinstance(holder, COLLECTIONS):
                yield holder

    def _through_call(
        self, call: ast.Call, slot: int | str, holds: Holds
    ) -> Iterator[tuple[ast.expr, Holds]]:
        word, callees = called_word(call), self._symbols.callees(call)
        is_made = any(of_type(ast.ClassDef, self._symbols.declarations(call.func)))
        is_kept = processes.KEEPING.fullmatch(called(call)) or "DataLoader" in word
        if is_made or is_kept or makes_record(call):
            yield call, Holds.OWNER
        if callees and all(receiving(callee, call, slot) for callee in callees):
            return  # `Flow` follows it
        if word in PASSING_ITEMS and not callees:
            yield call, holds
        elif word in processes.MUTATING_METHODS and isinstance(call.func, ast.Attribute):
            yield from self._kept_in(call.func.value, holds)
        elif is_kept or makes_record(call) or (not callees and (is_made or word == "__init__")):
            for field in [slot] if slot and isinstance(slot, str) else _usual_fields(holds):
                yield from self._reads_of(field, holds)
        elif holds is Holds.FUNCTION and (callees or word not in ONLY_CALLING):
            self._unknown.append(call)

    def _kept_in(self, place: ast.expr, holds: Holds) -> Iterator[tuple[ast.expr, Holds]]:
        """The reads of a variable or a field whose object was given it."""
        if isinstance(place, ast.Attribute):
            yield from self._reads_of(place.attr, holds)
        owner = scope_of(place).owner(dotted(place))
        for read in filter(is_loaded, module_of(place).mentions(dotted(place))):
            is_same = is_self(place) or scope_of(read).owner(dotted(place)) is owner
            yield from [(read, holds)] if isinstance(read, ast.Name) and is_same else []

    def _reads_of(self, field: str, holds: Holds) -> Iterator[tuple[ast.expr, Holds]]:
        holds = Holds.OWNER if holds is Holds.OWNER else Holds.NAMESAKE
        if field and (field, holds) not in self._fields:
            self._fields.add((field, holds))
            paths = self._program.mentioning(field, role=Role.READ)
            for module in self._launches.project.modules(paths):
                for read in filter(is_loaded, module.mentions(field)):
                    if isinstance(read, ast.Attribute | ast.Subscript) and not qualified(read):
                        yield read, holds


def _usual_fields(holds: Holds) -> list[str]:
    """Where torch and torchvision keep an argument that was given by its position."""
    for_owners = ["dataset", "datasets"] if holds is Holds.OWNER else []
    return ["collate_fn", "func", "lambd", "transform", "transforms", *for_owners]
