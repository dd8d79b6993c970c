"""Answers the driver's requests. As a script, it reads one JSON request from each line of its input."""

import json
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Mapping
from typing import Any

from .. import __version__
from .errors import InputError

#: PyTorch raises a plain `RuntimeError` with one of these texts if the CPU or a CUDA library lacks memory.
_OUT_OF_MEMORY_TEXTS = ("can't allocate memory", "out of memory", "ALLOC_FAILED")


def open_array(location: Mapping[str, Any]) -> Any:
    """Maps the array that the library's `ArrayFile` locates."""
    import numpy as np

    mapped = np.memmap(location["path"], location["dtype"], "r", location["offset"], tuple(location["shape"]))
    # Ray shares only a plain array between the workers of a node.
    return np.asarray(mapped)


def handle_request(request: dict[str, Any], arrays: Mapping[str, Any] | None = None) -> str:
    """Returns the response as JSON. `arrays` has the data, if its files are on another machine."""
    response: dict[str, Any]
    try:
        response = {"result": _run_request(request, arrays)}
    except InputError as error:
        response = {"invalid_input": str(error)}
    except ModuleNotFoundError as error:
        response = {"invalid_input": f"{error}; install it with `pip install 'optforge[torch]'`"}
    except Exception as error:
        if isinstance(error, MemoryError) or any(text in str(error) for text in _OUT_OF_MEMORY_TEXTS):
            cause = "out of memory; use a smaller model, fewer jobs or a larger device"
            response = {"failure": f"{cause}. {type(error).__name__}: {error}"}
        else:
            response = {"failure": f"the Python worker failed:\n{traceback.format_exc()}"}
    return json.dumps(response)


def _run_request(request: dict[str, Any], arrays: Mapping[str, Any] | None) -> Any:
    if request["version"] != __version__:
        raise InputError(
            f"{sys.executable} has optforge {__version__}, and the driver has {request['version']}; "
            "install the same version"
        )
    if request["kind"] == "tokenize":
        from .tokens import prepare_tokens

        return prepare_tokens(request)
    from .training import TrainingRun

    arrays = arrays or {name: open_array(location) for name, location in request["arrays"].items()}
    run = TrainingRun(request, arrays)
    try:
        return run.train() if request["kind"] == "train" else run.time_steps()
    finally:
        run.release_memory()


def _read_requests(requests: queue.SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        requests.put(line)
    # The driver has ended, so the current request must not keep the device busy.
    os._exit(0)


def main() -> None:
    """Serves the driver that started this process, until it closes the input."""
    # Ctrl-C reaches the whole process group, and the driver handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What libraries print must not mix with the responses.
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=[requests], daemon=True).start()
    print(file=responses, flush=True)
    while True:
        print(handle_request(json.loads(requests.get())), file=responses, flush=True)


if __name__ == "__main__":
    main()
