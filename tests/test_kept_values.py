"""`fix --upgrade` changes no value of a working program, unless it reports what will differ."""

import os

import pytest

import idioms
from batches import Batch

SEEDS = range(6 * int(os.environ.get("DEVPORT_TEST_SEEDS", "30")))
MOST_REPORTED = 0.05


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    programs = {f"p{seed}.py": {f"p{seed}.py": idioms.program(seed)} for seed in SEEDS}
    batch = Batch(programs, tmp_path_factory.mktemp("idioms"), upgrade=True)
    assert [script for script in programs if "FAILED" in batch.original[script]] == []
    return batch


def differences(batch, outputs, scripts):
    return "\n".join(
        f"{script}\n{batch.text(script)}printed {outputs[script]}not {batch.original[script]}"
        for script in scripts
        if outputs[script] != batch.original[script]
    )


def test_a_gpu_computes_what_it_did(batch):
    if found := differences(batch, batch.on_gpu, batch.programs):
        pytest.fail(found, pytrace=False)


def test_the_cpu_computes_the_same_unless_there_is_a_finding(batch):
    silent = [script for script in batch.programs if not batch.findings(script)]
    if found := differences(batch, batch.on_cpu, silent):
        pytest.fail(found, pytrace=False)


def test_nearly_all_are_fixed_and_not_merely_reported(batch):
    reported = [script for script in batch.programs if batch.findings(script)]
    assert len(reported) <= MOST_REPORTED * len(SEEDS), batch.report.findings
