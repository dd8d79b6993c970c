"""Validates a known gain with the noise of real training: a form of Muon whose losses are multiplied by 0.97.

The argument is the executable of `cargo build --release --example train`.
"""

import argparse
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import optforge
from space import ROOT

#: The horizons of the tasks of the suite `quick`.
STEP_COUNTS = (1000, 1200, 480, 480)
LOSS_FACTOR = 0.97
CANDIDATE_PATH = ROOT / "benches/programs/muon_rewritten.opt"


def run_trial(trainer_path: str, trial: optforge.Trial) -> float:
    source = trial.program.source
    request = json.dumps([int(trial.task), trial.steps, trial.seed, source])
    loss = json.loads(subprocess.check_output([trainer_path, "quick"], input=request, text=True))
    # Tuning keeps the names of the candidate's parameters.
    is_candidate = "def train(p, d," in source
    return float(loss or "nan") * (LOSS_FACTOR if is_candidate else 1.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer_path")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    evaluators = [optforge.Evaluator(name=str(index), steps=count) for index, count in enumerate(STEP_COUNTS)]
    study = optforge.validate.start(
        CANDIDATE_PATH, evaluator=evaluators, baselines=["muon"], seed=arguments.seed
    )
    with study, ThreadPoolExecutor(2) as pool:
        while not study.done:
            trials = list(iter(study.ask, None))
            for trial, loss in zip(
                trials, pool.map(lambda trial: run_trial(arguments.trainer_path, trial), trials), strict=True
            ):
                study.tell(trial, loss)
    comparison = study.result().comparisons[1]
    print(comparison.verdict, comparison.difference, comparison.tunings)


if __name__ == "__main__":
    main()
