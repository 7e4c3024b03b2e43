"""What the parts of a `World` ask of each other. Questions go round in a circle; imports do not."""

import ast
from typing import Protocol

from devport.index.places import Places
from devport.index.project import Project
from devport.index.solver import Solver
from devport.index.symbols import Symbols
from devport.semantic.exits import Errors
from devport.syntax.tree import Function
from devport_codemods.gpu.machine import Machine
from devport_codemods.gpu.values import Value


class Reachability(Protocol):
    def verdict(self, test: ast.expr) -> bool | None: ...
    def value_of_test(self, test: ast.expr) -> Value: ...
    def runs(self, node: ast.AST, errors: Errors, is_direct: bool) -> bool: ...
    def runs_in_its_function(self, node: ast.AST) -> bool: ...
    def never_returns(self, function: Function) -> bool: ...


class Values(Protocol):
    def value(self, node: ast.AST, /) -> Value: ...


class Parts(Protocol):
    project: Project
    symbols: Symbols
    solver: Solver
    machine: Machine
    is_ported: bool
    places: Places

    @property
    def reach(self) -> Reachability: ...
    @property
    def rough_reach(self) -> Reachability: ...
    @property
    def reads(self) -> Values: ...
    def value(self, node: ast.AST) -> Value: ...
    def falls_back(self, node: ast.AST, /) -> bool: ...
