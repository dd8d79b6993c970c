"""Runs a very long search on a very small task, then times the commands that take its run, or other runs.

Usage: python benches/scale.py PROGRAMS|RUN...
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import optforge

OPTFORGE = Path(__file__).parent.parent / "target/release/optforge"
# Training takes almost no time, so proposal and storage dominate.
TASK = '(name: "t", data: "digits", model: Mlp(hidden: [4]), batch: 16, steps: 8, scored_examples: 16)'
INTERVAL_COUNT = 5


def run_search(programs: int, directory: Path) -> Path:
    (directory / "suite.ron").write_text(f"(tasks: [{TASK}])")
    command = [str(OPTFORGE), "search", "--suite=suite.ron", f"--programs={programs}", "--out=run"]
    process = subprocess.Popen(
        command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    counts = (re.search(r"(\d+) programs, (\d+) trained", line) for line in process.stderr or [])
    progress = [(time.perf_counter(), int(count[1]), int(count[2])) for count in counts if count]
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    boundaries = [
        progress[part * (len(progress) - 1) // INTERVAL_COUNT] for part in range(INTERVAL_COUNT + 1)
    ]
    spans = [(start, end) for start, end in pairwise(boundaries) if end > start]
    for column, name in [(1, "proposed"), (2, "trained and stored")]:
        rates = [f"{(end[column] - start[column]) / (end[0] - start[0]):.0f}" for start, end in spans]
        print(f"{name} each second, as the search went on: {', '.join(rates)}")
    print(f"peak memory: {usage.ru_maxrss / 1024:.0f} MB")
    return directory / "run"


def measure_milliseconds(call: Callable[[], object], repeat: int) -> str:
    return f"{statistics.median(timeit.repeat(call, number=1, repeat=repeat)) * 1e3:.0f}"


def time_commands(run: Path, directory: Path) -> None:
    """Commands that change a run use a merged copy. The funnel's training time is negligible."""
    search = optforge.Run(run).results["search"]
    size = (run / "run.sqlite").stat().st_size
    print(f"\n{search['programs']} programs, {search['unique']} stored in {size / 1e6:.0f} MB")
    print("| ms | command line | Python |\n|---|---|---|")

    def print_row(arguments: list[str | Path], call: Callable[[], object], repeat: int = 5) -> None:
        process = partial(subprocess.run, [OPTFORGE, *arguments], check=True, capture_output=True)
        cells = [measure_milliseconds(function, repeat) for function in (process, call)]
        print(f"| {arguments[0]} | {' | '.join(cells)} |", flush=True)

    merged_path = directory / "merged"
    python_merged_path = directory / "merged in Python"
    print_row(["inspect", run], lambda: optforge.Run(run).best.inspect())
    print_row(["top", run], lambda: optforge.Run(run).top())
    print_row(["export", run, "--to=torch"], lambda: optforge.Run(run).best.export("torch"))
    print_row(["report", run], lambda: optforge.Run(run).report())
    print_row(
        ["merge", run, "--out", merged_path],
        lambda: optforge.merge(run, out=python_merged_path, quiet=True),
        repeat=1,
    )
    print_row(
        ["funnel", merged_path, "--suite=tiny"],
        lambda: optforge.Run(python_merged_path).funnel(suite="tiny", quiet=True),
        repeat=1,
    )


if len(sys.argv) < 2:
    sys.exit(__doc__)
for argument in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as directory_name:
        os.environ["OPTFORGE_CACHE"] = directory_name
        time_commands(
            run_search(int(argument), Path(directory_name)) if argument.isdigit() else Path(argument),
            Path(directory_name),
        )
