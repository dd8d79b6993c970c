"""A command in progress, and the loop that serves its evaluators, its proposer and its cluster."""

import functools
import json
import math
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Generic, Self, SupportsFloat, TypeVar

from . import _native
from ._cluster import Dispatcher
from ._evaluator import LossFunction, Trial, format_exception
from ._proposer import collect_proposals
from ._requests import Call
from ._session import POLL_TIMEOUT_SECONDS, Session, wait_for_cancelled_commands

T = TypeVar("T")


class Study(Generic[T]):
    """A command that `start` has begun, with an ask/tell interface to its trials.

    >>> with optforge.search.start(evaluator=optforge.Evaluator(name="mine")) as study:
    ...     for trial in study:
    ...         study.tell(trial, train(trial))
    >>> run = study.result()

    Leaving the `with` block early cancels the command. A run can then be resumed.
    """

    def __init__(self, call: Call, convert_result: Callable[[Any], T] = lambda result: result) -> None:
        if call.run_path:
            wait_for_cancelled_commands(call.run_path)
        self._convert_result = convert_result
        self._functions = {evaluator.name: evaluator.function for evaluator in call.evaluators}
        self._pending_trial_ids: set[int] = set()
        self._last_trial_error: BaseException | None = None
        self._proposer = call.proposer
        self._proposal_request: tuple[int, str] | None = None
        self._last_proposer_error: Exception | None = None
        self._is_closed = False
        self._session = Session(call.request)
        self._finalizer = weakref.finalize(self, self._session.close, 0)
        device = call.request.session_options.get("device")
        self._dispatcher = (
            call.cluster._create_dispatcher(self._session.native, device) if call.cluster else None
        )

    @property
    def done(self) -> bool:
        """Whether the command has ended, or the study has been closed."""
        return self._is_closed or self._session.native.is_done()

    def ask(self) -> Trial | None:
        """Returns the next trial. Any number may be pending at once, and be told in any order.

        Returns `None` if the command has ended, or if it needs the results of pending trials first.
        """
        deadline = time.monotonic() + POLL_TIMEOUT_SECONDS
        while not self.done:
            if trial := self._session.native.ask():
                self._pending_trial_ids.add(trial.id)
                self._poll(0)
                return Trial._from_native(trial)
            if self._pending_trial_ids and time.monotonic() > deadline:
                break
            self._poll(POLL_TIMEOUT_SECONDS)
        return None

    def tell(self, trial: Trial, loss: SupportsFloat | BaseException) -> None:
        """Records a trial's loss, or the exception that it raised. An exception or NaN is a divergence."""
        if isinstance(loss, BaseException):
            self._last_trial_error = loss
        self._record_result(trial, format_exception(loss) if isinstance(loss, BaseException) else float(loss))

    def result(self) -> T:
        """Runs the command to its end, calling the evaluators' functions, and returns its result."""
        if not self._is_closed:
            with self:
                if self._dispatcher and self._dispatcher.runs_evaluators:
                    self._dispatch_trials(self._dispatcher)
                for trial in self:
                    self.tell(trial, self._run_trial(trial))
        try:
            result = self._session.get_result()
        except _native.EvaluatorError as error:
            raise error from self._last_trial_error
        except RuntimeError as error:
            raise error from self._last_proposer_error
        return self._convert_result(result)

    def close(self) -> None:
        """Cancels the command if it has not ended, and waits until its run is saved."""
        self._close(math.inf)

    def _close(self, timeout_seconds: float) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._finalizer.detach()
        try:
            self._session.close(timeout_seconds)
        finally:
            if self._dispatcher:
                self._dispatcher.cancel_jobs()

    def _record_result(self, trial: Trial, result: float | str) -> None:
        """Records a loss, or the traceback of an exception."""
        loss, message = (math.nan, result) if isinstance(result, str) else (result, None)
        self._session.native.tell(trial._id, loss, message)
        self._pending_trial_ids.discard(trial._id)

    def _dispatch_trials(self, dispatcher: Dispatcher) -> None:
        while not self.done:
            while native_trial := self._session.native.ask():
                trial = Trial._from_native(native_trial)
                dispatcher.add_trial(
                    self._get_function(trial), trial, functools.partial(self._record_result, trial)
                )
            self._poll(POLL_TIMEOUT_SECONDS)

    def _get_function(self, trial: Trial) -> LossFunction:
        function = self._functions[trial.task]
        if function is None:
            raise ValueError(f"the evaluator {trial.task!r} has no function; use `start`, `ask` and `tell`")
        return function

    def _run_trial(self, trial: Trial) -> float | Exception:
        function = self._get_function(trial)
        try:
            return float(function(trial))
        except Exception as error:
            # The frames would keep the model alive, possibly on a GPU that has just run out of memory.
            traceback.clear_frames(error.__traceback__)
            return error

    def _serve_proposer(self) -> None:
        # The request is kept until it has a reply, so that a study can continue after Ctrl-C in its proposer.
        self._proposal_request = self._proposal_request or self._session.native.take_proposal_request()
        if self._proposer is None or self._proposal_request is None:
            return
        request_id, request_json = self._proposal_request
        self._last_proposer_error = None
        try:
            reply = json.dumps({"Ok": collect_proposals(self._proposer, request_json)})
        except Exception as error:
            self._last_proposer_error = error
            reply = json.dumps({"Err": format_exception(error)})
        self._session.native.complete_proposal_request(request_id, reply)
        self._proposal_request = None

    def _poll(self, timeout_seconds: float) -> None:
        self._serve_proposer()
        if self._dispatcher:
            self._dispatcher.exchange_jobs()
        self._session.poll(timeout_seconds)

    def __iter__(self) -> Iterator[Trial]:
        while trial := self.ask():
            yield trial
        if not self.done:
            raise RuntimeError("the study waits for trials that were asked and never told; tell each one")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_class: object, error: object, error_traceback: object) -> None:
        self._close(_native.SHUTDOWN_TIMEOUT_SECONDS if isinstance(error, KeyboardInterrupt) else math.inf)
