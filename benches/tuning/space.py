"""The hyperparameters of a recorded task, as coordinates and as the constants of a program."""

import math
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Point = NDArray[np.float64]

ROOT = Path(__file__).resolve().parents[2]
#: The horizons of the tasks of the suite `development`.
STEP_COUNTS = (1000, 1200, 480, 480)
ROLES = ("embedding", "output", "vector")
#: For each recorded program, the defaults of its momentum rates.
RATES = {
    "adamw": {"rate1": 0.1, "rate2": 0.001},
    "muon": {"rate1": 0.1, "rate2": 0.001, "matrix_rate": 0.05},
}
SHRINKAGE_OFFSET = WARMUP_OFFSET = 0.05
MAX_CLIPPING_NORM = 8.0
#: The bounds of: 4 step sizes, 4 shrinkages, warm-up, schedule power, clipping, and the rates.
LOWER_BOUNDS = np.array([-10.0] * 4 + [math.log(0.05)] * 5 + [-1.6, 0.0] + [-8.5] * 3)
UPPER_BOUNDS = np.array([0.5] * 4 + [3.5] * 4 + [-0.3, 1.4, 6.0] + [2.0] * 3)


def convert_to_constants(program: str, point: Point, step_count: int) -> dict[str, float]:
    """Returns the constants for a point. A shrinkage is the weight decay times the sum of the step sizes."""
    step_sizes = np.exp(point[:4])
    shrinkages = np.maximum(np.exp(point[4:8]) - SHRINKAGE_OFFSET, 1e-4)
    decays = shrinkages / (step_sizes * step_count / 2)
    constants = {"step_size": step_sizes[0], "weight_decay": decays[0]}
    for index, role in enumerate(ROLES, 1):
        constants[f"{role}_step_factor"] = step_sizes[index] / step_sizes[0]
        constants[f"{role}_decay_factor"] = decays[index] / decays[0]
    constants["warmup_steps"] = max(math.exp(point[8]) - WARMUP_OFFSET, 0.0) * step_count
    constants["schedule_power"] = math.exp(point[9])
    constants["max_norm"] = MAX_CLIPPING_NORM * math.exp(-point[10]) if point[10] > 0 else 1e9
    for name, logit in zip(RATES[program], point[11:], strict=True):
        constants[name] = 1 / (1 + math.exp(-logit))
    return {name: float(value) for name, value in constants.items()}


def convert_to_point(program: str, constants: dict[str, float], step_count: int) -> Point:
    """The inverse of `convert_to_constants`. An option that `constants` lacks has its neutral value."""
    step_factors = np.array([1.0] + [constants.get(f"{role}_step_factor", 1.0) for role in ROLES])
    decay_factors = np.array([1.0] + [constants.get(f"{role}_decay_factor", 1.0) for role in ROLES])
    step_sizes = constants["step_size"] * step_factors
    shrinkages = constants["weight_decay"] * decay_factors * step_sizes * step_count / 2
    # Muon's `matrix_scale` is a second factor on the step size of hidden matrices.
    step_sizes[0] *= constants.get("matrix_scale", 0.2) / 0.2
    rates = np.clip([constants.get(name, default) for name, default in RATES[program].items()], 1e-9, 0.999)
    return np.array(
        [
            *np.log(step_sizes),
            *np.log(shrinkages + SHRINKAGE_OFFSET),
            math.log(constants.get("warmup_steps", 0.0) / step_count + WARMUP_OFFSET),
            math.log(constants.get("schedule_power", 1.0)),
            max(math.log(MAX_CLIPPING_NORM / constants.get("max_norm", 1e9)), 0.0),
            *np.log(rates / (1 - rates)),
        ]
    )


def format_program(program: str, constants: dict[str, float]) -> str:
    """Returns the source of a built-in with every option."""
    source = (ROOT / "dsl/programs" / f"{program}.opt").read_text()
    source = re.sub(rf"    ({'|'.join(constants)}) = .*\n", "", source)
    lines = [f"{name} = {value:.6g}" for name, value in constants.items()]
    lines.append("g = clip_by_global_norm(g, max_norm)")
    lines.append("lr = minimum(lr ** schedule_power, step() / warmup_steps)")
    for name, kind in (("step_size", "step"), ("weight_decay", "decay")):
        embedding, output, vector = (f"{role}_{kind}_factor" for role in ROLES)
        lines.append(
            f"{name} = {name} * if_matrix(1, if_embedding({embedding}, if_output({output}, {vector})))"
        )
    return source.replace("lr):\n", "lr):\n" + "".join(f"    {line}\n" for line in lines))
