"""Which files have a word, by their summaries."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from devport.semantic.summary import ModuleSummary

CACHED_SEARCHES = 4096


class Lookup(NamedTuple):
    """A lookup asks for a word in any of some roles."""

    word: str
    roles: int
    is_pattern: bool = False  # the word is a regular expression

    def finds(self, summary: ModuleSummary) -> bool:
        words = filter(re.compile(self.word).fullmatch, summary.words) if self.is_pattern else None
        return any(summary.words.get(word, 0) & self.roles for word in words or [self.word])


class WordIndex:
    """This is an inverted index, from a word to the files that have it."""

    def __init__(self, summaries: Mapping[str, ModuleSummary]) -> None:
        self._summaries = summaries
        self._answers: dict[Lookup, frozenset[str]] = {}
        self.among = lru_cache(CACHED_SEARCHES)(self._among)

    def _among(self, paths: frozenset[str], *lookups: Lookup) -> tuple[str, ...]:
        return tuple(sorted({path for lookup in lookups for path in self[lookup] & paths}))

    def __getitem__(self, lookup: Lookup) -> frozenset[str]:
        if lookup not in self._answers:
            words = [lookup.word]
            if lookup.is_pattern:
                words = list(filter(re.compile(lookup.word).fullmatch, self._files))
            self._answers[lookup] = frozenset(
                path
                for word in words
                for path in self._files.get(word, ())
                if self._summaries[path].words[word] & lookup.roles
            )
        return self._answers[lookup]

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path, summary in self._summaries.items():
            for word in summary.words:
                found[word].append(path)
        return found
