"""Searching bytes for words, which is far cheaper than parsing them."""

import re
from collections.abc import Iterator
from functools import cache

# For `bytes.translate`: what is no part of a word becomes a space.
ONLY_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))
ARGUMENTS = re.compile(rb"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*|.*")
DEFINITION = re.compile(rb"([ \t]*)[^\r\n]*(?:[\r\n]+(?:\1[ \t)\]}]|#)[^\r\n]*)*")
IS_ASSIGNED = re.compile(rb"[\w, ]*(?::[^=\r\n]+)?=[^=]")
GIVEN = re.compile(rb"\b(\w+)(?: *: *[\w.\[\]]+)? *=[^=]")


@cache
def longest_word(text: bytes) -> bytes:
    return max(text.translate(ONLY_WORDS).split(), key=len, default=b"")


def words_in(text: bytes) -> list[bytes]:
    return text.translate(ONLY_WORDS).split()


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


def arguments_after(word: bytes, text: bytes) -> Iterator[bytes]:
    """For each use of a word, the brackets that follow it, or else the rest of its line."""
    for at in offsets_of_word(word, text):
        if found := ARGUMENTS.match(text, at + len(word)):
            yield found[0]


def names_given(text: bytes, hints: re.Pattern[bytes]) -> Iterator[bytes]:
    """Those that stand before an `=` on a line that goes on with one of the hints."""
    for hint in hints.finditer(text):
        yield from GIVEN.findall(text, text.rfind(b"\n", 0, hint.start()) + 1, hint.start() + 1)


def definitions_of(word: bytes, text: bytes) -> Iterator[bytes]:
    """Each line that assigns the word or opens its function, with those indented below it."""
    for at in offsets_of_word(word, text):
        start = text.rfind(b"\n", 0, at) + 1
        is_defined = text.endswith(b"def ", 0, at) or IS_ASSIGNED.match(text, at)
        if is_defined and (found := DEFINITION.match(text, start)):
            yield found[0]
