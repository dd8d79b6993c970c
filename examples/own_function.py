"""A search whose only task is a Python function: here, a noisy and ill-conditioned quadratic.

python examples/own_function.py runs/own-function 300
"""

import sys

import optforge
import torch

CURVATURES = torch.logspace(-2, 1, 64).reshape(8, 8)
STEP_COUNT = 30


def train_quadratic(trial: optforge.Trial) -> float:
    generator = torch.Generator().manual_seed(trial.seed)
    weights = torch.randn(8, 8, generator=generator)
    optimizer = trial.program.to_torch()([{"params": [weights], "role": "matrix"}], total_steps=STEP_COUNT)
    for _ in range(STEP_COUNT):
        weights.grad = CURVATURES * weights + 0.05 * torch.randn(8, 8, generator=generator)
        optimizer.step()
    optimizer.eval()
    return float((CURVATURES * weights**2).mean())


run = optforge.search(evaluator=train_quadratic, out=sys.argv[1], programs=int(sys.argv[2]))
print(run)
