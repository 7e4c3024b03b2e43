"""The names in a file that may stand for another file, or for one of its globals."""

import ast
from collections import defaultdict
from collections.abc import Collection, Container

from devport.syntax.words import NodesByType

ALIAS_PASSES = 2  # an alias may stand above the one that it is given


class ForeignNames:
    """It does what `qualified` does, but without scopes, and so may find more."""

    def __init__(self, nodes: NodesByType) -> None:
        self._nodes = nodes
        self._meanings: dict[str, set[str]] = defaultdict(set)
        for alias in nodes[ast.alias]:
            word = alias.name.rpartition(".")[2] if alias.asname else alias.name.partition(".")[0]
            self._meanings[alias.asname or word].add(word)
        stored = {name.id for name in nodes[ast.Name] if type(name.ctx) is ast.Store}
        self._local = stored.union(node.arg for node in nodes[ast.arg])
        aliases = [
            node for node in nodes[ast.Assign] if type(node.value) in (ast.Name, ast.Attribute)
        ]
        for statement in aliases * ALIAS_PASSES:
            for target in statement.targets:
                if type(target) is ast.Name and (words := self._last_words(statement.value)):
                    self._meanings[target.id].update(words)
        self._attributes: set[ast.Attribute] = set()
        for node in reversed(nodes[ast.Attribute]):  # so a holder comes before its attribute
            holder = node.value
            if (
                self._words_for(holder.id)
                if type(holder) is ast.Name
                else holder in self._attributes
            ):
                self._attributes.add(node)

    def members(self) -> set[str]:
        """Each attribute after the last word of its holder: `functional.relu` for `F.relu`."""
        pairs = ((self._last_words(node.value), node.attr) for node in self._attributes)
        return {f"{word}.{member}" for words, member in pairs for word in words}

    def words_apart_from(self, others: Container[ast.AST]) -> set[str]:
        names = {name.id for name in self._nodes[ast.Name] if name not in others}
        words = {node.attr for node in self._attributes if node not in others}
        return words.union(*map(self._words_for, names))

    def attributes_of_objects(self) -> list[str]:
        """All but those that are read straight from a module, as `cuda` is in `torch.cuda`."""
        aliases = (alias for statement in self._nodes[ast.Import] for alias in statement.names)
        modules = {alias.asname or alias.name.partition(".")[0] for alias in aliases} - self._local
        attributes = self._nodes[ast.Attribute]
        return [node.attr for node in attributes if getattr(node.value, "id", "") not in modules]

    def _words_for(self, name: str) -> Collection[str]:
        is_local = name in self._local and "*" not in self._meanings
        return self._meanings.get(name) or (() if is_local else (name,))

    def _last_words(self, node: ast.AST) -> Collection[str]:
        if type(node) is ast.Name:
            return self._words_for(node.id)
        root = node
        while type(root) is ast.Attribute:
            root = root.value
        is_foreign = type(root) is ast.Name and self._words_for(root.id)
        return (node.attr,) if is_foreign and type(node) is ast.Attribute else ()
