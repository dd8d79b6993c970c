"""Chooses the cheap tasks, and their weights, that best predict the ranking of the reference set.

All scores are in step equivalents: differences in log loss, over the task's slope against log steps.
"""

import argparse
import itertools

import numpy as np
from numpy.typing import NDArray
from records import Array, Records, compute_slopes, load_records
from scipy.stats import spearmanr

Indices = NDArray[np.intp]

BEST_PROGRAM_COUNT = 50
#: A score counts as at most this far behind Muon's, so that one divergence does not decide the choice.
MAX_SCORE = 1.5
#: A task on which more steps gain less than this has no meaningful step equivalent.
MIN_SLOPE = 0.04
#: A suite has one task with each of these in its name. Free weights fit the reference set's noise.
FAMILIES = ["residual", "autoencoder", "cnn", "gpt"]
#: On a language model, SOAP must lead Muon, and Muon AdamW, by this much log loss.
MIN_ORDER_GAP = 0.005
FOLD_COUNT = 5
REPETITION_COUNT = 20


def compute_scores(records: Records, slopes: Array) -> Array:
    """Returns the log of the steps that each program needs, over Muon's, by program, task and half."""
    differences = records.log_losses - records.log_losses[records.programs.index("muon")]
    return np.asarray(np.minimum(differences / np.maximum(slopes, MIN_SLOPE)[:, None], MAX_SCORE))


def load_reference() -> tuple[Records, Array, Indices]:
    """Returns the reference set's records, their scores, and the indices of the best programs."""
    records = load_records("reference")
    scores = compute_scores(records, compute_slopes(records, load_records("reference-halved")))
    return records, scores, np.argsort(scores.mean(axis=(1, 2)))[:BEST_PROGRAM_COUNT]


def list_suites(candidates: Records, slopes: Array, budget: float) -> Indices:
    """Returns the task indices of each suite that costs at most `budget`."""
    log_losses = candidates.log_losses.mean(axis=2)
    known_order = [candidates.programs.index(name) for name in ["soap", "muon", "adamw"]]
    has_known_order = (np.diff(log_losses[known_order], axis=0) > MIN_ORDER_GAP).all(axis=0)
    is_eligible = (slopes > MIN_SLOPE) & (has_known_order | ["gpt" not in task for task in candidates.tasks])
    families = [
        np.flatnonzero(is_eligible & [family in task for task in candidates.tasks]) for family in FAMILIES
    ]
    suites = np.array(list(itertools.product(*families)))
    return np.asarray(suites[candidates.flop_counts[suites].sum(axis=1) <= budget * 1e9])


def choose_suite(fitnesses: Array, target: Array) -> int:
    """Returns the column of `fitnesses` that has the highest correlation with `target`."""
    return int(np.argmax((target - target.mean()) @ fitnesses / fitnesses.std(axis=0)))


def cross_validate(fitnesses: Array, target: Array) -> float:
    """Returns the mean Spearman correlation when each program is scored by a suite chosen without it."""
    rng = np.random.default_rng(0)
    correlations = []
    for _ in range(REPETITION_COUNT):
        predictions = np.empty(len(target))
        for fold in np.array_split(rng.permutation(len(target)), FOLD_COUNT):
            others = np.setdiff1d(np.arange(len(target)), fold)
            chosen = fitnesses[:, choose_suite(fitnesses[others], target[others])]
            predictions[fold] = (chosen[fold] - chosen[others].mean()) / chosen[others].std()
        correlations.append(spearmanr(predictions, target).statistic)
    return float(np.mean(correlations))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("budgets", nargs="*", type=float, default=[12, 16, 32], help="in 10⁹ operations")
    arguments = parser.parse_args()

    reference, reference_scores, best_indices = load_reference()
    scores_by_half = reference_scores.mean(axis=1)
    target = scores_by_half[best_indices].mean(axis=1)
    split_half_correlation = spearmanr(*scores_by_half[best_indices].T).statistic
    print(f"The {len(target)} best of {len(scores_by_half)} programs")
    print(f"Spearman correlation between the halves of the seeds: {split_half_correlation:.2f}")

    candidates = load_records("candidates")
    assert candidates.programs == reference.programs
    slopes = compute_slopes(candidates, load_records("candidates-halved"))
    scores = compute_scores(candidates, slopes)[best_indices].mean(axis=2)
    for budget in arguments.budgets:
        suites = list_suites(candidates, slopes, budget)
        fitnesses = scores[:, suites].mean(axis=2)
        suite_index = choose_suite(fitnesses, target)
        print(
            f"\nBudget {budget:g}: Spearman {spearmanr(fitnesses[:, suite_index], target).statistic:.2f}, "
            f"and {cross_validate(fitnesses, target):.2f} on programs left out"
        )
        task_indices = suites[suite_index]
        weights = 1 / slopes[task_indices]
        for index, weight in zip(task_indices, weights / weights.mean(), strict=True):
            print(
                f"  {candidates.tasks[index]:26} cost {candidates.flop_counts[index] / 1e9:4.1f}  "
                f"weight {weight:.2f}  step_scale {candidates.step_scales[index]:.2f}"
            )


if __name__ == "__main__":
    main()
