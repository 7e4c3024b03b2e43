"""Faults of age, which most often stop a port next. They have nothing to do with devices."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Fault(NamedTuple):
    topic: str
    word: bytes
    pattern: bytes
    advice: str


FAULTS = (
    Fault("`torch._six`", b"_six", rb"torch\._six", "it is gone; use the standard library"),
    Fault("`.data[0]`", b".data[0]", rb"\.data\[0\](?!\s*[\[=])", "on a scalar, use `.item()`"),
    Fault("`np.float` and its kin", b"np.", rb"np\.(float|int|object|str)\b", "use the builtin"),
    Fault("`getargspec`", b"getargspec", rb"getargspec\b", "use `inspect.getfullargspec`"),
    Fault(
        "`torch.load` without `weights_only`",
        b"torch.load(",
        rb"torch\.load\((?!(?:[^()]|\([^()]*\))*weights_only)",
        "since torch 2.6 a pickled object needs `weights_only=False`, for files that you trust",
    ),
)


def faults_in(text: bytes) -> Iterator[tuple[Fault, int]]:
    """Each fault with its offset. The text is searched and not parsed, so this is a hint."""
    for fault in FAULTS:
        for match in re.finditer(fault.pattern, text) if fault.word in text else ():
            if b"#" not in text[text.rfind(b"\n", 0, match.start()) + 1 : match.start()]:
                yield fault, match.start()
