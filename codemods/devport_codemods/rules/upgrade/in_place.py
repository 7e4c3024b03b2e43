import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from devport.errors import CannotFix
from devport.fixing.edits import (
    Edit,
    EditCall,
    Prepend,
    Replace,
    Rewrite,
    Wrap,
    quote,
    stands_alone,
)
from devport.rule import Hazard
from devport.semantic.names import argument, called_word, method_of, text_of
from devport.syntax.tree import (
    Module,
    ancestors,
    block_of,
    class_of,
    dotted,
    last_identifier,
    module_of,
    statement_of,
)
from devport_codemods.analysis.syntax import arguments_of, find, is_same
from devport_codemods.analysis.types.aliases import base_of, is_unshared, writes_in_place
from devport_codemods.analysis.types.inference import SearchDepth
from devport_codemods.analysis.types.types import NUMBER, TENSOR, Trait, Type
from devport_codemods.analysis.types.volatility import stops_gradients
from devport_codemods.data.operations import FLOAT_FACTORIES, MOVES, PIECES
from devport_codemods.data.torch_api import called, words
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.fixes.pins import pins_before, version_check
from devport_codemods.rules.base.upgrade import UpgradeRule, is_plain
from devport_codemods.rules.upgrade.integer_division import TRUNCATING

OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
NEW_WITHOUT_GRADIENT = FLOAT_FACTORIES | words("tensor from_numpy Tensor FloatTensor zeros_like")
SIMPLE = ast.Expr | ast.Assign | ast.AugAssign | ast.Return
Write = ast.AugAssign | ast.Assign | ast.Call


class InPlace(UpgradeRule):
    """A tensor is changed in place in a way that torch no longer allows.

    ```diff
     q, k, v = projection(x).chunk(3, dim=-1)
    -q *= scaling
    +q = q * scaling
    -counts.div_(2)
    +counts.div_(2, rounding_mode="trunc")
    ```

    A write of constants to a part of a parameter goes under `torch.no_grad()`. A buffer that
    was registered as a `Parameter`, and that a run could not write to, is copied first, as a move
    to a GPU would have done.
    """

    code = "AGE206"
    name = "in-place"
    changed_in = ("torch",)
    suggestion = "Make a new tensor, write through a slice, or change it under `torch.no_grad()`."
    precondition = (
        "A view is copied only if nothing else can read its memory, and `no_grad` is added only "
        "if what is written needs no gradient. Only a quotient of integers is truncated."
    )
    error_pattern = (
        "is a view and is being modified inplace|view of a leaf Variable that requires grad"
        "|result type Float can't be cast|single memory location"
    )
    reach = SearchDepth.FILE
    names = None
    only_with = ("torch",)
    node_types = (ast.AugAssign, ast.Assign, ast.Call)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return module.find(ast.AugAssign, ast.Assign, ast.Call, where=_target)

    def check(self, node: Write) -> Iterator[Hazard]:
        target = _target(node)
        if target is None:
            return
        inner = getattr(node, "targets", [getattr(node, "target", node)])[0]
        error = self.error(node) or self.error(inner)
        if error and isinstance(node, ast.Call) and self.model.may_run_own_code(node):
            return
        is_on = not any(map(stops_gradients, ancestors(node)))
        if _divides(node) and ("be cast" in error or self.surely(target, lambda t: t.is_whole)):
            message = "an integer tensor cannot hold a quotient since torch 1.7"
            yield from self.report(node, message, lambda w: self._truncated(w, node, target))
        elif "leaf Variable" in error and _is_parameter_as_buffer(target):
            message = "this buffer is a `Parameter`, and only a move to a GPU made it writable"
            if not _follows_a_write(statement_of(node), target):
                yield from self.report(node, message, lambda w: _copied_once(w, node, target))
        elif "leaf Variable" in error or (is_on and self._initialises_parameter(node, target)):
            message = "a part of a parameter cannot be changed with gradients on since torch 1.7"
            yield from self.report(node, message, lambda w: self._unrecorded(w, node, target))
        elif "is a view" in error or "single memory" in error:
            yield from self._report_view(node, target)
        elif is_on and self._is_piece(target) and self._can_be_copied(node, target):
            # With gradients off it works today, so a write that others can see is left to a run.
            yield from self._report_view(node, target)

    @cached_property
    def _makes_pieces(self) -> bool:
        return any(map(self.context.module.mentions, PIECES))

    def _is_piece(self, target: ast.expr) -> bool:
        return self._makes_pieces and self.surely(target, _is_piece_with_gradient)

    def _initialises_parameter(self, node: Write, target: ast.expr) -> bool:
        """A function may be called with gradients off, but hardly a constructor."""
        is_sure = any(last_identifier(holder) == "__init__" for holder in ancestors(node))
        is_part = isinstance(node, ast.Assign) or isinstance(target, ast.Subscript)
        return is_sure and is_part and self.surely(target, lambda t: t.has(Trait.PARAMETER))

    def _truncated(self, builder: FixBuilder, node: Write, target: ast.expr) -> Edit:
        types = self.model.static_type_of(target)
        if any(t.has(Trait.COUNT) for t in types):
            raise CannotFix("a ratio of counts would become 0; convert the count to a float")
        keyword, mode = TRUNCATING
        if not all(t.is_integer for t in types):
            if not is_plain(target) or any(t.kind not in ("", TENSOR) for t in types):
                raise CannotFix("floats may be divided here too")
            mode = f"None if {quote(target)}.is_floating_point() else {mode}"
        if pins_before(self.context, "torch 1.8"):
            check = version_check(builder, "torch 1.8")
            keyword, mode = "**", f'({{"{keyword}": {mode}}} if {check} else {{}})'
        if isinstance(node, ast.Call):
            return EditCall(node, append=((keyword, mode),))
        option = keyword + mode if keyword == "**" else f"{keyword}={mode}"
        return Rewrite(node, f"{quote(target)}.div_({quote(node.value)}, {option})")

    def _unrecorded(self, builder: FixBuilder, node: Write, target: ast.expr) -> Edit:
        statement = statement_of(node)
        if not self._is_in_parameter(target):
            raise CannotFix("it may be a move's copy, whose source must not change")
        if any(map(self._may_need_gradient, _written_values(node))):
            raise CannotFix("what is written may need a gradient")
        is_simple = statement is node or getattr(statement, "value", None) is node
        if not is_simple or not stands_alone(statement) or _keeps_result(node):
            raise CannotFix("it is part of a larger statement")
        return Wrap(statement, f"with {builder.torch}.no_grad():\n    ...")

    def _is_in_parameter(self, target: ast.expr) -> bool:
        while (base := base_of(target)) and called_word(target) not in MOVES:
            target = base
        is_of_layer = isinstance(target, ast.Attribute) and target.attr in ("weight", "bias")
        types = self.model.static_type_of(target)
        return all(t.has(Trait.PARAMETER) or (is_of_layer and not t.kind) for t in types)

    def _may_need_gradient(self, value: ast.expr) -> bool:
        """In a constructor, only what is known to. Elsewhere, all that is not known not to."""
        if any(last_identifier(holder) == "__init__" for holder in ancestors(value)):
            return any(t.has(Trait.NEEDS_GRADIENT) for t in self.model.static_type_of(value))
        word = called_word(value) or last_identifier(value)
        is_new = called(value).startswith("torch.") and word in NEW_WITHOUT_GRADIENT
        if word in ("data", "detach") or (is_new and not argument(value, "requires_grad")):
            return False
        return not all(t.is_constant for t in self.model.type_of(value))

    def _report_view(self, node: Write, target: ast.expr) -> Iterator[Hazard]:
        message = "a view that shares its memory with others cannot be changed since torch 1.7"
        return self.report(node, message, lambda _: self._copied(node, target))

    def _can_be_copied(self, node: Write, target: ast.expr) -> bool:
        view = _view_in(target)
        is_container = any(t.kind not in ("", TENSOR) for t in self.model.type_of(view))
        is_rebound = isinstance(view, ast.Name)
        if is_container or not (is_rebound or isinstance(node, ast.Call)):
            return False
        return is_unshared(view, self.model.inference, is_rebound)

    def _copied(self, node: Write, target: ast.expr) -> Edit:
        view, statement = _view_in(target), statement_of(node)
        if not self._can_be_copied(node, target):
            raise CannotFix("other code may read that memory, and would miss a write to a copy")
        if not isinstance(view, ast.Name):
            return Replace(view, f"{quote(view)}.clone()")
        match node:
            case ast.AugAssign(ast.Name(name), operator, value) if self.surely(value, _is_number):
                return Rewrite(node, f"{name} = {name} {OPERATORS[type(operator)]} {quote(value)}")
        if not isinstance(statement, SIMPLE) or not stands_alone(statement):
            raise CannotFix("it is part of a larger statement")
        return Prepend(statement, f"{view.id} = {view.id}.clone()")


def _target(node: Write) -> ast.expr | None:
    """The tensor that is changed."""
    match node:
        case ast.AugAssign(target=target, op=operator) if type(operator) in OPERATORS:
            return target
        case ast.Assign(targets=[ast.Subscript(value=target)]):
            return target
    tensor, word = method_of(node) or (None, "")
    return tensor if writes_in_place(word) else None


def _copied_once(builder: FixBuilder, node: Write, buffer: ast.expr) -> Edit:
    """Only in the state in which the write raises, so that no run that works is changed."""
    statement, name, torch = statement_of(node), dotted(buffer), builder.torch
    if not isinstance(statement, SIMPLE) or not stands_alone(statement):
        raise CannotFix("it is part of a larger statement")
    raises = f"{name}.is_leaf and {name}.requires_grad and {torch}.is_grad_enabled()"
    return Prepend(statement, f"if {raises}:\n    {name} = {name}.clone()")


def _follows_a_write(statement: ast.stmt, buffer: ast.expr) -> bool:
    """That write raises in the same state, so it is the one that gets the copy."""
    block, index = block_of(statement)
    earlier = block[index - 1] if index else None
    target = _target(earlier) if isinstance(earlier, ast.Assign) else None
    return target is not None and is_same(target, buffer)


def _is_parameter_as_buffer(target: ast.expr) -> bool:
    """As after `self.register_buffer("used", nn.Parameter(torch.zeros(n)))`."""
    holder = class_of(target)
    name = dotted(target).removeprefix("self.") if dotted(target).startswith("self.") else ""
    if not (holder and name) or module_of(target).mentions("grad"):
        return False
    calls = find(ast.Call, holder)
    registered = (call.args for call in calls if called_word(call) == "register_buffer")
    match [values for values in registered if values and text_of(values[0]) == name]:
        case [[_, ast.Call(args=[value], keywords=[]) as wrapper, *_]]:
            is_new = called(value).startswith("torch.") and called_word(value) in FLOAT_FACTORIES
            return is_new and called_word(wrapper) == "Parameter"
    return False


def _view_in(target: ast.expr) -> ast.expr:
    """The variable in `q[:, 0]`, or else the target itself."""
    view = target
    while isinstance(view, ast.Subscript):
        view = view.value
    return view if isinstance(view, ast.Name) else target


def _divides(node: Write) -> bool:
    if isinstance(node, ast.Call):
        return called_word(node) == "div_" and len(node.args) == 1 and not node.keywords
    return isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Div)


def _written_values(node: Write) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return arguments_of(node)
    return [node.value]


def _keeps_result(node: Write) -> bool:
    return isinstance(node, ast.Call) and not isinstance(statement_of(node), ast.Expr)


def _is_number(value: Type) -> bool:
    return value.kind == NUMBER


def _is_piece_with_gradient(value: Type) -> bool:
    return value.has(Trait.PIECE) and value.has(Trait.NEEDS_GRADIENT)
