"""What the rules on devices write runs on the versions that a project pins."""

import pytest
import torch

import naive
from archives import lay_out
from devport.syntax.parsing import load
from devport.syntax.tree import Module
from devport_codemods.templates import device_helpers
from devport_codemods.templates.fallbacks import flash_attn
from machines import on_mps


def test_attention_needs_no_function_from_torch_2(monkeypatch):
    needed = flash_attn.ATTENTION.with_all_it_uses()
    exec("\n".join(each.written(each.names[0], {}) for each in needed), found := {"torch": torch})
    monkeypatch.setattr(torch, "__version__", "1.12.1")
    monkeypatch.delattr(torch.nn.functional, "scaled_dot_product_attention")
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 4, 2, 3)
    for options in ({}, {"causal": True}, {"softmax_scale": 0.3}, {"window_size": (1, 0)}):
        ours = found["plain_flash_attn_func"](q, k, v, **options)
        torch.testing.assert_close(ours, naive.flash(q, k, v, **options))


def test_mixed_precision_stays_off_on_mps_where_torch_has_no_scaler_for_it(project):
    project.write(
        "main.py",
        """
        import torch

        torch.__version__ = "2.4.0"
        del torch.amp.GradScaler
        net, scaler = torch.nn.Linear(2, 2).cuda(), torch.cuda.amp.GradScaler()
        with torch.cuda.amp.autocast():
            print(net(torch.ones(1, 2).cuda()).dtype, scaler.is_enabled())
        """,
    )
    assert project.devport("fix", "--device", "auto").exit_code == 0
    assert on_mps(project.path)[:2] == ("torch.float32 False\n", "")


LOADS = "from transformers import AutoModel\nAutoModel.from_pretrained('x', device_map={'': 0})\n"
PIPES = "from transformers import pipeline\npipeline('fill-mask', device=0)\n"
TRAINS = "from pytorch_lightning import Trainer\nTrainer(strategy='deepspeed')\n"


@pytest.mark.parametrize(
    ("code", "pin", "fallback"),
    [
        (LOADS, "transformers==4.28.1", "{'': 'cpu'}"),
        (LOADS, "transformers==4.30.2", "'cpu'"),
        (PIPES, "transformers==4.20.1", "-1"),
        (PIPES, "transformers==4.22.2", "'cpu'"),
        (TRAINS, "pytorch-lightning==1.8.6", "'ddp'"),
        (TRAINS, "pytorch_lightning==1.9.5", "'auto'"),
    ],
)
def test_a_library_gets_a_value_that_its_pinned_version_takes(project, code, pin, fallback):
    lay_out(project, {"main.py": code, "requirements.txt": f"{pin}\n"})
    assert project.devport("fix").exit_code == 0
    assert project.read("main.py").replace('"', "'").endswith(f" else {fallback})\n")


def test_a_quantization_config_is_not_written_for_a_version_without_it(project):
    code = LOADS.replace("device_map={'': 0}", "load_in_8bit=True")
    original = lay_out(project, {"main.py": code, "requirements.txt": "transformers==4.26.1\n"})
    assert project.devport("fix", "--unsafe-fixes").exit_code == 1
    assert project.files() == original


def test_a_helper_is_known_by_its_code_in_earlier_releases():
    for helper in device_helpers.ALL:
        for code in helper.other_forms:
            text = helper._replace(code=code).written(helper.names[0], {"fallback": '"cpu"'})
            module = Module("old.py", load("old.py", text.encode()))
            assert device_helpers.recognise(module.tree.body[-1]) is helper
