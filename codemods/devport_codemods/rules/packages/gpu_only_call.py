import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from devport.environment.requirements import is_required
from devport.errors import CannotFix
from devport.evidence import EVERY_FLAG, Failure
from devport.fixing.edits import Edit, Replace, quote
from devport.index.packaging import is_library
from devport.rule import Hazard
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import Condition, conditions_over, handlers_over, within_scope
from devport.semantic.exits import IMPORT_ERRORS, fails, leaves
from devport.semantic.names import is_constant
from devport.semantic.summary import Role
from devport.syntax.tree import Module, block_of, own_nodes, parent, scope_of, statement_of, walk
from devport_codemods.analysis.packages.absence import (
    fails_on_none,
    is_asked_about,
    is_tested,
    looks_up_module,
)
from devport_codemods.analysis.values.domain import Cause
from devport_codemods.data.gpu_packages import FOR_ATTENTION, PORTABLE, WITH_FALLBACKS
from devport_codemods.data.torch_api import first_words, is_torch
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.fixes.package_uses import WHEN_ABSENT, PackageUses, Use, spelled, use_at
from devport_codemods.rules.base.device import DeviceRule
from devport_codemods.templates import device_helpers
from devport_codemods.templates.fallback_table import Fallback, fallbacks_for

WHEN_ON_THE_CPU = ({"RuntimeError", "NotImplementedError"},)


class GpuOnlyCall(DeviceRule):
    """flash-attn, xformers or apex is called where it may be absent, or installed with no GPU.

    `try: import xformers` with a flag is no guard, as the package installs on any Linux machine.
    If the code has a path of its own for when it is absent, the fix takes that path.

    ```diff
    -if XFORMERS_AVAILABLE:
    +if XFORMERS_AVAILABLE and torch.cuda.is_available():
    ```

    Otherwise the call falls back on plain torch.

    ```diff
    -y = xops.memory_efficient_attention(q, k, v)
    +y = (
    +    xops.memory_efficient_attention
    +    if torch.cuda.is_available()
    +    else plain_memory_efficient_attention
    +)(q, k, v)
    ```

    A function that has no fallback is reported, as is an argument that its fallback cannot honour.
    A name that is `None` without the package stays where it is only printed, kept or tested.
    """

    code = "DP707"
    name = "gpu-only-call"
    suggestion = "Call it only if there is a GPU, and give the CPU a version in plain torch."
    precondition = (
        "The name, or a variable that holds it, is called or looked into where the package is "
        "absent or has no GPU, and the fallback takes all its arguments. Code that tests the name"
        " or has a fallback of its own keeps its path."
    )
    error_pattern = (
        r"^NameError|'NoneType' object (is not callable|has no attribute)|No operator found"
        r"|from the 'CPU' backend|must be on CUDA|(?i:expected .*cuda)"
    )
    names = first_words(PORTABLE)
    role = Role.PACKAGE
    node_types = (ast.alias,)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return module.containing(*words)

    @property
    def _uses(self) -> PackageUses:
        return self.context.shared(PackageUses)

    def check(self, node: ast.alias) -> Iterator[Hazard]:
        package = self._uses.package_of(node)
        is_survey = EVERY_FLAG in self.context.evidence.flags_on
        if package in WITH_FALLBACKS or (package and (is_survey or self._is_required(node))):
            for use in self._uses.of(node):
                yield from self._hazards(use, node, package)

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        names = (e for e in own_nodes(statement_of(failure.node)) if isinstance(e, ast.Name))
        found = ((name, alias) for name in names for alias in self._uses.imports_behind(name)[:1])
        yield [
            self._falling_back(use_at(name, alias), alias)
            for name, alias in found
            if self.analysis.after_fixes.reach.runs_in_its_function(name) or not _is_chosen(name)
        ]

    def _hazards(self, use: Use, alias: ast.alias, package: str) -> Iterator[Hazard]:
        if use.node is use.root and is_tested(use.node):
            return
        fallback = self._uses.fallback(use.name, [use])
        is_unguarded = self.runs_by_default(alias, IMPORT_ERRORS) and not self._is_required(alias)
        if not fallback and (is_unguarded or self._has_fallen_back(use, alias)):
            if self.runs_by_default(use.root, WHEN_ABSENT):
                yield self._falling_back(use, alias)
        elif is_unguarded:
            return  # the import is DP702's, whose fix covers this use
        elif self._may_be_absent(use, alias, package):
            if fallback or self.runs_by_default(use.root, WHEN_ABSENT):
                yield self._falling_back(use, alias)
        elif package in FOR_ATTENTION and self._may_lack_gpu(use, alias):
            yield from self._where_installed(use, alias)

    def _is_required(self, alias: ast.alias) -> bool:
        """Whether the import is given up only for want of a GPU."""
        holder = parent(parent(alias))
        if isinstance(holder, ast.Try) and holder.handlers:
            holder = holder.handlers[0].body[0]
            if not isinstance(holder, ast.If) or not fails(holder.body[-1]):
                return False
        if not isinstance(holder, ast.If) or not self.runs_by_default(holder, WHEN_ABSENT):
            return False
        value = self.analysis.after_fixes.value(holder.test)
        return value.cause is Cause.CHECK and value.verdict() is False

    def _has_fallen_back(self, use: Use, alias: ast.alias) -> bool:
        """Whether a port has given the name a fallback, for the sake of its other uses."""
        values = list(filter(None, map(assigned_value, scope_of(use.root).lookup(use.root.id))))
        found = (each for value in values for each in self.analysis.symbols.declarations(value))
        is_ours = any(map(is_torch, values)) or any(map(device_helpers.recognise, found))
        return is_ours and self._is_required(alias)

    def _may_be_absent(self, use: Use, alias: ast.alias, package: str) -> bool:
        if self._has_own_fallback(use):
            return False
        if not self._is_required(alias):
            # A library offers much that is meant for those who have apex.
            is_offered = package == "apex" and is_library(self.context.project, self.context.path)
            attempt = next(handlers_over(alias), None)
            if is_offered or not attempt or not self.runs_by_default(attempt, IMPORT_ERRORS):
                return False
        interpreter = self.analysis.without_packages
        if not interpreter.reach.runs(use.root, WHEN_ABSENT) or self._is_after_asking(use, package):
            return False
        # A port makes a name `None` that the code around it has never had to test.
        was_unguarded = self._is_required(alias) and any(handlers_over(alias))
        if was_unguarded or not self._other_bindings(use) or fails_on_none(use.root):
            return True
        holders = self._holders(use)
        failing = (each for each in holders if fails_on_none(each))
        is_needed = any(interpreter.reach.runs(each, WHEN_ABSENT) for each in failing)
        return is_needed and not any(map(is_tested, holders))

    def _other_bindings(self, use: Use) -> list[ast.AST]:
        bindings = scope_of(use.root).lookup(use.root.id)
        return [binding for binding in bindings if not self._uses.package_of(binding)]

    def _has_own_fallback(self, use: Use) -> bool:
        values = map(assigned_value, self._other_bindings(use))
        return not all(is_constant(value, None) for value in values)

    def _is_after_asking(self, use: Use, package: str) -> bool:
        """Behind a test for the package that the evaluator cannot answer, such as `hasattr`."""
        tests = [condition.test for condition, _ in _choices_over(use.root)]
        names = (node for node in walk(*tests) if isinstance(node, ast.Name))
        is_asked = any(is_asked_about(name) and self._uses.imports_behind(name) for name in names)
        return is_asked or any(looks_up_module(test, package) for test in tests)

    def _holders(self, use: Use) -> list[ast.expr]:
        flow = self.analysis.after_fixes.flow

        def runs(_: ast.AST) -> bool:
            return True

        return list(flow.aliases(use.node, runs, lambda item: flow.through_container(item, runs)))

    def _may_lack_gpu(self, use: Use, alias: ast.alias) -> bool:
        reach, found = self.analysis.with_packages.reach, fallbacks_for(use.name)
        is_kernel = any(each.is_kernel for each in found) or (not found and _is_called(use))
        if not is_kernel or not reach.runs_in_its_function(alias):
            return False
        return reach.runs(use.root, WHEN_ON_THE_CPU)

    def _where_installed(self, use: Use, alias: ast.alias) -> Iterator[Hazard]:
        """Whatever the code does when the package is absent, it must go on doing."""
        reach, holders = self.analysis.with_packages.reach, self._holders(use)
        calls = [e for e in holders if fails_on_none(e) and reach.runs(e, WHEN_ON_THE_CPU)]
        if not calls:
            return
        own_paths = [
            self._by_own_path(use, node) for node in (use.root, *calls) if self.is_here(node)
        ]
        if own_path := next(filter(None, own_paths), None):
            yield own_path
        elif not self._has_own_fallback(use) and not any(map(is_tested, holders)):
            yield self._falling_back(use, alias)
        elif is_required(self.context.project, _package(use).replace("_", "[-_]")):
            message = f"`{_package(use)}` is required, so it may be installed with no GPU"
            yield Hazard(use.node, f"{message}; import it only if there is one")

    def _by_own_path(self, use: Use, node: ast.expr) -> Hazard | None:
        """Take the path that the code has for when the package is absent, if that does the work."""
        absent = self.analysis.without_packages.reach
        for (test, holds), other in _choices_over(node):
            stops = any(isinstance(e, ast.Assert | ast.Raise) for e in walk(*other))
            if other and not stops and absent.verdict(test) is (not holds):
                message = f"`{_package(use)}` may be installed with no GPU; test for that too"
                hazard = self.hazard(test, message, partial(_with_gpu, test, holds))
                return hazard if hazard.edits else None
        return None

    def _falling_back(self, use: Use, alias: ast.alias) -> Hazard:
        if fallback := self._uses.fallback(use.name, [use]):
            message = f"`{_short(use)}` needs a GPU; fall back on plain torch"
            return self.hazard(use.node, message, partial(self._choose, use, fallback, alias))
        for each in fallbacks_for(use.name):
            objection = self._uses.objection(each, use)
            return Hazard(use.node, f"The fallback for `{_short(use)}` cannot honour {objection}")
        return Hazard(use.node, f"`{use.name}` has no fallback; write one for the CPU")

    def _choose(
        self, use: Use, fallback: Fallback, alias: ast.alias, builder: DeviceFixBuilder
    ) -> Edit:
        if _is_in_decorator(use.node):
            raise CannotFix("a decorator cannot be a choice before Python 3.9")
        # A kernel is called on tensors that are on the GPU already.
        starts_cuda = fallback.is_kernel and _is_called(use) and use.name.split(".")[-1].islower()
        plain = spelled(fallback, builder)
        if len(scope_of(use.root).lookup(use.root.id)) > 1 and self._is_required(alias):
            with suppress(CannotFix):
                return builder.otherwise(use.node, plain, starts_cuda)
            return Replace(use.node, f"{quote(use.node)} if {use.root.id} else {plain}")
        return builder.otherwise(use.node, plain, starts_cuda)


def _package(use: Use) -> str:
    return next(each for each in PORTABLE if f"{use.name}.".startswith(f"{each}."))


def _short(use: Use) -> str:
    return use.name.rpartition(".")[2]


def _is_called(use: Use) -> bool:
    return getattr(parent(use.node), "func", None) is use.node


def _is_chosen(name: ast.Name) -> bool:
    return any(isinstance(each, ast.IfExp) for each in within_scope(name))


def _is_in_decorator(node: ast.AST) -> bool:
    decorators = getattr(statement_of(node), "decorator_list", [])
    heads = (getattr(each, "func", each) for each in decorators)
    return node in walk(*heads)


def _choices_over(node: ast.AST) -> Iterator[tuple[Condition, Sequence[ast.AST]]]:
    """Each test that must come out one way for `node` to run, and what runs otherwise."""
    for condition in conditions_over(node):
        choice = parent(condition.test)
        if isinstance(choice, ast.IfExp):
            yield condition, [choice.orelse if condition.holds else choice.body]
        elif isinstance(choice, ast.If):
            block, index = block_of(choice)
            rest = block[index + 1 :] if leaves(choice.body[-1]) else []
            yield condition, (choice.orelse or rest) if condition.holds else choice.body
    for block, index in (block_of(e) for e in within_scope(node) if isinstance(e, ast.stmt)):
        for each in block[:index]:
            if isinstance(each, ast.If) and not each.orelse and leaves(each.body[-1]):
                yield Condition(each.test, False), each.body


def _with_gpu(test: ast.expr, holds: bool, builder: DeviceFixBuilder) -> Edit:
    check = builder.has_gpu(starts_cuda=False)
    return Replace(test, f"{quote(test)} {'and' if holds else 'or not'} {check}")
