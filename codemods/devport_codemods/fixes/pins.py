"""Keeping a fix runnable on the old versions that a project pins."""

import ast

from devport.context import Context
from devport.environment.requirements import Version, oldest_version
from devport.errors import CannotFix
from devport.fixing.edits import Edit, EditCall, Replace, quote, quoted_arguments
from devport.syntax.tree import function_of, last_identifier
from devport_codemods.analysis.syntax import arguments_of, of_type
from devport_codemods.data.releases import LIBRARIES, Release, companion_of
from devport_codemods.fixes.builder import FixBuilder
from devport_codemods.templates.upgrade_helpers import VERSION_OF

# Before this there were no devices and no `.item()`, so no port can run there.
OLDEST_TORCH = Release("torch", (0, 4))


def pins_before(context: Context, release: str) -> bool:
    """Whether the project asks for, or allows, a version older than one such as "torch 1.8"."""
    if not release:
        return False
    needed = Release.named(release)
    oldest = _oldest(context, needed.library)
    if oldest is None and (torch := _oldest(context, "torch")):
        oldest = companion_of(torch, needed.library)
    return oldest is not None and needed.is_after(oldest)


def version_check(builder: FixBuilder, release: str) -> str:
    """Code that is true from this release on."""
    library, version = Release.named(release)
    module = builder.named(f"{LIBRARIES[library].module}.__version__").removesuffix(".__version__")
    # torch's compares as a version since 1.10, and as text before. With one digit, both agree.
    if library == "torch" and version[1] < 10:
        return f'{module}.__version__ >= "{version[0]}.{version[1]}"'
    return f"{builder.helper(VERSION_OF)}({module}) >= {version[:2]}"


def guarded(context: Context, builder: FixBuilder, release: str, edit: Edit) -> Edit:
    """An edit that needs `release`. If an older one is pinned, the old code still runs there."""
    if not pins_before(context, release):
        return edit
    if not isinstance(edit, Replace | EditCall) or not _can_be_chosen(edit.node):
        raise CannotFix(f"the fix needs {release}, and the project pins an older version")
    check = version_check(builder, release)
    if isinstance(edit, Replace):
        return Replace(edit.node, f"{_operand(edit.code)} if {check} else {quote(edit.node)}")
    call = edit.node
    if edit == EditCall(call, append=edit.append):
        added = ", ".join(f'"{keyword}": {code}' for keyword, code in edit.append)
        return EditCall(call, append=(("**", f"({{{added}}} if {check} else {{}})"),))
    if keyword := _only_renamed(edit):
        new, value = edit.keywords[keyword.value], quote(keyword.value)
        chosen = f'{{"{new}" if {check} else "{keyword.arg}": {value}}}'
        return EditCall(call, remove=(keyword.value,), append=(("**", chosen),))
    return Replace(call, f"{_call_after(edit)} if {check} else {quote(call)}")


def _oldest(context: Context, library: str) -> Version | None:
    found = oldest_version(context.project, context.path, LIBRARIES[library].distributions)
    return None if found and library == "torch" and OLDEST_TORCH.is_after(found) else found


def _can_be_chosen(node: ast.AST) -> bool:
    """Not a target. Nor in TorchScript, which compiles both branches."""
    decorators = getattr(function_of(node), "decorator_list", ())
    is_scripted = not {"script", "script_method"}.isdisjoint(map(last_identifier, decorators))
    return not is_scripted and not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def _only_renamed(edit: EditCall) -> ast.keyword | None:
    """The keyword, if the edit just renames one whose value may be evaluated last."""
    for keyword in edit.node.keywords:
        new = edit.keywords.get(keyword.value)
        if new and edit == EditCall(edit.node, keywords={keyword.value: new}):
            has_effect = any(of_type(ast.Call, ast.walk(keyword.value)))
            return keyword if keyword is edit.node.keywords[-1] or not has_effect else None
    return None


def _operand(code: str) -> str:
    return f"({code})" if isinstance(ast.parse(code, mode="eval").body, ast.IfExp) else code


def _call_after(edit: EditCall) -> str:
    """The code of the call as the edit would leave it."""
    call = edit.node
    callee = quote(call.func)
    if edit.rename:
        holder = f"{quote(call.func.value)}." if isinstance(call.func, ast.Attribute) else ""
        callee = holder + edit.rename
    arguments = [edit.prepend] if edit.prepend else []
    values = arguments_of(call)
    for value, code in zip(values, quoted_arguments(call), strict=True):
        if value in edit.keywords:
            code = f"{edit.keywords[value]}={quote(value)}".removeprefix("=")
        if value in edit.values:
            code = code.replace(quote(value), edit.values[value])
        if value not in edit.remove:
            arguments.append(code)
    arguments += [f"{keyword}={code}" for keyword, code in edit.append]
    code = f"{callee}({', '.join(arguments)})"
    return f"{edit.inside}({code})" if edit.inside else code
