import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, Rewrite, stands_alone
from devport.rule import Hazard
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import handlers_over
from devport.semantic.exits import IMPORT_ERRORS, fails, may_be_caught
from devport.semantic.names import call_of, imported_name
from devport.syntax.tree import (
    Function,
    Module,
    block_of,
    function_of,
    last_identifier,
    parent,
    statement_of,
    walk,
)
from devport.syntax.words import words_in
from devport_codemods.analysis import heuristics
from devport_codemods.analysis.extensions.builds import extension_imported_by, kernels_built_by
from devport_codemods.analysis.guards import checks_before, tests_over
from devport_codemods.analysis.packages.absence import is_needed_despite_a_try
from devport_codemods.analysis.packages.empty_answers import EmptyAnswers, Outcome, overall
from devport_codemods.analysis.packages.monitoring import MAY_COPE, SEVERAL, waits_for_several
from devport_codemods.analysis.packages.references import still_needed
from devport_codemods.analysis.packages.uses import Use, bound_name, source_name
from devport_codemods.analysis.syntax import lookup, of_type
from devport_codemods.data.extensions import ALSO_FOR_THE_CPU
from devport_codemods.data.gpu_packages import (
    FOR_ATTENTION,
    IMPORTABLE,
    MONITORS,
    PORTABLE,
    WITH_FALLBACKS,
    is_extension,
    way_out,
)
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.fixes.fallback_bindings import WITH_FALLBACK
from devport_codemods.rules.base.package import PackageRule, gpu_check, indented, wrapped
from devport_codemods.templates.operator_table import KERNEL_DIGESTS

Import = ast.Import | ast.ImportFrom
FSDP = "torch.distributed.fsdp"
NVML_ERRORS = {"NVMLError", "NVMLError_LibraryNotFound", "NVMLError_DriverNotLoaded"}
# A bare RuntimeError would be taken for torch's, whose handler has to redo the work.
GPUTIL_ERRORS = {"RuntimeError", *NVML_ERRORS}


class GpuOnlyImport(PackageRule):
    """A package or a compiled extension that needs CUDA is imported unguarded.

    Much of flash-attn, xformers, apex, DeepSpeed and FSDP has a fallback in plain torch, as have
    the common CUDA extensions. The fix writes those that can be reached, and binds the name once.

    ```diff
    -from flash_attn import flash_attn_func
    +if torch.cuda.is_available():
    +    from flash_attn import flash_attn_func
    +else:
    +    flash_attn_func = plain_flash_attn_func
    ```

    A module becomes a `WithoutGpu(...)`, which has the fallbacks as its members. Any other member
    raises when it is called, with its name. So a Triton kernel can be defined, but not launched.

    Where a check at import would come too early, as in a library, or where the package may work on
    the CPU, the import is tried. One whose uses are all behind options that are off by default is
    made optional. Any other is reported, with the portable equivalent.
    """

    code = "DP702"
    name = "gpu-only-import"
    suggestion = "Use the portable equivalent, or import the package only where it is needed."
    precondition = (
        "The package is not the project's own Python code, and nothing catches its absence. With a "
        "GPU the original import still runs. A name gets a fallback only if that takes every "
        "argument that the code passes, and the project's kernel is the one it was written for."
    )
    error_pattern = r"^(ModuleNotFound|Import)Error"
    node_types = (ast.Import, ast.ImportFrom)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return dict.fromkeys(map(statement_of, module.containing(*words)))

    def check(self, node: Import) -> Iterator[Hazard]:
        package = next(filter(None, map(self.packages.package_of, node.names)), None)
        if package == FSDP:
            yield from self._after_import(node)
        elif package and self._fails(node) and self._is_tied(node, package):
            if package not in MONITORS:
                yield self._hazard_of(node, package)
            elif (outcome := self._without_a_card(node)) is not Outcome.COPES:
                hazard = self._hazard_of(node, package)
                if outcome is Outcome.UNKNOWN:
                    hazard = hazard._replace(message=f"{hazard.message} {MAY_COPE}", is_safe=False)
                yield Hazard(node, SEVERAL) if waits_for_several(self.context.module) else hazard

    def _without_a_card(self, node: Import) -> Outcome:
        """Code that correctly finds no card must not be told of one."""
        calls: dict[ast.Call, str] = {}
        for use in self.uses_of(node.names):
            for alias in self.model.uses(use.node):
                is_module = use.name in MONITORS
                if call := call_of(parent(alias) if is_module else alias):
                    calls[call] = last_identifier(call.func) if is_module else use.short_name
        # No other call of NVML works before this one has.
        starts = [call for call in calls if calls[call].startswith("nvmlInit")]
        return overall(
            found for call in starts or calls for found in self._after(call, calls[call])
        )

    def _after(self, call: ast.Call, name: str) -> Iterator[Outcome]:
        references = self.model.symbols.references
        errors = NVML_ERRORS if name.startswith("nvml") else GPUTIL_ERRORS
        if name in ("getGPUs", "getAvailable"):
            yield from EmptyAnswers(self.model.uses, references).outcomes(call, [])
        elif name.startswith("nvml") or name == "getFirstAvailable":
            is_caught = may_be_caught(call, errors, references)
            if self.runs(call, (errors,)):
                yield Outcome.UNKNOWN if is_caught else Outcome.FAILS
            elif is_caught:
                yield Outcome.COPES

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        """A run shows that the import is reached. What it is for may well not be."""
        node = failure.node
        package = self.packages.package_of(node.names[0]) if isinstance(node, Import) else ""
        if isinstance(node, Import) and package and package not in (FSDP, *MONITORS):
            yield [self._hazard_of(node, package, is_worth_a_try=True)]

    def _fails(self, node: Import) -> bool:
        if _is_conditional(node) or any(map(_insists, handlers_over(node))):
            return False
        if self.runs_by_default(node, IMPORT_ERRORS):
            return True
        is_top = parent(node) is self.context.module.tree
        return is_top and is_needed_despite_a_try(self.context.module, self.project)

    def _is_tied(self, node: Import, package: str) -> bool:
        """What can be had for the CPU too is a hazard only by what is known to need a GPU."""
        extension = extension_imported_by(node.names[0], self.project)
        if package not in IMPORTABLE and not (extension and extension.has_cpu_build):
            return True
        built = kernels_built_by(extension.script, self.project) if extension else {}
        if KERNEL_DIGESTS.keys() & built:
            return True
        uses = self.uses_of(node.names)
        needed = (use for use in uses if self.bindings.is_reached(use, by_default=True))
        return any(map(self.bindings.has_fallback, needed))

    def _after_import(self, node: Import) -> Iterator[Hazard]:
        """torch's own import works, and only the name is bound anew."""
        for alias in node.names:
            word, uses = bound_name(alias), self.packages.uses_of(alias)
            whole = (use for use in uses if not use.members)
            made = (use for use in whole if isinstance(parent(use.node), ast.Call))
            is_reached = any(map(self.suitability.of, filter(self.bindings.is_reached, made)))
            if is_reached and not self.bindings.existing(alias, word):
                message = "FSDP needs a GPU; without one, use the model whole"
                yield self.hazard(node, message, partial(self._rebinding, alias, uses))

    def _rebinding(self, alias: ast.alias, uses: list[Use], builder: DeviceFixBuilder) -> Edit:
        word = bound_name(alias)
        value = self.bindings.value(alias, word, uses, builder)
        code = f"...\n\nif not {builder.has_gpu(False)}:\n    {word} = {value}"
        return wrapped([parent(alias)], code)

    def _hazard_of(self, node: Import, package: str, is_worth_a_try: bool = False) -> Hazard:
        group = self._group_of(node)
        names = (alias for statement in group or [node] for alias in statement.names)
        aliases = list(filter(self.packages.package_of, names))
        can_be_edited = bool(group) or isinstance(node, ast.Import)
        uses = self.uses_of(aliases)
        needed = [use for use in uses if self._is_needed(use, by_default=True)]
        lacking = [use for use in needed if not self.bindings.has_fallback(use)]
        split = partial(_on_separate_lines, node)
        is_passed_on = any(map(self.packages.is_exported, aliases))
        has_operators = is_extension(package) or package == "triton"
        is_dormant = uses and not (needed or is_passed_on or is_worth_a_try or function_of(node))
        if can_be_edited and is_dormant and not has_operators:
            advice = "make its import optional"
            message = f"`{package}` needs CUDA, and is not used by default; {advice}"
            return self.hazard(node, message, partial(self._optional, group) if group else split)
        has_fallback = len(lacking) < len(needed) or any(map(self._is_passed_on_whole, aliases))
        is_unused = package in WITH_FALLBACKS and not needed and not is_passed_on
        # An operator can be passed around, or be a base class, before it is called.
        in_same_scope = (use for use in lacking if function_of(use.root) is function_of(node))
        can_wait = all(has_operators and not call_of(other.node) for other in in_same_scope)
        operators = self.describe(needed) if is_extension(package) else ""
        is_worth_it = has_fallback or is_unused or has_operators or is_worth_a_try
        if can_be_edited and can_wait and is_worth_it:
            message = f"`{package}` needs a GPU; {operators or 'import it only if there is one'}"
            # In one round with the line above, so that both share an import of their fallbacks.
            if mixed := self._mixed_import_before(node):
                return self.hazard(node, message, partial(_on_separate_lines, mixed))
            fix = partial(self._only_with_gpu, group, package) if group else split
            return self.hazard(node, message, fix, [*group, node][0])
        advice = operators or way_out(package)
        return Hazard(node, f"`{package}` cannot be used without a GPU; {advice}")

    def _mixed_import_before(self, node: Import) -> ast.Import | None:
        """One such as `import torch, triton`, which has to be split first."""
        block, index = block_of(node)
        for statement in of_type(ast.Import, block[:index]):
            if stands_alone(statement) and not self._group_of(statement):
                packages = set(map(self.packages.package_of, statement.names)) - {"", *IMPORTABLE}
                # A comment may tell devport to leave the line alone.
                has_comment = b"#" in self.context.module.source.line(statement.lineno)
                if packages and statement.names[1:] and not has_comment:
                    return statement
        return None

    def _is_needed(self, use: Use, by_default: bool = False) -> bool:
        """Also if it is only an `assert x.is_cuda` away, which this same fix is going to lift."""
        if self.bindings.is_reached(use, by_default):
            return True
        function = function_of(use.root)
        if not self.context.settings.unsafe_fixes or not isinstance(function, Function):
            return False
        checks = of_type(ast.Assert, function.body)
        return any(self.model.verdict(check.test) is False and self.runs(check) for check in checks)

    def _is_passed_on_whole(self, alias: ast.alias) -> bool:
        has_fallback = self.suitability.fallback(imported_name(alias), [])
        return bool(has_fallback) and self.packages.is_exported(alias)

    def _group_of(self, node: Import) -> list[Import]:
        """It and its neighbours of the same kind, unless it also imports something else."""
        package = self.packages.package_of(node.names[0])

        def belongs(statement: ast.stmt) -> bool:
            packages = set(map(self.packages.package_of, getattr(statement, "names", [])))
            is_kin = packages == {package} or {package, *packages} <= set(WITH_FALLBACKS)
            return isinstance(statement, Import) and is_kin and self._are_names_known(statement)

        block, index = block_of(node)
        before = len(list(takewhile(belongs, reversed(block[:index]))))
        found = takewhile(belongs, block[index - before :]) if belongs(node) else ()
        return [use for use in found if isinstance(use, Import)]

    def _are_names_known(self, statement: Import) -> bool:
        stars, first = self.context.module.star_imports, statement.names[0]
        is_monitor = self.packages.package_of(first) in MONITORS
        return first.name != "*" or is_monitor or all(map(self.packages.package_of, stars))

    def _optional(self, group: list[Import], builder: DeviceFixBuilder) -> Edit | list[Edit]:
        if _handler_that_gives_up(group):
            return self._only_with_gpu(group, self.packages.package_of(group[0].names[0]), builder)
        names = [bound_name(a) for statement in group for a in statement.names if a.name != "*"]
        ending = " = ".join([*dict.fromkeys(names), "None"]) if names else "pass"
        return wrapped(group, f"try:\n    ...\nexcept ImportError:\n    {ending}")

    def _only_with_gpu(
        self, group: list[Import], package: str, builder: DeviceFixBuilder
    ) -> list[Edit]:
        aliases = [alias for statement in group for alias in statement.names]
        uses = self.uses_of(aliases)
        references = self.references_for(uses)
        handler, check = _handler_that_gives_up(group), gpu_check(package, builder)
        is_tried = handler is not None or self._must_be_tried(group[0], package, uses)
        lines, choices = self._bindings(aliases, still_needed(uses, references), builder, is_tried)
        edits = self.side_edits(uses, references, builder)
        if handler:
            code = "\n".join([f"if {check}:\n    ...", *lines])
            return [wrapped(handler.body, code), *edits]
        if is_tried:
            code = f"try:\n    ...\nexcept ImportError:\n    if {check}:\n        raise"
            code += indented(lines)
            code += f"\nelse:{indented(choices)}" if choices else ""
            return [wrapped(group, code), *edits]
        code = f"if {check}:\n    ..." + (f"\nelse:{indented(lines)}" if lines else "")
        return [wrapped(group, code), *edits]

    def _must_be_tried(self, first: Import, package: str, uses: Sequence[Use]) -> bool:
        """Either it is too early to ask, or what the import gives may work without a GPU."""
        if package in MONITORS:
            return False
        is_own = extension_imported_by(first.names[0], self.project) is not None
        may_work = package in (*ALSO_FOR_THE_CPU, "triton", "cupy") or self.may_be_of_use(uses)
        may_work |= is_extension(package) and package not in PORTABLE  # known by its name alone
        # DeepSpeed also runs on CPUs, with these backends.
        may_work |= package == "deepspeed" and self.context.module.has("gloo", "ccl")
        return is_own or may_work or self.model.is_early(first)

    def _bindings(
        self, aliases: list[ast.alias], needed: list[Use], builder: DeviceFixBuilder, is_tried: bool
    ) -> tuple[list[str], list[str]]:
        """The lines for when there is no package, and those for when it is there but has no GPU."""
        values, choices, unused = {}, {}, set[str]()
        for alias in aliases:
            package = self.packages.package_of(alias)
            uses, is_exported = self.packages.uses_of(alias), self.packages.is_exported(alias)
            words = {use.word for use in uses} | ({bound_name(alias)} if is_exported else set())
            for word in words:
                own = [use for use in uses if use.word == word and use in needed]
                reached = list(filter(self._is_needed, own))
                fallback = self.suitability.fallback(source_name(alias, word), reached)
                is_checked = any(any(checks_before(use.root)) for use in own)
                if reached or is_exported or (is_checked and is_extension(package)):
                    values[word] = self.bindings.value(alias, word, reached, builder)
                elif is_tried:
                    unused.add(word)
                is_kernel = fallback and fallback.is_kernel and fallback.is_function
                if is_tried and is_kernel and word in values and package in FOR_ATTENTION:
                    choices[word] = f"{builder.helper(WITH_FALLBACK)}({word}, {values[word]})"
        lines = [f"{word} = {values[word]}" for word in sorted(values)]
        if absent := sorted(unused - set(values)):
            lines.append(" = ".join([*absent, "None"]))
        return lines, [f"{word} = {choices[word]}" for word in sorted(choices)]


def _is_conditional(statement: ast.stmt) -> bool:
    """Under a test of whether it is installed, however that is spelled."""
    tests = tests_over(statement)
    values = (assigned_value(binding) for node in walk(*tests) for binding in lookup(node))
    asked = [*tests, *filter(None, values)]
    is_looked_up = "find_loader" in map(last_identifier, walk(*asked))
    return is_looked_up or heuristics.any_word(heuristics.asks_if_installed, *asked)


def _insists(attempt: ast.Try) -> bool:
    """Whether it gives up only where there is a GPU."""
    first = attempt.handlers[0].body[0] if attempt.handlers else None
    return isinstance(first, ast.If) and "is_available" in words_in(first.test)


def _handler_that_gives_up(group: list[Import]) -> ast.ExceptHandler | None:
    """That of a `try` around just these imports, which asks the user to install them."""
    attempt = parent(group[0])
    if not isinstance(attempt, ast.Try) or attempt.body != group or attempt.orelse:
        return None
    return next((handler for handler in attempt.handlers[:1] if fails(handler.body[-1])), None)


def _on_separate_lines(statement: Import, _: DeviceFixBuilder) -> Edit:
    """The next round fixes the line that needs a GPU."""
    if not stands_alone(statement):
        raise CannotFix("it shares its line with another statement")
    lines = (f"import {ast.unparse(alias)}" for alias in statement.names)
    return Rewrite(statement, "\n".join(lines))
