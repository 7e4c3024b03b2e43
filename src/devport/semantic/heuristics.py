"""Guesses from names, for when resolving a name has failed. Each goes by whole words.

Those about PyTorch and GPUs are in `devport_codemods.analysis.heuristics`.
"""

import re
from collections.abc import Callable
from functools import cache

# Before a capital that follows a small letter, or that ends an acronym other than a plural.
WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-rt-z]|[A-Z]s[a-z])")
Guess = Callable[[str], bool]


def with_words(pattern: str) -> Guess:
    """A test of whether a name holds these words. It is put in `snake_case` first."""
    search = re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])").search

    @cache
    def guess(name: str) -> bool:
        return bool(search(WORD_BREAK.sub("_", name).lower()))

    return guess


is_settings = with_words(
    r"(args?|arguments|opts?|options?|cfgs?|conf|configs?|configuration|h?params|hparam|hps?|flags"
    r"|settings)$"
)
is_settings_path = with_words(r"conf|configs?|configurations?|cfgs?|settings|h?params|options")
is_argument_parser = with_words(r"(arg|sub)?parser")
is_logger = with_words(
    r"^(print\w*|log(_(?!softmax|probs?$|sum)\w*)?|logg(er|ing)\w*|debug|info|warn\w*|error"
    r"|exception|critical|write|format\w*)$"
)
# A value with such a word may tell which device is used, so it is followed into other files.
_HINT = re.compile(r"(?i:.*((?<!barra)cuda|gpu|nccl).*)|(parse_(known_)?)?args|opts?|cfg")
may_choose_device: Guess = cache(lambda word: bool(_HINT.fullmatch(word)))
