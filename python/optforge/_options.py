"""The keyword arguments that several commands share. Each also takes `None` for its default."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

from ._cluster import BaseCluster
from ._evaluator import Evaluators
from ._program import ProgramLike
from ._proposer import Proposer

PathLike: TypeAlias = str | os.PathLike[str]
#: Seconds, or text such as `"10m"`.
Duration: TypeAlias = str | float | timedelta
Backend: TypeAlias = Literal["native", "torch"]


class ExecutionOptions(TypedDict, total=False):
    """The options of every command that trains."""

    seed: int | None
    threads: int | None
    #: For the PyTorch back end: `"cpu"`, `"cuda"`, `"cuda:1"` or a `torch.device`.
    device: Any
    jobs: int | None
    cluster: BaseCluster | None
    quiet: bool | None


class TaskOptions(TypedDict, total=False):
    """The options that select tasks."""

    suite: PathLike | None
    data: Any
    target: PathLike | int | None
    drop: str | int | Iterable[str | int] | None
    #: The name of a column, or one value for each example.
    group: Any
    task: Literal["classification", "regression"] | None
    hidden: Sequence[int] | None
    batch: int | None
    steps: int | None
    tokenizer: PathLike | None
    backend: Backend | None


class TrainingOptions(ExecutionOptions, TaskOptions, total=False):
    """The options of the commands that train given programs."""

    evaluator: Evaluators | None


class SearchOptions(TrainingOptions, total=False):
    """The options of `search` and `discover`."""

    out: PathLike | None
    programs: int | None
    time: Duration | None
    preset: Literal["default", "paper", "random", "constants"] | None
    start: ProgramLike | Sequence[ProgramLike] | None
    proposer: Proposer | None
    config: PathLike | None
    settings: Mapping[str, Any] | None
    functions: str | Sequence[str] | None
    without: str | Sequence[str] | None
    max_state: int | None
    max_memory: float | None
    max_cost: float | None
