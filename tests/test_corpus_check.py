import sys

import pytest

import corpus_check


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["corpus_check.py", *arguments])
    return corpus_check.main()


def test_a_sound_port_passes_and_the_folder_is_untouched(project, monkeypatch, capsys):
    project.write("repo/a.py", "import torch\ndef put(x):\n    return x.cuda()  # why\n")
    before = project.files()
    assert not run(monkeypatch, ".")
    assert capsys.readouterr().out == "repo: 1 fixed, 0 left\n0 faults\n"
    assert project.files() == before


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda code: code + "(", "no longer compiles"),
        (lambda code: code.replace("# why", ""), "lost the comment"),
        (lambda code: code.replace("x = 1", "x = device"), "Undefined name `device`"),
        (lambda code: code + "y = " + "1" * 120 + "\n", "a new line of over 120 columns"),
        (lambda code: code + "x = 2\n", "changed in a second run"),
    ],
)
def test_each_kind_of_damage_is_caught(project, monkeypatch, capsys, damage, fault):
    def harmful(folder, *arguments):
        (folder / "a.py").write_text(damage((folder / "a.py").read_text()))
        return {"findings": [], "fixed": [], "problems": []}

    project.write("repo/a.py", "x = 1  # why\n")
    monkeypatch.setattr(corpus_check, "devport", harmful)
    assert run(monkeypatch, ".")
    assert fault in capsys.readouterr().out


def test_a_crash_is_caught(project, monkeypatch, capsys):
    project.write("repo/pyproject.toml", "[tool.devport]\nwrong = 1\n")
    project.write("repo/a.py", "")
    assert run(monkeypatch, ".")
    assert "FAULT" in capsys.readouterr().out


def test_findings_are_compared_with_another_revision(project, monkeypatch, capsys):
    def without_moves(revision, folder):
        export(revision, folder)
        (folder / "codemods/devport_codemods/rules/device/cuda_move.py").unlink()

    export = corpus_check.export
    monkeypatch.setattr(corpus_check, "export", without_moves)
    project.write(
        "repo/a.py", "import torch\ntorch.load(x.cuda())\n".replace("x.", "torch.ones(1).")
    )
    run(monkeypatch, ".", "--against", "HEAD")
    lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if line[0] in "+-"] == ["+ repo/a.py:2:26: DP101"]


def test_a_helper_twice_in_a_folder_is_caught():
    after = dict.fromkeys(["a.py", "b.py", "sub/c.py"], b"def get_device(): pass\n")
    assert list(corpus_check.untidiness({}, after)) == ["get_device stands 2 times in ."]
