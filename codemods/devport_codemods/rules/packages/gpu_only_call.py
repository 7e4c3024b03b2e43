import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from devport.environment.requirements import is_required
from devport.errors import CannotFix
from devport.evidence import EVERY_FLAG, Failure
from devport.fixing.edits import Edit, Replace, Rewrite, quote
from devport.index.packaging import is_library
from devport.rule import Hazard
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import handlers_over, within_scope
from devport.semantic.exits import IMPORT_ERRORS, fails
from devport.semantic.names import call_of, is_constant
from devport.syntax.tree import own_nodes, parent, scope_of, statement_of, walk
from devport_codemods.analysis.extensions.builds import extension_imported_by
from devport_codemods.analysis.guards import choices_over
from devport_codemods.analysis.model import Target
from devport_codemods.analysis.packages.absence import (
    fails_on_none,
    fails_to_unpack,
    is_asked_about,
    is_insisted_on,
    is_tested,
    looks_up_module,
)
from devport_codemods.analysis.packages.references import still_needed
from devport_codemods.analysis.packages.uses import WHEN_ABSENT, Use, use_at
from devport_codemods.analysis.syntax import find, of_type
from devport_codemods.analysis.values.domain import Cause
from devport_codemods.analysis.values.installed import package_imported_by
from devport_codemods.data.gpu_packages import (
    FOR_ATTENTION,
    IMPORTABLE,
    WITH_FALLBACKS,
    is_extension,
)
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.fixes.fallback_bindings import WITH_FALLBACK, spelled
from devport_codemods.rules.base.package import PackageRule, indented, wrapped
from devport_codemods.templates.fallback import Fallback
from devport_codemods.templates.fallback_table import fallbacks_for

WHEN_ON_THE_CPU = ({"RuntimeError", "NotImplementedError"},)


class GpuOnlyCall(PackageRule):
    """A package that needs CUDA is called where it may be absent, or installed with no GPU.

    `try: import xformers` with a flag is no guard, as the package installs on any Linux machine.
    If the code has a path of its own for when it is absent, the fix takes that path.

    ```diff
    -if XFORMERS_AVAILABLE:
    +if XFORMERS_AVAILABLE and torch.cuda.is_available():
    ```

    Otherwise the name is bound to a fallback in plain torch, after the `try`.

    ```diff
    +if not torch.cuda.is_available():
    +    memory_efficient_attention = plain_memory_efficient_attention
    ```

    Only if other code chooses its path by the name is the fallback chosen at the call.

    A function that has no fallback is reported, as is an argument or a member that its fallback
    cannot honour. A name that is `None` without the package stays where it is only printed, kept
    or tested.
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
        r"|from the 'CPU' backend|must be on CUDA|(?i:expected .*cuda)|and has no fallback"
    )
    node_types = (ast.alias,)

    def check(self, node: ast.alias) -> Iterator[Hazard]:
        package = self.packages.package_of(node)
        yield from self._check_handler(node)
        is_survey = EVERY_FLAG in self.context.evidence.flags_on
        has_fallbacks = package in WITH_FALLBACKS or (package and is_extension(package))
        if has_fallbacks or (package and (is_survey or self._is_required(node))):
            for use in self.packages.uses_of(node):
                if self.is_here(use.root) and package != "triton":
                    yield from self._hazards(use, node, package)

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        names = of_type(ast.Name, own_nodes(statement_of(failure.node)))
        runs = self.model.is_locally_reachable
        live = (name for name in names if runs(name) or not _is_chosen(name))
        found = ((name, alias) for name in live for alias in self.packages.imports_behind(name)[:1])
        uses = [(use_at(name, alias, name.id), alias) for name, alias in found]
        yield [self._falling_back(*use) for use in uses if not self._is_beyond_help(use[0])]

    def _is_beyond_help(self, use: Use) -> bool:
        """DP710 reports such an operator."""
        is_operator = is_extension(self.packages.package_of(use.source))
        has_fallback = self.bindings.has_fallback(use)
        return is_operator and not has_fallback and all(self.suitability.forks(use))

    def _check_handler(self, alias: ast.alias) -> Iterator[Hazard]:
        attempt = parent(parent(alias))
        is_first = isinstance(attempt, ast.Try) and attempt.body[0] is parent(alias)
        is_first = is_first and parent(alias).names[0] is alias
        if is_first and package_imported_by(alias, self.project):
            statements = (statement for handler in attempt.handlers for statement in handler.body)
            for assignment in of_type(ast.Assign, statements):
                if fails_to_unpack(assignment) and self.runs(attempt):
                    message = "Without the package this fails to unpack; assign to each name"
                    yield self.hazard(assignment, message, partial(_all_none, assignment))

    def _hazards(self, use: Use, alias: ast.alias, package: str) -> Iterator[Hazard]:
        has_fallback = self.bindings.has_fallback(use)
        if use.node is use.root and is_tested(use.node):
            if is_extension(package) and has_fallback and self._stops_without_it(use, alias):
                yield self._falling_back(use, alias)
            return
        if self._is_beyond_help(use):
            return
        if package in IMPORTABLE and not self.bindings.existing(alias, use.word):
            return
        is_unguarded = self.runs_by_default(alias, IMPORT_ERRORS) and not self._is_required(alias)
        existing = self.bindings.existing(alias, use.word)
        if is_unguarded or existing:
            # The import is DP702's, whose fix covers the uses that have a fallback.
            if objection := self._objection(use):
                yield from [objection] if self.runs_by_default(use.root, WHEN_ABSENT) else ()
            elif existing and self._is_left_out(use, alias, existing, package):
                yield self._falling_back(use, alias)
        elif self._may_be_absent(use, alias, package):
            if has_fallback or self.runs_by_default(use.root, WHEN_ABSENT):
                yield self._objection(use) or self._falling_back(use, alias)
        elif package in FOR_ATTENTION and self._may_lack_gpu(use, alias):
            yield from self._where_installed(use, alias, package)

    def _stops_without_it(self, use: Use, alias: ast.alias) -> bool:
        """As `assert Mamba is not None` does, which hides the uses behind it."""
        attempt = parent(parent(alias))
        if not isinstance(attempt, ast.Try) or not is_insisted_on(use.node):
            return False
        if self._has_own_fallback(use) or self.bindings.existing(alias, use.word):
            return False
        runs = self.model.is_reachable(use.root, Target.WITHOUT_PACKAGES, WHEN_ABSENT)
        return runs and self.runs_by_default(use.root, WHEN_ABSENT) and self._can_bind(use, attempt)

    def _is_left_out(self, use: Use, alias: ast.alias, existing: ast.expr, package: str) -> bool:
        """Whether an earlier fix does not serve the use, or only where the package is absent."""
        if not self.bindings.serves(existing, use):
            return self.bindings.is_reached(use)
        is_only_if_absent = isinstance(parent(statement_of(existing)), ast.ExceptHandler)
        return is_only_if_absent and package in FOR_ATTENTION and self._may_lack_gpu(use, alias)

    def _is_required(self, alias: ast.alias) -> bool:
        """Whether the import is given up only for want of a GPU."""
        holder = parent(parent(alias))
        if isinstance(holder, ast.Try) and holder.handlers:
            holder = holder.handlers[0].body[0]
            if not isinstance(holder, ast.If) or not fails(holder.body[-1]):
                return False
        if not isinstance(holder, ast.If) or not self.runs_by_default(holder, WHEN_ABSENT):
            return False
        value = self.model.value_of(holder.test)
        return value.cause is Cause.CHECK and value.verdict() is False

    def _may_be_absent(self, use: Use, alias: ast.alias, package: str) -> bool:
        if self._has_own_fallback(use):
            return False
        if not self._is_required(alias):
            # A library offers much that is meant for those who have apex.
            is_offered = package == "apex" and is_library(self.project, self.context.path)
            attempt = next(handlers_over(alias), None)
            if is_offered or not attempt or not self.runs_by_default(attempt, IMPORT_ERRORS):
                return False
        if is_extension(package):
            return self.fails_without_extension(use)
        runs = partial(self.model.is_reachable, target=Target.WITHOUT_PACKAGES, errors=WHEN_ABSENT)
        if not runs(use.root) or self._is_after_asking(use, package):
            return False
        # A port makes a name `None` that the code around it has never had to test.
        was_unguarded = self._is_required(alias) and any(handlers_over(alias))
        if was_unguarded or not self._other_bindings(use) or fails_on_none(use.root):
            return True
        holders = self._holders(use)
        is_needed = any(map(runs, filter(fails_on_none, holders)))
        return is_needed and not any(map(is_tested, holders))

    def _other_bindings(self, use: Use) -> list[ast.AST]:
        bindings = scope_of(use.root).lookup(use.word)
        others = [binding for binding in bindings if not self.packages.package_of(binding)]
        attempt = parent(parent(use.source))
        choice = parent(attempt) if isinstance(attempt, ast.Try) else None
        if isinstance(choice, ast.If):
            # What the other branch binds is of no use in this one.
            apart = set(walk(*(choice.body if attempt in choice.orelse else choice.orelse)))
            return [binding for binding in others if binding not in apart]
        return others

    def _has_own_fallback(self, use: Use) -> bool:
        values = map(assigned_value, self._other_bindings(use))
        return not all(is_constant(value, None) for value in values)

    def _is_after_asking(self, use: Use, package: str) -> bool:
        """Behind a test for the package that the evaluator cannot answer, such as `hasattr`."""
        tests = [condition.test for condition, _ in choices_over(use.root)]
        names = find(ast.Name, *tests)
        is_asked = any(map(self.packages.imports_behind, filter(is_asked_about, names)))
        return is_asked or any(looks_up_module(test, package) for test in tests)

    def _holders(self, use: Use) -> list[ast.expr]:
        return self.model.uses(use.node, in_dead_code=True, in_containers=True)

    def _may_lack_gpu(self, use: Use, alias: ast.alias) -> bool:
        found = fallbacks_for(use.name)
        # Much of xformers works on the CPU.
        is_for_gpu = not use.name.startswith("xformers") or "efficient_attention" in use.name
        is_unknown = not found and is_for_gpu and call_of(use.node)
        is_kernel = is_unknown or any(fallback.is_kernel for fallback in found)
        if not is_kernel or not self.model.is_locally_reachable(alias, Target.WITH_PACKAGES):
            return False
        return self._runs_where_installed(use.root)

    def _runs_where_installed(self, node: ast.AST) -> bool:
        return self.model.is_reachable(node, Target.WITH_PACKAGES, WHEN_ON_THE_CPU)

    def _where_installed(self, use: Use, alias: ast.alias, package: str) -> Iterator[Hazard]:
        """Whatever the code does when the package is absent, it must go on doing."""
        holders = self._holders(use)
        calls = list(filter(self._runs_where_installed, filter(fails_on_none, holders)))
        if not calls:
            return
        places = filter(self.is_here, (use.root, *calls))
        own_paths = [self._by_own_path(use, place) for place in places]
        if own_path := next(filter(None, own_paths), None):
            yield own_path
        elif not self._has_own_fallback(use) and not any(map(is_tested, holders)):
            yield self._objection(use) or self._falling_back(use, alias)
        elif is_required(self.project, package.replace("_", "[-_]")):
            message = f"`{package}` is required, so it may be installed with no GPU"
            yield Hazard(use.node, f"{message}; import it only if there is one")

    def _by_own_path(self, use: Use, node: ast.expr) -> Hazard | None:
        """Take the path that the code has for when the package is absent, if that does the work."""

        for (test, holds), other in choices_over(node):
            stops = any(isinstance(part, ast.Assert | ast.Raise) for part in walk(*other))
            has_other_path = other and not stops
            if has_other_path and self.model.verdict(test, Target.WITHOUT_PACKAGES) is (not holds):
                package = self.packages.package_of(use.source)
                message = f"`{package}` may be installed with no GPU; test for that too"
                hazard = self.hazard(test, message, partial(_with_gpu, test, holds))
                return hazard if hazard.edits else None
        return None

    def _objection(self, use: Use) -> Hazard | None:
        fallback = self.suitability.of(use)
        if not fallback and self.bindings.has_fallback(use):
            return None
        for candidate in [fallback] if fallback else fallbacks_for(use.name):
            objection = self.suitability.objection(candidate, use, is_strict=True)
            message = f"The fallback for `{use.short_name}` cannot honour {objection}"
            return Hazard(use.node, message) if objection else None
        return Hazard(use.node, f"`{use.name}` has no fallback; write one for the CPU")

    def _falling_back(self, use: Use, alias: ast.alias) -> Hazard:
        if not self.bindings.has_fallback(use) and (objection := self._objection(use)):
            return objection
        message = f"`{use.short_name}` needs a GPU; fall back on plain torch"
        existing = self.bindings.existing(alias, use.word)
        if existing and not self.bindings.serves(existing, use):
            return self.hazard(use.node, message, partial(self._extend, existing, use), existing)
        attempt, fallback = parent(parent(alias)), self.suitability.of(use)
        if isinstance(attempt, ast.Try) and not existing and self._can_bind(use, attempt):
            return self.hazard(use.node, message, partial(self._bind_after, attempt, use), attempt)
        if fallback is None:
            return Hazard(use.node, f"{message} (no fix: other code tests whether it is there)")
        return self.hazard(use.node, message, partial(self._choose, use, fallback, alias))

    def _extend(self, existing: ast.expr, use: Use, builder: DeviceFixBuilder) -> list[Edit]:
        own = [other for other in self.packages.uses_of(use.source) if other.word == use.word]
        is_reached, serves = self.bindings.is_reached, self.bindings.serves
        kept = [other for other in own if is_reached(other) or serves(existing, other)]
        value = self.bindings.value(use.source, use.word, [*kept, use], builder)
        return [Replace(existing, value), *self.bindings.side_edits(own, builder)]

    def _can_bind(self, use: Use, attempt: ast.Try) -> bool:
        """Not if a path is chosen by the name, or if the package may be there too early to tell."""
        own = [other for other in self.packages.uses_of(use.source) if other.word == use.word]
        holders = (holder for other in own if not other.members for holder in self._holders(other))
        if any(is_tested(holder) and not is_insisted_on(holder) for holder in holders):
            return False
        fallback = self.suitability.of(use)
        is_function = fallback is not None and fallback.is_function and not use.members
        is_attention = self.packages.package_of(use.source) in FOR_ATTENTION
        is_kept = self.may_be_of_use(own) or self.model.is_early(attempt)
        return is_function or not is_attention or not is_kept

    def _bind_after(self, attempt: ast.Try, use: Use, builder: DeviceFixBuilder) -> list[Edit]:
        """All the names of the `try` at once."""
        names = (alias for statement in attempt.body for alias in getattr(statement, "names", []))
        aliases = list(filter(self.packages.package_of, names))
        uses = self.uses_of(aliases)
        references = self.references_for(uses)
        uses = still_needed(uses, references)
        values = {}
        for word in sorted({other.word for other in uses}):
            named = (other for other in uses if other.word == word)
            own = [other for other in named if other == use or self.bindings.is_reached(other)]
            suited = [other for other in own if self.bindings.has_fallback(other)]
            is_free = suited and not self._has_own_fallback(suited[0])
            is_free = is_free and self._can_bind(suited[0], attempt)
            if (word == use.word and own) or is_free:
                values[word] = self.bindings.value(own[0].source, word, own, builder)
        lines = [f"{word} = {values[word]}" for word in values]
        edits = self.side_edits(uses, references, builder)
        if not values:
            return edits
        is_own = any(extension_imported_by(alias, self.project) for alias in aliases)
        replaced = [other for other in uses if other.word in values]
        if not (is_own or self.may_be_of_use(replaced) or self.model.is_early(attempt)):
            code = f"...\n\nif not {builder.has_gpu()}:{indented(lines)}"
            return [wrapped([attempt], code), *edits]
        handler = attempt.handlers[0].body
        if self.packages.package_of(use.source) not in FOR_ATTENTION:
            return [*_in_handler(handler, values), *edits]
        choose = builder.helper(WITH_FALLBACK)
        unbound = [w for w in values if len(scope_of(attempt).lookup(w)) < 2]
        choices = "".join(f"\n{word} = {choose}({word}, {values[word]})" for word in values)
        absent = _in_handler(handler, dict.fromkeys(unbound, "None"))
        return absent or [wrapped([attempt], f"...{choices}")]

    def _choose(
        self, use: Use, fallback: Fallback, alias: ast.alias, builder: DeviceFixBuilder
    ) -> Edit:
        if _is_in_decorator(use.node):
            raise CannotFix("a decorator cannot be a choice before Python 3.9")
        # A kernel is called on tensors that are on the GPU already.
        starts_cuda = fallback.is_kernel and fallback.is_function and bool(call_of(use.node))
        plain = spelled(fallback, builder)
        if len(scope_of(use.root).lookup(use.word)) > 1 and self._is_required(alias):
            with suppress(CannotFix):
                return builder.otherwise(use.node, plain, starts_cuda)
            return Replace(use.node, f"{quote(use.node)} if {use.word} else {plain}")
        return builder.otherwise(use.node, plain, starts_cuda)


def _in_handler(handler: list[ast.stmt], values: dict[str, str]) -> list[Edit]:
    """In the place of a `None` that it gives the name, or else at its end."""
    edits: list[Edit] = []
    values = dict(values)
    for statement in handler:
        match statement:
            case ast.Assign(targets=[ast.Name(id=word)], value=ast.Constant(value=None) as none):
                edits += [Replace(none, values.pop(word))] if word in values else []
    lines = [f"{word} = {values[word]}" for word in values]
    if lines and isinstance(handler[-1], ast.Pass):
        return [*edits, Rewrite(handler[-1], "\n".join(lines))]
    return [*edits, wrapped(handler[-1:], "\n".join(["...", *lines]))] if lines else edits


def _all_none(statement: ast.Assign, _: DeviceFixBuilder) -> Edit:
    names = (node.id for node in walk(*statement.targets) if isinstance(node, ast.Name))
    return Rewrite(statement, " = ".join([*names, "None"]))


def _is_chosen(name: ast.Name) -> bool:
    return any(of_type(ast.IfExp, within_scope(name)))


def _is_in_decorator(node: ast.AST) -> bool:
    decorators = getattr(statement_of(node), "decorator_list", [])
    heads = (getattr(decorator, "func", decorator) for decorator in decorators)
    return node in walk(*heads)


def _with_gpu(test: ast.expr, holds: bool, builder: DeviceFixBuilder) -> Edit:
    check = builder.has_gpu(starts_cuda=False)
    return Replace(test, f"{quote(test)} {'and' if holds else 'or not'} {check}")
