"""Whole programs, ported and run."""

import re

import pytest
import torch

import archives
from archives import lay_out
from machines import on_cpu, on_gpu


def programs(kind):
    for name, options, files in archives.read(f"programs/{kind}.txt"):
        yield pytest.param(files, options, id=name)


@pytest.mark.parametrize(("files", "options"), list(programs("port")))
def test_port_runs_on_the_cpu_and_does_the_same_on_a_gpu(project, files, options):
    lay_out(project, files)
    original = on_gpu(project.path)
    assert not original.error
    assert project.devport("lint").exit_code == 1

    assert project.devport("fix", *options).exit_code == 0

    assert on_gpu(project.path) == original
    on_a_cpu = on_cpu(project.path)
    assert not on_a_cpu.error
    if "cpu.txt" not in files or torch.version.cuda is None:  # it is what the CPU build prints
        assert on_a_cpu.output == files.get("cpu.txt", original.output)
    if re.search("flash_attn|xformers", files["main.py"]):
        assert on_cpu(project.path, has_packages=True) == on_a_cpu
    ported = project.files()
    for name, text in files.items():
        assert all(comment in ported[name].decode() for comment in re.findall("# .*", text))
    assert project.devport("lint").exit_code == 0
    project.devport("fix", *options)
    assert project.files() == ported


@pytest.mark.parametrize(("files", "options"), list(programs("port")))
def test_one_file_at_a_time_gets_the_findings_of_the_whole_and_stays_whole(project, files, options):
    original = lay_out(project, files)
    findings = project.places()
    for name in (each for each in files if each.endswith(".py")):
        lay_out(project, files)
        assert project.places(name) == [each for each in findings if each.startswith(f"{name}:")]
        assert project.devport("fix", *options, name).exit_code == 0
        assert project.files() | {name: original[name]} == original


@pytest.mark.parametrize(("files", "options"), list(programs("leave")))
def test_portable_code_is_neither_reported_nor_changed(project, files, options):
    original = lay_out(project, files)
    assert not on_cpu(project.path).error
    assert project.places() == []
    project.devport("fix", "--unsafe-fixes")
    assert project.files() == original


@pytest.mark.parametrize(("files", "options"), list(programs("report")))
def test_what_cannot_be_ported_is_reported_and_left(project, files, options):
    original = lay_out(project, files)
    lines = enumerate(files["main.py"].splitlines(), 1)
    marked = [f"main.py:{number}" for number, line in lines if "# hazard" in line]
    assert [each.split()[0] for each in project.places()] == marked
    assert project.devport("fix").exit_code == 1
    assert project.files() == original
