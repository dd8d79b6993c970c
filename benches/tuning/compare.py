"""Compares tuners on the recorded tasks, at equal cost, by the log loss that they leave above the minimum.

Optuna and EGObox must be installed for their rows. `optforge` is whichever version is installed.
"""

import argparse
import math
import re
import statistics
from collections import Counter
from collections.abc import Callable

import numpy as np
import optforge
from space import (
    LOWER_BOUNDS,
    RATES,
    ROOT,
    STEP_COUNTS,
    UPPER_BOUNDS,
    Point,
    convert_to_point,
)
from surrogate import load_surrogate

#: For each task, the deviation of Muon's log loss near its optimum between runs with one seed.
NOISE_DEVIATIONS = (0.033, 0.059, 0.007, 0.002)
#: The trials at the full horizon that cost as much as one default tuning of a validation.
TRIAL_COUNT = 22
START = {"step_size": 0.01, "weight_decay": 0.1}
#: The peers search this far from the start, in log units.
SEARCH_RADIUS = 2.5


class RecordedTask:
    def __init__(self, program: str, task_index: int) -> None:
        self.program = program
        self.step_count = STEP_COUNTS[task_index]
        self.surrogate = load_surrogate(program, task_index)
        self.minimum = self.surrogate.find_minimum()
        self.start = convert_to_point(program, START, self.step_count)
        lower = np.maximum(self.start - SEARCH_RADIUS, LOWER_BOUNDS[: len(self.start)])
        upper = np.minimum(self.start + SEARCH_RADIUS, UPPER_BOUNDS[: len(self.start)])
        self.bounds = np.column_stack([lower, upper])
        self._noise_deviation = NOISE_DEVIATIONS[task_index]
        self._rng = np.random.default_rng(0)

    def run_trial(self, point: Point, halving_count: float = 0) -> float:
        return self.surrogate.predict(point, halving_count) + self._rng.normal(0, self._noise_deviation)


def convert_trial(task: RecordedTask, trial: optforge.Trial) -> Point:
    constants = {
        name: float(value) for name, value in re.findall(r"(\w+) = ([\d.e+-]+)\n", trial.program.source)
    }
    # A tuner may replace the evaluator's schedule. Of that, the records have only the warm-up.
    peak_index = int(np.argmax(trial.schedule))
    constants.setdefault("warmup_steps", peak_index if peak_index > 0.1 * trial.steps else 0)
    return convert_to_point(task.program, constants, trial.steps)


def tune_with_optforge(task: RecordedTask, repetition_count: int, trial_count: int | None) -> list[Point]:
    """Returns the points that a validation scores on the test split, one for each of its tunings."""
    points: dict[str, Point] = {}
    seed_counts: Counter[str] = Counter()

    def compute_loss(trial: optforge.Trial) -> float:
        if "step_size" not in trial.program.source:
            return 1e3
        point = convert_trial(task, trial)
        is_candidate = ("orthogonalize" in trial.program.source) == (task.program == "muon")
        if trial.split == "test" and trial.steps == task.step_count and is_candidate:
            points[trial.program.hash] = point
            seed_counts[trial.program.hash] += 1
        return math.exp(task.run_trial(point, math.log2(task.step_count / trial.steps)))

    source = (ROOT / "dsl/programs" / f"{task.program}.opt").read_text()
    for name, value in START.items():
        source = re.sub(rf"{name} = .*", f"{name} = {value}", source)
    evaluator = optforge.Evaluator(compute_loss, steps=task.step_count)
    seed_count = 6 * repetition_count
    optforge.validate(
        source, evaluator=evaluator, baselines=[], seeds=seed_count, trials=trial_count, quiet=True
    )
    # A probe of the sensitivity has one seed.
    del points[optforge.Program(source).hash]
    tuned_points = [point for key, point in points.items() if seed_counts[key] > 1]
    return tuned_points[:repetition_count]


def tune_with_optuna(task: RecordedTask, seed: int, sampler_name: str) -> Point:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    uses_horizons = sampler_name == "hyperband"
    sampler = (
        optuna.samplers.GPSampler(seed=seed)
        if sampler_name == "gp"
        else optuna.samplers.TPESampler(seed=seed)
    )
    pruner = optuna.pruners.HyperbandPruner(1, 16, reduction_factor=4)
    study = optuna.create_study(sampler=sampler, pruner=pruner, study_name=str(seed))
    study.enqueue_trial({str(index): value for index, value in enumerate(task.start.clip(*task.bounds.T))})
    cost = 0.0
    while cost < TRIAL_COUNT:
        trial = study.ask()
        point = np.array(
            [trial.suggest_float(str(index), *bounds) for index, bounds in enumerate(task.bounds)]
        )
        for halving_count in (4, 2, 0) if uses_horizons else (0,):
            cost += 0.5**halving_count
            value = task.run_trial(point, halving_count)
            trial.report(value, 16 >> halving_count)
            if halving_count > 0 and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, value)
    return np.array([study.best_params[str(index)] for index in range(len(task.start))])


def tune_with_egobox(task: RecordedTask, seed: int) -> Point:
    import egobox

    initial_count = TRIAL_COUNT // 2
    result = egobox.Egor(task.bounds.tolist(), n_doe=initial_count).minimize(
        lambda points: np.array([[task.run_trial(point)] for point in points]),
        max_iters=TRIAL_COUNT - initial_count,
        seed=seed,
    )
    return np.array(result.result.x_opt)


TUNERS: dict[str, Callable[[RecordedTask, int], list[Point]]] = {
    "optforge": lambda task, count: tune_with_optforge(task, count, None),
    "optforge-22": lambda task, count: tune_with_optforge(task, count, TRIAL_COUNT),
    "tpe": lambda task, count: [tune_with_optuna(task, seed, "tpe") for seed in range(count)],
    "hyperband": lambda task, count: [tune_with_optuna(task, seed, "hyperband") for seed in range(count)],
    "gp": lambda task, count: [tune_with_optuna(task, seed, "gp") for seed in range(count)],
    "egobox": lambda task, count: [tune_with_egobox(task, seed) for seed in range(count)],
    "start": lambda task, count: [task.start] * count,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tuners", nargs="+", choices=TUNERS)
    parser.add_argument("--repetitions", type=int, default=8)
    arguments = parser.parse_args()
    tasks = [RecordedTask(program, index) for program in RATES for index in range(len(STEP_COUNTS))]
    for name in arguments.tuners:
        regrets = [
            [
                task.surrogate.predict(point, 0) - task.minimum
                for point in TUNERS[name](task, arguments.repetitions)
            ]
            for task in tasks
        ]
        means = [statistics.mean(values) for values in regrets]
        deviation = math.sqrt(statistics.mean(statistics.variance(values) for values in regrets))
        by_task = " ".join(f"{mean:6.1%}" for mean in means)
        print(
            f"{name:12} regret {statistics.mean(means):5.1%}, deviation {deviation:5.1%}; by task {by_task}"
        )


if __name__ == "__main__":
    main()
