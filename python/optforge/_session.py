"""Runs a request on a thread of the extension, and releases its resources when it has ended."""

import json
import math
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from . import _native, results
from ._record import Result

#: How long a wait can delay Ctrl-C.
POLL_TIMEOUT_SECONDS = 0.1

_RESULT_CLASSES: dict[str, type[Result]] = {
    "ablate": results.AblateResult,
    "compare": results.CompareResult,
    "discover": results.DiscoverResult,
    "eval": results.EvaluateResult,
    "funnel": results.FunnelResult,
    "inspect": results.InspectResult,
    "merge": results.SearchResult,
    "search": results.SearchResult,
    "simplify": results.SimplifyResult,
    "top": results.TopResult,
    "tune": results.TuneResult,
    "validate": results.ValidateResult,
}

#: The sessions whose commands were cancelled and may still be running.
_cancelled_sessions: set["Session"] = set()


@dataclass
class Request:
    """A command with its arguments as JSON values, and the files that it uses."""

    command: str
    #: The fields of the library's request.
    fields: dict[str, Any]
    #: The fields of the extension's `SessionOptions`.
    session_options: dict[str, Any] = field(default_factory=dict)
    is_quiet: bool = False
    #: Holds data that was not given as a file.
    temporary_directory: TemporaryDirectory[str] | None = None
    #: The run that the command locks, or its parent if the library chooses the name.
    locked_directory: Path | None = None


class Session:
    """A command that has been started."""

    def __init__(self, request: Request) -> None:
        options = dict(request.session_options)
        if not request.is_quiet:
            # In a notebook, `sys.stderr` is not the standard error of the process.
            options["progress"] = "terminal" if sys.stderr is sys.__stderr__ else "lines"
        self.request = request
        _release_ended_sessions()
        self.native = _native.Session(request.command, json.dumps(request.fields), json.dumps(options))

    def poll(self, timeout_seconds: float) -> None:
        """Waits for any event or for `timeout_seconds`, and prints the new progress lines."""
        for line in self.native.wait_for_events(timeout_seconds):
            print(line, file=sys.stderr, flush=True)

    def wait_until_done(self, timeout_seconds: float = math.inf) -> None:
        """Waits until the command has returned, or for `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        while not self.native.is_done() and (remaining_seconds := deadline - time.monotonic()) > 0:
            self.poll(min(remaining_seconds, POLL_TIMEOUT_SECONDS))
        self.poll(0)

    def close(self, timeout_seconds: float) -> None:
        """Cancels the command, and waits for at most `timeout_seconds`.

        A command that is still running then ends in the background, and keeps its temporary data.
        """
        _cancelled_sessions.add(self)
        self.native.cancel()
        if timeout_seconds > 0:
            self.wait_until_done(timeout_seconds)
        _release_ended_sessions()

    def get_result(self) -> Any:
        """Returns the command's report as its subclass of `Result`, or raises the command's error."""
        report = self.native.get_report()
        result_class = _RESULT_CLASSES.get(report.command, Result)
        return result_class._from_report(json.loads(report.json), report.text)


def run_request(request: Request) -> Any:
    """Runs a command that does not train, and returns its result."""
    session = Session(request)
    session.wait_until_done()
    return session.get_result()


def wait_for_cancelled_commands(run_path: Path) -> None:
    """Waits for the cancelled commands that may still create or lock the run in `run_path`."""
    for session in list(_cancelled_sessions):
        locked_directory = session.request.locked_directory
        if locked_directory and run_path.resolve().is_relative_to(locked_directory):
            session.wait_until_done()
    _release_ended_sessions()


def _release_ended_sessions() -> None:
    for session in list(_cancelled_sessions):
        if session.native.is_done():
            _cancelled_sessions.discard(session)
            if session.request.temporary_directory:
                session.request.temporary_directory.cleanup()
