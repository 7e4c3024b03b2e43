import ast
import builtins
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import AddElse, Edit, Prepend, stands_alone
from devport.index.exposure import binds_at_run_time
from devport.index.packaging import is_library
from devport.rule import Hazard
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import conditions_over, is_under_main
from devport.semantic.handlers import inputs, is_logging
from devport.syntax.tree import (
    Declaration,
    Module,
    ancestors,
    block_of,
    dotted,
    function_of,
    last_identifier,
    module_of,
    own_nodes,
    parent,
    scope_of,
    statement_of,
    walk,
)
from devport.syntax.words import Matching, words_in
from devport_codemods.analysis.syntax import is_elif, is_stored, lookup, of_type
from devport_codemods.analysis.values.effects import is_move, without_moves
from devport_codemods.analysis.values.installed import package_imported_by
from devport_codemods.analysis.values.relevance import may_concern_gpu, tests_of_plain_names
from devport_codemods.fixes.cpu_forms import NO_FORM, cpu_form
from devport_codemods.rules.base.device import CpuPathRule


class BoundOnlyOnGpu(CpuPathRule):
    """A name is given a value only if there is a GPU, and is read whether or not there is.

    ```diff
     if use_cuda:
         x, target = x.cuda(), y.cuda()
    +else:
    +    target = y
     loss = criterion(net(x), target)
    ```

    The CPU gets the same value without its moves, the CPU's device or tensor type, or a disabled
    `GradScaler`. For any other value there is no fix, as only its author knows what it should be.
    """

    code = "DP709"
    name = "bound-only-on-gpu"
    suggestion = "Give the name a value for the CPU too, or read it under the same check."
    precondition = (
        "The branch binds the name once, and does nothing else with it. The new branch runs only "
        "where reading the name raised. A move whose copy is needed becomes `clone()`."
    )
    error_pattern = r"^(NameError|UnboundLocalError)"
    names = Matching(r"(?i).*(cuda|gpu).*")
    node_types = (ast.If,)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return [*super().candidates(module, words), *tests_of_plain_names(module)]

    def check(self, node: ast.If) -> Iterator[Hazard]:
        if not may_concern_gpu(node.test):
            return
        sides = [{*map(_name_of, _bound_in(branch, node))} for branch in (node.body, node.orelse)]
        bindings = {
            word: binding
            for binding in _bound_in([*node.body, *node.orelse], node)
            if not hasattr(builtins, word := _name_of(binding))
            and not package_imported_by(binding, self.project)
            if not all(word in side for side in sides)
            and not _is_bound_outside(word, binding, node)
        }
        reads = {word: _reads_outside(word, binding, node) for word, binding in bindings.items()}
        if any(reads.values()):
            for word in filter(reads.get, reads):
                if not any(map(self.model.is_locally_reachable, scope_of(node).lookup(word))):
                    for read in [name for name in reads[word] if self._is_sure(name, node)][:1]:
                        yield self._hazard(read, bindings[word], node)

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        """A run settles the tests over the read that reading cannot."""
        if not isinstance(read := failure.node, ast.Name):
            return
        bindings = lookup(read)
        if len(bindings) == 1 and not self.model.is_locally_reachable(bindings[0]):
            choice = parent(statement_of(bindings[0]))
            if isinstance(choice, ast.If) and self.model.verdict(choice.test) is not None:
                yield [self._hazard(read, bindings[0], choice)]

    def _hazard(self, read: ast.Name, binding: ast.AST, choice: ast.If) -> Hazard:
        message = f"`{read.id}` has a value only if there is a GPU"
        return self.hazard(read, message, lambda _: self._bind_on_cpu(binding, choice))

    def _bind_on_cpu(self, binding: ast.AST, choice: ast.If) -> Edit:
        statement, value = statement_of(binding), assigned_value(binding)
        if value is None or parent(statement) is not choice or not self._is_about_gpu(choice.test):
            raise CannotFix(NO_FORM)
        block = block_of(statement)[0]
        if not _stands_apart(binding, value, block):
            raise CannotFix("it depends on other statements of its branch")
        code = f"{last_identifier(binding)} = {cpu_form(value, self.model)}"
        other = choice.orelse if block is choice.body else choice.body
        if not other:
            return AddElse(choice, code)
        if is_elif(other[0]) or not stands_alone(other[0]):
            raise CannotFix("the CPU has no branch of its own to put it in")
        return Prepend(other[0], code)

    def _is_about_gpu(self, test: ast.expr) -> bool:
        """Not so `use_cuda and step == 0`, which also fails on a GPU once the name has a value."""
        parts = test.values if isinstance(test, ast.BoolOp) else [test]
        return all(self.model.verdict(part) is not None for part in parts)

    def _is_sure(self, read: ast.Name, choice: ast.If) -> bool:
        """A test that cannot be told may well be another check of the GPU."""
        shared = {*conditions_over(choice)}
        tests = (condition.test for condition in conditions_over(read) if condition not in shared)
        choices = (test for test in tests if not isinstance(parent(test), ast.For | ast.While))
        undecided = (test for test in choices if self.model.verdict(test) is None)
        is_open = any("__name__" not in words_in(test) for test in undecided)
        is_elsewhere = function_of(read) is not function_of(choice) and not is_under_main(choice)
        if is_open or (is_elsewhere and is_library(self.project, self.context.path)):
            return False
        return self.runs(read, ({"NameError", "UnboundLocalError"},))


def _stands_apart(binding: ast.AST, value: ast.expr, block: list[ast.stmt]) -> bool:
    """Whether the rest of the branch only moves what the value is made of, and the result."""
    involved = {last_identifier(binding), *inputs(value)}
    for node in walk(*block):
        if node is binding or not isinstance(node, ast.Name | ast.Attribute):
            continue
        if dotted(node) not in involved or value in ancestors(node):
            continue
        statement = statement_of(node)
        if isinstance(node.ctx, ast.Store):
            given = assigned_value(node)
            if given is None or dotted(without_moves(given)) != dotted(node):
                return False
        elif not isinstance(statement, ast.Assign) and not is_logging(statement):
            if not is_move(getattr(statement, "value", statement)):
                return False
        elif isinstance(statement, ast.Assign) and _is_written_into(node):
            return False
    return True


def _is_written_into(holder: ast.expr) -> bool:
    """As is `x` in `x.data[0] = 1`."""
    parts = takewhile(lambda node: isinstance(node, ast.expr), ancestors(holder))
    return any(is_stored(part) for part in parts)


def _bound_in(block: list[ast.stmt], choice: ast.If) -> Iterator[ast.AST]:
    pending = list(block)
    for statement in pending:
        if isinstance(statement, Declaration):
            yield statement
            continue
        pending += [*getattr(statement, "body", []), *getattr(statement, "orelse", [])]
        for node in own_nodes(statement):
            is_stored = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            if (is_stored or isinstance(node, ast.alias)) and scope_of(node) is scope_of(choice):
                yield node


def _name_of(binding: ast.AST) -> str:
    return getattr(binding, "asname", None) or last_identifier(binding).partition(".")[0]


def _is_inside(node: ast.AST, choice: ast.If) -> bool:
    return choice.lineno <= getattr(node, "lineno", 0) <= (choice.end_lineno or 0)


def _is_bound_outside(word: str, binding: ast.AST, choice: ast.If) -> bool:
    scope, module = scope_of(binding), module_of(binding)
    is_open = module.star_imports or binds_at_run_time(module)
    if scope.owner(word) is not scope or (scope is module.scope and is_open):
        return True
    return not all(_is_inside(other, choice) for other in scope.lookup(word))


def _reads_outside(word: str, binding: ast.AST, choice: ast.If) -> list[ast.Name]:
    scope = scope_of(binding)
    found = of_type(ast.Name, scope.module.mentions(word, scope.node))
    same = (name for name in found if scope_of(name).owner(word) is scope)
    return [name for name in same if not _is_inside(name, choice)]
