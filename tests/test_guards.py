"""Which handlers guard a use of the GPU or of an old API, and which only hide its failure."""

import textwrap

import pytest

from machines import on_cpu, on_gpu

HEAD = """\
import contextlib, torch
def on_gpu(x): return net(x.cuda())
def on_cpu(x): return net(x)
def run(x, device): return net.to(device)(x.to(device))
def require(): torch.zeros(1).cuda()
"""


def findings(project, code, *options):
    functions = (line for line in HEAD.splitlines()[1:] if line[4:].partition("(")[0] in code)
    body = textwrap.indent(code.replace(" | ", "\n"), "    ")
    lines = [HEAD.splitlines()[0], "import numpy as np", *functions, "def f(x, net, path, xs):"]
    project.write("main.py", "\n".join([*lines, body, ""]))
    assert project.devport("lint", *options).exit_code != 2
    return [place.split()[1] for place in project.places(*options)]


@pytest.mark.parametrize(
    "code",
    [
        "try: torch.zeros(1).cuda(); ok = True | except: ok = False | return x.cuda() if ok else x",
        "try: a = torch.ones(2).cuda(); (a @ a).item(); return True | except: return False",
        "try: require(); ok = True | except Exception: ok = False | return ok",
        "try: x = x.cuda(); net.cuda() | except Exception: print('no GPU') | return net(x)",
        "try: x, net = x.cuda(), net.cuda() | except Exception: pass | return net(x)",
        "try: return x.cuda() | except Exception: return x",
        "try: return x.cuda() | except Exception: pass | return x",
        "try: y = x.cuda() | except Exception: y = x | return y",
        "try: y = net(x.cuda()) | except Exception: y = net.cpu()(x) | return y",
        "try: z = x.cuda(); y = net(z) | except Exception: y = net(x) | return y",
        "try: y = on_gpu(x) | except Exception: y = on_cpu(x) | return y",
        "try: run(x, 'cuda') | except Exception: run(x, 'cpu')",
        "try: d = torch.device('cuda'); torch.ones(1, device=d) | except: d = 'cpu' | x.to(d)",
        "try: w = torch.load(path) | except: w = torch.load(path, map_location='cpu') | return w",
        "try: print(torch.cuda.get_device_name(0)) | except: pass | return net(x)",
        "try: assert torch.cuda.is_available(); d = 'cuda' | except: d = 'cpu' | x.to(d)",
        "for i in range(8): |  try: torch.ones(1).cuda(i); xs.append(i) |  except: break",
        "for d in ('cuda', 'cpu'): |  try: return net(x.to(d)) |  except Exception: continue",
        "with contextlib.suppress(Exception): net.cuda() | return net(x)",
        "try: return 8 // torch.cuda.device_count() | except ZeroDivisionError: return 8",
    ],
)
def test_a_handler_that_falls_back_to_the_cpu_is_a_guard(project, code):
    assert findings(project, code) == []


@pytest.mark.parametrize(
    "code",
    [
        "for x in xs: |  try: net(x.cuda()) |  except Exception: continue",
        "for x in xs: |  try: x = x.cuda() |  except Exception: continue |  net(x)",
        "for x in xs: |  try: on_gpu(x) |  except Exception: xs.remove(x)",
        "try: y = x.cuda() | except Exception: pass | return y",
        "try: x = x.cuda() | except Exception: return None | return net(x)",
        "try: x = x.cuda() | except Exception: pass | else: net(x)",
        "try: y = net(x.cuda()) | except (AssertionError, RuntimeError): y = 0 | return y",
        "try: y = net(x.cuda()) | except Exception: y = torch.zeros_like(x) | return y",
        "try: return on_gpu(x) | except Exception: torch.cuda.empty_cache(); return on_gpu(x)",
        "try: return on_gpu(xs[x]) | except Exception: return f(x + 1, net, path, xs)",
        "try: net(x.cuda()); ok = True | except Exception: ok = False | return ok",
        "try: print(torch.ones(2).cuda().sum()) | except Exception: pass",
        "try: net.load_state_dict(torch.load(path)) | except RuntimeError: print('new', path)",
        "try: w = torch.load(path) | except Exception: w = None | return w",
        "try: w = torch.load(path) | except Exception: w = build(path) | return w",
        "try: return torch.load(path) | except Exception: return torch.load(path + '.bak')",
        "try: net.load_state_dict(torch.load(path)) | except: device = 'cpu'",
        "with contextlib.suppress(Exception): net.load_state_dict(torch.load(path))",
        "with contextlib.suppress(Exception): net(x.cuda())",
        "try: net.restore(path); net.cuda() | except Exception: net.reset_parameters()",
        "try: x = x.cuda() | except Exception: x = None | return x",
        "try: net(8 // torch.cuda.device_count()) | except Exception: pass",
        "try: x = x.cuda(); x = x / 255 | except Exception: pass | return x",
        "try: net.mask = torch.ones(2).cuda() | except Exception: net.mask = None",
        "try: y = (x.cuda() * 3).cpu() | except Exception: y = x.cpu() | return y",
        "try: torch.ones(x, 4).cuda().sum(); return True | except Exception: return False",
        "try: d = torch.device('cuda') | except Exception: d = 'cpu' | return x.to(d)",
        "def g(): return torch.ones(2).cuda().sum() | try: y = g() | except: y = 0 | return y",
    ],
)
def test_a_handler_that_skips_the_work_is_none(project, code):
    assert findings(project, code)
    assert project.devport("fix").exit_code == 0


@pytest.mark.parametrize(
    ("code", "is_reported"),
    [
        ("try: np.float(x); return True | except: return False", True),
        ("for x in xs: |  try: net(np.int(x)) |  except Exception: continue", True),
        ("try: y = np.int(x) | except Exception: y = 0 | return y", True),
        ("with contextlib.suppress(Exception): net(np.int(x))", True),
        ("try: y = net(path) | except OSError: y = np.int(x) | return y", True),
        ("try: y = np.int(x) | except Exception: y = int(x) | return y", False),
        ("try: y = np.int64(x) | except Exception: y = np.int(x) | return y", False),
        ("try: kind = np.int | except Exception: kind = int | return kind", False),
        ("try: net(np.int) | except AttributeError: pass", False),
        ("try: from torch._six import inf | except Exception: inf = None | return inf", False),
    ],
)
def test_a_handler_guards_an_old_api_only_if_it_has_another_way(project, code, is_reported):
    assert bool(findings(project, code, "--upgrade")) is is_reported


def test_no_batch_is_skipped_and_the_checkpoint_is_resumed(project):
    project.write(
        "main.py",
        """
        import contextlib, torch

        def save():
            torch.serialization.register_package(0, lambda _: "cuda:0", lambda *_: None)
            torch.save({"weight": torch.full((1, 1), 7.0)}, "last" + ".pt")

        save()
        net, total = torch.nn.Linear(1, 1, bias=False).cuda(), 0
        with contextlib.suppress(Exception):
            net.load_state_dict(torch.load("last.pt"))
        for batch in torch.ones(3, 1):
            try:
                batch = batch.cuda()
            except Exception:
                continue
            total += net(batch).item()
        print(total)
        """,
    )
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == on_gpu(project.path)[:2] == ("21.0\n", "")


def test_a_checkpoint_that_holds_objects_is_resumed_in_spite_of_its_handler(project):
    project.write(
        "main.py",
        """
        import argparse, torch

        def save(path):
            torch.save({"args": argparse.Namespace(), "epoch": 7}, path)

        def resume(path):
            try:
                return torch.load(path, map_location="cpu")["epoch"]
            except Exception:
                return 0

        save("last.pt")
        print(resume("last.pt"))
        """,
    )
    assert on_cpu(project.path).output == "0\n"
    project.devport("fix", "--upgrade", "--unsafe-fixes")
    assert on_cpu(project.path)[:2] == ("7\n", "")
