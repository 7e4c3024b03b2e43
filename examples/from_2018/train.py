"""A training script as one was written in 2018: for a GPU, and for the torch of that year."""

import argparse

import metrics
import torch
from torch.autograd import Variable

parser = argparse.ArgumentParser()
parser.add_argument("--metric", default="accuracy")
args = parser.parse_args()

model = torch.nn.Linear(8, 3).cuda()
criterion = torch.nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
measure = getattr(metrics, args.metric)

for step in range(100000):
    inputs, labels = Variable(torch.randn(4, 8).cuda()), Variable(torch.arange(4).cuda() % 3)
    outputs = model(inputs)
    loss = criterion(outputs, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    score = measure(outputs.data, labels.data)
    print(f"step {step}: loss {loss.data[0]:.3f}, {args.metric} {score[0]:.2f}")
