"""The interface that a cluster implements, so that only `optforge.ray` depends on Ray."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

from . import _native
from ._evaluator import LossFunction, Trial


class Dispatcher(Protocol):
    """Moves the jobs of one session to a cluster, and their results back."""

    #: Whether the cluster calls the evaluators' functions.
    runs_evaluators: bool

    def add_trial(
        self, function: LossFunction, trial: Trial, complete: Callable[[float | str], None]
    ) -> None:
        """Queues a trial. `complete` gets its loss, or the traceback of its exception."""

    def exchange_jobs(self) -> None:
        """Completes finished jobs, and sends all jobs that the cluster has capacity for."""

    def cancel_jobs(self) -> None:
        """Cancels the jobs that have no result yet."""


class BaseCluster(ABC):
    """A value for `cluster=`."""

    @abstractmethod
    def cores(self) -> int:
        """Returns the cluster's current number of cores."""

    @abstractmethod
    def _count_workers(self, device: str | None) -> int: ...

    @abstractmethod
    def _create_dispatcher(self, session: _native.Session, device: str | None) -> Dispatcher: ...
