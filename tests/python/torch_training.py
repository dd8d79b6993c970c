"""A small model and its training loop, for the tests of the PyTorch export."""

import io

import torch
from torch import nn

CLIPPED = "rate = 0.1; v1 = interpolate(v1, clip(g, 0.01), rate); update = v1 * (0.5 * lr)"


def create_model(dtype=torch.float32):
    torch.manual_seed(0)
    layers = [nn.Embedding(9, 6), nn.Linear(6, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 3)]
    return nn.Sequential(*layers).to(dtype)


def save_and_load(state_dict):
    torch.save(state_dict, saved := io.BytesIO())
    saved.seek(0)
    return torch.load(saved)


def compute_loss(model, step=0):
    tokens = (torch.arange(7) + step) % 9
    return nn.functional.cross_entropy(model(tokens), tokens % 3)


def train_model(model, optimizer, steps=range(12), scheduler=None, take_step=None):
    """Returns the final weights as one vector. A sharded weight is gathered."""
    for step in steps:
        optimizer.zero_grad()
        compute_loss(model, step).backward()
        (take_step or optimizer.step)()
        if scheduler:
            scheduler.step()
    weights = [p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters()]
    return torch.cat([weight.detach().flatten() for weight in weights])
