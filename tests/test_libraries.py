"""Ports of programs that use Hugging Face, Lightning and faiss, run against those libraries."""

import importlib
import multiprocessing
import os
import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest

import archives
from machines import on_cpu
from shell import shell

FIXTURES = archives.FIXTURES / "libraries"
SLOW_TO_IMPORT = """
    bitsandbytes diffusers.models.unets.unet_2d diffusers.pipelines.ddpm.pipeline_ddpm lightning
    transformers.models.llama.modeling_llama transformers.trainer
"""
OFFLINE = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}


def each_of(archive):
    programs = archives.read(f"libraries/{archive}.txt")
    return pytest.mark.parametrize("program", programs, ids=lambda each: each.name)


def import_libraries():
    os.environ.update(OFFLINE)
    for name in SLOW_TO_IMPORT.split():
        importlib.import_module(name)


@pytest.fixture(scope="module")
def with_libraries():
    """They are imported once, and into another process, since they patch torch."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, import_libraries) as pool:
        yield lambda project: pool.submit(on_cpu, project.path).result()


@pytest.fixture(autouse=True)
def tiny_models(project):
    shutil.copy(FIXTURES / "tiny.py", project.path)


def calls_made(project):
    """Stand-ins take the libraries' place, since no simulation runs their kernels."""
    shutil.copy(FIXTURES / "recording.py", project.path)
    run = on_cpu(project.path, "recording.py")
    (project.path / "recording.py").unlink()
    assert run.output and not run.error
    return run.output


@each_of("failing")
def test_the_port_runs_and_with_a_gpu_asks_what_the_original_did(project, with_libraries, program):
    archives.lay_out(project, program.files)
    assert with_libraries(project).error
    original = calls_made(project)

    project.devport("fix")
    assert project.places() == []
    run = with_libraries(project)
    assert not run.error, project.read("main.py")
    assert run.output == program.files.get("then.txt", run.output)
    assert calls_made(project) == original


@each_of("portable")
def test_what_runs_on_the_cpu_is_left_alone(project, with_libraries, program):
    archives.lay_out(project, program.files)
    assert not with_libraries(project).error
    assert project.places() == []


def test_quantized_loading_keeps_its_bits(project, with_libraries):
    project.write(
        "main.py",
        """
        import tiny
        from transformers import AutoModel


        def load(is_small):
            model = AutoModel.from_pretrained(tiny.saved(), load_in_4bit=is_small)
            return type(model.layers[0].mlp.up_proj).__name__


        print(load(True), load(False))
        """,
    )
    assert "load_in_4bit" in with_libraries(project).error
    project.devport("fix", "--unsafe-fixes")
    assert with_libraries(project).output == "Linear4bit Linear\n"


def test_the_ways_of_old_lightning(project):
    project.write(
        "main.py",
        """
        import argparse

        import lightning as L
        import pytorch_lightning as pl

        parser = argparse.ArgumentParser()
        parser.add_argument("--gpus", default=1)
        args = parser.parse_args()
        pl.Trainer.from_argparse_args(args)
        pl.Trainer.from_argparse_args(args, gpus=2)
        L.Fabric("cuda", "fsdp", [1])
        """,
    )
    project.devport("fix")
    assert project.places() == []
    assert calls_made(project).splitlines() == [
        "pytorch_lightning.Trainer.from_argparse_args (Namespace(gpus=1),) {'gpus': 1}",
        "pytorch_lightning.Trainer.from_argparse_args (Namespace(gpus=1),) {'gpus': 2}",
        "lightning.Fabric ('cuda', 'fsdp', [1]) {}",
    ]
    project.write("no-gpu", "")
    assert calls_made(project).splitlines() == [
        "pytorch_lightning.Trainer.from_argparse_args (Namespace(gpus=1),) {'gpus': None}",
        "pytorch_lightning.Trainer.from_argparse_args (Namespace(gpus=1),) {'gpus': None}",
        "lightning.Fabric ('cpu', 'auto', 1) {}",
    ]


@pytest.mark.parametrize(
    "code",
    [
        "from faiss import StandardGpuResources",
        "import faiss; assert faiss.get_num_gpus() > 0",
        "import faiss; faiss.GpuIndexCagra(None, 4)",
        "import faiss; print(faiss.StandardGpuResources().getMemoryInfo())",
    ],
)
def test_faiss_that_has_no_fix_is_reported(project, code):
    project.write("main.py", code)
    project.devport("fix", "--unsafe-fixes")
    assert (project.read("main.py"), project.places()) == (code, ["main.py:1 DP113"])


@each_of("unseen")
def test_port_fixes_what_only_a_run_shows(project, program):
    archives.lay_out(project, program.files)
    assert project.places() == []
    outcome = shell("python -m devport port -- python main.py", project.path, **OFFLINE)
    assert outcome.returncode == 0, outcome.stdout
    assert program.files["mended.txt"].strip() in project.read("main.py")
