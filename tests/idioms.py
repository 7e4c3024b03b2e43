"""Seeded programs that work on a GPU, put together from the idioms of research code.

In a template, `<a|b>` is one of its spellings, and `@1` to `@6` are names.
"""

import random
import re
import textwrap

from batches import IMPORTS

NAMES = [
    *("x", "data", "image", "state", "feats", "buf", "tmp", "w", "out", "obs", "item", "held"),
    *("model", "best", "size", "net", "mask", "loader", "index", "cfg", "n", "layer", "count"),
]
UP = '<.cuda()|.cuda(0)|.to("cuda")|.to(device)|.to(device=device, non_blocking=True)>'
DOWN = '<.cpu()|.to("cpu")|.to(torch.device("cpu"))>'
DEVICES = [
    'device = torch.device("cuda")',
    'device = "cuda:0"',
    'device = torch.device("cuda" if torch.cuda.is_available() else "cpu")',
]

# Each makes 2 by 2 floats on the CPU, in `@1`.
SOURCES = [
    "@1 = torch.<ones|rand|randn>(2, 2)",
    "@1 = torch.arange(4.0).view(2, 2)",
    "@1 = torch.<from_numpy|as_tensor|tensor|Tensor>(np.eye(2, dtype=np.float32))",
    "def make():\n    return torch.full((2, 2), 3.0)\n@1 = make()",
]
VIEWS = (
    "<||.detach()|.data|.view(2, 2)|.t()|[:]|[None][0]|.float()|.contiguous()|.reshape(2, 2)"
    "|.unsqueeze(0).squeeze(0)|.chunk(1)[0]|.clone()|.mul(1)>"
)
# Each keeps VALUE, and is followed by the expression that fetches it.
HOLDERS = [
    ("@2 = VALUE", "@2"),
    ("@2, @3 = VALUE, 1", "@2"),
    ("@2 = []\n@2.append(VALUE)", "@2[<0|-1>]"),
    ('@2 = <{"key": VALUE}|dict(key=VALUE)>', '<@2["key"]|@2.get("key")>'),
    ("@2 = [VALUE for _ in range(1)]", "@2[0]"),
    ("def fetch():\n    return VALUE\n@2 = fetch()", "@2"),
    ("@2 = (lambda value: (value, 0))(VALUE)", "@2[0]"),
    (
        "class Keeper:\n    def keep(self, value):\n        self.@3 = value\n"
        "@2 = Keeper()\n@2.keep(VALUE)",
        "@2.@3",
    ),
]
WRITES = [
    "TARGET.<add_(1)|mul_(2).add_(1)|zero_()|fill_(7)|clamp_(5, 6)|copy_(TARGET + 1)>",
    "TARGET<[0]|[:, 1]|[0, 0]|[...]> <=|+=|-=> 9",
    "@4 = TARGET\n@4 <+=|-=> 4",
    "torch.add(TARGET, 5, out=TARGET)",
    "nn.init.constant_(TARGET, 8)",
    "<F.hardtanh(TARGET, 5, 6, inplace=True)|nn.Hardtanh(5, 6, inplace=True)(TARGET)>",
    "def change(@4):\n    @4<[0]|.data> += 2\nchange(TARGET)",
    "for @4 in TARGET:\n    @4 += 3",
    "@4, @5 = TARGET.<chunk(2)|unbind()|split(1, -1)>\n@4 += 6",
    "print(TARGET.sum().item())",
]

WEIGHTS = f"""\
@1 = <nn.Linear(2, 2)|nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.ReLU(True))>{UP}
@2 = torch.optim.<SGD|Adam>(@1.parameters(), lr=0.5)
def take(@3):
    return <[v{DOWN} for v in @3.state_dict().values()]|[p.detach(){DOWN} for p in @3.parameters()]\
|list({{k: p.data{DOWN}.numpy() for k, p in @3.named_parameters()}}.values())>
@4 = []
for step in range(2):
    @2.zero_grad()
    @1(torch.randn(4, 2){UP}).pow(2).sum().backward()
    <@2.step()|@2.step()|@1.load_state_dict(copy.deepcopy(@1.state_dict()))>
    @4.append(take(@1))
print([[round(float(v.sum()), 3) for v in @5] for @5 in @4])"""
LAYERS = f"""\
@1 = <nn.ModuleList|list|nn.ModuleList>([nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2))])
def sweep(@2, @3, device):
    for i in range(len(@2)):
        @4 = @2[i]{UP}
        <next(@4.parameters()).data[0] = 0|@4.zero_grad()|@4.requires_grad_(False)>
        @3 = @4(@3)
        @2[i] = @4{DOWN}
    return @3
print(sweep(@1, torch.ones(2){UP}, device).tolist())"""
LEAF = f"""\
@1 = nn.Parameter(torch.ones(2){UP})
@2 = torch.optim.SGD([@1], lr=0.1)
for step in range(2):
    @3 = <torch.zeros(1, requires_grad=True)|torch.zeros(1).requires_grad_()|torch.zeros(1)>{UP}
    <@3 += (@1 * @1).sum()|@3.add_(@1.sum())|@3[0] = @1.norm()>
    @2.zero_grad()
    @3.backward()
    @2.step()
print(@1.tolist())"""
EPISODE = f"""\
class World:
    def __init__(self):
        self.@1 = np.zeros(2, <np.float32|"float32"|float>)
    def step(self):
        <self.@1 += 1|self.@1[0] += 1|self.@1 = self.@1 + 1|np.add(self.@1, 1, out=self.@1)>
        return self.@1<|[:]|.copy()|.reshape(-1)>
@2, @3 = World(), <[]|collections.deque()>
for step in range(3):
    @4 = torch.<from_numpy|as_tensor|FloatTensor>(@2.step())<|.float()|.unsqueeze(0)>{UP}
    @3.append(@4)
print([@5.tolist() for @5 in @3])"""
EPOCHS = f"""\
@1 = <[torch.ones(2), torch.ones(2)]|torch.ones(2, 2)|torch.utils.data.DataLoader(torch.ones(2, 2))>
for epoch in range(2):
    for <@2 in @1|i, @2 in enumerate(@1)|@2, _ in zip(@1, "ab")>:
        @3 = @2{UP}
        <@3 /= 255|@3.sub_(0.5)|@3 = @3 / 255>
        print(@3.tolist())"""
SCALING = f"""\
@1 = <np.array([[51, 102]], np.uint8)|np.array([[51, 102]])|{{0: np.array([51, 102])}}>
def load(@2, i):
    @3 = @2[i] / <255|2|len(@2[i])|@2[i].max()>
    return torch.<FloatTensor|Tensor|tensor>(@3)
print(load(<@1|copy.deepcopy(@1)|np.load(io.BytesIO(@4.getvalue()))>, 0){UP}.tolist())"""
SAVED = "@4 = io.BytesIO()\nnp.save(@4, np.array([[51, 102]]))\n"
PIECES = f"""\
@1 = nn.Linear(1, 4){UP}
def decode(@2):
    @3 = @1(@2)
    @4, @5 = @3.<chunk(2, -1)|split(2, dim=1)>
    <@4 *= 8|@5.sigmoid_()|@4[:] = 0>
    return @3
with torch.no_grad():
    print(decode(torch.ones(1, 1){UP}).tolist())"""
OWN_METHODS = """\
class Box:
    def __init__(self, width):
        self.width = width
    def expand(self, margin):
        return self.width + margin
    view = repeat = reshape = expand
def pad(@1, @2):
    return @1.<expand|view|repeat|reshape>(@2 / 2)
print(pad(Box(10), <3|len("abc")>))"""


def shared_memory(choose):
    """A tensor is moved and kept, one side is changed or not, and both are printed."""
    lines = [choose.choice(SOURCES)]
    if choose.random() < 0.5:
        lines.append(f"@1 = @1{UP}")
    keep, fetch = choose.choice(HOLDERS)
    lines.append(keep.replace("VALUE", f"@1{VIEWS}{choose.choice([UP, DOWN])}{VIEWS}"))
    fetch = _spelled(fetch, choose)
    lines.append(choose.choice(WRITES).replace("TARGET", choose.choice(["@1", fetch])))
    return "\n".join([*lines, f"print(@1.tolist(), {fetch}.tolist())"])


IDIOMS = [WEIGHTS, LAYERS, LEAF, EPISODE, EPOCHS, SAVED + SCALING, PIECES, OWN_METHODS]
SCOPES = ["...", "def main():\n    ...\nmain()", 'if __name__ == "__main__":\n    ...']


def program(seed):
    choose = random.Random(seed)
    body = choose.choice(IDIOMS) if seed % 2 else shared_memory(choose)
    before, after = choose.choice(SCOPES).split("...")
    body = textwrap.indent(_spelled(body, choose), before.rpartition("\n")[2]).lstrip()
    names = choose.sample(NAMES, 6)
    body = re.sub(r"@(\d)", lambda found: names[int(found[1]) - 1], body)
    return f"{IMPORTS}{choose.choice(DEVICES)}\n{before}{body}{after}\n"


def _spelled(template, choose):
    while "<" in template:
        template = re.sub(r"<([^<>]*)>", lambda found: choose.choice(found[1].split("|")), template)
    return template
