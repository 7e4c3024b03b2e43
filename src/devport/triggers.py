"""Deciding, without parsing, which rules a file concerns and which of its statements."""

import ast
import re
from functools import cache, lru_cache

from devport.context import Context
from devport.files import discovery, manifests
from devport.registry import rules_for
from devport.rule import Rule, Trigger
from devport.settings import Settings
from devport.syntax.outline import LONG_STRING, MIN_FILE_BYTES
from devport.syntax.tree import Module
from devport.syntax.words import longest_word, vocabulary_of

SHORT_STRING = rb'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|' + rb"'[^'\\\n]*(?:\\.[^'\\\n]*)*'"
# Splitting on this drops comments and docstrings, and keeps the other strings.
PROSE = re.compile(
    rb"(?s)(?=[#\"'])(?:#(?! *devport)[^\r\n]*|(?<![fF])(?<![fF][rR])(?:%b)|(%b|%b))"
    % (LONG_STRING.pattern, LONG_STRING.pattern, SHORT_STRING)
)


def triggered(context: Context) -> dict[type[Rule], list[Trigger]]:
    is_searched = discovery.suffix_of(context.path) in discovery.SUFFIXES
    return (_by_triggers(context) if is_searched else {}) | {r: [] for r in _for_manifest(context)}


def _for_manifest(context: Context) -> list[type[Rule]]:
    path, data = context.path, context.project.text(context.path)
    if manifests.format_of(path, data) is None:
        return []
    text, ignored = manifests.decoded(data).lower(), context.settings.ignored_in(path)
    return [
        rule
        for rule in rules_for(context.settings)
        if rule.reads_manifests_with and not rule.code.startswith(ignored)
        if re.search(rule.reads_manifests_with, text)
    ]


def _by_triggers(context: Context) -> dict[type[Rule], list[Trigger]]:
    path, project = context.path, context.project
    is_code = discovery.is_code(path)
    # A data file that is too large or unreadable is no concern of ours.
    text = project.code(path) if is_code else project.text(path)
    if is_code and b"\0" in text:
        project.parse(path)  # for its message, since no trigger would match UTF-16
    holds = cache(lambda word: longest_word(word.encode()) in vocabulary and word.encode() in text)
    vocabulary, ignored = vocabulary_of(text), context.settings.ignored_in(path)
    found = [
        (rule, trigger)
        for word, candidates in _by_word(context.settings, is_code).items()
        if word in vocabulary
        for rule, trigger in candidates
        if trigger.may_be_in(holds) and not rule.code.startswith(ignored)
        if rule.can_fire_in(project) and _compiled(trigger).search(text)
    ]
    if found and is_code and len(text) > MIN_FILE_BYTES:
        code = b"".join(filter(None, PROSE.split(text)))
        found = [each for each in found if _compiled(each[1]).search(code)]
    by_rule: dict[type[Rule], list[Trigger]] = {}
    for rule, trigger in sorted(found, key=lambda each: each[0].code):
        by_rule.setdefault(rule, []).append(trigger)
    return by_rule


def statements_to_check(module: Module, triggers: list[Trigger]) -> list[ast.stmt]:
    lines = {line for trigger in triggers for line in module.lines_matching(trigger.pattern)}
    for statement in module.statements_on(sorted(lines)):
        for alias in _aliases(statement):
            lines.update(module.source.lines_with(alias.encode()))
    return module.statements_on(sorted(lines))


def _aliases(statement: ast.stmt) -> list[str]:
    """The other names under which a trigger goes from here on."""
    match statement:
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [name for each in aliases if "." not in (name := each.asname or each.name)]
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Attribute()):
            return [name]
    return []


@lru_cache(maxsize=8)
def _by_word(settings: Settings, is_code: bool) -> dict[bytes, list[tuple[type[Rule], Trigger]]]:
    found: dict[bytes, list[tuple[type[Rule], Trigger]]] = {}
    for rule in rules_for(settings):
        if rule.reads_config_files != is_code:
            for trigger in rule.triggers:
                found.setdefault(longest_word(trigger.word.encode()), []).append((rule, trigger))
    return found


@cache
def _compiled(trigger: Trigger) -> re.Pattern[bytes]:
    return re.compile(trigger.pattern)
