"""Arguments that sh, zsh, cmd and PowerShell all read alike. `shlex` quotes for sh alone."""

import re

BARE = re.compile(r"[\w-][\w.-]*(?:==\w[\w.]*)?", re.ASCII)
# `!` is inert only before `=`, and `%` only where it cannot begin the name of a variable.
INERT_IN_QUOTES = re.compile(r"(?:[\w .,:;/@#&?*+~<>=()\[\]'-]|!=|%[0-7][0-9A-Fa-f])+", re.ASCII)


def can_be_quoted(argument: str) -> bool:
    return bool(INERT_IN_QUOTES.fullmatch(argument))


def quoted(argument: str) -> str:
    return argument if BARE.fullmatch(argument) else f'"{argument}"'
