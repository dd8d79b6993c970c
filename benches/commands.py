"""Times each command through the command line and through Python, on a short program and a long one.

Every call starts from an empty cache. The commands on a run get a search that starts from the program.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import optforge

ROOT = Path(__file__).parent.parent
# For each program, the number of rows and columns of the matrix that it is replayed on.
PROGRAMS = {"lion": 8, str(ROOT / "benches/programs/transcendental.opt"): 512}
REPLAY_STEP_COUNT = 20
SEARCH_PROGRAM_COUNT = 300
# A call is repeated until it has taken this long in total, and its fastest time counts.
MIN_TOTAL_SECONDS = 1.0
MAX_REPETITION_COUNT = 5


@dataclass
class Command:
    """A command in both interfaces. In operands and options, `{name}` is a placeholder."""

    function: Callable[..., object] | None
    operands: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    #: The options that `--suite` sets. They also mark the commands that train.
    suite_options: tuple[str, ...] | None = None


SEARCH_OPTIONS = {"start": "{program}", "programs": SEARCH_PROGRAM_COUNT, "out": "{out}"}
COMMANDS = {
    "inspect": Command(lambda program: optforge.Program(program).inspect(), ["{program}"]),
    "export": Command(
        lambda program, to: optforge.Program(program).export(to), ["{program}"], {"to": "torch"}
    ),
    "replay": Command(None, ["{program}", "{replay}"]),
    "eval": Command(optforge.evaluate, ["{program}"], suite_options=("suite",)),
    "tune": Command(optforge.tune, ["{program}"], suite_options=("suite",)),
    "ablate": Command(optforge.ablate, ["{program}"], suite_options=("suite",)),
    "simplify": Command(optforge.simplify, ["{program}"], suite_options=("suite",)),
    "validate": Command(optforge.validate, ["{program}"], suite_options=("suite",)),
    "search": Command(optforge.search, [], SEARCH_OPTIONS, ("suite",)),
    "resume": Command(
        lambda run, **options: optforge.Run(run).resume(**options),
        ["{run}"],
        {"programs": 2 * SEARCH_PROGRAM_COUNT},
        (),
    ),
    "merge": Command(optforge.merge, ["{run}"], {"out": "{out}"}, ()),
    "top": Command(lambda run: optforge.Run(run).top(), ["{run}"]),
    "report": Command(lambda run: optforge.Run(run).report(), ["{run}"]),
    "funnel": Command(lambda run, **options: optforge.Run(run).funnel(**options), ["{run}"], {}, ("suite",)),
    "discover": Command(optforge.discover, [], SEARCH_OPTIONS, ("suite", "larger")),
}
# With the default suites, these take several minutes for each cell.
SLOW_COMMANDS = ("funnel", "discover")


@dataclass(frozen=True)
class Benchmark:
    """The measurements of one program, whose input files are in `directory`."""

    binary: Path
    suite: str | None
    program: str
    directory: Path

    def run_binary(self, name: str, *operands: str, **options: object) -> None:
        flags = [f"--{key}={value}" for key, value in options.items()]
        subprocess.run([self.binary, name, *operands, *flags], check=True, capture_output=True)

    def create_input(self, template: object, call_directory: Path) -> Any:
        """Returns the value of an operand or an option, and creates any file that it needs."""
        match template:
            case "{program}":
                return self.program
            case "{replay}":
                return str(write_replay(self.directory / "replay.json", PROGRAMS[self.program]))
            case "{run}":
                return str(shutil.copytree(create_run(self), call_directory / "run"))
            case "{out}":
                return str(call_directory / "out")
        return template

    def time_call(self, command: Command, call: Callable[..., object]) -> tuple[float, float]:
        """Returns the seconds of `call`, and its CPU utilization as a fraction of all cores."""
        with tempfile.TemporaryDirectory(dir=self.directory) as directory_name:
            directory = Path(directory_name)
            operands = [self.create_input(operand, directory) for operand in command.operands]
            options = {key: self.create_input(value, directory) for key, value in command.options.items()}
            if self.suite:
                options |= dict.fromkeys(command.suite_options or (), self.suite)
            os.environ["OPTFORGE_CACHE"] = str(directory / "cache")
            start = time.perf_counter()
            start_cpu_seconds = sum(os.times()[:4])
            call(*operands, **options)
            seconds = time.perf_counter() - start
            cpu_seconds = sum(os.times()[:4]) - start_cpu_seconds
        return seconds, cpu_seconds / seconds / len(os.sched_getaffinity(0))

    def time_fastest_call(self, command: Command, call: Callable[..., object]) -> tuple[float, float]:
        timings: list[tuple[float, float]] = []
        while (
            len(timings) < MAX_REPETITION_COUNT and sum(seconds for seconds, _ in timings) < MIN_TOTAL_SECONDS
        ):
            timings.append(self.time_call(command, call))
        return min(timings)

    def measure_cells(self, name: str) -> str:
        command = COMMANDS[name]
        seconds, utilization = self.time_fastest_call(command, partial(self.run_binary, name))
        python = ""
        if function := command.function:
            call = function if command.suite_options is None else partial(function, quiet=True)
            python = f"{self.time_fastest_call(command, call)[0]:.3g}"
        # The clock of CPU time ticks every 10 ms.
        busy = f"{utilization:.0%}" if seconds >= 0.1 else ""
        return f"{seconds:.3g} | {python} | {busy}"


@cache
def write_replay(path: Path, size: int) -> Path:
    weights, *gradients = (
        np.random.default_rng(0).normal(size=(1 + REPLAY_STEP_COUNT, 1, size * size)).tolist()
    )
    steps = [{"lr": 1, "gradients": step} for step in gradients]
    path.write_text(json.dumps({"shapes": [[size, size]], "weights": weights, "steps": steps}))
    return path


@cache
def create_run(benchmark: Benchmark) -> Path:
    path = benchmark.directory / "run"
    os.environ["OPTFORGE_CACHE"] = str(benchmark.directory / "cache")
    suite = benchmark.suite or "default"
    benchmark.run_binary(
        "search", start=benchmark.program, programs=SEARCH_PROGRAM_COUNT, suite=suite, out=path
    )
    return path


def time_python(source: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", source], check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "commands", nargs="*", metavar="COMMAND", help=f"by default all but {' and '.join(SLOW_COMMANDS)}"
    )
    parser.add_argument("--suite", help="the tasks of all stages, such as tiny, instead of the defaults")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/optforge")
    arguments = parser.parse_args()
    if unknown := set(arguments.commands) - set(COMMANDS):
        parser.error(f"unknown command {min(unknown)}; use {', '.join(COMMANDS)}")

    titles = [title for program in PROGRAMS for title in [f"{Path(program).stem}: seconds", "Python", "busy"]]
    print(f"| command | {' | '.join(titles)} |\n{'|---' * (1 + len(titles))}|")
    with tempfile.TemporaryDirectory() as directory:
        benchmarks = [
            Benchmark(arguments.binary, arguments.suite, program, Path(tempfile.mkdtemp(dir=directory)))
            for program in PROGRAMS
        ]
        for name in arguments.commands or [name for name in COMMANDS if name not in SLOW_COMMANDS]:
            row = [benchmark.measure_cells(name) for benchmark in benchmarks]
            print(f"| `{name}` | {' | '.join(row)} |", flush=True)
    import_seconds = time_python("import optforge") - time_python("")
    print(f"\nPython's times exclude `import optforge`, which takes {import_seconds:.2f} s.")


if __name__ == "__main__":
    main()
