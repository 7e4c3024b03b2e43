"""What inference says of seeded chains of operations, against what real torch makes of them."""

import random
import warnings

import numpy as np
import pytest
import torch

from devport.context import Context
from devport.index.project import Project
from devport.settings import Settings
from devport_codemods.analysis.types.inference import Inference

PRELUDE = "import numpy as np\nimport torch\nimport torch.nn.functional as F\n"
SOURCES = """
    torch.ones(2,3) torch.zeros((3,3)) torch.rand(3) torch.eye(3) torch.arange(6) torch.arange(3.)
    torch.tensor(2) torch.tensor([[1,2,3]]) torch.tensor([1.5,2,3]) torch.tensor([True,False,True])
    torch.ByteTensor([1,0,1]) torch.LongTensor(2,3).zero_() torch.full((3,),1) torch.randperm(3)
    torch.randint(2,(2,3)) torch.ones(3,dtype=torch.uint8) torch.from_numpy(np.ones((2,3)))
    torch.linspace(0,1,3) np.ones((2,3)) np.array([1,2,3]) np.arange(3) np.zeros(3,np.uint8)
    np.full((2,3),2) np.linspace(0,1,3) np.linspace([0,1],[1,2],3) np.array([[1.5]]) 2 0.5
"""
STEPS = """
    X.sum() X.sum(0) X.sum(-1,keepdim=True) X.sum((0,)) X.mean() X.mean(0,True) X.max() X.max(0)[0]
    X.max(0)[1] X.max(Y) X.min(dim=0)[1] X.argmax() X.argmax(0) X.norm() X.norm(2,0) X.std(False)
    X.var(0) X.any() X.all(0) X.prod() X.median() X.topk(1)[1] X.sort()[0] X.t() X.T X.data
    X.view(-1) X.reshape(1,-1) X.reshape((-1,)) X.flatten() X.flatten(0,0) X.unsqueeze(0)
    X.squeeze() X.expand(2,-1) X.repeat(2,2) X.tile(2) X.view_as(Y) X.expand_as(Y) X.type_as(Y)
    X.float() X.long() X.byte() X.bool() X.to(torch.int32) X.to(Y) X.type(torch.ByteTensor)
    X.astype(np.uint8) X.astype(float) X.numpy() X.item() X.clone() X.detach() X.contiguous()
    X.abs() X.exp() X.clamp(0,1) X.clamp(min=0.5) X.round() X.sigmoid() X.triu() X.eq(Y) X.ne(0)
    X.add(Y) X.add(Y,alpha=2) X.mul_(2) X.div(Y) X.pow(2) X.fmod(1.5) X.masked_fill(Y,1) X.nonzero()
    X.masked_select(Y) X.chunk(2)[0] X.unbind()[0] X.new_ones(2) X.size(0) X.size()[0] X.numel()
    X[0] X[:1] X[None] X[...,0] X[0,0] X[Y] X[True] (X+Y) (X-Y) (X*Y) (X/Y) (X//Y) (X%Y) (X**Y)
    (X@Y) (X>Y) (X==Y) (X&Y) (-X) (~X) sum([X,Y]) len(X) float(X) torch.sum(X)
    torch.max(X,Y)
    torch.max(X,0)[1] torch.max(X,other=Y) torch.cat([X,Y]) torch.stack([X,Y]) torch.where(X>0,X,Y)
    torch.zeros_like(X) torch.tensor(X) torch.dot(X,Y) torch.abs(X) torch.exp(X) np.sum(X)
    np.mean(X) np.mean(X,0) np.abs(X) np.exp(X) np.array(X) np.asarray([X,Y]) F.mse_loss(X,Y)
    F.mse_loss(X,Y,reduction='none') F.l1_loss(X,Y,None,False) F.relu(X) F.softmax(X,0)
    torch.nn.MSELoss()(X,Y) torch.nn.L1Loss(reduce=False)(X,Y)
"""


def chain(seed):
    """Assignments that run, and the values that they leave."""
    choose, lines = random.Random(seed), []
    space = {"np": np, "torch": torch, "F": torch.nn.functional}
    while len(lines) < 8:
        step = choose.choice((STEPS if len(lines) > 1 else SOURCES).split())
        operands = [f"v{len(lines) - 1}", f"v{choose.randrange(len(lines) or 1)}"]
        code = step.replace("X", operands[0]).replace("Y", operands[1])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                value = eval(code, space)
        except Exception:
            continue
        if facts_of(value) and 0 not in getattr(value, "shape", ()):
            space[f"v{len(lines)}"] = value
            lines.append(f"v{len(lines)} = {code}")
    return lines, space


def facts_of(value):
    if isinstance(value, torch.Tensor):
        return "tensor", str(value.dtype).removeprefix("torch."), value.dim()
    if isinstance(value, np.ndarray | np.generic):
        return "array", value.dtype.name, value.ndim
    return ("number", type(value).__name__, 0) if isinstance(value, int | float) else None


def admits(inferred, kind, dtype, rank):
    is_alike = inferred.dtype in ("", dtype) or (inferred.is_float and "float" in dtype)
    is_alike |= inferred.is_integer and "int" in dtype and "uint8" not in (dtype, inferred.dtype)
    return inferred.kind in ("", kind) and is_alike and inferred.rank in (None, rank)


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_nothing_that_is_inferred_is_false(first):
    wrong, known, total = {}, 0, 0
    for seed in range(first, first + 100):
        lines, space = chain(seed)
        project = Project("/p", ["/p/a.py"], {"/p/a.py": (PRELUDE + "\n".join(lines)).encode()})
        context = Context("/p/a.py", project, Settings("/p", {}, {}))
        for index, statement in enumerate(context.module.tree.body[3:]):
            facts, types = facts_of(space[f"v{index}"]), Inference(context).of(statement.value)
            if not any(admits(each, *facts) for each in types):
                wrong[seed] = lines[: index + 1], facts, [each[:3] for each in types]
                break
            known, total = known + all(each.rank is not None for each in types), total + 1
    assert not wrong
    assert known > total / 2
