"""Every public name of `torch.cuda` is fixed, reported or harmless, on the installed torch."""

import types

import pytest
import torch

import devport
from devport_codemods.data import torch_api as api
from machines import on_cpu

ARGUMENTS = {
    "can_device_access_peer": "0, 1",
    "caching_allocator_enable": "True",
    "check_error": "0",
    "device": "0",
    "device_of": "torch.ones(1)",
    "manual_seed": "0",
    "manual_seed_all": "0",
    "nccl.is_available": "[torch.ones(1)]",
    "nvtx.mark": "'m'",
    "nvtx.range": "'r'",
    "nvtx.range_end": "0",
    "nvtx.range_push": "'r'",
    "nvtx.range_start": "'r'",
    "set_device": "0",
    "set_per_process_memory_fraction": "0.5",
    "set_rng_state": "torch.get_rng_state()",
    "set_rng_state_all": "[]",
    "set_stream": "None",
    "set_sync_debug_mode": "0",
    "stream": "None",
    "StreamContext": "None",
}
FIXED = {*api.COMMANDS, *api.QUERIES, *api.CONTEXTS, *api.STREAMS, *api.EVENTS}
# Namespaces, whose members are in the tables.
MODULES = {"memory", "nvtx", "profiler", "random", "sparse", "streams"}
NOT_CALLED = {"CudaError", "check_error", "OutOfMemoryError"}


def public_names():
    def is_own(value):
        home = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
        return home.startswith("torch.cuda")

    members = ((n, v) for n, v in vars(torch.cuda).items() if not n.startswith("_"))
    defined = (n for n, v in members if (callable(v) or type(v) is types.ModuleType) and is_own(v))
    return {*torch.cuda.__all__, *defined}


LEGACY = sorted(n for n in public_names() if api.LEGACY_TYPE.fullmatch(f"torch.cuda.{n}"))


def call(name):
    return f"torch.cuda.{name}({ARGUMENTS.get(name, '')})"


def program(names):
    uses = (f"with {call(n)}: pass" if n in api.CONTEXTS else f"_ = {call(n)}" for n in names)
    return "\n".join(["import torch", *uses]) + "\n"


def test_each_public_name_is_in_exactly_one_table():
    tables = [FIXED, api.HARMLESS, set(api.UNPORTABLE), set(LEGACY), MODULES]
    counts = {name: sum(name in table for table in tables) for name in public_names()}
    assert {name: count for name, count in counts.items() if count != 1} == {}


def test_harmless_names_run_and_are_not_reported(project):
    names = sorted(api.HARMLESS - NOT_CALLED)
    callables = [name for name in names if "." in name or callable(getattr(torch.cuda, name))]
    project.write("main.py", program(callables))
    assert not on_cpu(project.path).error
    assert project.places() == []


def test_fixed_names_run_once_ported(project):
    names = sorted(FIXED) + LEGACY
    project.write("main.py", program(names))
    assert len(project.places()) == len(names)
    assert project.devport("fix").exit_code == 0
    assert not on_cpu(project.path).error


@pytest.mark.skipif(bool(torch.version.cuda), reason="some fail on the CPU build alone")
@pytest.mark.parametrize("name", sorted(name for name in FIXED if not name.startswith("_")))
def test_fixed_names_really_fail_unported(project, name):
    project.write("main.py", program([name]).replace("set_stream(None)", "set_stream(1)"))
    assert on_cpu(project.path).error


def test_unportable_names_are_reported(project):
    project.write("main.py", program(sorted(api.UNPORTABLE)))
    findings = devport.lint(project.path).findings
    assert [(each.code, each.fix) for each in findings] == [("DP704", None)] * len(api.UNPORTABLE)
