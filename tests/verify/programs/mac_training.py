import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

device = torch.accelerator.current_accelerator()
torch.manual_seed(0)


def train(model, loss_of, optimizer=torch.optim.AdamW, **options):
    model = model.to(device)
    optimizer = optimizer(model.parameters(), lr=0.01, **options)
    for _ in range(2):
        optimizer.zero_grad()
        with torch.autocast("mps"):
            loss = loss_of(model)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    assert all(each.is_mps and each.grad.is_mps for each in model.parameters())
    optimizer.load_state_dict(optimizer.state_dict())
    return model


data = TensorDataset(torch.randn(4, 3, 8, 8), torch.arange(4))
images, labels = (x.to(device) for x in next(iter(DataLoader(data, 4, True, pin_memory=True))))
cnn = nn.Sequential(
    nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2), nn.Dropout(),
    nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(4, 4, 3, dilation=2, groups=2),
    nn.GroupNorm(2, 4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 4),
)  # fmt: skip
for name in ("SGD", "Adam", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "ASGD"):
    train(
        nn.DataParallel(cnn),
        lambda m: F.cross_entropy(m(images), labels),
        getattr(torch.optim, name),
    )
for option in ("foreach", "fused"):
    train(cnn, lambda m: checkpoint(m, images, use_reentrant=False).mean(), **{option: True})

words = nn.Embedding(9, 8, max_norm=1).to(device)(torch.randint(9, (5, 2), device=device)).detach()
for kind in (nn.LSTM, nn.GRU, nn.RNN):
    train(kind(8, 4, 2, bidirectional=True), lambda m: m(words)[0].sum())
    train(
        kind(8, 4),
        lambda m: pad_packed_sequence(m(pack_padded_sequence(words, [5, 3]))[0])[0].sum(),
    )

mask = nn.Transformer.generate_square_subsequent_mask(2, device=device)
transformer = nn.Transformer(8, 2, 1, 1, 16, dropout=0, batch_first=True)
train(transformer, lambda m: m(words, words, tgt_mask=mask).pow(2).mean())
with torch.inference_mode():
    assert transformer.eval()(words, words).is_mps and cnn.eval()(images).is_mps


def penalty(gan):
    fake = gan[0](images)
    (gradient,) = torch.autograd.grad(gan[1](fake).sum(), fake, create_graph=True)
    return (gradient.flatten(1).norm(dim=1) - 1).pow(2).mean() + gan[1](fake).sigmoid().mean()


generator = nn.Sequential(nn.ConvTranspose2d(3, 3, 4, 2), nn.InstanceNorm2d(3), nn.Tanh())
critic = nn.Sequential(nn.utils.spectral_norm(nn.Conv2d(3, 1, 3)), nn.LeakyReLU())
train(nn.ModuleList([generator, critic]), penalty)
print(copy.deepcopy(cnn)(images))
