"""Each rule's fixture: `input.py`, its `findings.txt`, and `expected.py` if it has a fix."""

import ast
import shutil
from pathlib import Path

import pytest

import devport
from machines import on_cpu, on_gpu

FIXTURES = Path(__file__).parent / "fixtures" / "rules"
DEVICE_RULES = [rule for rule in devport.rules() if rule.code.startswith("DP")]
# Today's Python cannot parse the first, and the second needs cupy.
CANNOT_RUN_UNPORTED = {"async-keyword", "gpu-only-import"}


@pytest.mark.parametrize("rule", DEVICE_RULES, ids=lambda rule: rule.name)
def test_fixture(project, rule):
    fixture = FIXTURES / rule.name
    shutil.copytree(fixture, project.path, dirs_exist_ok=True)
    for each in ("expected.py", "findings.txt"):
        (project.path / each).unlink(missing_ok=True)
    (project.path / "input.py").rename(project.path / "main.py")

    lines = project.devport("lint", "--output-format", "concise").stdout.splitlines()
    findings = [line for line in lines if ": DP" in line]
    assert findings == (fixture / "findings.txt").read_text().splitlines()
    assert any(rule.code in line for line in findings)

    is_comparable = rule.fix != "none" and rule.name not in CANNOT_RUN_UNPORTED
    original = on_gpu(project.path) if is_comparable else None
    project.devport("fix", "--unsafe-fixes")
    expected = fixture / ("input.py" if rule.fix == "none" else "expected.py")
    assert project.read("main.py") == expected.read_text()
    ast.parse(project.read("main.py"), feature_version=(3, 6))
    if rule.fix != "none":
        assert project.places() == []
        on_a_cpu = on_cpu(project.path)
        assert not on_a_cpu.error
    if original:
        assert on_gpu(project.path) == original
        assert (on_a_cpu.output, original.error) == (original.output, "")


def test_every_fix_says_when_it_is_right():
    assert [r.code for r in devport.rules() if r.fix != "none" and not r.precondition] == []
