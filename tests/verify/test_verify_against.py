import pytest

ORIGINAL = """
import os, random, torch

os.environ["CUDA_VISIBLE_DEVICES"] = "2,3"
a = torch.ones(2).cuda()
b = torch.ones(2).cuda(1)
c = torch.cuda.DoubleTensor([1, 2])
for _ in range(random.randrange(1, 50)):
    a.sum()
print(b.sum().item(), c.sum().item())
"""
DEVICE = 'device = torch.device("cuda" if torch.cuda.is_available() else "cpu")'
AGAINST = ("--gpu", "--against", "HEAD", "--")


def files_in(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.fixture
def repository(folder):
    folder.write("train.py", ORIGINAL)
    folder.commit()
    return folder


def test_a_right_port_passes(repository):
    port = ORIGINAL.replace("a = torch.ones(2).cuda()", f"{DEVICE}\na = torch.ones(2).to(device)")
    port = port.replace("cuda.DoubleTensor([1, 2])", "DoubleTensor([1, 2]).to(device)")
    repository.write("train.py", port)
    outcome = repository.verify(*AGAINST, "python", "train.py")
    assert outcome.status == 0
    assert "no device or dtype differs from HEAD" in outcome.stderr


@pytest.mark.parametrize(
    ("old", "new", "line", "before", "after"),
    [
        (".cuda()", "", 8, "float32 on GPU 2 since train.py:4", "float32 on CPU since train.py:4"),
        (".cuda(1)", '.to("cuda")', 9, "on GPU 3 since train.py:5", "on GPU 2 since train.py:5"),
        ("Double", "Float", 9, "float64 on GPU 2 since", "float32 on GPU 2 since train.py:6"),
        ("torch\n\n", f"torch\n{DEVICE}\n", 8, "on GPU 2 since", "on GPU 0 since"),
    ],
    ids=["move deleted", "another GPU", "another dtype", "driver started early"],
)
def test_a_wrong_port_is_caught(repository, old, new, line, before, after):
    repository.write("train.py", ORIGINAL.replace(old, new))
    outcome = repository.verify(*AGAINST, "python", "train.py")
    assert (outcome.status, list(outcome.named("train.py"))) == (1, [line])
    in_revision, in_working_tree = outcome.stderr.split("    working tree: ")
    assert before in in_revision
    assert after in in_working_tree


def test_both_runs_see_untracked_files_and_neither_touches_the_checkout(folder):
    folder.write(".gitignore", "data/")
    folder.write("lib/version.py", "NAME = 'old'")
    folder.write(
        "app/main.py",
        """
        import version
        print(version.NAME, open("../data/set").read(), open("../../beside").read())
        open("../data/set", "w").write("spoilt")
        open("output", "w").close()
        """,
    )
    folder.commit()
    folder.write("lib/version.py", "NAME = 'new'")
    folder.write("data/set", "ignored")
    folder.write("../beside", "outside")
    folder.environment["PYTHONPATH"] = str(folder.path / "lib")
    before = files_in(folder.path)
    outcome = folder.verify(*AGAINST, "python", str(folder.path / "app/main.py"), directory="app")
    assert outcome.stdout == "old ignored outside\nnew ignored outside\n"
    assert files_in(folder.path) == before
    assert list(folder.temporary.iterdir()) == []
    assert outcome.status == 3
    assert "nothing was compared" in outcome.stderr


def test_a_revision_that_fails_proves_nothing(folder):
    folder.write("train.py", "1 / 0")
    folder.commit()
    folder.write("train.py", "pass")
    outcome = folder.verify(*AGAINST, "python", "train.py")
    assert outcome.status == 3
    assert "after 0 operations in common: the command failed at train.py:1" in outcome.stderr


def test_a_revision_that_ran_the_working_trees_code_proves_nothing(repository):
    repository.environment["DEVPORT_SANDBOX"] = "copy"
    repository.write("train.py", ORIGINAL + "print(a)")
    outcome = repository.verify(*AGAINST, "sh", "-c", f"python '{repository.path}/train.py'")
    assert outcome.status == 2
    assert "nothing is proved" in outcome.stderr


def test_an_unknown_revision(repository):
    outcome = repository.verify("--gpu", "--against", "nowhere", "python", "train.py")
    assert outcome.status == 2
    assert "git knows no revision 'nowhere'" in outcome.stderr
