"""What a name is bound to where there is no GPU, so that its uses stay as they are."""

import ast
from collections.abc import Iterator, Sequence

from devport.context import Context
from devport.fixing.edits import Edit, Replace, quote
from devport.semantic.bindings import assigned_value
from devport.semantic.names import argument, call_of, called_word
from devport.syntax.tree import (
    Function,
    block_of,
    function_of,
    inner_scope,
    last_identifier,
    module_of,
    parameters,
    parent,
    scope_of,
    statement_of,
    walk,
)
from devport_codemods.analysis.extensions.kernels import function_digest
from devport_codemods.analysis.guards import checks_before
from devport_codemods.analysis.model import SemanticModel, Target
from devport_codemods.analysis.packages.uses import WHEN_ABSENT, Source, Use, source_name
from devport_codemods.fixes.device_builder import DeviceFixBuilder
from devport_codemods.templates import device_helpers
from devport_codemods.templates.fallback import HELPERS, Fallback
from devport_codemods.templates.helper import Helper
from devport_codemods.templates.operator_table import BY_REFERENCE, REFERENCE_DIGESTS

WITHOUT_GPU, WITH_FALLBACK = HELPERS["WithoutGpu"], HELPERS["with_fallback"]


class FallbackBindings:
    def __init__(self, context: Context) -> None:
        self._module = context.module
        self._model = context.shared(SemanticModel)
        self._suitability = self._model.suitability

    def is_reached(self, use: Use, by_default: bool = False) -> bool:
        """Also if only a check is in the way that the port lifts."""
        target = Target.WITH_DEFAULTS if by_default else Target.AFTER_FIXES
        if self._model.is_reachable(use.root, target, WHEN_ABSENT):
            return True
        return any(self._model.is_reachable(check, target) for check in self.checks_to_lift(use))

    def has_fallback(self, use: Use) -> bool:
        return bool(self._suitability.of(use) or self._reference_for([use]))

    def value(
        self, source: Source, word: str, uses: Sequence[Use], builder: DeviceFixBuilder
    ) -> str:
        """The code for what stands in for the name in these uses."""
        if reference := self._reference_for(uses):
            adapter = builder.helper(HELPERS[BY_REFERENCE[reference]])
            return f"{adapter}(lambda *args: {reference}(*args))"
        return self._value(source_name(source, word), uses, 0, builder)

    def side_edits(self, uses: Sequence[Use], builder: DeviceFixBuilder) -> Iterator[Edit]:
        """Keep the kernel's checks for a GPU alone, and make a CPU branch follow the kernel."""
        own = [use for use in uses if module_of(use.root) is self._module]
        checks = (check for use in own for check in self.checks_to_lift(use))
        for check in dict.fromkeys(checks):
            if self._model.is_reachable(check):
                joint = "and" if isinstance(check, ast.If) else "or not"
                yield Replace(check.test, f"{quote(check.test)} {joint} {builder.has_gpu()}")
        if any(use.short_name == "fused_bias_act" and not self._is_fork(use) for use in own):
            yield from self._slopes()

    def existing(self, source: ast.alias, word: str) -> ast.expr | None:
        """What an earlier fix has bound the name to."""
        statement = statement_of(source)
        is_enclosed = isinstance(parent(statement), ast.If | ast.Try)
        block, index = block_of(parent(statement) if is_enclosed else statement)
        near = set(walk(*block[index:]))
        bindings = filter(near.__contains__, reversed(scope_of(source).lookup(word)))
        return next(filter(self._helper_behind, filter(None, map(assigned_value, bindings))), None)

    def serves(self, value: ast.expr, use: Use) -> bool:
        """Whether this existing value has a fallback for the use."""
        found: ast.expr | None = value
        for member in (*use.members, None):
            if not isinstance(found, ast.Call) or self._helper_behind(found) is not WITHOUT_GPU:
                break
            found = argument(found, member)
        return found is not None

    def _value(self, name: str, uses: Sequence[Use], depth: int, builder: DeviceFixBuilder) -> str:
        direct = [own_use for own_use in uses if len(own_use.members) == depth]
        suited = list(filter(self._suitability.of, direct))
        if (suited or not uses) and (fallback := self._suitability.fallback(name, suited)):
            return spelled(fallback, builder)
        by_member: dict[str, list[Use]] = {}
        for use in uses:
            if use.members[depth:] and self._suitability.of(use):
                by_member.setdefault(use.members[depth], []).append(use)
        members = (
            f", {member}={self._value(f'{name}.{member}', own, depth + 1, builder)}"
            for member, own in by_member.items()
        )
        return f'{builder.helper(WITHOUT_GPU)}("{name.lstrip(".")}"{"".join(members)})'

    def _reference_for(self, uses: Sequence[Use]) -> str:
        for name, adapter in BY_REFERENCE.items() if uses else ():
            match self._module.scope.bindings.get(name, []):
                case [ast.FunctionDef() as reference] if len(parameters(reference)) == 4:
                    methods = [Fallback("", adapter).method(use.short_name) for use in uses]
                    if all(methods) and all(len(use.members) == 1 for use in uses):
                        is_stock = function_digest(reference) in REFERENCE_DIGESTS
                        return "" if is_stock and any(map(self._is_fork, uses)) else name
        return ""

    def _is_fork(self, use: Use) -> bool:
        forks = self._suitability.forks(use)
        return bool(forks) and all(forks)

    def checks_to_lift(self, use: Use) -> list[ast.Assert | ast.If]:
        checks = list(checks_before(use.root))
        fallback = self._suitability.of(use) if checks else None
        return checks if fallback and fallback.kernels else []

    def _slopes(self) -> Iterator[Edit]:
        """StyleGAN's branch for the CPU has a constant where its kernel takes the argument."""
        for call in filter(None, map(call_of, self._module.mentions("leaky_relu"))):
            slope, function = argument(call, "negative_slope", 1), function_of(call)
            if isinstance(slope, ast.Constant) and isinstance(function, Function):
                has_kernel = "apply" in map(called_word, walk(function))
                if has_kernel and "negative_slope" in inner_scope(function).bindings:
                    yield Replace(slope, "negative_slope")

    def _helper_behind(self, value: ast.expr) -> Helper | None:
        name = value.func if isinstance(value, ast.Call) else getattr(value, "value", value)
        if not isinstance(name, ast.Name) or last_identifier(name).strip("_") not in HELPERS:
            return None
        found = map(device_helpers.recognise, self._model.symbols.declarations(name))
        return next(found, None)


def spelled(fallback: Fallback, builder: DeviceFixBuilder) -> str:
    name, dot, member = fallback.plain.partition(".")
    if name in HELPERS:
        return builder.helper(HELPERS[name]) + dot + member
    is_constant = isinstance(ast.parse(fallback.plain, mode="eval").body, ast.Constant)
    return fallback.plain if is_constant else builder.named(fallback.plain)
