"""Measures the time of a training step in optforge and in warm XLA."""

import json
import runpy
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from peers import TimedCall, create_optimizers, prepare_jax_run
from workloads import Workload

ROOT = Path(__file__).parent.parent
OPTFORGE = ROOT / "target/release/optforge"
ROUND_COUNT = 5
# The approximate duration of one timing. Longer training runs are shortened.
TIMING_SECONDS = 0.1
MIN_STEP_COUNT = 8


class StepTimes(NamedTuple):
    """Seconds per step."""

    optforge: float
    xla: float


def measure_seconds(run: TimedCall, repeat_count: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeat_count):
        run()
    return (time.perf_counter() - start) / repeat_count


def measure_minimums(runs: list[TimedCall]) -> list[float]:
    """Returns the seconds of each run in its fastest round. Rounds interleave the runs, so that all have
    the same chance of an otherwise idle CPU."""
    repeat_counts = [max(1, round(TIMING_SECONDS / measure_warm_seconds(run))) for run in runs]
    rounds = [list(map(measure_seconds, runs, repeat_counts)) for _ in range(ROUND_COUNT)]
    return [min(times) for times in zip(*rounds, strict=True)]


def measure_warm_seconds(run: TimedCall) -> float:
    run()
    return measure_seconds(run)


def run_optforge(*arguments: object) -> Any:
    command = [str(part) for part in (OPTFORGE, *arguments, "--json")]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def load_export(program: str, framework: str, directory: Path) -> dict[str, Any]:
    path = directory / "exported.py"
    path.write_text(run_optforge("export", program, "--to", framework)["source"])
    return runpy.run_path(str(path))


class Evaluation:
    """An `optforge eval` process."""

    def __init__(self, program: str, workload: Workload, directory: Path) -> None:
        self.program = program
        self.step_count = workload.task["steps"]
        self.suite_path = workload.write_suite(Path(tempfile.mkdtemp(dir=directory)))
        self.seed_count = 1

    def __call__(self) -> None:
        options = ["--suite", self.suite_path, "--seeds", self.seed_count, "--threads", 1]
        runs = run_optforge("eval", self.program, *options)["runs"]
        assert [run["steps"] for run in runs] == [self.step_count] * self.seed_count


def fit_to_timing(program: str, workload: Workload, startup: Evaluation, directory: Path) -> Workload:
    """Shortens `workload` so that a run in optforge takes at most about `TIMING_SECONDS`."""
    probe = Evaluation(program, workload.with_steps(MIN_STEP_COUNT), directory)
    seconds = max(measure_seconds(probe) - measure_seconds(startup), 1e-6)
    step_count = max(MIN_STEP_COUNT, int(MIN_STEP_COUNT * TIMING_SECONDS / seconds))
    return workload.with_steps(min(step_count, workload.task["steps"]))


def compare_programs(programs: list[str], workload: Workload, directory: Path) -> list[StepTimes]:
    """Times each of `programs` on `workload`.

    XLA's time is that of the fastest form of the optimizer. The first program also selects the fastest
    form of the model. optforge's time includes initialization, but not the startup and the reading of data.
    """
    startup = Evaluation("sgd", workload.with_trivial_model(), directory)
    model_forms = [False, True] if workload.get_model()[0] in ("Cnn", "Transformer") else [False]
    results = []
    for program in programs:
        shortened = fit_to_timing(program, workload, startup, directory)
        evaluation = Evaluation(program, shortened, directory)
        for _ in range(2):
            startup_seconds = measure_seconds(startup)
            seconds = max(measure_seconds(evaluation) - startup_seconds, startup_seconds / 10)
            duration = max(TIMING_SECONDS, 5 * startup_seconds)
            evaluation.seed_count = max(1, round(evaluation.seed_count * duration / seconds))
        optimizers = create_optimizers(program, load_export(program, "optax", directory)["forged"], shortened)
        forms = [(optimizer, uses_library) for optimizer in optimizers for uses_library in model_forms]
        peers = [prepare_jax_run(shortened, *form)() for form in forms]
        startup_seconds, seconds, *peer_seconds = measure_minimums([startup, evaluation, *peers])
        xla_seconds = min(peer_seconds)
        model_forms = [forms[peer_seconds.index(xla_seconds)][1]]
        run_seconds = (seconds - startup_seconds) / evaluation.seed_count
        results.append(StepTimes(run_seconds / evaluation.step_count, xla_seconds / evaluation.step_count))
    return results
