"""The uses of a count of GPUs that go wrong if it is 0, and those that ask whether it is."""

import ast
from collections.abc import Callable, Iterator

from devport.semantic.bindings import assigned_targets, assigned_value
from devport.semantic.handlers import is_logging
from devport.semantic.names import call_taking, called_word, is_divisor, method_of, text_of
from devport.syntax.tree import ancestors, dotted, parent, scope_of, statement_of, walk
from devport_codemods.analysis.guards import stops_on_its_test
from devport_codemods.analysis.syntax import find, is_same
from devport_codemods.analysis.values.effects import MAX_CALLS_DEEP, places_data, working_calls
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.analysis.values.operators import OPERATORS
from devport_codemods.data.torch_api import called, is_torch, words

KEYWORDS = words("""
    nprocs world_size nproc_per_node num_processes processes max_workers num_replicas
    batch_size chunks num_shards
""")
POSITIONS = {
    ("spawn", 2),
    ("Pool", 0),
    ("ThreadPoolExecutor", 0),
    ("ProcessPoolExecutor", 0),
    ("divmod", 1),
    ("range", 2),
    ("repeat", 0),
    ("chunk", 0),
    ("chunk", 1),
    ("array_split", 1),
    ("tensor_split", 0),
    ("tensor_split", 1),
}
NEED_AN_ITEM = words("torch.cat torch.stack max min random.choice itertools.cycle")
KEEP_ZERO = words("min int float math.sqrt numpy.sqrt math.ceil round")
KEEP_LENGTH = words("list tuple enumerate zip sorted reversed")
FORMATTING = words("str repr int float round")
LAUNCHERS = words("Process Popen Thread submit apply_async")
GPU_TOOLS = ("torch.cuda.", "subprocess.", "os.popen", "os.system", "GPUtil.", "cupy.", "pycuda.")
LOOK_UP_ERRORS = ({"IndexError", "KeyError"},)
MAX_DEPTH = 3


class Counts:
    def __init__(
        self, interpreter: AbstractInterpreter, sizes_work: Callable[[ast.Call], bool]
    ) -> None:
        self._interpreter = interpreter
        self._sizes_work = sizes_work  # whether a query of a card's memory does

    def needs_one(self, count: ast.expr, depth: int = 0) -> bool:
        """Whether the expression that `count` stands in scales, divides or ranges over work."""
        holder, taken = parent(count), call_taking(count)
        if is_divisor(count) or self._is_needed_length(count) or self._has_no_case_for_zero(count):
            return True
        if taken and (taken[1] in KEYWORDS or (called_word(taken[0]), taken[1]) in POSITIONS):
            return True
        if isinstance(holder, ast.AugAssign):
            return isinstance(holder.op, ast.Mult) and holder.value is count
        if _is_factor(count):
            return self._is_used_as_it_is(holder)
        if _keeps_zero(count) and depth < MAX_DEPTH:
            results = self._holders(holder)
            is_needed = any(self.needs_one(result, depth + 1) for result in results)
            return is_needed and not any(map(_deals_with_zero, results))
        return False

    def is_handed_on(self, use: ast.expr) -> bool:
        """To a variable, a caller, or a function into which it can be followed."""
        is_followed = call_taking(use) and any(self._interpreter.flow.successors(use))
        return is_passed_on(use) or bool(is_followed)

    def _has_no_case_for_zero(self, count: ast.expr) -> bool:
        """`if count == 1: ... elif count > 1: ...`, where the first branch does work."""
        match parent(parent(count)):
            case ast.If(
                test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[ast.Constant(value=1)]),
                body=body,
                orelse=[ast.If(test=ast.Compare(left=other, ops=[ast.Gt()]), orelse=[])],
            ) if left is count and is_same(other, count):
                return any(working_calls(body, self._interpreter.symbols))
        return False

    def _holders(
        self, node: ast.expr, carry: Callable[[ast.expr], Iterator[ast.expr]] = lambda _: iter(())
    ) -> list[ast.expr]:
        runs = self._interpreter.reach.runs_in_its_function
        return list(self._interpreter.flow.aliases(node, runs, carry))

    def _is_used_as_it_is(self, product: ast.expr) -> bool:
        """Not so if it is only printed, or if the code deals with its being 0."""
        results = self._holders(product, _multiplied_further)
        return not is_printed(product) and not any(map(_deals_with_zero, results))

    def _is_needed_length(self, count: ast.expr) -> bool:
        """Whether it is that of a sequence that must have an item, come what may."""
        found = [use for made in _sequences_of(count) for use in self._holders(made, _as_long)]
        lengths = [parent(use) for use in found if called(parent(use)) == "len"]
        if any(map(_deals_with_zero, [*found, *lengths])) or any(map(_is_extended, found)):
            return False
        if any(self._loop_does_work(parent(use)) for use in found if _is_iterated(use)):
            return True
        needy = [parent(use) for use in found if _needs_an_item(use)]
        needy += [n for n in lengths if called(parent(count)) != "range" or _is_filled(count)]
        failing = (n for n in needy if called(n) != "len" or self.needs_one(n, MAX_DEPTH))
        return any(self._interpreter.reach.runs(node, LOOK_UP_ERRORS) for node in failing)

    def _loop_does_work(self, loop: ast.For | ast.comprehension) -> bool:
        """One that only inspects each GPU, or searches for one, is right to do nothing."""
        if isinstance(loop, ast.comprehension):
            if assigned_targets(parent(loop)) and len(self._holders(parent(loop))) == 1:
                return False  # nothing reads it
            body = [part for part in ast.iter_child_nodes(parent(loop)) if part is not loop]
        elif loop.orelse or any(isinstance(n, ast.Return | ast.Break) for n in walk(*loop.body)):
            return False
        else:
            body = list(loop.body)
        slices = find(ast.Slice, *body)
        takes_a_share = ast.unparse(loop.target) in map(dotted, walk(*slices))
        calls = list(self._calls_in(body))
        if takes_a_share or any(map(_starts_work, calls)) or any(map(self._sizes_work, calls)):
            return True
        return not any(map(_inspects_gpu, calls)) and any(map(self._computes, calls))

    def _calls_in(self, body: list[ast.AST], depth: int = 0) -> Iterator[ast.Call]:
        for call in find(ast.Call, *body):
            yield call
            if depth < MAX_CALLS_DEEP:
                callees = self._interpreter.symbols.callees(call, guess=False)
                yield from self._calls_in([*callees], depth + 1)

    def _computes(self, call: ast.Call) -> bool:
        """Whether it is the project's or torch's, and is made for more than a message."""
        symbols = self._interpreter.symbols
        if is_printed(call):
            return False
        if is_torch(call.func):
            return called(call).startswith("torch.nn.")
        return any(working_calls([*symbols.callees(call, guess=False)], symbols))


def _starts_work(call: ast.Call) -> bool:
    is_kept = places_data(call) and not isinstance(parent(call), ast.Expr)
    return is_kept or called_word(call) in LAUNCHERS


def _inspects_gpu(call: ast.Call) -> bool:
    is_nvml = called_word(call).startswith("nvml")
    return is_nvml or called(call) == "open" or called(call).startswith(GPU_TOOLS)


def counted_again(node: ast.expr) -> Iterator[ast.expr]:
    """Through `len(list(range(count)))`."""
    holder = parent(node)
    if called(holder) in ("len", "list") or (called(holder) == "range" and len(holder.args) == 1):
        yield holder


def tells_none_from_one(node: ast.expr) -> bool:
    match holder := parent(node):
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(value=1)]):
            return False  # the author's path for one process, which the CPU should take
        case ast.Compare(ops=[op], comparators=[ast.Constant(value=int(bound))]):
            return bool(OPERATORS[type(op)](0, bound) != OPERATORS[type(op)](1, bound))
        case ast.BoolOp(op=ast.Or(), values=values):
            return node is not values[-1] or tells_none_from_one(holder)
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
            return True
    return getattr(holder, "test", None) is node or called(holder) == "bool"


def _deals_with_zero(node: ast.expr) -> bool:
    """To print a comparison, or to stop because of it, is not to carry on in another way."""
    is_shown = isinstance(parent(node), ast.Compare) and is_logging(parent(parent(node)))
    if stops_on_its_test(statement_of(node)) or is_shown:
        return False
    is_bounded = called(parent(node)) == "max" and len(parent(node).args) > 1
    return is_bounded or tells_none_from_one(node)


def is_printed(node: ast.expr) -> bool:
    for around in ancestors(node):
        if isinstance(around, ast.JoinedStr) or is_logging(around):
            return True
        is_call = isinstance(around, ast.Call) and around is not node
        if isinstance(around, ast.stmt) or (is_call and called(around) not in FORMATTING):
            return called_word(around) == "format"
    return False


def is_passed_on(node: ast.expr) -> bool:
    holder = parent(parent(node)) if isinstance(parent(node), ast.Tuple) else parent(node)
    return bool(assigned_targets(node)) or isinstance(holder, ast.Return | ast.IfExp)


def _is_factor(node: ast.expr) -> bool:
    """Of a number, and not of a list or a string that is repeated."""
    match parent(node):
        case ast.BinOp(op=ast.Mult(), left=left, right=right):
            return not any(isinstance(s, ast.List | ast.Tuple) or text_of(s) for s in (left, right))
    return False


def _keeps_zero(node: ast.expr) -> bool:
    match holder := parent(node):
        case ast.BinOp(op=ast.Div() | ast.Pow(), left=left):
            return left is node
    return called(holder) in KEEP_ZERO


def _multiplied_further(node: ast.expr) -> Iterator[ast.expr]:
    if _is_factor(node) or _keeps_zero(node):
        yield parent(node)


def _sequences_of(count: ast.expr) -> Iterator[ast.expr]:
    """Those that have `count` items."""
    match holder := parent(count):
        case ast.BinOp(op=ast.Mult(), left=ast.List()):
            yield holder
        case ast.Call(args=[_]) if called(holder) == "range":
            yield holder


def _is_filled(count: ast.expr) -> bool:
    """Whether `range(count)` gives a list other than that of the GPUs' numbers."""
    return _is_iterated(parent(count))


def _as_long(sequence: ast.expr) -> Iterator[ast.expr]:
    holder = parent(sequence)
    if called(holder) in KEEP_LENGTH:
        yield holder
    elif isinstance(holder, ast.comprehension) and holder.iter is sequence:
        yield parent(holder)
    elif isinstance(holder, ast.For) and holder.iter is sequence:
        methods = filter(None, map(method_of, walk(*holder.body)))
        names = (dotted(receiver) for receiver, word in methods if word == "append")
        bindings = (found for name in names for found in scope_of(holder).bindings.get(name, []))
        lists = filter(None, map(assigned_value, bindings))
        yield from (made for made in lists if isinstance(made, ast.List) and not made.elts)


def _is_iterated(sequence: ast.expr) -> bool:
    return getattr(parent(sequence), "iter", None) is sequence


def _is_extended(sequence: ast.expr) -> bool:
    """As in `gpus + ["cpu"]` and `gpus.append("cpu")`."""
    holder = parent(sequence)
    if isinstance(holder, ast.Attribute) and holder.attr in ("append", "extend", "insert"):
        return any(text_of(node) == "cpu" for node in walk(parent(holder)))
    return isinstance(holder, ast.BinOp) and isinstance(holder.op, ast.Add)


def _needs_an_item(sequence: ast.expr) -> bool:
    match holder := parent(sequence):
        case ast.Subscript(value=value, slice=key):
            return value is sequence and not isinstance(key, ast.Slice)
        case ast.Call(keywords=keywords):
            has_default = any(keyword.arg == "default" for keyword in keywords)
            return called(holder) in NEED_AN_ITEM and not has_default
    return False
