"""Records the losses of AdamW and Muon on the suite `development`, over hyperparameters and horizons.

Each round samples around the best points of the earlier ones, so the records are dense near the optimum.
The argument is the executable of `cargo build --release --example train`.
"""

import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from space import (
    LOWER_BOUNDS,
    RATES,
    ROOT,
    STEP_COUNTS,
    UPPER_BOUNDS,
    Point,
    convert_to_constants,
    convert_to_point,
    format_program,
)

RECORD_PATH = ROOT / "benches/tuning/records.npz"
#: For each number of halvings of the horizon, the number of points in a round.
POINT_COUNTS = {0: 50, 1: 50, 2: 50, 3: 60, 4: 60}
#: For each round, the standard deviation of the points.
SPREADS = (1.6, 1.3, 1.1, 1.0, 0.8, 0.6)
SEED_COUNT = 4


def record_task(program: str, task_index: int, command: list[str]) -> Point:
    """Returns one row for each training run: halvings, seed, log loss or NaN, and the point."""
    rng = np.random.default_rng(task_index)
    start = convert_to_point(program, {"step_size": 0.01, "weight_decay": 0.05}, STEP_COUNTS[task_index])
    lower, upper = LOWER_BOUNDS[: len(start)], UPPER_BOUNDS[: len(start)]
    scales = np.array([0.8] * 4 + [1.0] * 4 + [0.7, 0.4, 1.5] + [1.0] * len(RATES[program]))
    rows: list[list[float]] = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as trainer:
        assert trainer.stdin and trainer.stdout
        for spread in SPREADS:
            for halving_count, point_count in POINT_COUNTS.items():
                finished = [row for row in rows if row[0] == halving_count and not math.isnan(row[2])]
                elites = sorted(finished, key=lambda row: row[2])[:12]
                center = np.mean(elites, axis=0)[3:] if elites else start
                step_count = math.ceil(STEP_COUNTS[task_index] / 2**halving_count)
                for seed in rng.integers(SEED_COUNT, size=point_count).tolist():
                    point = np.clip(center + spread * scales * rng.normal(size=len(start)), lower, upper)
                    source = format_program(program, convert_to_constants(program, point, step_count))
                    print(json.dumps([task_index, step_count, seed, source]), file=trainer.stdin, flush=True)
                    loss = json.loads(trainer.stdout.readline())
                    rows.append([halving_count, seed, math.log(loss) if loss else math.nan, *point])
    return np.array(rows)


def main() -> None:
    command = [sys.argv[1], "development"]
    cases = [(program, index) for program in reversed(RATES) for index in range(len(STEP_COUNTS))]
    with ThreadPoolExecutor(2) as pool:
        tables = pool.map(lambda case: record_task(case[0], case[1], command).astype(np.float32), cases)
        names = (f"{program}-{index}" for program, index in cases)
        np.savez_compressed(RECORD_PATH, allow_pickle=False, **dict(zip(names, tables, strict=True)))


if __name__ == "__main__":
    main()
