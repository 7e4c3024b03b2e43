"""Which fallback suits a use, and else what of the use it cannot honour."""

import ast
from collections.abc import Iterator, Sequence

from devport.environment.requirements import stated_version
from devport.semantic.bindings import assigned_targets
from devport.semantic.names import (
    argument,
    call_of,
    call_taking,
    called_word,
    has_unpacking,
    qualified,
)
from devport.syntax.tree import last_identifier, module_of, parent
from devport_codemods.analysis.extensions.builds import extension_imported_by, kernels_built_by
from devport_codemods.analysis.packages.uses import Use
from devport_codemods.analysis.syntax import entries_of, find, of_type
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.data.extensions import EXTENSION_MODULES
from devport_codemods.templates.fallback import Fallback, Method
from devport_codemods.templates.fallback_table import fallbacks_for
from devport_codemods.templates.operator_table import KERNEL_DIGESTS

FLASH_ATTN = ("flash[-_]attn",)
CLIPS_BY_DEFAULT = (0, 19, 3)  # the first such DeepSpeed
NO_SOURCE = "a kernel whose source is not in the project"
OF_ANY_FUNCTION = ("__code__", "__name__", "__doc__")


class Suitability:
    def __init__(
        self, path: str, interpreter: AbstractInterpreter, with_defaults: AbstractInterpreter
    ) -> None:
        self._path, self._project = path, interpreter.project
        self._interpreter = interpreter
        self._with_defaults = with_defaults

    def fallback(self, name: str, uses: Sequence[Use]) -> Fallback | None:
        """One that suits all these uses, unless an option that it refuses turns out to be on."""
        found = list(fallbacks_for(name))
        if found and name.startswith("flash_attn.") and (version := self._flash_version()):
            found = found[::-1] if version < (2,) and not found[0].results else found
            found.sort(key=lambda fallback: -fallback.results if version >= (2, 7) else 0)
        if name == "deepspeed.initialize":
            found = found[1:] if self._has_old_deepspeed() else found[:1]
        suited = (kind for kind in found if not any(self.objection(kind, use) for use in uses))
        return next(suited, None)

    def of(self, use: Use) -> Fallback | None:
        return self.fallback(use.name, [use])

    def objection(self, fallback: Fallback, use: Use, is_strict: bool = False) -> str:
        """`is_strict` counts an option that the fallback refuses unless it is surely off."""
        if fork := self._fork(fallback, use):
            return fork
        taken, own = call_taking(use.node), fallback.method()
        if own and taken and (qualified(taken[0].func), taken[1]) == ("functools.partial", 0):
            known = set(map(last_identifier, [*own.parameters.args, *own.parameters.kwonlyargs]))
            for word, _ in () if own.parameters.kwarg else self._keywords(taken[0]):
                if word not in known:
                    return f"`{word}`"
        for member, call in self._requests(use.node, fallback):
            if (method := fallback.method(member)) is None:
                return f"`{member}`"
            if call and (found := next(self._objections(method, call, is_strict), "")):
                return found
        return next(self._of_versions(fallback, call), "") if (call := call_of(use.node)) else ""

    def forks(self, use: Use) -> list[str]:
        """For each fallback of its name, what shows that the project's kernel is another."""
        return [self._fork(fallback, use) for fallback in fallbacks_for(use.name)]

    def _fork(self, fallback: Fallback, use: Use) -> str:
        """What shows that the project's kernel is not the one that the fallback was written for."""
        if not fallback.kernels:
            return ""
        script = module_of(use.source).path
        if isinstance(use.source, ast.alias):
            if not (extension := extension_imported_by(use.source, self._project)):
                is_known = use.name.partition(".")[0] in EXTENSION_MODULES
                return "" if is_known else NO_SOURCE
            script = extension.script
        built = kernels_built_by(script, self._project)
        for kernel in fallback.digests if built else ():
            if kernel not in built:
                return f"a fork without the kernel `{kernel}`"
            if not built[kernel] <= KERNEL_DIGESTS[kernel]:
                return f"a fork of the kernel `{kernel}`"
        return ""

    def _requests(
        self, node: ast.expr, fallback: Fallback
    ) -> Iterator[tuple[str, ast.Call | None]]:
        """The members that the code takes of it and of the objects that it makes, with calls."""
        holder, member = parent(node), ""
        if isinstance(holder, ast.ClassDef):
            calls = find(ast.Call, holder) if holder.bases == [node] else ()
            for call in calls:
                is_super = called_word(getattr(call.func, "value", None)) == "super"
                yield from [("", call)] if is_super and called_word(call) == "__init__" else ()
            return
        if isinstance(holder, ast.Attribute) and holder.attr not in OF_ANY_FUNCTION:
            node, member = holder, holder.attr
        yield member, (made := call_of(node))
        is_factory = not member or member.startswith("from_")
        if made and is_factory and fallback.helper and not fallback.is_function:
            yield from self._requests_to_object(made)

    def _requests_to_object(self, made: ast.Call) -> Iterator[tuple[str, ast.Call | None]]:
        interpreter = self._interpreter
        holders = interpreter.flow.aliases(made, interpreter.reach.runs_in_its_function)
        # A variable that may hold something else may be asked for what only that has.
        own = [use for use in holders if use is made or interpreter.reaching.roots(use) == [made]]
        members = list(of_type(ast.Attribute, map(parent, own)))
        added = {member.attr for member in members if isinstance(member.ctx, ast.Store)}
        yield from ((read.attr, call_of(read)) for read in members if read.attr not in added)
        yield from (("forward", call) for call in map(call_of, own) if call)

    def _objections(self, method: Method, call: ast.Call, is_strict: bool) -> Iterator[str]:
        parameters = method.parameters
        positional = [parameter.arg for parameter in parameters.args]
        known = {*positional, *(parameter.arg for parameter in parameters.kwonlyargs)}
        if len(call.args) > len(positional) and not parameters.vararg:
            yield f"its argument number {len(positional) + 1}"
        given = {word: argument(call, None, n) for n, word in enumerate(positional)}
        given |= self._keywords(call)
        for word, value in given.items():
            is_refused = is_strict and word in method.refused and value and not self._is_off(value)
            if is_refused or (word not in known and not parameters.kwarg):
                yield f"`{word}`"
        required = positional[: len(positional) - len(parameters.defaults)]
        for word in () if has_unpacking(call) else required:
            yield from () if given[word] else [f"a call without `{word}`"]

    def _of_versions(self, fallback: Fallback, call: ast.Call) -> Iterator[str]:
        """What shows that the call is meant for another version of the function."""
        if fallback.counts and not has_unpacking(call) and len(call.args) not in fallback.counts:
            yield f"{len(call.args)} arguments"
        for targets in (target.elts for target in of_type(ast.Tuple, assigned_targets(call))):
            is_open = any(of_type(ast.Starred, targets))
            if fallback.results not in (0, len(targets)) and (fallback.results == 1 or not is_open):
                yield f"{len(targets)} results"
        match parent(call):
            case ast.Subscript(slice=ast.Constant(value=0)) if fallback.results == 1:
                yield "2 results"
        method = fallback.method()
        positional = [parameter.arg for parameter in method.parameters.args] if method else []
        if fallback.plain in ("plain_flash_attn_func", "plain_flash_attn_1_func"):
            is_old = (self._flash_version() or (2,)) < (2,) or bool(argument(call, "max_s"))
            is_old = is_old or isinstance(argument(call, None, 2), ast.Constant)
            yield from () if is_old is ("max_s" in positional) else ["that version's arguments"]
        if {"q", "causal", "window_size"} <= set(positional):
            causal = argument(call, "causal", positional.index("causal"))
            if causal and not self._is_off(causal) and (self._flash_version() or (9,)) < (2, 1):
                yield "the causal mask of flash-attn before 2.1"

    def _keywords(self, call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
        """Those in a `**options` that is written down too."""
        for keyword in call.keywords:
            if keyword.arg:
                yield keyword.arg, keyword.value
            for root in [] if keyword.arg else self._interpreter.reaching.roots(keyword.value):
                if isinstance(root, ast.Dict):
                    pairs = entries_of(root)
                    yield from ((str(k.value), v) for k, v in pairs if isinstance(k, ast.Constant))
                elif isinstance(root, ast.Call) and qualified(root.func) == "dict":
                    yield from ((k.arg, k.value) for k in root.keywords if k.arg)

    def _is_off(self, value: ast.expr) -> bool:
        return self._with_defaults.value(value).truth() is False

    def _flash_version(self) -> tuple[int, ...] | None:
        found = stated_version(self._project, self._path, FLASH_ATTN)
        return found and found.version

    def _has_old_deepspeed(self) -> bool:
        """With no version stated, an installer takes the newest."""
        found = stated_version(self._project, self._path, ("deepspeed",))
        return found is not None and found.version < CLIPS_BY_DEFAULT[: len(found.version)]
