"""Finding the files that hold a word, as bytes."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from devport.syntax.words import offsets_of_word, words_in

# An index of all words costs about as much as this many searches without it.
SEARCHES_BEFORE_INDEX = 25


class Search(NamedTuple):
    part: str
    is_word: bool = False  # and not a piece of a longer one
    pattern: str = ""  # a regular expression that must match as well, with `{}` for the part

    def finds(self, text: bytes) -> bool:
        part = self.part.encode(errors="surrogateescape")
        if part not in text or (self.is_word and next(offsets_of_word(part, text), None) is None):
            return False
        return not self.pattern or bool(self.expression.search(text))

    @property
    def expression(self) -> re.Pattern[bytes]:
        pattern = self.pattern.replace("{}", re.escape(self.part))
        return re.compile(pattern.encode(errors="surrogateescape"))  # a part may be a file's name

    @property
    def is_for_one_word(self) -> bool:
        return self.is_word and self.part.isascii() and self.part.isidentifier()


class Searcher:
    """Files go by their numbers."""

    def __init__(self, paths: Sequence[str], read: Callable[[str], bytes]) -> None:
        self._paths = paths
        self._numbers = range(len(paths))
        self._read = read
        self._scans = 0
        self._answers: dict[Search, Sequence[int]] = {}

    def take_over(self, answers: Mapping[Search, Sequence[int]], changed: list[int]) -> None:
        """Earlier answers need a look only at the files that have changed since."""
        self._answers.update(answers)
        for number in changed:
            words = set(words_in(text := self._text_of(number)))
            for search, numbers in self._answers.items():
                may_be_there = not search.is_for_one_word or search.part.encode() in words
                if (may_be_there and search.finds(text)) != (number in numbers):
                    self._answers[search] = sorted({*numbers} ^ {number})

    def __call__(self, search: Search) -> Sequence[int]:
        if search not in self._answers:
            self._answers[search] = self._find(search)
        return self._answers[search]

    def _find(self, search: Search) -> Sequence[int]:
        if search.pattern:
            numbers = self(search._replace(pattern=""))
            matches = search.expression.search if numbers else bool
            return [each for each in numbers if matches(self._text_of(each))]
        self._scans += search.is_word
        if self._scans > SEARCHES_BEFORE_INDEX and search.is_for_one_word:
            return list(map(ord, self._index.get(search.part.encode(), "")))
        return [each for each in self._numbers if search.finds(self._text_of(each))]

    def _text_of(self, number: int) -> bytes:
        return self._read(self._paths[number])

    @cached_property
    def _index(self) -> dict[bytes, str]:
        """A file is the character with its number. No list is as small as a string."""
        index: dict[bytes, str] = defaultdict(str)
        for number in self._numbers:
            file = chr(number)
            for word in set(words_in(self._text_of(number))):
                index[word] += file
        return index
