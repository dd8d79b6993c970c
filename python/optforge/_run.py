"""Run directories."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack

from . import _native
from ._command import Command
from ._evaluator import Evaluators
from ._options import Backend, Duration, ExecutionOptions, PathLike
from ._program import Program, ProgramLike
from ._proposer import Proposer
from ._requests import Call
from ._session import Request, run_request, wait_for_cancelled_commands
from ._study import Study
from ._values import convert_argument
from .results import FunnelResult, ResumeResult, RunResults, TopResult

if TYPE_CHECKING:
    import typing_extensions

    # The default lets an annotation be just `Run`. `typing` has defaults from Python 3.13.
    R = typing_extensions.TypeVar("R", covariant=True, default=Any)
else:
    R = TypeVar("R", covariant=True)


class Run(Generic[R]):
    """The directory of a run, finished or not. As a program argument it stands for its best program.

    The type parameter is the type of `result`.
    """

    #: The result of the command that returned this run. It is `None` for a run that was only opened.
    result: R

    def __init__(self: "Run[Any]", path: PathLike) -> None:
        path = Path(path)
        wait_for_cancelled_commands(path)
        # This raises `ValueError` unless the directory holds a run.
        _native.read_results(path)
        self.path = path.absolute()
        self.result = None

    @property
    def best(self) -> Program:
        """The best program of its latest finished stage, or else the best of its search so far."""
        return Program(self.path)

    @property
    def results(self) -> RunResults:
        """The current result of each stage: `search`, `funnel`, `simplify`, `best` and `validation`."""
        document = json.loads(_native.read_results(self.path))
        document["funnel"] = document.pop("separate_funnel", document["funnel"])
        return RunResults._from_document(document)

    def program(self, hash: str) -> Program:
        """Returns the program whose hash starts with `hash`."""
        return Program(f"{self.path}:{hash}")

    def tuned(self, task: str | None = None, *, program: str | None = None) -> Program:
        """Returns a program as the run's validation tuned it. See `Program.from_validation`."""
        validation = self.results.validation
        if validation is None:
            raise ValueError(f"{self.path} has no finished validation; use discover, or validate with out=")
        return Program.from_validation(validation, task, program=program)

    def top(self, count: int | None = None) -> TopResult:
        """Returns its `count` best programs (by default 10), and fitness against length and cost."""
        fields = {"run": os.fspath(self), "count": convert_argument("count", count)}
        result: TopResult = run_request(Request("top", fields))
        return result

    def report(self) -> Path:
        """Writes `report.html`, and returns its path."""
        return Path(run_request(Request("report", {"run": os.fspath(self)}))["path"])

    @property
    def resume(self) -> "Command[..., Run[ResumeResult]]":
        """Continues the run, or extends its search to `programs` in total or by `time`. Returns this run.

        `evaluator` must have all the evaluators that the unfinished stages use, and a search that had a
        `proposer` needs one again. `data` has the new locations of data files that have moved, or of their
        directories.
        """
        return Command(self._start_resume)

    @property
    def funnel(self) -> Command[..., FunnelResult]:
        """Promotes its best programs through larger tasks: a `suite` for each stage, or an `evaluator`.

        The other keywords are the options of `optforge funnel`.
        """
        return Command(self._start_funnel)

    def _start_resume(
        self: "Run[Any]",
        *,
        programs: int | None = None,
        time: Duration | None = None,
        data: PathLike | Sequence[PathLike] | None = None,
        evaluator: Evaluators | None = None,
        proposer: Proposer | None = None,
        **options: Unpack[ExecutionOptions],
    ) -> "Study[Run[ResumeResult]]":
        def store_result(result: ResumeResult) -> "Run[ResumeResult]":
            self.result = result
            return self

        arguments = {"run": self, "programs": programs, "time": time, "data": data, "evaluator": evaluator}
        return Study(Call("resume", {**arguments, "proposer": proposer, **options}), store_result)

    def _start_funnel(
        self,
        *,
        suite: PathLike | Sequence[PathLike] | None = None,
        evaluator: Evaluators | None = None,
        data: PathLike | None = None,
        tokenizer: PathLike | None = None,
        backend: Backend | None = None,
        threshold: ProgramLike | None = None,
        entrants: int | None = None,
        trials: int | None = None,
        stages: int | None = None,
        **options: Unpack[ExecutionOptions],
    ) -> Study[FunnelResult]:
        arguments = {"run": self, "suite": suite, "evaluator": evaluator, "threshold": threshold}
        sizes = {"entrants": entrants, "trials": trials, "stages": stages}
        tasks = {"data": data, "tokenizer": tokenizer, "backend": backend}
        return Study(Call("funnel", {**arguments, **tasks, **sizes, **options}))

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __repr__(self) -> str:
        return f"Run({os.fspath(self)!r})" if self.result is None else repr(self.result)


def open_created_run(result: Any) -> Run[Any]:
    """Returns the run that a command has created, with the command's `result`."""
    run = Run(result.run)
    run.result = result
    return run
