"""Inputs for `optforge replay` on a small model with all four roles, and the comparison of updates."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

PROGRAM_DIRECTORY = Path(__file__).parents[2] / "dsl" / "programs"
SHAPES = [(7, 4), (4, 6), (5, 5), (9, 4), (3, 6), (6,)]
ROLES = ["matrix", "matrix", "matrix", "embedding", "output", "vector"]
MATRIX_INDICES = [index for index, role in enumerate(ROLES) if role == "matrix"]


@dataclass
class ReplayInput:
    weights: list  # [tensor]
    gradients: list  # [step][tensor]
    schedule: np.ndarray  # [step]


@dataclass
class Trajectory:
    """A replay. References read its weights, so that they see the same float32 rounding."""

    gradients: list  # [step][tensor]
    schedule: np.ndarray  # [step]
    weights: list  # [step][tensor], before the step
    updates: list  # [step][tensor]
    evaluation_weights: list | None  # [tensor], after the last step


def create_input(gradient_scale=1.0, step_count=40):
    """Returns noisy gradients with a mean and with correlated rows and columns, and a schedule."""
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape) / 2 for shape in SHAPES]
    # Like a bias, the vector starts at zero.
    weights[-1][:] = 0
    series = []
    for shape in SHAPES:
        samples = rng.normal(size=(step_count, *shape)) + rng.normal(size=shape) / 2
        if len(shape) == 2:
            left, right = (np.linalg.qr(rng.normal(size=(side, side))).Q for side in shape)
            samples *= np.outer(*(np.geomspace(1, 0.2, side) for side in shape))
            samples = left @ samples @ right
        series.append(gradient_scale * samples)
    schedule = np.interp(np.arange(step_count), [0, 4, step_count], [0.2, 1, 0.1])
    return ReplayInput(weights, [list(step) for step in zip(*series, strict=True)], schedule)


def write_variant(name, **constants):
    """Writes the built-in `name` with other values of `constants`, and returns the file's path."""
    source = (PROGRAM_DIRECTORY / f"{name}.opt").read_text(encoding="utf-8")
    for constant, value in constants.items():
        source, count = re.subn(rf"(?m)^    {constant} = .*", f"    {constant} = {value}", source)
        assert count == 1, f"{name} assigns {constant} {count} times, expected once"
    Path("variant.opt").write_text(source, encoding="utf-8")
    return "variant.opt"


def run_replay(run_json, program, replay_input):
    """Replays `program` on `replay_input`, through a file in the working directory."""
    steps = [
        {"lr": lr, "gradients": [gradient.ravel().tolist() for gradient in gradients]}
        for lr, gradients in zip(replay_input.schedule, replay_input.gradients, strict=True)
    ]
    flat_weights = [tensor.ravel().tolist() for tensor in replay_input.weights]
    with open("input.json", "w", encoding="utf-8") as file:
        json.dump({"shapes": SHAPES, "roles": ROLES, "weights": flat_weights, "steps": steps}, file)
    output = run_json("optforge", "replay", program, "input.json")

    def parse_tensors(tensors):
        return [np.array(flat, float).reshape(shape) for flat, shape in zip(tensors, SHAPES, strict=True)]

    updates = [parse_tensors(step) for step in output["updates"]]
    weights = [[np.float32(tensor).astype(float) for tensor in replay_input.weights]]
    for step in updates[:-1]:
        pairs = zip(weights[-1], step, strict=True)
        weights.append([(np.float32(tensor) - np.float32(update)).astype(float) for tensor, update in pairs])
    evaluation_weights = output.get("evaluation_weights") and parse_tensors(output["evaluation_weights"])
    return Trajectory(replay_input.gradients, replay_input.schedule, weights, updates, evaluation_weights)


def compute_relative_error(actual, expected):
    """Returns the norm of the difference over the norm of `expected`; 0 if both arrays are zero."""
    return np.linalg.norm(actual - expected) / (np.linalg.norm(expected) + 1e-30)


def compute_max_error(actual_updates, expected_updates, tensor_indices=None):
    """Returns the largest relative error of one tensor in one step; NaN if any error is."""
    return np.max(
        [
            compute_relative_error(actual[index], expected[index])
            for actual, expected in zip(actual_updates, expected_updates, strict=True)
            for index in tensor_indices or range(len(SHAPES))
        ]
    )
