"""Findings and edits do not depend on comments, docstrings, neutral names or unrelated files."""

import ast
import builtins
import itertools
import random
import re

import pytest

import archives
import devport
from devport.engine import targets
from devport.semantic import heuristics as general_guesses
from devport.syntax.words import words_in
from devport_codemods.analysis import heuristics as gpu_guesses

# Each holds the letters of a word that devport looks for, such as "mps", "spec" or "dali".
DECOYS = """
    timestamps spectrogram modality confused gradient conversion constraint barracuda domain
    sample magnet gloss develop inspector frank
""".split()  # noqa: SIM905
PROSE = [
    "ported from: import torch; x.cuda() if torch.cuda.is_available() else mps",
    "os.environ['CUDA_VISIBLE_DEVICES'] = '1'; LOCAL_RANK; RGB; add_safe_globals; globals()",
    "def cuda(self): def to(self): jit.script(f) DataParallel import_module exec(code) __main__",
]
UNRELATED = """\
import os, torch
os.environ["CUDA_VISIBLE_DEVICES"] = "1"
class Batch:
    def cuda(self):
        return self
def main(args):
    args.cuda, args.device, args.gpu = True, "cuda", 0
    return torch.jit.script(args.model)
"""
GUESSES = [
    guess
    for module in (general_guesses, gpu_guesses)
    for guess in vars(module).values()
    if hasattr(guess, "cache_info")
]
# Such code sees its variables by name, or may load any file.
REFLECTIVE = re.compile(r"\b(globals|locals|vars|dir|eval|exec|runpy|getmembers|import_module)\b")


def fixtures():
    for path in sorted(archives.FIXTURES.glob("rules/*/input.py")):
        yield pytest.param({"main.py": path.read_text()}, [], id=path.parent.name)
    for folder in ("programs", "age", "copies"):
        for path in sorted((archives.FIXTURES / folder).glob("*.txt")):
            for name, options, files in archives.read(f"{folder}/{path.name}"):
                if folder == "copies":
                    files["main.py"] = "import torch, numpy as np\n" + files["main.py"]
                options = ["--device", "auto"] if path.stem == "auto" else options
                yield pytest.param(files, options, id=f"{path.stem}-{name}")


def trees_of(files):
    try:
        return {name: ast.parse(text) for name, text in files.items() if name.endswith(".py")}
    except SyntaxError:
        return {}


def new_names(files, choose):
    """For the variables that only ever stand as plain names, and from which nothing is guessed."""
    nodes = [node for tree in trees_of(files).values() for node in ast.walk(tree)]
    stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    text = "\n".join(files.values())
    if REFLECTIVE.search(text):
        return {}
    uses = [node.id for node in nodes if isinstance(node, ast.Name)]
    names = [
        name
        for name in sorted(stored)
        if name.islower() and name[0] != "_" and not any(guess(name) for guess in GUESSES)
        if uses.count(name) == len(re.findall(rf"\b{name}\b", text))
        if not hasattr(builtins, name)
    ]
    return {name: f"{choose.choice(DECOYS)}_{number + 100}" for number, name in enumerate(names)}


def renamed(text, names):
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


def with_prose(text, choose):
    """A comment above each statement that starts a line, and a docstring for each function."""
    lines = text.splitlines(keepends=True)
    added = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.stmt) and not getattr(node, "decorator_list", None):
            margin = lines[node.lineno - 1][: node.col_offset]
            if not margin.strip() and not lines[node.lineno - 2].rstrip().endswith("\\"):
                added[node.lineno] = (
                    added.get(node.lineno, "") + f"{margin}# {choose.choice(PROSE)}\n"
                )
        if isinstance(node, ast.FunctionDef) and not ast.get_docstring(node):
            first = node.body[0]
            margin = lines[first.lineno - 1][: first.col_offset]
            if not margin.strip() and not getattr(first, "decorator_list", None):
                prose = f"\n{margin}".join(choose.choices(PROSE, k=15))
                added[first.lineno] = f'{margin}"""{prose}"""\n'
    return "".join(added.get(number, "") + line for number, line in enumerate(lines, 1))


def code_of(data, names):
    """Its statements, without docstrings and with the old names. Comments end a block of sorted
    imports, so the order of those is left out.
    """
    tree = ast.parse(renamed(data.decode(), {new: old for old, new in names.items()}))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    tree.body = [node for node in tree.body if node not in imports]
    imported = {
        (getattr(n, "module", ""), ast.unparse(alias)) for n in imports for alias in n.names
    }
    return imported, ast.unparse(tree)


def outcome(folder, files, options, names):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    settings = {"upgrade": True, "unsafe_fixes": True, "exclude": ["vendor/"]}
    for option, value in itertools.pairwise(options):
        if option in ("--device", "--from-torch"):
            settings[option[2:].replace("-", "_")] = value
    report = devport.fix(folder, write=False, **settings)
    findings = [*(f for change in report.changes for f in change.fixed), *report.findings]
    return (
        sorted((f.path.name, f.code, str(f.fix)) for f in findings),
        {change.path.name: code_of(change.after, names) for change in report.changes},
        [problem.path.name for problem in report.problems],
    )


def test_the_decoys_are_neutral():
    assert [name for name in DECOYS if any(guess(name) for guess in GUESSES)] == []


def test_prose_has_no_words():
    text = with_prose("def f(x):\n    return x\n", random.Random(0))
    assert text.count("\n") > 15
    assert words_in(ast.parse(text)) == {"f", "x"}


@pytest.mark.parametrize(("files", "options"), [p for p in fixtures() if trees_of(p.values[0])])
def test_the_same_findings_and_edits(project, monkeypatch, request, files, options):
    choose = random.Random(request.node.name)
    expected = outcome(project.path, files, options, {})

    names = new_names(files, choose)
    changed = {
        name: with_prose(renamed(text, names), choose) if name.endswith(".py") else text
        for name, text in files.items()
    }
    if not REFLECTIVE.search(text := str(files)) and "__import__" not in text:
        changed |= {f"vendor/other_{number}.py": UNRELATED for number in range(13)}
    in_order = targets.Targets.__iter__
    monkeypatch.setattr(targets.Targets, "__iter__", lambda self: reversed(list(in_order(self))))

    assert outcome(project.path, changed, options, names) == expected
