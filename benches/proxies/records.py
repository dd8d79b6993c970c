"""Records the losses of the reference set, and loads them in step equivalents.

Run as a script, it records everything again in about two CPU hours. It resumes after an interruption.
"""

import gzip
import json
import math
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

DIRECTORY = Path(__file__).parent
ROOT = DIRECTORY.parents[1]
#: The programs whose losses at half the horizon give each task's slope.
SLOPE_PROGRAMS = ["muon", "normuon", "forged", "soap", "soap_muon", "kl_shampoo"]
PRETUNING_OPTIONS = ["--pretune", str(DIRECTORY / "pretuning.ron")]
REFERENCE_OPTIONS = [*PRETUNING_OPTIONS, "--suite", "development-large", "--seeds", "12,8,12,4"]
CANDIDATE_OPTIONS = [
    *PRETUNING_OPTIONS,
    "--suite",
    str(DIRECTORY / "candidates.ron"),
    "--seeds",
    "4",
    "--step-size-only",
]
#: The suites that check.py reads, with the weights of their tasks.
CHECKED_SUITES = {"default": [1.0] * 6, "standard": [1.29, 0.27, 0.78, 1.66]}


@dataclass
class Records:
    programs: list[str]
    tasks: list[str]
    #: By program, task and half of the seeds. It is infinite after a divergence.
    log_losses: Array
    #: By task, the estimated operations of one run of Muon.
    flop_counts: Array
    #: By task, the median factor of the tuned step size over the pretuned one.
    step_scales: Array


def load_records(name: str) -> Records:
    with gzip.open(DIRECTORY / f"records/{name}.jsonl.gz", "rt") as file:
        rows = {(Path(row["program"]).stem, row["task"]): row for row in map(json.loads, file)}
    programs = sorted({program for program, _ in rows})
    tasks = list(dict.fromkeys(task for _, task in rows))

    for row in rows.values():
        log_losses = np.nan_to_num(np.array(row["log_losses"], dtype=float), nan=math.inf)
        row["log_losses"] = log_losses.reshape(2, -1).mean(axis=1)

    def collect_values(key: str) -> Array:
        return np.array([[rows[program, task][key] for task in tasks] for program in programs])

    return Records(
        programs,
        tasks,
        collect_values("log_losses"),
        collect_values("flops")[programs.index("muon")],
        np.median(collect_values("step_size") / collect_values("pretuned_step_size"), axis=0),
    )


def compute_slopes(records: Records, halved: Records) -> Array:
    """Returns, for each task, the decrease in log loss when the log of the steps increases by 1."""
    indices = [records.programs.index(program) for program in halved.programs]
    gains = halved.log_losses - records.log_losses[indices]
    return np.asarray(gains.mean(axis=(0, 2)) / math.log(2))


def record_losses(name: str, arguments: list[str]) -> None:
    command = ["cargo", "bench", "--quiet", "--bench", "search", "--", "record"]
    environment = os.environ | {"OPTFORGE_CACHE": str(ROOT / "target/proxy-bench")}
    output = subprocess.check_output([*command, *arguments], cwd=ROOT, env=environment)
    (DIRECTORY / f"records/{name}.jsonl.gz").write_bytes(gzip.compress(output, mtime=0))


def main() -> None:
    programs = ["adamw", "shampoo", *SLOPE_PROGRAMS]
    programs += [str(path.relative_to(ROOT)) for path in sorted(DIRECTORY.glob("programs/*.opt"))]
    halving = ["--horizon-factor", "0.5", *SLOPE_PROGRAMS]
    record_losses("reference", [*REFERENCE_OPTIONS, "--trials", "16,12,8,4,4", *programs])
    record_losses("reference-halved", [*REFERENCE_OPTIONS, "--trials", "16,12,8,4", *halving])
    record_losses("candidates", [*CANDIDATE_OPTIONS, "--trials", "4", *programs])
    record_losses("candidates-halved", [*CANDIDATE_OPTIONS, "--trials", "4", *halving])
    for suite in CHECKED_SUITES:
        options = ["--pretune", suite, "--pretune-trials", "32", "--suite", suite, "--seeds", "8"]
        record_losses(suite, [*options, *programs])


if __name__ == "__main__":
    main()
