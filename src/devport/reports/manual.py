"""The rules' own documentation, for `devport rule` and for the manual's page of rules."""

from collections.abc import Iterator

from devport.engine.registry import all_rules
from devport.rule import Rule
from devport.settings import AGE

FIXES = {"safe": "fix", "unsafe": "fix with `--unsafe-fixes`", "none": "report"}


def listing() -> Iterator[str]:
    for rule in all_rules():
        yield f"{rule.code:6}  {rule.name:25} {rule.summary}"


def explanation(rule: type[Rule]) -> str:
    paragraphs = [f"## {rule.code} {rule.name}", rule.explanation]
    if rule.precondition:
        paragraphs.append(f"When the fix is right: {rule.precondition}")
    return "\n\n".join([*paragraphs, f"What to do: {rule.suggestion}"])


def page() -> Iterator[str]:
    yield "# Rules\n\nThis page is the output of `devport rule --all`.\n"
    yield "| Code | Name | devport will |\n|---|---|---|"
    for rule in all_rules():
        when = ", with `--upgrade`" if rule.code.startswith(AGE) else ", if selected"
        when = ", in `devport port`" if not (rule.names != () or rule.is_default) else when
        action = FIXES[rule.fix] + ("" if rule.is_default else when)
        yield f"| [{rule.code}](#{rule.code.lower()}-{rule.name}) | {rule.name} | {action} |"
    for rule in all_rules():
        yield "\n" + explanation(rule)
