"""What a test of torch's or Python's version gives today."""

import ast

from devport.environment.requirements import Version, parse_version
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import ORDERINGS
from devport.syntax.tree import dotted, last_identifier, walk
from devport_codemods.analysis.syntax import arguments_of, lookup
from devport_codemods.templates.upgrade_helpers import VERSION_OF

# The least that a laptop has today. A comparison with anything newer could go either way.
AT_LEAST = {"torch.__version__": (2, 6), "sys.version_info": (3, 8)}


def verdict_before_fixes(test: ast.expr) -> bool | None:
    match _definition(test):
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            verdict = verdict_before_fixes(operand)
            return None if verdict is None else not verdict
        case ast.BoolOp(op=joint, values=parts):
            verdicts, decisive = set(map(verdict_before_fixes, parts)), isinstance(joint, ast.Or)
            return decisive if decisive in verdicts else None if None in verdicts else not decisive
        case ast.Compare(left=ast.Call(func=ast.Name() as callee), ops=[ast.GtE()]) if (
            _is_our_helper(callee)
        ):
            return True
        case ast.Compare(left=left, ops=[sign], comparators=[right]) if type(sign) in ORDERINGS:
            today, other = _oldest_today(_definition(left)), _written(right)
            if today and other and (other < today or len(today) == 1):
                return bool(ORDERINGS[type(sign)](today, other))
    return None


def _is_our_helper(callee: ast.Name) -> bool:
    """With it, a fix only ever asks for a release that is out."""
    return callee.id.lstrip("_") in VERSION_OF.names and any(
        isinstance(binding, ast.alias) or VERSION_OF.is_defined_by(binding)
        for binding in lookup(callee)
    )


def _definition(node: ast.expr) -> ast.expr:
    bindings = lookup(node)
    return (len(bindings) == 1 and assigned_value(bindings[0])) or node


def _oldest_today(node: ast.expr) -> Version | None:
    """As much of the version as the expression takes."""
    names = " ".join(map(dotted, walk(node)))
    version = next((least for name, least in AT_LEAST.items() if name in names), None)
    while isinstance(node, ast.Call) and arguments_of(node):
        node = arguments_of(node)[-1]
    match node:
        case ast.Subscript(slice=ast.Constant(0)) | ast.Attribute(attr="major"):
            return version and version[:1]
        case ast.Subscript(slice=ast.Slice(None, ast.Constant(2), None)):
            return version
    return version if last_identifier(node) in ("__version__", "version_info") else None


def _written(node: ast.expr) -> Version:
    constants = (str(part.value) for part in walk(node) if isinstance(part, ast.Constant))
    return parse_version(".".join(constants))
