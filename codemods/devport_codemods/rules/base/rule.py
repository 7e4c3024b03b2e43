"""The base of every rule."""

import ast

from devport.context import Context
from devport.rule import Rule
from devport.syntax.tree import module_of
from devport_codemods.analysis.model import SemanticModel


class SemanticRule(Rule):
    """Such a rule asks its questions of `self.model`."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.model = context.shared(SemanticModel)
        self.project = context.project
        self.failures = context.evidence.failures

    def is_here(self, node: ast.AST) -> bool:
        return module_of(node) is self.context.module
