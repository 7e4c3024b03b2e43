"""Each analysis by itself. `HERE(...)` marks the expression that is asked about."""

import pytest

from devport.context import Context
from devport.engine.configuration import SettingsFinder
from devport.index.project import Project
from devport.index.solver import MAX_DEPTH, Memo, Query, Solver
from devport.index.symbols import Symbols
from devport.semantic.summary import Role
from devport.syntax.tree import parent
from devport_codemods.analysis.devices.scripting import Scripted
from devport_codemods.analysis.model import SemanticModel

CHECK = "torch.cuda.is_available()"
CHOOSE = "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'\n"


def index_of(project, files):
    paths = [str(project.write(f"{name}.py", text)) for name, text in files.items()]
    return Project(str(project.path), paths, {})


def ask(project, code, **others):
    index, path = (
        index_of(project, {"a": f"import torch\n{code}\n", **others}),
        project.path / "a.py",
    )
    context = Context(str(path), index, SettingsFinder({}).for_file(str(path)))
    (mark,) = context.module.mentions("HERE")
    return SemanticModel(context), parent(mark).args[0]


def known_failure(*values, reason):
    return pytest.param(
        *values, marks=pytest.mark.xfail(raises=AssertionError, strict=True, reason=reason)
    )


@pytest.mark.parametrize("ending", [b"", b"print 1\n"], ids=["parses", "does not parse"])
@pytest.mark.parametrize(
    ("text", "names"),
    [
        (b"import a.b as c, d\n", ["a.b", "d"]),
        (b"if x:\n    from .a import (b,  # c\n  d as e)\n", [".a.b", ".a.d"]),
        (b"from . import *\r\n", [".*"]),
        (b"# we import a\nimportant = 1\n", []),
    ],
)
def test_a_summary_has_the_imports(project, text, names, ending):
    index = index_of(project, {"a": text + ending})
    assert index.summary(index.files[0]).imports == names


@pytest.mark.parametrize(
    ("code", "roles"),
    [
        ('# word\n"word"\ndef f():\n    """A word."""', ""),
        ("word = 1", "IDENTIFIER ASSIGNED"),
        ("x.word()", "IDENTIFIER READ ATTRIBUTE CALLED"),
        ("import x\nx.word", "IDENTIFIER READ VALUE"),
        ("args.word.x", "IDENTIFIER READ ATTRIBUTE SETTING"),
        ("config.get('word')", "STRING READ SETTING"),
        ("x['word'] = 1", "STRING READ STORED"),
        ("f(word=1)", "IDENTIFIER DECLARED"),
        ("dict(word=1)", "IDENTIFIER DECLARED RECORDED"),
        ("parser.add_argument('--word')", "OPTION"),
        ("print('a word')", "TEXT"),
        ("class A:\n    def word(self): pass", "IDENTIFIER FUNCTION METHOD"),
        ("from a import word as b\nclass C(b): pass", "IDENTIFIER IMPORTED TAKEN BASE VALUE"),
        ("import word.a", "IDENTIFIER IMPORTED PACKAGE"),
    ],
)
def test_a_summary_has_the_roles_of_a_word(project, code, roles):
    index = index_of(project, {"a": code})
    expected = sum(Role[name] for name in roles.split())
    assert Role(index.summary(index.files[0]).words.get("word", 0)) == Role(expected)


@pytest.mark.parametrize(
    ("files", "program"),
    [
        ({"a": "", "b": "import a, c", "c": "import d", "d": "", "e": "import d"}, "a b c d"),
        ({"a": "import b", "b": "import a", "c": ""}, "a b"),
        ({"a": "", "b": "__import__(name)", "c": ""}, "a b c"),
    ],
)
def test_the_files_of_a_program(project, files, program):
    every = index_of(project, files).program_of(str(project.path / "a.py"))
    assert [name for name in files if str(project.path / f"{name}.py") in every] == program.split()


def test_the_solver_keeps_no_answer_that_rests_on_a_guess():
    edges = {"a": "b", "b": "ac", "c": ""}

    def reachable(node):
        return frozenset(node).union(*map(question, edges[node]))

    question = Query(Solver(), reachable, None, first_guess=frozenset(), widen=frozenset.union)
    assert [question(each) for each in "abc"] == [set("abc"), set("abc"), set("c")]


@pytest.mark.parametrize("first", [0, MAX_DEPTH // 8])
def test_the_solver_gives_up_at_one_depth_whatever_it_knows(first):
    question = Query(Solver(), lambda n: question(n - 1) if n else "end", "unknown", weight=8)
    question(max(first - 1, 0))
    assert [question(MAX_DEPTH // 8 - 1), question(MAX_DEPTH // 8)] == ["end", "unknown"]


def test_subclasses_at_any_depth(project):
    model, node = ask(
        project,
        "class A: pass\nHERE(A)",
        b="from a import A\nclass B(A): pass",
        c="import b\nclass C(b.B): pass\nclass D(C): pass",
    )
    (base,) = model.symbols.declarations(node)
    assert [each.name for each in model.symbols.subclasses(base)] == ["B", "C", "D"]


@pytest.mark.parametrize(
    ("code", "other", "is_early"),
    [
        ("HERE(1)", "import a\n" + CHOOSE, True),
        ("HERE(1)", CHOOSE + "import a", False),
        ("HERE(1)", CHOOSE, False),
        ("def f(): HERE(1)", "import a\na.f()\n" + CHOOSE, True),
        ("def f(): HERE(1)", "import a\n" + CHOOSE + "a.f()", False),
    ],
)
def test_a_check_may_be_early(project, code, other, is_early):
    model, node = ask(project, code, b=other)
    assert model.is_early(node) is is_early


@pytest.mark.parametrize(
    ("other", "scripted"),
    [
        ("import a, torch\ntorch.jit.script(a.f)", Scripted.YES),
        ("import a, torch\n@torch.jit.script\ndef g(): a.f()", Scripted.YES),
        ("import a, torch\ndef g(): pass\ntorch.jit.script(g)", Scripted.NO),
        ("import a, torch\ntorch.jit.script(a.f", Scripted.PERHAPS),
    ],
)
def test_scripting(project, other, scripted):
    model, node = ask(project, "def f(): HERE(1)", b=other)
    assert model.scripting.at(node) is scripted


@pytest.mark.parametrize(
    ("code", "is_user"),
    [
        ("from home import word", True),
        ("from home import *\nword()", True),
        ("from relay import word", True),
        ("import relay\nrelay.word()", True),
        ("import home as other\nother.word", True),
        ("import home\ndef f():\n    second = first\n    second.word\nfirst = home", True),
        ("import home as other\nother.word(", True),
        ("import home, word\nword.f()", False),
        ("import home\ndef f(thing):\n    return thing.word", False),
        ("import home\nfrom elsewhere import word", False),
        ("import home\nword = 1", False),
    ],
)
def test_the_users_of_a_global(project, code, is_user):
    files = {"home": "def word(): pass", "relay": "from home import *", "user": code}
    index = index_of(project, files)
    home, user = (str(project.path / f"{name}.py") for name in ("home", "user"))
    assert (user in Symbols(index, frozenset()).users_of_global(home, "word")) is is_user


@pytest.mark.parametrize(
    "classes",
    ["A B(A) C D(B,C)", "A B(A) C(A) D(B,C)", "A B C(A,B) E(B) D(C,E)", "A B(A) C(B) E(A) D(E,C)"],
)
def test_the_order_of_bases_is_pythons(project, classes):
    code = "".join(f"class {header}: pass\n" for header in classes.split())
    exec(code, namespace := {})
    model, node = ask(project, f"{code}HERE(D)")
    found = model.symbols.mro(model.symbols.declarations(node)[0])
    assert [base.name for base in found] == [base.__name__ for base in namespace["D"].__mro__[:-1]]


def test_a_memo_keeps_only_what_rests_on_final_answers():
    solver, asked = Solver(), []
    edges = {"a": "b", "b": "a", "c": ""}

    def reachable(node):
        return frozenset(node).union(*map(question, edges[node]))

    question = Query(solver, reachable, None, first_guess=frozenset(), widen=frozenset.union)
    memo = Memo(solver, lambda node: asked.append(node) or question(node))
    assert [memo(node) for node in "acac"] == [set("ab"), set("c")] * 2
    assert asked == list("aca")
