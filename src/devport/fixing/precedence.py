"""Whether an expression needs parentheses in the place where it is put."""

import ast

import libcst as cst

# Fixes write only conditionals, `and`/`or`, lambdas and primaries, so few levels matter.
WALRUS, CONDITIONAL, BOOLEAN, OPERATOR, INTEGER, PRIMARY = range(6)


def of(node: cst.BaseExpression) -> int:
    if node.lpar:
        return PRIMARY
    if isinstance(node, cst.NamedExpr | cst.Yield | cst.Tuple | cst.GeneratorExp):
        return WALRUS
    if isinstance(node, cst.IfExp | cst.Lambda):
        return CONDITIONAL
    if isinstance(node, cst.BooleanOperation):
        return BOOLEAN
    operators = cst.Comparison | cst.BinaryOperation | cst.UnaryOperation | cst.Await
    if isinstance(node, operators):
        return OPERATOR
    return INTEGER if isinstance(node, cst.Integer) else PRIMARY


def required(node: ast.AST, holder: ast.AST) -> int:
    match holder:
        case ast.Attribute() | ast.Await() | ast.Starred() | ast.FormattedValue():
            return PRIMARY
        case ast.Call(func=target) | ast.Subscript(value=target) if target is node:
            return PRIMARY
        case ast.BinOp() | ast.UnaryOp() | ast.Compare():
            return INTEGER
        case ast.Tuple(elts=[_, _, *_]):
            return BOOLEAN  # for the reader
        case ast.BoolOp():
            return OPERATOR
        case ast.IfExp() | ast.comprehension() | ast.withitem():
            return BOOLEAN
        case ast.keyword(arg=None) | ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return PRIMARY
    return CONDITIONAL


def fit(node: cst.BaseExpression, level: int) -> cst.BaseExpression:
    return node if of(node) >= level else parenthesized(node)


def parenthesized(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
