"""Times one search through the command line, through Python, and through Ray on the same cores.

Usage: python benches/overhead.py [PROGRAMS] [ROUNDS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import local_ray
import optforge
import optforge.ray
import ray

OPTFORGE = Path(__file__).parent.parent / "target/release/optforge"
PROGRAM_COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 3000
ROUND_COUNT = int(sys.argv[2]) if len(sys.argv) > 2 else 3


def time_search(search: Callable[[Path], object]) -> float:
    """Returns the seconds of `search`, from an empty cache."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ["OPTFORGE_CACHE"] = directory
        start = time.perf_counter()
        search(Path(directory) / "run")
        return time.perf_counter() - start


def search_on_command_line(out: Path) -> None:
    subprocess.run(
        [OPTFORGE, "search", f"--programs={PROGRAM_COUNT}", "--out", out], check=True, capture_output=True
    )


def search_in_python(out: Path) -> None:
    optforge.search(programs=PROGRAM_COUNT, out=out, quiet=True)


def time_search_on_ray() -> float:
    """Ray runs only while it is timed, or its idle processes would slow the others."""
    with local_ray.omit_api_server():
        ray.init(num_cpus=len(os.sched_getaffinity(0)), include_dashboard=False, logging_level="error")
    cluster = optforge.ray.Cluster()
    optforge.evaluate("sgd", seeds=64, cluster=cluster, quiet=True)
    seconds = time_search(
        lambda out: optforge.search(programs=PROGRAM_COUNT, out=out, quiet=True, cluster=cluster)
    )

    # One-step jobs, each in a batch of its own, isolate the driver's cost per batch.
    with tempfile.NamedTemporaryFile("w", suffix=".ron") as suite:
        print(
            '(tasks: [(name: "t", data: "digits", model: Mlp(hidden: []), batch: 1, steps: 1)])',
            file=suite,
            flush=True,
        )
        cluster.cores = lambda: 1000  # type: ignore[method-assign]
        start = time.process_time()
        optforge.evaluate("sgd", suite=suite.name, seeds=1000, cluster=cluster, quiet=True)
        print(f"a batch costs the driver {time.process_time() - start:.2f} ms")
    ray.shutdown()
    return seconds


rounds = [
    (time_search(search_on_command_line), time_search(search_in_python), time_search_on_ray())
    for _ in range(ROUND_COUNT)
]
command_line, python, cluster = map(statistics.median, zip(*rounds, strict=True))
print(f"command line {command_line:.1f} s")
print(f"Python {python / command_line:.3f}x; Ray {cluster / command_line:.3f}x")
