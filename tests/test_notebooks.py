import difflib
import json

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

CELLS = [
    "%load_ext autoreload\n!echo x.cuda() \\\n  é\nimport torch",
    "fast = torch.cuda.is_available()\nfiles = !echo a\nlen?",
    "%%bash\necho 'x.cuda()'",
    "%%time\nx = torch.ones(2).cuda()  # é\nif fast:\n    x = x.cuda()",
    "%time y = torch.ones(7).cuda()\nz = (9\n% 5)\ntorch.cuda.synchronize()\nprint(x.sum().item())",
]


def notebook():
    cells = [new_markdown_cell("Call `x.cuda()`"), *map(new_code_cell, CELLS)]
    cells[4].outputs = [new_output("stream", text="x.cuda() </b>\n")]
    return new_notebook(cells=cells, metadata={"zebra": 1.50, "apple": "é"})


SAVED_AS = {
    "jupyter": lambda document: nbformat.writes(document).encode(),
    "crlf": lambda document: nbformat.writes(document).replace("\n", "\r\n").encode(),
    "bom": lambda document: nbformat.writes(document).encode("utf-8-sig"),
    "escaped-strings": lambda document: json.dumps(document, indent=4).encode(),
    "one-line": lambda document: json.dumps(json.loads(nbformat.writes(document))).encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_only_the_sources_change(project, save):
    document = notebook()
    file = project.write("a.ipynb", save(document))
    assert project.places() == [
        f"a.ipynb:cell {p}" for p in ("5:2 DP101", "6:1 DP101", "6:4 DP401")
    ]

    assert project.devport("fix").exit_code == 0

    check = "torch.cuda.is_available()"
    document.cells[1].source += f"\n\ndevice = torch.device('cuda' if {check} else 'cpu')"
    for cell in document.cells[4:]:
        cell.source = cell.source.replace(").cuda()", ").to(device)")
        cell.source = cell.source.replace("torch.cuda.sync", f"if {check}:\n    torch.cuda.sync")
    assert file.read_bytes() in (
        save(document),
        save(document).replace(b"'cuda'", b'\\"cuda\\"').replace(b"'cpu'", b'\\"cpu\\"'),
    )


def test_lines_that_stay_keep_their_spelling(project):
    old = nbformat.writes(new_notebook(cells=[new_code_cell("import torch\n# <é>\nx.cuda()")]))
    old = old.replace("<", "\\u003c")
    project.write("a.ipynb", old.encode())
    project.devport("fix")
    changes = difflib.ndiff(old.splitlines(), project.read("a.ipynb").splitlines())
    assert [line for line in changes if line.startswith("-")] == ['-     "x.cuda()"']


def test_a_ported_notebook_is_valid_and_runs(project):
    project.write("a.ipynb", nbformat.writes(notebook()).encode())
    project.devport("fix")
    ported = nbformat.read("a.ipynb", as_version=4)
    nbformat.validate(ported)
    NotebookClient(ported, timeout=120, kernel_name="python3").execute()
    assert "".join(each.text for each in ported.cells[-1].outputs).endswith("2.0\n")


def test_a_magic_that_chooses_the_gpu_comes_before_any_check(project):
    cells = ["import torch", "%env CUDA_VISIBLE_DEVICES=1", "x.cuda()"]
    project.write("a.ipynb", nbformat.writes(new_notebook(cells=list(map(new_code_cell, cells)))))
    project.devport("fix")
    assert nbformat.read("a.ipynb", as_version=4).cells[2].source == "x.to(get_device())"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"cells": [', "a.ipynb: is not valid JSON"),
        ('{"worksheets": []}', "a.ipynb: is not a notebook of format 4"),
        (
            '{"cells": [{"cell_type": "code", "source": "x.cuda("}]}',
            "a.ipynb:cell 1:1: does not parse",
        ),
    ],
)
def test_a_bad_notebook_is_named_and_left(project, content, cause):
    project.write("a.ipynb", content)
    result = project.devport("fix")
    assert (result.exit_code, project.read("a.ipynb")) == (2, content)
    assert cause in result.stderr


def test_a_broken_cell_that_holds_no_hazard_does_not_stop_the_rest(project):
    cells = ["import torch", "this is prose, not code", "x.cuda()"]
    project.write("a.ipynb", nbformat.writes(new_notebook(cells=list(map(new_code_cell, cells)))))
    assert project.places() == ["a.ipynb:cell 3:1 DP101"]


def sources_after_fix(project, *cells, **metadata):
    document = new_notebook(cells=list(map(new_code_cell, cells)), metadata=metadata)
    project.write("a.ipynb", nbformat.writes(document).encode())
    assert project.devport("fix").exit_code == 0
    return [cell.source for cell in nbformat.read("a.ipynb", as_version=4).cells]


def test_awkward_cells_are_ported_and_run(project):
    sources = sources_after_fix(
        project,
        "%%timeit -n1 -r1\nimport torch\ntorch.ones(1).cuda()",
        "import torch\nd = {}",
        "%%timeit -n1 -r1 z = torch.ones(1).cuda()\nz + 1",
        "%timeit -n1 -r 1 torch.ones(1).cuda()",
        "  x = torch.ones(1).cuda()\n  torch.cuda.synchronize()\n  y = 1",
        'd["a=b"] = !echo a\nx = x.cuda()',
        "%%writefile part.py\nimport torch\nprint(torch.ones(1).cuda().item())",
        "import part",
        "torch.cuda.get_device_name(0)  # shown",
    )
    assert not any(".cuda()" in each for each in sources)
    assert "device =" not in sources[0] + sources[6]
    ported = nbformat.read("a.ipynb", as_version=4)
    NotebookClient(ported, timeout=120, kernel_name="python3").execute()
    assert "".join(each.text for each in ported.cells[-2].outputs) == "1.0\n"
    assert ported.cells[-1].outputs[0].data["text/plain"] == "'cpu'"


@pytest.mark.parametrize("install", ["!pip install torch", "%%bash\npip install -q torch"])
def test_torch_is_not_imported_before_it_is_installed(project, install):
    sources = sources_after_fix(project, "import os", install, "x = 1", "x.cuda()")
    assert sources[0] == "import os" and sources[1].startswith(install)
    assert ".cuda()" not in sources[3]


def test_dotenv_comes_before_any_check(project):
    sources = sources_after_fix(project, "import torch", "%dotenv", "x.cuda()")
    assert sources[2] == "x.to(get_device())"


def test_a_notebook_in_another_language_is_left(project):
    cells = ["# import torch", "x = y.cuda()"]
    kernel = {"name": "ir", "display_name": "R", "language": "R"}
    assert sources_after_fix(project, *cells, kernelspec=kernel) == cells


def test_each_line_of_an_indented_cell_keeps_its_own_margin(project):
    text = '  s = """\n  a\na\n"""'
    sources = sources_after_fix(project, "import torch", f"  x.cuda()\n{text}")
    assert sources[1] == f"  x.to(device)\n{text}"
