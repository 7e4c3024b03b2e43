"""Searching bytes for words, which is far cheaper than parsing them."""

import re
from collections.abc import Iterator
from functools import cache

# For `bytes.translate`: what is no part of a word becomes a space.
ONLY_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))


@cache
def longest_word(text: bytes) -> bytes:
    return max(text.translate(ONLY_WORDS).split(), key=len, default=b"")


def vocabulary_of(text: bytes) -> bytes:
    """Each word once, which is a fraction of the text to search."""
    return b" ".join(set(text.translate(ONLY_WORDS).split()))


def offsets_of(part: bytes, text: bytes, start: int = 0, end: int | None = None) -> Iterator[int]:
    while part and (start := text.find(part, start, end)) >= 0:
        yield start
        start += 1


def offsets_of_word(
    word: bytes, text: bytes, start: int = 0, end: int | None = None
) -> Iterator[int]:
    for at in offsets_of(word, text, start, end):
        around = text[at - 1 : at] + text[at + len(word) : at + len(word) + 1]
        if not around.translate(ONLY_WORDS).strip():
            yield at
