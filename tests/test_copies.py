"""A move keeps its copy where the program relies on it, and only there."""

from functools import cache

import pytest

import archives
from batches import IMPORTS, Batch


def programs(kind):
    found = {}
    for name, _, files in archives.read(f"copies/{kind}.txt"):
        script = name.replace("-", "_") + ".py"
        found[script] = {script: IMPORTS + files.pop("main.py"), **files}
    return found


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    return cache(lambda kind: Batch(programs(kind), tmp_path_factory.mktemp(kind)))


@pytest.mark.parametrize(
    ("kind", "script"), [(kind, s) for kind in ("needed", "needless") for s in programs(kind)]
)
def test_the_values_stay_and_just_the_marked_moves_copy(ported, kind, script):
    port = ported(kind)
    text = port.text(script)
    assert "FAILED" not in port.original[script]
    assert port.on_gpu[script] == port.original[script]
    assert text.count("copy=") == text.count("# copy"), text
    assert port.on_cpu[script] == port.original[script], text
    assert port.findings(script) == []


@pytest.mark.parametrize("script", programs("spellings"))
def test_the_values_stay_however_the_memory_is_shared(ported, script):
    port = ported("spellings")
    assert "FAILED" not in port.original[script]
    assert port.on_gpu[script] == port.on_cpu[script] == port.original[script], port.text(script)
    assert port.findings(script) == []


@pytest.mark.parametrize("script", programs("reported"))
def test_a_copy_that_may_do_harm_is_reported(ported, script):
    port = ported("reported")
    assert "FAILED" not in port.original[script]
    assert port.on_gpu[script] == port.original[script]
    assert "copy=" not in port.text(script)
    (finding,) = port.findings(script)
    assert finding.code == "DP105"
    assert "# hazard" in port.text(script).splitlines()[finding.line - 1]
