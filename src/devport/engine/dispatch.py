"""Which rules a file concerns, by its summary."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from inspect import getattr_static

from devport.context import Context
from devport.engine.ignores import COMMENT
from devport.engine.registry import rules_for
from devport.files import discovery, manifests
from devport.rule import Rule, UnusedIgnore
from devport.semantic.summary import MEMBER
from devport.settings import Settings
from devport.syntax.words import Matching

# Each rule, with those of its names that the file has.
Dispatch = dict[type[Rule], list[str]]


def rules_for_file(context: Context) -> Dispatch:
    path, project, settings = context.path, context.project, context.settings
    found = _for_code(context) if discovery.is_code(path) else _for_config(context)
    if manifests.format_of(path, data := project.text(path)) is not None:
        text = manifests.decoded(data).lower()
        readers = (rule for rule in rules_for(settings) if rule.reads_manifests_with)
        found |= {rule: [] for rule in readers if re.search(rule.reads_manifests_with, text)}
    ignored = settings.ignored_in(path)
    return {
        rule: sorted(found[rule])
        for rule in rules_for(settings)
        if rule in found and not rule.code.startswith(ignored) and rule.can_fire_in(project)
    }


def _for_code(context: Context) -> Dispatch:
    path, project, rules = context.path, context.project, rules_for(context.settings)
    text, summary = project.code(path), project.summary(path)
    if b"\0" in text:
        project.parse(path)  # for its message, since UTF-16 shows no words
    found: Dispatch = {}
    for word, rule in _rules_by_word(context.settings).among(summary.words):
        if summary.has(word, rule.role):
            found.setdefault(rule, []).append(word)
    for rule in _with_more_names(context.settings):
        for word in rule.more_names(project, summary):
            found.setdefault(rule, []).append(word)
    found |= {rule: [] for rule in rules if rule.names is None}
    if not summary.parses:
        found = {rule: found[rule] for rule in found if rule.concerns_broken_file(summary)}
        found |= {rule: [] for rule in rules if rule.converts_files}
    if UnusedIgnore in rules and COMMENT.search(text):
        found[UnusedIgnore] = []
    return {
        rule: words
        for rule, words in found.items()
        if not rule.only_with or any(map(summary.has, rule.only_with))
    }


def _for_config(context: Context) -> Dispatch:
    if discovery.suffix_of(context.path) not in discovery.SUFFIXES:
        return {}
    text = context.project.text(context.path)  # empty for data that is too large or unreadable
    readers = (rule for rule in rules_for(context.settings) if rule.reads_config_with)
    return {rule: [] for rule in readers if re.search(rule.reads_config_with.encode(), text)}


@lru_cache(maxsize=8)
def _with_more_names(settings: Settings) -> list[type[Rule]]:
    inherited = getattr_static(Rule, "more_names")
    return [e for e in rules_for(settings) if getattr_static(e, "more_names") is not inherited]


class _RulesByWord:
    """It tests each word once, as most are in many files."""

    def __init__(self, settings: Settings) -> None:
        self._rules: dict[str, list[type[Rule]]] = {}
        self._patterns: dict[type[Rule], Matching] = {}
        for rule in rules_for(settings):
            if isinstance(rule.names, Matching):
                self._patterns[rule] = rule.names
            elif isinstance(rule.names, Collection):
                for word in set(rule.names):
                    self._rules.setdefault(word, []).append(rule)
        self._tested: set[str] = set()

    def among(self, words: dict[str, int]) -> Iterator[tuple[str, type[Rule]]]:
        new = [w for w, roles in words.items() if roles != MEMBER and w not in self._tested]
        self._tested.update(new)
        for rule, names in self._patterns.items():
            for word in filter(names.matches, new):
                self._rules.setdefault(word, []).append(rule)
        return (
            (word, rule) for word in words.keys() & self._rules.keys() for rule in self._rules[word]
        )


_rules_by_word = lru_cache(maxsize=8)(_RulesByWord)
