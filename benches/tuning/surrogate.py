"""A recorded task as a function: a Gaussian process with a Matérn kernel, fitted to its training runs."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from record import RECORD_PATH
from scipy.optimize import minimize
from space import LOWER_BOUNDS, ROOT, UPPER_BOUNDS, Point

CACHE_DIRECTORY = ROOT / "target/tuning-bench"
#: The process models `log1p(excess / WARP_SCALE)`, for the log loss above the lowest of its horizon.
WARP_SCALE = 0.15
#: A divergence counts as this excess, and no excess is larger.
MAX_EXCESS = 1.5


def compute_kernel(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    squares = left.square().sum(1)[:, None] + right.square().sum(1) - 2 * left @ right.T
    distances = (5 * squares.clamp(min=1e-12)).sqrt()
    return (1 + distances + distances.square() / 3) * (-distances).exp()


@dataclass
class Surrogate:
    """The inputs of the process are a point and the number of halvings of the horizon."""

    inputs: Point
    weights: Point
    lengths: Point
    #: For each number of halvings, the lowest recorded log loss.
    offsets: Point
    #: The mean of the process, as an array without axes.
    mean: Point

    def predict(self, point: Point, halving_count: float) -> float:
        """Returns the expected log loss."""
        bounded = np.clip(point, LOWER_BOUNDS[: len(point)], UPPER_BOUNDS[: len(point)])
        squares = np.square((self.inputs - np.append(bounded, halving_count)) / self.lengths).sum(1)
        distances = np.sqrt(5 * squares)
        warped = self.mean + ((1 + distances + distances**2 / 3) * np.exp(-distances)) @ self.weights
        offset = np.interp(halving_count, range(len(self.offsets)), self.offsets)
        return float(offset + WARP_SCALE * math.expm1(warped))

    def find_minimum(self) -> float:
        """Returns the lowest log loss at the full horizon."""
        start = min(self.inputs[self.inputs[:, -1] == 0, :-1], key=lambda point: self.predict(point, 0))
        bounds = list(zip(LOWER_BOUNDS, UPPER_BOUNDS, strict=True))[: len(start)]
        return float(minimize(self.predict, start, args=(0,), bounds=bounds).fun)


def fit_surrogate(table: Point) -> Surrogate:
    """Maximizes the marginal likelihood of the rows of `record.record_task`."""
    halving_counts, log_losses = table[:, 0].astype(int), table[:, 2]
    offsets = np.array(
        [np.nanmin(log_losses[halving_counts == count]) for count in np.unique(halving_counts)]
    )
    warped = np.log1p(np.fmin(log_losses - offsets[halving_counts], MAX_EXCESS) / WARP_SCALE)
    inputs = torch.tensor(np.column_stack([table[:, 3:], halving_counts]))
    targets = torch.tensor(warped - warped.mean())
    same_seed = torch.tensor(table[:, 1, None] == table[:, 1])
    # The noise grows with the loss even after the warp.
    noise_shape = torch.tensor(np.maximum(warped / np.quantile(warped, 0.2), 1.0))
    parameters = torch.tensor([2.0] * inputs.shape[1] + [0.0, -2.5, -3.5], dtype=torch.float64)
    optimizer = torch.optim.Adam([parameters], lr=0.15, betas=(0.7, 0.9))
    for _ in range(30):
        parameters.requires_grad_()
        scaled = inputs / parameters[:-3].exp()
        signal, noise, seed_effect = parameters[-3:].exp()
        covariance = signal**2 * compute_kernel(scaled, scaled) + seed_effect**2 * same_seed
        covariance = covariance + torch.diag(noise**2 * noise_shape)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance.detach()))
        weights = inverse @ targets
        optimizer.zero_grad()
        covariance.backward(inverse - weights.outer(weights))
        lengths = parameters[:-3].detach().exp()
        optimizer.step()
    return Surrogate(
        inputs.numpy(), weights.numpy() * signal.item() ** 2, lengths.numpy(), offsets, warped.mean()
    )


def load_surrogate(program: str, task_index: int) -> Surrogate:
    """Fits the surrogate of one recorded task, unless it is in the cache."""
    name = f"{program}-{task_index}"
    path = CACHE_DIRECTORY / f"{name}.npz"
    if not path.exists() or path.stat().st_mtime < RECORD_PATH.stat().st_mtime:
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        np.savez(path, **vars(fit_surrogate(np.load(RECORD_PATH)[name].astype(np.float64))))
    return Surrogate(**np.load(path))
