"""What a test of torch's or Python's version gives today."""

import ast
import re

from devport.environment.requirements import Version, parse_version
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import ORDERINGS
from devport.syntax.tree import scope_of, walk
from devport_codemods.templates.upgrade_helpers import VERSION_OF

# The least that a laptop has today. A comparison with anything newer could go either way.
AT_LEAST = {"torch.__version__": (2, 6), "sys.version_info": (3, 8)}
IS_MAJOR = re.compile(r"\[0\]\)?$|\.major$")
IS_WHOLE = re.compile(r"(__version__|version_info|\[:2\])\)*$")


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
            before_fixes, other = _before_fixes(ast.unparse(_definition(left))), _written(right)
            if before_fixes and other and (other < before_fixes or len(before_fixes) == 1):
                return bool(ORDERINGS[type(sign)](before_fixes, other))
    return None


def _is_our_helper(callee: ast.Name) -> bool:
    """With it, a fix only ever asks for a release that is out."""
    return callee.id.lstrip("_") in VERSION_OF.names and any(
        isinstance(binding, ast.alias) or VERSION_OF.is_defined_by(binding)
        for binding in scope_of(callee).lookup(callee.id)
    )


def _definition(node: ast.expr) -> ast.expr:
    bindings = scope_of(node).lookup(node.id) if isinstance(node, ast.Name) else []
    return (len(bindings) == 1 and assigned_value(bindings[0])) or node


def _before_fixes(code: str) -> Version | None:
    version = next((each for name, each in AT_LEAST.items() if name in code), None)
    if version and IS_MAJOR.search(code):
        return version[:1]
    return version if IS_WHOLE.search(code) else None


def _written(node: ast.expr) -> Version:
    constants = (str(each.value) for each in walk(node) if isinstance(each, ast.Constant))
    return parse_version(".".join(constants))
