"""Searches on the built-in proxies, then funnels and validates the best programs on a PyTorch module.

python examples/own_model.py runs/own-model 2000
"""

import sys

import optforge
import torch

generator = torch.Generator().manual_seed(0)
inputs = torch.randn(6000, 12, generator=generator)
labels = (torch.sin(2 * inputs[:, 0]) + inputs[:, 1] * inputs[:, 2] > 0).long()
SPLITS = {"train": slice(0, 4000), "validation": slice(4000, 5000), "test": slice(5000, 6000)}


def train_model(trial: optforge.Trial) -> float:
    torch.manual_seed(trial.seed)
    model = torch.nn.Sequential(torch.nn.Linear(12, 24), torch.nn.GELU(), torch.nn.Linear(24, 2))
    optimizer, scheduler = trial.to_torch(model)
    for _ in range(trial.steps):
        batch = torch.randint(SPLITS["train"].stop, (128,))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
        optimizer.step()
        scheduler.step()
    optimizer.eval()
    rows = SPLITS[trial.split]
    return float(torch.nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).item())


evaluator = optforge.Evaluator(train_model, steps=40, name="train")
run = optforge.search(out=sys.argv[1], programs=int(sys.argv[2]))
print(run.funnel(evaluator=evaluator, entrants=3))
print(optforge.validate(run, evaluator=evaluator, trials=10, seeds=4, out=f"{sys.argv[1]}-validation"))
