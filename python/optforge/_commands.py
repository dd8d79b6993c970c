"""The commands that train. Each takes the options of the command-line command with its name."""

from collections.abc import Sequence
from typing import Unpack

from ._command import Command
from ._evaluator import Evaluators
from ._options import ExecutionOptions, PathLike, SearchOptions, TrainingOptions
from ._program import ProgramLike
from ._requests import Call
from ._run import Run, open_created_run
from ._study import Study
from .results import (
    AblateResult,
    CompareResult,
    DiscoverResult,
    EvaluateResult,
    SearchResult,
    SimplifyResult,
    TuneResult,
    ValidateResult,
)


@Command
def search(**options: Unpack[SearchOptions]) -> Study[Run[SearchResult]]:
    """Evolves optimizers, scores the best against tuned AdamW on fresh seeds, and returns the `Run`.

    The tasks are a `suite`; or `data`, which is a file, a frame with a `target` column or a pair
    `(x, y)`; or your own `evaluator`. The budget is `programs`, or a `time` such as `"10m"`. `settings`
    has keys of a configuration file. `proposer` adds programs of your own, `cluster` trains on Ray, and
    `quiet` hides the progress.
    """
    return Study(Call("search", options), open_created_run)


@Command
def discover(
    *, larger: PathLike | Evaluators | None = None, **options: Unpack[SearchOptions]
) -> Study[Run[DiscoverResult]]:
    """Runs a search, the funnel, a simplification and a validation, and returns the `Run`.

    It takes the options of `search`. `larger` is a suite or an evaluator for the stages after the search,
    such as your real model.
    """
    return Study(Call("discover", {"larger": larger, **options}), open_created_run)


@Command
def merge(
    *runs: PathLike,
    out: PathLike | None = None,
    evaluator: Evaluators | None = None,
    **options: Unpack[ExecutionOptions],
) -> Study[Run[SearchResult]]:
    """Pools searches on the same tasks, selects the best of their programs, and returns the new `Run`."""
    return Study(
        Call("merge", {"runs": runs, "out": out, "evaluator": evaluator, **options}), open_created_run
    )


@Command
def evaluate(
    program: ProgramLike, *, seeds: int | None = None, **options: Unpack[TrainingOptions]
) -> Study[EvaluateResult]:
    """Trains with a program exactly as it is written. The result has `fitness` and `runs`."""
    return Study(Call("eval", {"program": program, "seeds": seeds, **options}))


@Command
def tune(
    program: ProgramLike,
    *,
    trials: int | None = None,
    seeds: int | None = None,
    **options: Unpack[TrainingOptions],
) -> Study[TuneResult]:
    """Tunes a program's constants. The result has the tuned source as `program`, and `fitness`."""
    return Study(Call("tune", {"program": program, "trials": trials, "seeds": seeds, **options}))


@Command
def simplify(
    program: ProgramLike, *, seeds: int | None = None, **options: Unpack[TrainingOptions]
) -> Study[SimplifyResult]:
    """Shortens a program without loss of fitness. The result has `program`, `statements` and `removed`."""
    return Study(Call("simplify", {"program": program, "seeds": seeds, **options}))


@Command
def ablate(
    program: ProgramLike,
    *,
    start: ProgramLike | None = None,
    seeds: int | None = None,
    **options: Unpack[TrainingOptions],
) -> Study[AblateResult]:
    """Measures the fitness that is lost without each live line, or without each change from `start`."""
    return Study(Call("ablate", {"program": program, "start": start, "seeds": seeds, **options}))


@Command
def compare(
    *programs: ProgramLike, seeds: int | None = None, **options: Unpack[TrainingOptions]
) -> Study[CompareResult]:
    """Puts runs or programs side by side. The result has one item of `programs` for each."""
    return Study(Call("compare", {"programs": programs, "seeds": seeds, **options}))


@Command
def validate(
    *programs: ProgramLike,
    baselines: Sequence[str] | None = None,
    against: ProgramLike | Sequence[ProgramLike] | None = None,
    out: PathLike | None = None,
    trials: int | None = None,
    seeds: int | None = None,
    precision: float | str | None = None,
    config: PathLike | None = None,
    **options: Unpack[TrainingOptions],
) -> Study[ValidateResult]:
    """Compares programs with tuned baselines and each other. `verdict` has the verdicts on the first.

    With `out` it creates a run, which can be resumed and has a report. With a `precision` such as `0.01` or
    `"1%"`, it continues until the intervals are that narrow.
    """
    keywords = {
        "baselines": baselines,
        "against": against,
        "out": out,
        "trials": trials,
        "seeds": seeds,
        "precision": precision,
        "config": config,
    }
    return Study(Call("validate", {"programs": programs, **keywords, **options}))
