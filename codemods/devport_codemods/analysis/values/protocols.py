"""What the parts of an `AbstractInterpreter` ask of each other, without a circle of imports."""

import ast
from typing import Protocol

from devport.index.definitions import ReachingDefinitions
from devport.index.project import Project
from devport.index.solver import Solver
from devport.index.symbols import Symbols
from devport.semantic.exits import Errors
from devport.syntax.tree import Function
from devport_codemods.analysis.values.domain import Value
from devport_codemods.analysis.values.machine import TargetEnvironment


class ReachabilityProtocol(Protocol):
    """This is what the other parts use of `Reachability`."""

    def verdict(self, test: ast.expr) -> bool | None: ...
    def value_of_test(self, test: ast.expr) -> Value: ...
    def runs(self, node: ast.AST, errors: Errors, is_direct: bool) -> bool: ...
    def runs_in_its_function(self, node: ast.AST) -> bool: ...
    def never_returns(self, function: Function) -> bool: ...


class Values(Protocol):
    """This is what the other parts use of `Reads`."""

    def value(self, node: ast.AST, /) -> Value: ...


class Parts(Protocol):
    """This is what the parts use of the `AbstractInterpreter` that holds them."""

    project: Project
    symbols: Symbols
    solver: Solver
    machine: TargetEnvironment
    is_ported: bool
    reaching: ReachingDefinitions

    @property
    def reach(self) -> ReachabilityProtocol: ...
    @property
    def rough_reach(self) -> ReachabilityProtocol: ...
    @property
    def reads(self) -> Values: ...
    def value(self, node: ast.AST) -> Value: ...
    def falls_back(self, node: ast.AST, /) -> bool: ...
