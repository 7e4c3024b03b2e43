import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile

from devport.errors import CannotFix
from devport.evidence import Failure
from devport.fixing.edits import Edit, Rewrite, Wrap, stands_alone
from devport.rule import Hazard
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import conditions_over, handlers_over
from devport.semantic.exits import IMPORT_ERRORS, fails
from devport.semantic.names import imported_name
from devport.semantic.summary import Role
from devport.syntax.tree import (
    Function,
    Module,
    block_of,
    function_of,
    parent,
    scope_of,
    statement_of,
    walk,
)
from devport.syntax.words import words_in
from devport_codemods.analysis import heuristics
from devport_codemods.data.gpu_packages import PORTABLE, WITH_FALLBACKS, way_out
from devport_codemods.data.torch_api import first_words
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.fixes.package_uses import WHEN_ABSENT, PackageUses, Use, bound_name, spelled
from devport_codemods.rules.base.device import DeviceRule

Import = ast.Import | ast.ImportFrom


class GpuOnlyImport(DeviceRule):
    """A package that needs CUDA, such as apex, cupy, flash_attn or triton, is imported unguarded.

    Much of flash-attn, xformers and apex has a fallback in plain torch, which the fix writes.

    ```diff
    -from flash_attn import flash_attn_func
    +if torch.cuda.is_available():
    +    from flash_attn import flash_attn_func
    +else:
    +    flash_attn_func = plain_flash_attn_func
    ```

    Where a check at import would come too early, as in a library, the import is tried, and DP707
    chooses at each call. An import whose uses are all behind options that are off by default is
    made optional. Any other is reported, with the portable equivalent.
    """

    code = "DP702"
    name = "gpu-only-import"
    suggestion = "Use the portable equivalent, or import the package only where it is needed."
    precondition = (
        "The package is not the project's own, and nothing catches its absence. With a GPU the "
        "original import still runs, and a name gets a fallback only if that takes every argument"
        " that the code passes."
    )
    names = first_words(PORTABLE)
    role = Role.PACKAGE
    node_types = (ast.Import, ast.ImportFrom)

    def candidates(self, module: Module, words: Sequence[str]) -> Iterable[ast.AST]:
        return dict.fromkeys(map(statement_of, module.containing(*words)))

    @property
    def _uses(self) -> PackageUses:
        return self.context.shared(PackageUses)

    def check(self, node: Import) -> Iterator[Hazard]:
        package = next(filter(None, map(self._uses.package_of, node.names)), None)
        if package and not _is_conditional(node) and self._fails(node):
            yield self._hazard_of(node, package)

    def candidate_fixes(self, failure: Failure) -> Iterator[Sequence[Hazard]]:
        """A run shows that the import is reached. What it is for may well not be."""
        node = failure.node
        if isinstance(node, Import) and (package := self._uses.package_of(node.names[0])):
            yield [self._hazard_of(node, package, is_worth_a_try=True)]

    def _fails(self, node: Import) -> bool:
        is_insisted_on = any(_insists(each) for each in handlers_over(node))
        return self.runs_by_default(node, IMPORT_ERRORS) and not is_insisted_on

    def _hazard_of(self, node: Import, package: str, is_worth_a_try: bool = False) -> Hazard:
        group = self._group_of(node)
        aliases = [a for each in group or [node] for a in each.names if self._uses.package_of(a)]
        can_be_edited = bool(group) or isinstance(node, ast.Import)
        uses = [use for alias in aliases for use in self._uses.of(alias)]
        needed = [e for e in uses if self.runs_by_default(e.root, WHEN_ABSENT) or self._is_gated(e)]
        lacking = [each for each in needed if not self._uses.fallback(each.name, [each])]
        split = partial(_on_separate_lines, node)
        is_passed_on = any(map(self._uses.is_exported, aliases))
        if (
            can_be_edited
            and uses
            and not (needed or is_passed_on or is_worth_a_try or function_of(node))
        ):
            message = (
                f"`{package}` needs CUDA, and is not used by default; make its import optional"
            )
            return self.hazard(node, message, partial(self._optional, group) if group else split)
        has_fallback = len(lacking) < len(needed) or any(map(self._is_passed_on_whole, aliases))
        is_unused = package in WITH_FALLBACKS and not needed and not is_passed_on
        can_wait = all(function_of(each.root) is not function_of(node) for each in lacking)
        if can_be_edited and can_wait and (has_fallback or is_unused or is_worth_a_try):
            message = f"`{package}` needs a GPU; import it only if there is one"
            fix = partial(self._only_with_gpu, group) if group else split
            return self.hazard(node, message, fix, [*group, node][0])
        return Hazard(node, f"`{package}` cannot be used without a GPU; {way_out(package)}")

    def _is_gated(self, use: Use) -> bool:
        """Whether it is only an `assert x.is_cuda` away, which this same fix is going to lift."""
        reach, function = self.analysis.after_fixes.reach, function_of(use.root)
        if not self.context.settings.unsafe_fixes or not isinstance(function, Function):
            return False
        gates = (each for each in function.body if isinstance(each, ast.Assert))
        return any(reach.verdict(e.test) is False and self.runs(e) for e in gates)

    def _is_passed_on_whole(self, alias: ast.alias) -> bool:
        has_fallback = self._uses.fallback(imported_name(alias), [])
        return bool(has_fallback) and self._uses.is_exported(alias)

    def _group_of(self, node: Import) -> list[Import]:
        """It and its neighbours of the same kind, unless it also imports something else."""
        package = self._uses.package_of(node.names[0])

        def belongs(statement: ast.stmt) -> bool:
            packages = set(map(self._uses.package_of, getattr(statement, "names", [])))
            is_kin = packages == {package} or packages <= set(WITH_FALLBACKS) > {package}
            return isinstance(statement, Import) and is_kin and self._are_names_known(statement)

        block, index = block_of(node)
        before = len(list(takewhile(belongs, reversed(block[:index]))))
        found = takewhile(belongs, block[index - before :]) if belongs(node) else ()
        return [each for each in found if isinstance(each, Import)]

    def _are_names_known(self, statement: Import) -> bool:
        stars = self.context.module.star_imports
        return statement.names[0].name != "*" or all(map(self._uses.package_of, stars))

    def _optional(self, group: list[Import], builder: DeviceFixBuilder) -> Edit:
        if _handler_that_gives_up(group):
            return self._only_with_gpu(group, builder)
        names = [bound_name(a) for each in group for a in each.names if a.name != "*"]
        ending = " = ".join([*dict.fromkeys(names), "None"]) if names else "pass"
        return _wrapped(group, f"try:\n    ...\nexcept ImportError:\n    {ending}")

    def _only_with_gpu(self, group: list[Import], builder: DeviceFixBuilder) -> Edit:
        handler = _handler_that_gives_up(group)
        is_tried = handler is not None or self.analysis.timing.is_early(group[0])
        check = builder.has_gpu()
        lines = self._bindings(group, builder, is_tried)
        if handler:
            return _wrapped(handler.body, "\n".join([f"if {check}:\n    ...", *lines]))
        block = "".join(f"\n    {each}" for each in lines)
        if is_tried:
            code = f"try:\n    ...\nexcept ImportError:\n    if {check}:\n        raise{block}"
            return _wrapped(group, code)
        return _wrapped(group, f"if {check}:\n    ..." + (block and f"\nelse:{block}"))

    def _bindings(
        self, group: list[Import], builder: DeviceFixBuilder, is_tried: bool
    ) -> list[str]:
        """An import that is tried may work with no GPU, so then a kernel is chosen at its call."""
        found: dict[str, str] = {}
        for alias in (each for statement in group for each in statement.names):
            uses, is_exported = self._uses.of(alias), self._uses.is_exported(alias)
            for word in {use.root.id for use in uses} | (
                {bound_name(alias)} if is_exported else set()
            ):
                own = [each for each in uses if each.root.id == word]
                honoured = [each for each in own if self._uses.fallback(each.name, [each])]
                fallback = self._uses.fallback(imported_name(alias).replace("*", word), honoured)
                is_needed = is_exported or any(
                    self.runs(e.root, WHEN_ABSENT) or self._is_gated(e) for e in honoured
                )
                if (
                    fallback
                    and is_needed
                    and (is_exported or not (is_tried and fallback.is_kernel))
                ):
                    found[word] = spelled(fallback, builder)
                elif is_tried or is_exported:
                    found.setdefault(word, "None")
        absent = sorted(word for word in found if found[word] == "None")
        lines = [f"{word} = {found[word]}" for word in sorted(found) if word not in absent]
        return lines + [" = ".join([*absent, "None"])] * bool(absent)


def _is_conditional(statement: ast.stmt) -> bool:
    """Under a test of whether it is installed, however that is spelled."""
    tests = [condition.test for condition in conditions_over(statement)]
    names = (node for node in walk(*tests) if isinstance(node, ast.Name))
    values = (assigned_value(bound) for name in names for bound in scope_of(name).lookup(name.id))
    return heuristics.any_word(heuristics.asks_if_installed, *tests, *filter(None, values))


def _insists(attempt: ast.Try) -> bool:
    """Whether it gives up only where there is a GPU."""
    first = attempt.handlers[0].body[0] if attempt.handlers else None
    return isinstance(first, ast.If) and "is_available" in words_in(first.test)


def _handler_that_gives_up(group: list[Import]) -> ast.ExceptHandler | None:
    """That of a `try` around just these imports, which asks the user to install them."""
    attempt = parent(group[0])
    if not isinstance(attempt, ast.Try) or attempt.body != group or attempt.orelse:
        return None
    return next((each for each in attempt.handlers[:1] if fails(each.body[-1])), None)


def _on_separate_lines(statement: Import, _: DeviceFixBuilder) -> Edit:
    """The next round fixes the line that needs a GPU."""
    if not stands_alone(statement):
        raise CannotFix("it shares its line with another statement")
    return Rewrite(statement, "\n".join(f"import {ast.unparse(e)}" for e in statement.names))


def _wrapped(statements: Sequence[ast.stmt], code: str) -> Edit:
    if not all(map(stands_alone, statements)):
        raise CannotFix("it shares its line with another statement")
    return Wrap(statements[0], code, statements[-1])
