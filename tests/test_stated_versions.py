"""Which version of a package the manifests of each format state."""

import pytest

from devport.environment.requirements import is_required, versions_for
from devport.index.project import Project

POETRY = "[tool.poetry.dependencies]\n"


def project_with(folder, name, text, encoding="utf-8"):
    (folder / name).write_text(text, encoding=encoding)
    return Project(str(folder), [], {})


def versions_of_torch(project):
    stated, oldest, _ = versions_for(project, f"{project.root}/a.py", ("pytorch", "torch"))
    return stated and stated.version, oldest


@pytest.mark.parametrize(
    ("name", "text", "stated", "oldest"),
    [
        ("requirements.txt", "torch==1.4+cu92 \\\n  --hash=sha256:00", (1, 4), (1, 4)),
        ("requirements.txt", "Torch >= 1.1, < 1.3 ; python_version < '3.8'", (1, 2), (1, 1)),
        ("requirements.txt", "torch~=1.4.0", (1, 4), (1, 4)),
        ("requirements.txt", "torch~=1.4", None, (1, 4)),
        ("requirements.txt", "torch>=1.1.*", None, (1, 1)),
        ("requirements.txt", "torch==1.1.x", (1, 1), (1, 1)),
        ("requirements.txt", "torch>=1.1 <1.3", (1, 2), (1, 1)),
        ("requirements.txt", "torch<=1.1.0+cu90", (1, 1, 0), (1, 1, 0)),
        ("requirements.txt", "numpy==1.16,`torch==1.1.0`(cuda 9);", (1, 1, 0), (1, 1, 0)),
        ("environment.yml", "dependencies:\n- pytorch=1.1|1.2", (1, 1), (1, 1)),
        ("setup.cfg", "[options]\ninstall_requires = torch==1.1, scipy", (1, 1), (1, 1)),
        ("pyproject.toml", POETRY + "torch = '>=1.1 <1.3'", (1, 2), (1, 1)),
        ("requirements.txt", "pip install torch == 1.1.0 numpy", (1, 1, 0), (1, 1, 0)),
        ("requirements.txt", "torch===mine\ntorchvision==0.2\n# torch==1.0", None, None),
        ("environment.yml", "dependencies:\n- pytorch::pytorch=1.1.0=py37", (1, 1, 0), (1, 1, 0)),
        ("environment.yml", "dependencies: [{pip: ['torch==1.2']}]", (1, 2), (1, 2)),
        ("environment.yml", "dependencies:\n\t- pytorch=1.1", (1, 1), (1, 1)),
        ("setup.py", "setup(extras_require={'all': ['torch<=1.5']})", (1, 5), (1, 5)),
        ("setup.py", "print 'hello'\nsetup(install_requires=[\n'torch==0.4'])", (0, 4), (0, 4)),
        ("setup.cfg", "[options]\ninstall_requires =\n  numpy\n  torch>=1.6", None, (1, 6)),
        ("pyproject.toml", "[project]\ndependencies = ['torch[extra]==2.1']", (2, 1), (2, 1)),
        ("pyproject.toml", POETRY + "torch = '^1.7'", None, (1, 7)),
        ("pyproject.toml", POETRY + "torch = {version = '1.7.1'}", (1, 7, 1), (1, 7, 1)),
        ("Pipfile", "[packages]\ntorch = '==1.3.1'\nnumpy = '*'", (1, 3, 1), (1, 3, 1)),
    ],
)
def test_each_format(tmp_path, name, text, stated, oldest):
    project = project_with(tmp_path, name, text)
    assert versions_of_torch(project) == (stated, oldest)
    assert is_required(project, "(py)?torch") and not is_required(project, "torc")


def test_a_list_that_powershell_wrote(tmp_path):
    project = project_with(tmp_path, "requirements.txt", "torch==1.1\n", "utf-16")
    assert versions_of_torch(project) == ((1, 1), (1, 1))
