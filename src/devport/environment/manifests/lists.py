"""Requirements that stand one on a line: pip's files, and `setup.cfg`."""

import re
from collections.abc import Iterator

from devport.environment.manifests.entry import Entry, Kind
from devport.environment.manifests.lines import pip_entries

COMMENT = re.compile(rb"(?<!\S)#[^\r\n]*")
CONTINUATION = re.compile(rb"\\(?:\r\n?|\n)")
LOGICAL_LINE = re.compile(rb"(?=\S)(?:\\(?:\r\n?|\n)|[^\r\n])+")
INSTALL_REQUIRES = re.compile(rb"(?m)^install[_-]requires[ \t]*[=:](.*(?:\n[ \t\r].*|\n$)*)")


def without_comments(text: bytes) -> bytes:
    return COMMENT.sub(lambda comment: b" " * len(comment[0]), text)


def in_pip_file(text: bytes, start: int = 0, end: int | None = None) -> Iterator[Entry]:
    for match in LOGICAL_LINE.finditer(without_comments(text), start, end or len(text)):
        line = match[0].rstrip()
        joined = CONTINUATION.sub(b"", match[0]).decode(errors="replace")
        yield from pip_entries(joined, (match.start(), match.start() + len(line)))


def in_setup_cfg(text: bytes) -> Iterator[Entry]:
    """`configparser` tells no positions."""
    if value := INSTALL_REQUIRES.search(without_comments(text)):
        if files := re.fullmatch(r"\s*file:(.*)", value[1].decode(), re.DOTALL):
            for name in files[1].split(","):
                yield Entry(Kind.INCLUDE, value.span(1), location=name.strip())
        else:
            yield from in_pip_file(text, *value.span(1))
