import json

from devport.engine import history

MOVES = b"import torch\r\n\r\n\r\ndef put(x):  # caf\xc3\xa9\r\n    return x.cuda(0)\r\n"


def lay_out(project):
    project.write("a.py", MOVES)
    project.write("b.py", MOVES)
    project.write("main.py", "import a, b\nxrange(1)\n")
    return project.files()


def test_each_fix_is_reverted_in_turn(project):
    original = lay_out(project)
    project.devport("fix")
    fixed = project.files()
    project.devport("fix", "--upgrade")
    project.devport("fix")  # which changes nothing, and so is nothing to undo
    assert original != fixed != project.files()
    assert (project.devport("undo").exit_code, project.files()) == (0, fixed)
    assert (project.devport("undo").exit_code, project.files()) == (0, original)
    assert (project.devport("undo").exit_code, project.files()) == (1, original)


def test_what_the_user_wrote_since_is_never_discarded(project):
    lay_out(project)
    project.devport("fix")
    project.write("a.py", project.files()["a.py"] + b"mine = 1\r\n")
    edited = project.files()
    result = project.devport("undo")
    assert (result.exit_code, project.files()) == (1, edited) and "a.py" in result.stderr
    assert "+    return x.cuda(0)" in project.devport("undo", "--diff").stdout
    assert project.files() == edited


def test_a_fix_of_another_project_is_left(project, monkeypatch):
    for name in ("one", "two"):
        project.write(f"{name}/a.py", MOVES)
        monkeypatch.chdir(project.path / name)
        project.devport("fix")
    monkeypatch.chdir(project.path)
    assert project.devport("undo").exit_code == 1
    monkeypatch.chdir(project.path / "one")
    assert project.devport("undo").exit_code == 0
    assert project.files()["one/a.py"] == MOVES != project.files()["two/a.py"]


def test_a_record_of_format_1_is_read(project):
    project.write("a.py", b"new")
    project.write("helper.py", b"new")
    paths = [str(project.path / name) for name in ("a.py", "helper.py")]
    header = {"format": 1, "command": "fix", "directory": str(project.path), "paths": paths}
    history.folder().mkdir()
    (history.folder() / "1-1.jsonl").write_text(
        json.dumps(header) + '\n[["b2xk", "bmV3"], [null, "bmV3"]]\n'
    )
    assert (project.devport("undo").exit_code, project.files()) == (0, {"a.py": b"old"})


def test_a_damaged_record_is_named(project):
    history.folder().mkdir()
    (history.folder() / "1-1.jsonl").write_text("[]\n")
    result = project.devport("undo")
    assert result.exit_code == 2 and "1-1.jsonl is damaged" in result.stderr


def test_a_fix_says_so_if_it_cannot_be_recorded(project, monkeypatch):
    original = lay_out(project)
    monkeypatch.setenv("DEVPORT_STATE_DIR", str(project.path / "a.py"))
    assert "`devport undo` will not know" in project.devport("fix").stdout
    assert project.files() != original
