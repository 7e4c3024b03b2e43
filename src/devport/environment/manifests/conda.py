"""A conda environment file."""

from collections.abc import Iterator
from typing import Any

import yaml

from devport.environment.manifests.entry import Entry, Kind, Span
from devport.environment.manifests.lines import conda_package, pip_entries
from devport.errors import FileError


def in_environment(data: bytes) -> Iterator[Entry]:
    # YAML refuses a tab in most places, and none means more than a space here.
    text = data.decode().replace("\t", " ")
    try:
        document = next(yaml.compose_all(text, yaml.SafeLoader), None)
    except yaml.YAMLError as error:
        mark, why = getattr(error, "problem_mark", None), getattr(error, "problem", "bad character")
        raise FileError(f"does not parse as YAML: {why}", mark and mark.line + 1) from error

    def scalars(nodes: list[Any]) -> Iterator[tuple[str, Span]]:
        for node in (node for node in nodes if isinstance(node, yaml.ScalarNode)):
            start, end = (len(text[: e.index].encode()) for e in (node.start_mark, node.end_mark))
            yield node.value, (start, end)

    for channel, span in scalars(_listed(document, "channels")):
        yield Entry(Kind.CHANNEL, span, location=channel)
    for node in _listed(document, "dependencies"):
        yield from (conda_package(*scalar) for scalar in scalars([node]))
        for line in scalars(_listed(node, "pip")):
            yield from pip_entries(*line)


def _listed(mapping: Any, key: str) -> list[Any]:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else []
    lists = (v for k, v in pairs if k.value == key and isinstance(v, yaml.SequenceNode))
    return [item for sequence in lists for item in sequence.value]
