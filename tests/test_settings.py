"""Which files and which rules: discovery, options, `[tool.devport]` and ignore comments."""

import subprocess

import pytest

MOVE = "x.cuda()\n"
TWO = "import torch\nx.cuda()\ntorch.load(path)\n"


@pytest.mark.parametrize("is_repository", [False, True])
def test_files_are_found_as_git_would(project, is_repository):
    project.write(".gitignore", "build/\n*_gen.py\n")
    project.write("src/.gitignore", b"\xef\xbb\xbf/local.py\r\n!kept_gen.py\r\n")
    project.write("env/pyvenv.cfg", "")
    skipped = ["build/a.py", "a_gen.py", "src/local.py", "env/a.py", ".ipynb_checkpoints/a.py"]
    found = ["local.py", "src/deep/local.py", "src/kept_gen.py"]
    for name in skipped + found:
        project.write(name, MOVE)
    if is_repository:
        subprocess.run(["git", "init", "-q"], check=True)
    assert project.places() == [f"{name}:1 DP101" for name in found]
    assert project.places("build") == project.places("build/a.py") == ["build/a.py:1 DP101"]


def test_a_tracked_file_counts_although_it_is_ignored(project):
    project.write(".gitignore", "data/\n")
    project.write("data/loader.py", MOVE)
    project.write("data/scratch.py", MOVE)
    subprocess.run("git init -q && git add -f data/loader.py", shell=True, check=True)
    assert project.places() == ["data/loader.py:1 DP101"]


@pytest.mark.parametrize(
    ("key", "value", "codes"),
    [
        ("select", "DP5", ["DP501"]),
        ("select", "cuda-move", ["DP101"]),
        ("ignore", "dp101", ["DP501"]),
        ("exclude", "src", []),
        ("exclude", "*.txt", ["DP101", "DP501"]),
    ],
)
def test_options_and_keys_agree(project, key, value, codes):
    project.write("src/a.py", TWO)
    by_option = project.places(f"--{key}", value)
    project.write("pyproject.toml", f'[tool.devport]\n{key} = ["{value}"]\n')
    assert by_option == project.places() == project.places("src/a.py")
    assert [each.split()[1] for each in by_option] == codes


def test_the_longest_prefix_decides(project):
    project.write("a.py", TWO)
    assert project.places("--select", "DP101,DP5", "--ignore", "DP1,DP5") == ["a.py:2 DP101"]


def test_per_file_ignores_and_the_nearest_settings(project):
    project.write("pyproject.toml", '[tool.devport.per-file-ignores]\n"tests/*" = ["DP1"]\n')
    project.write("inner/pyproject.toml", '[tool.devport]\nignore = ["DP501"]\n')
    project.write("tests/a.py", TWO)
    project.write("inner/a.py", TWO)
    assert project.places() == ["inner/a.py:2 DP101", "tests/a.py:3 DP501"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("selct = []", "unknown key 'selct'"),
        ('select = "DP1"', "select must be a list"),
        ("select = [1]", "lists of strings"),
        ('ignore = ["DP999"]', "no rule matches 'DP999'"),
        ('device = "os.system(1)"', "device must be"),
        ("select = [", "pyproject.toml"),
    ],
)
def test_wrong_settings_are_named(project, table, cause):
    project.write("a.py", MOVE)
    project.write("pyproject.toml", f"[tool.devport]\n{table}\n")
    result = project.devport("fix")
    assert (result.exit_code, project.read("a.py")) == (2, MOVE)
    assert cause in result.stderr


def test_ignore_comments(project):
    project.write(
        "a.py",
        """
        x.cuda()  # devport: ignore
        x.cuda()  # noqa  # devport: ignore[DP101, DP501]
        x.cuda(
            0
        )  # devport: ignore[cuda-move]
        x.cuda(), "# devport: ignore"
        x.cuda()  # devport: ignore[DP401]
        if x.cuda():  # devport: ignore[DP1]
            x.cuda()
        """,
    )
    expected = ["a.py:2 DP001", "a.py:6 DP101", "a.py:7 DP101", "a.py:7 DP001", "a.py:9 DP101"]
    assert project.places() == expected
    assert project.places("--select", "DP001") == []


def test_add_ignores_silences_everything_and_changes_no_code(project):
    code = (
        'import torch\r\ntorch.load(x.cuda())  # why\r\ny = x.cuda() + \\\r\n  len("""\r\n""")\r\n'
    )
    project.write("a.py", code.encode() + b"x.cuda(torch.load(p))  # devport: ignore[DP101]\r\n")
    project.write("run.sh", "python a.py --device cuda\n")
    assert project.devport("lint", "--add-ignores").exit_code == 0
    assert project.read("a.py").split("\r\n")[1:6] == [
        "torch.load(x.cuda())  # why  # devport: ignore[DP101, DP501]",
        "y = x.cuda() + \\",
        '  len("""',
        '""")  # devport: ignore[DP101]',
        "x.cuda(torch.load(p))  # devport: ignore[DP101, DP501]",
    ]
    assert project.places() == []


def test_an_excluded_file_still_tells_of_the_project(project):
    project.write("options.py", "import torch\nFAST = torch.cuda.is_available()\n")
    project.write("a.py", "from options import FAST\nif FAST:\n    x.cuda()\n")
    assert project.places("--exclude", "options.py") == []
