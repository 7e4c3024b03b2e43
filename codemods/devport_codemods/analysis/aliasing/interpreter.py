"""Running statements and expressions on abstract values, as a machine with a GPU would.

Both branches of an `if` run, unless a flag decides it, and a loop runs twice.
"""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from devport.semantic.names import called_word, qualified
from devport.syntax.tree import Comprehension, Function, class_of, inner_scope, parameters, scope_of
from devport_codemods.analysis.aliasing.calls import Calls
from devport_codemods.analysis.aliasing.containers import ARRAYS
from devport_codemods.analysis.aliasing.layers import device_named_by
from devport_codemods.analysis.aliasing.objects import (
    CONTAINERS,
    FALSE,
    NONE,
    TRUE,
    Arguments,
    Frame,
    Key,
    Kind,
    Object,
    Value,
    constant,
    contents,
    either,
    key_of,
    passing,
    truth,
    union,
)

T = TypeVar("T")
KINDS = {
    "torch.Tensor": Kind.TENSOR,
    "numpy.ndarray": Kind.ARRAY,
    "list": Kind.LIST,
    "tuple": Kind.TUPLE,
    "dict": Kind.DICT,
    "collections.abc.Mapping": Kind.DICT,
}
IN_PLACE = {ast.Add: "__iadd__", ast.Sub: "__isub__", ast.Mult: "__imul__", ast.Div: "__itruediv__"}
# A number or a string. Beside a flag from another branch, it keeps that from deciding.
SCALAR = constant(...)
FLAGS = {True: TRUE, False: FALSE, None: NONE}
# `None` is one of these at most.
NEVER_NONE = frozenset(Kind) - {Kind.UNKNOWN, Kind.CONSTANT, Kind.IMPORTED}


class Interpreter(Calls):
    """The interpreter runs statements and expressions on abstract values."""

    def execute(self, block: list[ast.stmt], frame: Frame) -> bool:
        """Whether control leaves the function before the end of the block."""
        for statement in block:
            self.heap.statement = statement
            if self._statement(statement, frame):
                return True
            if isinstance(statement, ast.Break | ast.Continue):
                break
        return False

    def _statement(self, node: ast.stmt, frame: Frame) -> bool:
        match node:
            case ast.Assign(targets=targets, value=value):
                result = self.evaluate(value, frame)
                for target in targets:
                    self._assign(target, result, frame)
            case ast.Expr(value=value) | ast.Assert(test=value):
                self.evaluate(value, frame)
            case ast.If():
                return self._if(node, frame)
            case ast.Return(value=value):
                result = self.evaluate(value, frame) if value else NONE
                frame.returned = either(frame.returned, result)
                return True
            case ast.Raise():
                return True
            case ast.AugAssign():
                self._augment(node, frame)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self.evaluate(value, frame), frame)
            case ast.For() | ast.AsyncFor():
                turn = partial(self._turn, node, frame)
                self._repeat(partial(self.iterate, self.evaluate(node.iter, frame), turn))
                self.execute(node.orelse, frame)
            case ast.While(test=test, body=body):
                self._repeat(lambda: (self._test(test, frame), self.execute(body, frame)))
            case ast.With() | ast.AsyncWith():
                return self._with(node, frame)
            case ast.Try(body=body, orelse=rest, handlers=handlers, finalbody=final):
                blocks = [body + rest, *(handler.body for handler in handlers)]
                has_left = self._branch(blocks, frame)
                return self.execute(final, frame) or has_left
            case ast.Match(cases=cases):
                return self._branch([[], *(case.body for case in cases)], frame)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.heap.store(frame.variables, node.name, self.declared(node, frame))
        return False

    def _if(self, node: ast.If, frame: Frame) -> bool:
        outcome = self._test(node.test, frame)
        if outcome is None:
            blocks = [partial(self.execute, block, frame) for block in (node.body, node.orelse)]
            return self.heap.branch(self._narrowed(node.test, blocks, frame), frame.variables)
        if self.heap.links:
            self.heap.time += 1  # the flag may have changed by the next turn of a loop
        return self.execute(node.body if outcome else node.orelse, frame)

    def _narrowed(
        self, test: ast.expr, branches: Sequence[Callable[[], T]], frame: Frame
    ) -> Sequence[Callable[[], T]]:
        """Under a test of a variable's type, each branch sees only the values that get there."""
        variable, kinds = type_tested_by(test) or (None, ())
        if variable is None or not (value := frame.variables.get(variable)):
            return branches
        matching = tuple(
            self.library.arrays.as_tensor(obj) if kinds == [Kind.TENSOR] else obj
            for obj in value
            if obj.kind in (*kinds, Kind.UNKNOWN, Kind.INSTANCE)
        )
        others = tuple(obj for obj in value if obj.kind not in kinds)

        def run(branch: Callable[[], T], objects: Value) -> T:
            self.heap.store(frame.variables, variable, objects)
            return branch()

        pairs = zip(branches, (matching, others), strict=True)
        return [partial(run, branch, objects) for branch, objects in pairs if objects]

    def _choose(self, node: ast.IfExp, frame: Frame) -> Value:
        if (outcome := self._test(node.test, frame)) is not None:
            return self.evaluate(node.body if outcome else node.orelse, frame)
        before = frame.variables.copy() if type_tested_by(node.test) else {}
        parts = [partial(self.evaluate, part, frame) for part in (node.body, node.orelse)]
        values = [part() or SCALAR for part in self._narrowed(node.test, parts, frame)]
        frame.variables.update(before)
        return either(*values)

    def _test(self, node: ast.expr, frame: Frame) -> bool | None:
        return truth(self.evaluate(node, frame))

    def _branch(self, blocks: list[list[ast.stmt]], frame: Frame) -> bool:
        alternatives = [partial(self.execute, block, frame) for block in blocks]
        return self.heap.branch(alternatives, frame.variables)

    def _repeat(self, turn: Callable[[], object]) -> None:
        start = self.heap.time
        turn()
        if self.heap.time > start and not self.is_exhausted:
            turn()

    def _turn(self, loop: ast.For | ast.AsyncFor, frame: Frame, item: Value) -> None:
        self._assign(loop.target, item, frame)
        self.execute(loop.body, frame)

    def _with(self, node: ast.With | ast.AsyncWith, frame: Frame) -> bool:
        heap = self.heap
        outside = heap.records_gradients, heap.default_place
        for item in node.items:
            value = self.evaluate(item.context_expr, frame)
            if called_word(item.context_expr) in ("no_grad", "inference_mode"):
                heap.records_gradients = False
            elif value and value[0].kind is Kind.DEVICE:
                heap.default_place = device_named_by(value) or heap.default_place
            if item.optional_vars:
                self._assign(item.optional_vars, value, frame)
        has_left = self.execute(node.body, frame)
        heap.records_gradients, heap.default_place = outside
        return has_left

    def _assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        containers = self.library.containers
        match target:
            case ast.Name(id=name):
                owner = self.frame_of(scope_of(target).owner(name) or frame.scope, frame)
                self.heap.store(owner.variables, name, value or SCALAR)
            case ast.Attribute(value=holder, attr=word):
                for obj in (receivers := self.evaluate(holder, frame)):
                    containers.set_attribute(obj, word, value or SCALAR, len(receivers) == 1)
            case ast.Subscript(value=holder, slice=index):
                key = self.evaluate(index, frame)
                for obj in self.evaluate(holder, frame):
                    if method := self.member(obj, "__setitem__"):
                        self.call(method, passing(key, value))
                    else:
                        self.library.arrays.note_index(obj, index)
                        containers.set_item(obj, key_of(key), value)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                is_counted = not any(isinstance(part, ast.Starred) for part in parts)
                value = self.listed(value)
                for position, part in enumerate(parts):
                    slot = position if is_counted else Key.ITEMS
                    self._assign(part, union(containers.item_at(obj, slot) for obj in value), frame)
            case ast.Starred(value=rest):
                self._assign(rest, self.heap.container(Kind.LIST, value), frame)

    def _augment(self, node: ast.AugAssign, frame: Frame) -> None:
        current, operand = self.evaluate(node.target, frame), self.evaluate(node.value, frame)
        results: list[Value] = []
        for obj in current:
            if obj.kind is Kind.LIST:
                self.library.containers.method(obj, "extend", passing(operand))
            elif obj.kind is Kind.UNKNOWN and obj.link and not _may_be_list(node, operand):
                self.library.arrays.note_use(obj, IN_PLACE.get(type(node.op), "__iadd__"))
            is_kept = obj.memory or obj.kind is Kind.LIST
            results.append((obj,) if is_kept else self.library.arrays.computed(operand))
        self.heap.read(operand)
        self.heap.write(current)
        if isinstance(node.target, ast.Subscript):
            # What an index gives may be a copy, which is then written back.
            receivers = self.evaluate(node.target.value, frame)
            self.heap.write(tuple(obj for obj in receivers if obj.kind in ARRAYS))
        if not current or not all(obj.memory for obj in current):
            result = union(results) or self.library.arrays.computed(operand)
            self._assign(node.target, result, frame)

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        self.steps += 1
        match node:
            case ast.Name():
                return self.variable(node, frame)
            case ast.Constant(value=value):
                return FLAGS[value] if value is None or isinstance(value, bool) else constant(value)
            case ast.Call():
                return self._call_expression(node, frame)
            case ast.Attribute(value=holder):
                return union([self._attribute(obj, node) for obj in self.evaluate(holder, frame)])
            case ast.Subscript(value=holder, slice=index):
                receivers, key = self.evaluate(holder, frame), self.evaluate(index, frame)
                return union([self._item(obj, index, key) for obj in receivers])
            case ast.BinOp(left=left, right=right):
                return self._arithmetic(self.evaluate(left, frame), self.evaluate(right, frame))
            case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts):
                kind = Kind.TUPLE if isinstance(node, ast.Tuple) else Kind.LIST
                return self.heap.sequence(self._values(parts, frame), kind)
            case ast.Compare():
                return self._compare(node, frame)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                outcome = self._test(operand, frame)
                return () if outcome is None else FLAGS[not outcome]
            case ast.UnaryOp(operand=operand):
                return self.library.arrays.computed(self.evaluate(operand, frame))
            case ast.BoolOp():
                return self._short_circuit(node, frame)
            case ast.IfExp():
                return self._choose(node, frame)
            case ast.Dict():
                return self._dictionary(node, frame)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node, frame)
            case ast.Lambda():
                return self.declared(node, frame)
            case ast.NamedExpr(target=target, value=value):
                self._assign(target, result := self.evaluate(value, frame), frame)
                return result
            case ast.JoinedStr(values=parts):
                values = self._values(parts, frame)
                return values[0] if values and device_named_by(values[0]) else ()
            case ast.FormattedValue(value=value):
                self.heap.read(self.evaluate(value, frame))
            case ast.Yield(value=ast.expr() as value) if frame.on_yield:
                frame.on_yield(self.evaluate(value, frame))
            case ast.YieldFrom(value=value) if frame.on_yield:
                self.iterate(self.evaluate(value, frame), frame.on_yield)
            case ast.Await(value=value):
                return self.evaluate(value, frame)
        return ()

    def _values(self, nodes: list[ast.expr], frame: Frame) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self.spread(self.evaluate(node.value, frame))
            else:
                values.append(self.evaluate(node, frame))
        return values

    def _attribute(self, obj: Object, node: ast.Attribute) -> Value:
        if obj.kind is not Kind.IMPORTED:
            return self.attribute(obj, node.attr)
        return self.imported(node) if qualified(node) else self.heap.unknown()

    def _item(self, obj: Object, index: ast.expr, key: Value) -> Value:
        if method := self.member(obj, "__getitem__"):
            return self.call(method, passing(key))
        if obj.kind in (Kind.IMPORTED, Kind.INSTANCE):
            return self.heap.unknown()
        return self.library.containers.item(obj, index, key)

    def _arithmetic(self, left: Value, right: Value) -> Value:
        operands = (*left, *right)
        if left and left[0].kind is Kind.CONSTANT and isinstance(left[0].detail, str):
            self.heap.read(right)
            return left if device_named_by(left) else ()
        if lists := tuple(obj for obj in operands if obj.kind in CONTAINERS):
            return self.heap.container(Kind.LIST, contents(lists))
        return self.library.arrays.computed(operands)

    def _compare(self, node: ast.Compare, frame: Frame) -> Value:
        left, *rest = self._values([node.left, *node.comparators], frame)
        if not isinstance(node.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn):
            return self.library.arrays.computed(union([left, *rest]))
        is_decided = left == NONE or (left and all(obj.kind in NEVER_NONE for obj in left))
        if rest == [NONE] and is_decided:
            return FLAGS[(left == NONE) is isinstance(node.ops[0], ast.Is)]
        return ()

    def _short_circuit(self, node: ast.BoolOp, frame: Frame) -> Value:
        decisive, undecided = isinstance(node.op, ast.Or), []
        for part in node.values:
            value = self.evaluate(part, frame) or SCALAR
            if truth(value) is not (not decisive) or part is node.values[-1]:
                undecided.append(value)
            if truth(value) is decisive:
                break
        return union(undecided)

    def _dictionary(self, node: ast.Dict, frame: Frame) -> Value:
        made = self.heap.container(Kind.DICT)
        for key, item in zip(node.keys, node.values, strict=True):
            slot = key_of(self.evaluate(key, frame)) if key else Key.ITEMS
            value = self.evaluate(item, frame)
            self.library.containers.set_item(made[0], slot, value if key else contents(value))
        return made

    def _comprehension(self, node: Comprehension, outer: Frame) -> Value:
        frame, items = self.new_frame(inner_scope(node), outer), []

        def loop(depth: int) -> None:
            if depth == len(node.generators):
                part = node.value if isinstance(node, ast.DictComp) else node.elt
                items.append(self.evaluate(part, frame))
                return
            clause = node.generators[depth]

            def turn(item: Value) -> None:
                self._assign(clause.target, item, frame)
                loop(depth + 1)

            # In `[x for x in x]` the list is the variable outside.
            shadowed = frame.variables.keys() | frame.scope.bindings.keys() if depth == 0 else ()
            for name in shadowed:
                if name not in frame.variables and (owner := outer.scope.owner(str(name))):
                    frame.variables[name] = self.frame_of(owner, outer).variables.get(name, ())
            self._repeat(partial(self.iterate, self.evaluate(clause.iter, frame), turn))

        loop(0)
        kind = Kind.DICT if isinstance(node, ast.DictComp) else Kind.LIST
        return self.heap.container(kind, union(items))

    def _call_expression(self, node: ast.Call, frame: Frame) -> Value:
        callee = node.func
        if not isinstance(callee, ast.Attribute):
            return self.call(self.evaluate(callee, frame), self._arguments(node, frame))
        if called_word(callee.value) == "super":
            return self._call_super(callee.attr, self._arguments(node, frame), frame)
        receivers, arguments = self.evaluate(callee.value, frame), self._arguments(node, frame)
        results = []
        for obj in receivers:
            if obj.kind is Kind.IMPORTED and qualified(callee):
                results.append(self.call(self.imported(callee), arguments))
            elif obj.kind is Kind.CONSTANT:
                self.heap.read(arguments.objects)
                results.append((obj,) if device_named_by((obj,)) else ())
            else:
                results.append(self.call_method(obj, callee.attr, arguments))
        self.heap.read(() if receivers else arguments.objects)
        return union(results)

    def _call_super(self, word: str, arguments: Arguments, frame: Frame) -> Value:
        method = frame.scope.node
        if not isinstance(method, Function) or not parameters(method):
            return self.heap.unknown()
        results = []
        for obj in frame.variables.get(parameters(method)[0].arg, ()):
            if inherited := self.member(obj, word, below=class_of(method)):
                results.append(self.call(inherited, arguments))
            elif word == "__init__":
                self.initialise_bases(obj, arguments)
            else:
                results.append(self.call_inherited(obj, word, arguments))
        return union(results)

    def _arguments(self, call: ast.Call, frame: Frame) -> Arguments:
        positional, keywords = self._values(call.args, frame), {}
        for keyword in call.keywords:
            value = self.evaluate(keyword.value, frame)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif (
                len(value) == 1 and value[0].kind is Kind.DICT and Key.ITEMS not in value[0].fields
            ):
                keywords |= {str(key): item for key, item in value[0].fields.items()}
            else:
                keywords["**"] = value
        return Arguments(call, positional, keywords)


def type_tested_by(test: ast.expr) -> tuple[str, list[Kind]] | None:
    """The variable and the kinds in `isinstance(x, (list, tuple))` or `torch.is_tensor(x)`."""
    match test:
        case ast.Call(args=[ast.Name(id=name)]) if qualified(test.func) == "torch.is_tensor":
            return name, [Kind.TENSOR]
        case ast.Call(func=ast.Name(id="isinstance"), args=[ast.Name(id=name), types]):
            names = list(map(qualified, getattr(types, "elts", [types])))
            return (name, [KINDS[type_] for type_ in names]) if KINDS.keys() >= set(names) else None
    return None


def _may_be_list(node: ast.AugAssign, operand: Value) -> bool:
    """`layers += [layer]` is the one augmented assignment that a module has."""
    are_numbers = operand and all(obj.kind in (*ARRAYS, Kind.CONSTANT) for obj in operand)
    return isinstance(node.op, ast.Add) and not are_numbers
