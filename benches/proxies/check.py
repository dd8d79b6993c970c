"""Checks how well a proxy suite ranks the reference set, after each program is tuned on that suite alone."""

import numpy as np
from choose import load_reference
from records import CHECKED_SUITES, load_records
from scipy.stats import spearmanr


def main() -> None:
    reference, reference_scores, best_indices = load_reference()
    scores = reference_scores.mean(axis=2)
    target = scores.mean(axis=1)
    print(f"| suite | all {len(target)} | the {len(best_indices)} best | those, on the language model |")
    print("|---|---|---|---|")
    for name, weights in CHECKED_SUITES.items():
        records = load_records(name)
        assert records.programs == reference.programs
        log_losses = records.log_losses.mean(axis=2)
        fitnesses = np.average(log_losses, axis=1, weights=weights)
        results = [
            spearmanr(fitnesses, target),
            spearmanr(fitnesses[best_indices], target[best_indices]),
            spearmanr(fitnesses[best_indices], scores[best_indices, -1]),
        ]
        print(f"| `{name}` | {' | '.join(f'{result.statistic:.2f}' for result in results)} |")
        gaps = log_losses[:, -1] - log_losses[records.programs.index("muon"), -1]
        for program in ["adamw", "soap"]:
            gap = gaps[records.programs.index(program)]
            print(f"  {program} against muon on its language model: {gap:+.1%}")


if __name__ == "__main__":
    main()
