"""The classic built-in programs take the steps that `torch.optim` takes."""

import json

import pytest
import torch

OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, lr=1e-3),
    "momentum": lambda weights: torch.optim.SGD(weights, lr=1e-3, momentum=0.9),
    "nesterov": lambda weights: torch.optim.SGD(weights, lr=1e-3, momentum=0.9, nesterov=True),
    "adagrad": lambda weights: torch.optim.Adagrad(weights, eps=1e-8),
    "rmsprop": torch.optim.RMSprop,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}


@pytest.mark.parametrize("gradient_scale", [1, 1e-7])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_updates_match_torch_optim(run_json, tmp_path, name, gradient_scale):
    weights, *gradients = torch.randn(31, 70, generator=torch.Generator().manual_seed(0)).double()
    gradients = [gradient_scale * gradient for gradient in gradients]
    steps = [{"lr": 1, "gradients": [gradient.tolist()]} for gradient in gradients]
    input_path = tmp_path / "input.json"
    input_path.write_text(json.dumps({"shapes": [[70]], "weights": [weights.tolist()], "steps": steps}))
    optimizer = OPTIMIZERS[name]([weights])
    for gradient, [update] in zip(
        gradients, run_json("optforge", "replay", name, input_path)["updates"], strict=True
    ):
        before = weights.clone()
        weights.grad = gradient
        optimizer.step()
        assert (torch.tensor(update) - (before - weights)).norm() < 1e-4 * (before - weights).norm()
