"""`verify --against` compares values. tests/verify/test_comparison.py has the comparison itself."""

import pytest

ORIGINAL = """
import numpy as np, torch
from torch import nn

class Images(torch.utils.data.Dataset):
    images = np.random.randint(0, 256, (64, 6))
    def __len__(self):
        return len(self.images)
    def __getitem__(self, index):
        image = self.images[index] / 255
        return torch.FloatTensor(image)

torch.cuda.set_device(3)
model = nn.Linear(6, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1 * torch.cuda.device_count())
first = model.weight.detach().cpu()
for batch in torch.utils.data.DataLoader(Images(), 8, shuffle=True):
    loss = model(batch.cuda()).pow(2).mean()
    loss += model.weight.abs().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(first.sum().item())
"""
PORT = (
    ORIGINAL.replace(".cuda()", '.to("cpu")')
    .replace("torch.cuda.set_device(3)", "")
    .replace("torch.cuda.device_count()", "max(1, torch.cuda.device_count())")
    .replace(".cpu()", ".cpu().clone()")
)


@pytest.fixture
def repository(folder):
    folder.write("train.py", ORIGINAL)
    folder.commit()
    return folder


def against(repository, port, *options):
    repository.write("train.py", port)
    return repository.verify("--against", "HEAD", *options, "--", "python", "train.py")


def test_a_right_port_over_a_few_steps(repository):
    outcome = against(repository, PORT, "--steps", "3")
    assert outcome.status == 0, outcome.stderr
    assert outcome.stderr.endswith("the same weights as HEAD on a simulated GPU, over 3 steps\n")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("/ 255", "// 255", 17, "+        image = self.images[index] // 255"),
        ("weight.abs()", "weight.detach().abs()", 18, "the edit behind it is at train.py:18"),
        (".clone()", "", 22, "the move at train.py:15 makes no copy on the CPU"),
    ],
    ids=["floor division", "cut gradient", "lost copy"],
)
def test_a_planted_fault(repository, old, new, line, words):
    outcome = against(repository, PORT.replace(old, new))
    assert (outcome.status, list(outcome.named("train.py"))) == (1, [line]), outcome.stderr
    assert words in outcome.stderr


def test_values_are_compared_on_the_gpu_too(folder):
    folder.write("train.py", "import torch\nprint(torch.ones(1).cuda() * 2)")
    folder.commit()
    outcome = against(folder, "import torch\nprint(torch.ones(1).cuda() * 3)", "--gpu")
    assert (outcome.status, list(outcome.named("train.py"))) == (1, [2]), outcome.stderr


def test_a_program_that_is_seeded_from_the_clock(folder):
    program = "import time, torch\ntorch.manual_seed(time.time_ns())\nprint(torch.rand(3).cuda())"
    folder.write("train.py", program)
    folder.commit()
    outcome = against(folder, program.replace(".cuda()", ""))
    assert outcome.status == 3
    assert "train.py:3:1: HEAD does not repeat itself" in outcome.stderr
    assert "edit" not in outcome.stderr


LIBRARIES = """
import os
os.environ["HF_HUB_OFFLINE"] = "1"
import bitsandbytes, lightning, torch
from diffusers import UNet2DModel
from transformers import GPT2Config, GPT2LMHeadModel

class Both(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.text = GPT2LMHeadModel(GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=2))
        self.image = UNet2DModel(
            block_out_channels=(8,), down_block_types=("AttnDownBlock2D",),
            up_block_types=("UpBlock2D",), layers_per_block=1, norm_num_groups=2,
        )
    def training_step(self, tokens):
        noise = torch.randn(1, 3, 4, 4, device=self.device)
        return self.text(tokens, labels=tokens).loss + self.image(noise, 1).sample.pow(2).mean()
    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())

trainer = lightning.Trainer(accelerator="gpu", max_epochs=1, gradient_clip_val=1, logger=False)
model = Both()
trainer.fit(model, torch.utils.data.DataLoader(torch.randint(9, (4, 5)), 2))
print(model.text.cuda().generate(torch.tensor([[1]]).cuda(), max_new_tokens=3, do_sample=True))
"""


def test_the_simulated_gpu_runs_the_common_libraries(folder):
    folder.write("train.py", LIBRARIES)
    folder.commit()
    outcome = against(folder, LIBRARIES.replace('"gpu"', '"cpu"').replace(".cuda()", ""))
    assert outcome.status == 0, outcome.stderr
    assert "the same weights as HEAD on a simulated GPU, over 2 steps and" in outcome.stderr
