"""Each question of the semantic model. `HERE(...)` marks the expression that is asked about."""

import ast

import pytest

from devport.context import Context
from devport.engine.configuration import SettingsFinder
from devport.engine.registry import all_rules
from devport.evidence import NO_EVIDENCE, Evidence, Failure
from devport.rule import UnusedIgnore
from devport_codemods.analysis.devices.receivers import Definer
from devport_codemods.analysis.model import SemanticModel, Target
from devport_codemods.analysis.values.domain import UNKNOWN
from test_analyses import CHECK, ask, index_of, known_failure

RULES = [rule for rule in all_rules() if rule is not UnusedIgnore]


def context_of(index, evidence=NO_EVIDENCE):
    path = index.files[0]
    return Context(path, index, SettingsFinder({}).for_file(path), evidence)


def spelled(nodes):
    return sorted(map(ast.unparse, nodes))


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("from torch import nn as layers\nHERE(layers.Linear)", "torch.nn.Linear"),
        ("cuda = torch.cuda\nHERE(cuda.synchronize)", "torch.cuda.synchronize"),
        ("HERE(len)", "len"),
        ("def f(torch): HERE(torch.cuda)", ""),
        ("HERE(load().cuda)", ""),
    ],
)
def test_qualified_name(project, code, name):
    model, node = ask(project, code)
    assert model.qualified_name(node) == name


@pytest.mark.parametrize(
    ("code", "types"),
    [
        ("HERE(torch.ones(2, 3).long())", {("tensor", "int64", 2)}),
        ("from b import count\nHERE(count())", {("number", "int", 0)}),
        ("def f(x): HERE(x)\nf(1)\nf(0.5)", {("number", "int", 0), ("number", "float", 0)}),
        ("def f(x): HERE(x)", {("", "", None)}),
        ("def f(x): HERE(1 if x else x)", {("number", "int", 0), ("", "", None)}),
    ],
)
def test_type_of(project, code, types):
    model, node = ask(project, code, b="def count(): return 3")
    assert {(found.kind, found.dtype, found.rank) for found in model.type_of(node)} == types


@pytest.mark.parametrize(
    ("value", "is_tensor"), [("torch.ones(2)", True), ("x", False), ("x or torch.ones(2)", False)]
)
def test_what_is_unknown_is_not_taken_for_a_tensor(project, value, is_tensor):
    model, node = ask(project, f"def f(x): HERE({value})")
    assert model.is_tensor(node) is is_tensor


def test_what_a_run_saw_overrides_type_of(project):
    index = index_of(project, {"a": "def f(x): return x[0]"})
    (node,) = index.parse(index.files[0]).find(ast.Subscript)
    seen = {node.value: {"kind": "tensor", "dtype": "float32", "shape": []}}
    evidence = Evidence(failures={node: Failure(node, "IndexError", seen)})
    model = SemanticModel(context_of(index, evidence))
    assert [(found.kind, found.rank) for found in model.type_of(node.value)] == [("tensor", 0)]
    assert [found.kind for found in model.static_type_of(node.value)] == [""]


@pytest.mark.parametrize(
    ("code", "options"),
    [
        (f"HERE('cuda' if {CHECK} else 'cpu')", {"cpu"}),
        ("HERE(torch.cuda.device_count() + 1)", {1}),
        ("from b import FAST\nHERE(not FAST)", {True}),
        ("def f(use_cuda): HERE(use_cuda)\nf(True)\nf(False)", {True, False}),
        ("n = 0\nwhile go():\n    n = n + 1\nHERE(n)", {0, 1, UNKNOWN}),
        ("HERE(input())", {UNKNOWN}),
        known_failure(f"a, b = (lambda: (1, {CHECK}))()\nHERE(b)", {False}, reason="unpacking"),
    ],
)
def test_values_without_a_gpu(project, code, options):
    model, node = ask(project, code, b=f"import torch\nFAST = {CHECK}")
    assert model.value_of(node).options == options


@pytest.mark.parametrize(
    ("code", "runs"),
    [
        ("def f(): HERE(1)", True),
        (f"def f(): HERE(1)\nif {CHECK}: f()", False),
        (f"def f(): HERE(1)\nif {CHECK}: f()\nf()", True),
        (f"def f():\n    if not {CHECK}: return\n    HERE(1)", False),
        ("if 1 > 2: HERE(1)", True),
        known_failure(
            f"def f(): HERE(1)\nsteps = [f]\nif {CHECK}: steps[0]()",
            False,
            reason="a list of calls",
        ),
    ],
)
def test_reach(project, code, runs):
    model, node = ask(project, code)
    assert model.is_reachable(node) is runs


def test_reach_tells_one_kind_of_error_from_another(project):
    model, node = ask(project, "def f(): HERE(1)\ntry: f()\nexcept KeyError: g()")
    answers = [model.is_reachable(node, errors=({e},)) for e in ("KeyError", "TypeError") * 3]
    assert answers == [False, True] * 3


def test_where_a_value_goes(project):
    model, node = ask(
        project, "from b import f\nx = 'cuda'\nf(x)\nHERE(x)", b="def f(y): return [y]"
    )
    (source,) = model.origins(node, Target.BEFORE_FIXES)
    holders = model.uses(source, Target.BEFORE_FIXES)
    assert list(map(ast.unparse, holders)) == ["'cuda'", "x", "y", "x"]


@pytest.mark.parametrize(
    ("value", "target", "options"),
    [
        ("torch.cuda.device_count()", Target.AFTER_FIXES, {0}),
        ("torch.cuda.device_count()", Target.TWO_GPUS, {2}),
        ("torch.version.cuda", Target.CPU_BUILD, {None}),
        ("torch.version.cuda", Target.AFTER_FIXES, {UNKNOWN}),
        ("torch.version.hip is None", Target.ROCM, {False}),
        ("device", Target.BEFORE_FIXES, {"cuda"}),
        ("device", Target.AFTER_FIXES, {"cpu"}),
        ("faiss.get_num_gpus()", Target.FAISS_CPU, {0}),
        ("faiss.get_num_gpus()", Target.AFTER_FIXES, {UNKNOWN}),
    ],
)
def test_a_value_depends_on_the_target(project, value, target, options):
    code = f"import faiss\ndevice = 'cuda'\ntorch.ones(1).to(device)\nHERE({value})"
    model, node = ask(project, code)
    assert model.value_of(node, target).options == options


@pytest.mark.parametrize(
    ("test", "verdict"), [(CHECK, False), (f"not {CHECK}", True), (f"{CHECK} or input()", None)]
)
def test_verdict(project, test, verdict):
    model, node = ask(project, f"if HERE({test}): pass")
    assert model.verdict(node) is verdict


@pytest.mark.parametrize(
    ("code", "targets"),
    [
        ("if input(): HERE(1)", set(Target)),
        ("if torch.cuda.device_count() > 1: HERE(1)", {Target.TWO_GPUS, Target.MANY_GPUS}),
        (
            "try:\n    import flash_attn\n    HERE(1)\nexcept ImportError: pass",
            set(Target) - {Target.WITHOUT_PACKAGES},
        ),
    ],
)
def test_reachability_depends_on_the_target(project, code, targets):
    model, node = ask(project, code)
    assert {target for target in Target if model.is_reachable(node, target)} == targets


def test_code_may_be_reachable_only_within_its_function(project):
    model, node = ask(project, f"def f(): HERE(1)\nif {CHECK}: f()")
    assert model.is_locally_reachable(node) and not model.is_reachable(node)


@pytest.mark.parametrize(
    ("code", "origins"),
    [
        ("x = torch.ones(1)\ny = x\nHERE(y)", ["torch.ones(1)"]),
        ("def f(device): HERE(device)\nf('cpu')\nf('meta')", ["'cpu'", "'meta'"]),
        ("from b import DEVICE\nHERE(DEVICE)", ["'cuda:1'"]),
        ("x = elsewhere\nHERE(x)", ["elsewhere"]),
    ],
)
def test_origins(project, code, origins):
    model, node = ask(project, code, b="DEVICE = 'cuda:1'")
    assert spelled(model.origins(node)) == origins


@pytest.mark.parametrize(
    ("options", "users"),
    [
        ({}, ["[x]", "first(x)", "x = 1"]),
        ({"in_dead_code": True}, ["[x]", "first(x)", "second(x)", "x = 1"]),
        ({"in_containers": True}, ["[x]", "first(x)", "third(xs[0])", "x = 1"]),
    ],
)
def test_uses(project, options, users):
    code = f"x = 1\nHERE(0)\nfirst(x)\nif {CHECK}: second(x)\nxs = [x]\nthird(xs[0])"
    model, mark = ask(project, code)
    (assignment, _) = mark.scope.module.find(ast.Assign)
    assert spelled(use.parent for use in model.uses(assignment.value, **options)) == users


@pytest.mark.parametrize(
    ("receiver", "definer"),
    [("torch.ones(1)", Definer.LIBRARY), ("Pair()", Definer.PROJECT), ("x", Definer.EITHER)],
)
def test_definer_of(project, receiver, definer):
    code = f"class Pair:\n    def half(self): pass\ndef f(x): HERE({receiver}.half())"
    model, node = ask(project, code)
    assert model.definer_of(node) is definer


def test_a_question_builds_only_the_analyses_that_it_needs(project):
    model, node = ask(project, "HERE(1)")
    model.type_of(node)
    assert "inference" in vars(model) and "taint" not in vars(model)
    model, node = ask(project, "HERE(1)")
    model.is_reachable(node)
    assert "taint" in vars(model) and "inference" not in vars(model)


def test_the_rules_of_a_file_share_one_model(project):
    index = index_of(project, {"a": ""})
    context = context_of(index)
    assert {rule(context).model for rule in RULES} == {context.shared(SemanticModel)}


def test_each_rule_has_a_file_of_its_name():
    files = [rule.__module__.rpartition(".")[2] for rule in RULES]
    assert files == [rule.name.replace("-", "_") for rule in RULES]
