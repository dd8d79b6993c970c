"""Validates other forms of Muon against Muon, where the true difference is 0 and the true speed-up is 1.

The seeds take the four forms in turn. Each result is saved, so a stopped benchmark continues.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
from collections import Counter
from typing import Any

from space import ROOT

OUTPUT_DIRECTORY = ROOT / "target/tuning-bench/ties"
PRETUNED_PATH = OUTPUT_DIRECTORY / "muon_pretuned.opt"
PROGRAM_PATHS = (
    PRETUNED_PATH,
    ROOT / "benches/programs/muon_mistuned.opt",
    ROOT / "benches/programs/muon_rewritten.opt",
    ROOT / "benches/programs/muon_with_options.opt",
)


def compare_with_muon(binary: str, seed: int) -> Any:
    """Returns the comparison of one form with Muon, and the CPU time of the whole validation."""
    result_path = OUTPUT_DIRECTORY / f"{seed}.json"
    if not result_path.exists():
        program_path = PROGRAM_PATHS[seed % len(PROGRAM_PATHS)]
        options = ["--seed", str(seed), "--json"]
        start_seconds = os.times().children_user
        result = json.loads(subprocess.check_output([binary, "validate", program_path, *options]))
        result["cpu_seconds"] = round(os.times().children_user - start_seconds)
        result_path.write_text(json.dumps(result))
    result = json.loads(result_path.read_text())
    comparison = next(comparison for comparison in result["comparisons"] if comparison["baseline"] == "muon")
    return comparison | {"cpu_seconds": result["cpu_seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default=str(ROOT / "target/release/optforge"))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    if not PRETUNED_PATH.exists():
        PRETUNED_PATH.write_bytes(
            subprocess.check_output([arguments.binary, "tune", "muon", "--trials", "144"])
        )

    comparisons = []
    for seed in range(arguments.seeds):
        comparison = compare_with_muon(arguments.binary, seed)
        comparisons.append(comparison)
        difference = "{mean:+.2%} [{low:+.2%}, {high:+.2%}]".format(**comparison["difference"])
        speedup = "{mean:.3f} [{low:.3f}, {high:.3f}]".format(**comparison["speedup"])
        form = PROGRAM_PATHS[seed % len(PROGRAM_PATHS)].stem
        details = (comparison[key] for key in ("verdict", "speedup_bound", "tunings", "cpu_seconds"))
        print(seed, form, difference, speedup, *details, flush=True)
    mean_difference = statistics.mean(comparison["difference"]["mean"] for comparison in comparisons)
    mean_log_speedup = statistics.mean(math.log(comparison["speedup"]["mean"]) for comparison in comparisons)
    verdict_counts = dict(Counter(comparison["verdict"] for comparison in comparisons))
    print(
        f"mean difference {mean_difference:+.2%}, speed-up {math.exp(mean_log_speedup):.3f}, {verdict_counts}"
    )


if __name__ == "__main__":
    main()
