"""Training on a Ray cluster: `pip install 'optforge[ray]'`."""

import functools
import json
import math
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

try:
    import ray
except ImportError as error:
    raise ImportError("optforge.ray needs Ray; install it with `pip install 'optforge[ray]'`") from error

from . import _native
from ._cluster import BaseCluster, Dispatcher
from ._evaluator import LossFunction, Trial, format_exception
from ._ray_jobs import JobPool, RemoteJob
from ._torch.worker import handle_request, open_array

__all__ = ["Cluster"]

#: Nodes can join and leave, but a query of the resources is too slow for every batch.
_RESOURCE_REFRESH_SECONDS = 2.0
#: A job's result depends only on the job, so Ray may run a batch again if its worker dies.
_MAX_RETRY_COUNT = 20

#: Keeps the data sets of a worker process between batches.
_worker = _native.Worker()


class Cluster(BaseCluster):
    """The value of `cluster=` for any call that trains. Only the driver needs the data and the run directory.

    It uses the Ray instance that `ray.init` has connected to, or else calls `ray.init(address)`.

    `gpus_per_job` is what one training run of the PyTorch back end or of an evaluator reserves. It may be a
    fraction, and 0 reserves a core instead. Without it, evaluators stay on the driver, and the PyTorch back
    end takes one GPU if the cluster has one and `device` is not the CPU.
    """

    def __init__(self, address: str | None = None, *, gpus_per_job: float | None = None) -> None:
        if not isinstance(gpus_per_job, int | float | None):
            raise TypeError(f"gpus_per_job= must be a number, got {type(gpus_per_job).__name__}")
        if gpus_per_job and not (0.01 <= gpus_per_job <= 1 or (gpus_per_job > 1 and gpus_per_job % 1 == 0)):
            raise ValueError(
                f"gpus_per_job= is {gpus_per_job}; use 0, a fraction from 0.01 to 1, or an integer"
            )
        if not ray.is_initialized():
            ray.init(address)
        if gpus_per_job and gpus_per_job > (gpu_count := max(_list_gpu_counts(), default=0)):
            raise ValueError(
                f"gpus_per_job= is {gpus_per_job}, but no node has more than {gpu_count:g} GPU(s); use fewer"
            )
        self._gpus_per_job = gpus_per_job

    def cores(self) -> int:
        """Returns the cluster's current number of cores."""
        return max(1, int(ray.cluster_resources().get("CPU", 0)))

    def _count_job_gpus(self, device: str | None) -> float:
        if self._gpus_per_job is not None:
            return self._gpus_per_job
        return int(device != "cpu" and any(_list_gpu_counts()))

    def _count_workers(self, device: str | None) -> int:
        if not (job_gpu_count := self._count_job_gpus(device)):
            return self.cores()
        # A fraction cannot span two GPUs, and a job cannot span two nodes.
        jobs_per_unit, unit = max(1, math.floor(1 / job_gpu_count)), max(1, job_gpu_count)
        return max(1, sum(int(count // unit) * jobs_per_unit for count in _list_gpu_counts()))

    def _create_dispatcher(self, session: _native.Session, device: str | None) -> Dispatcher:
        return _RayDispatcher(self, session, device)


def _list_gpu_counts() -> list[float]:
    return [node["Resources"].get("GPU", 0) for node in ray.nodes() if node["Alive"]]


def _run_trial(function: LossFunction, trial: Trial) -> float | str:
    try:
        return float(function(trial))
    except Exception as error:
        return format_exception(error)


def _run_request(request: dict[str, Any], *arrays: Any) -> str:
    return handle_request(request, dict(zip(request["arrays"], arrays, strict=True)))


def _run_batch(request: bytes, dataset_references: dict[str, Any]) -> bytes:
    for digest, reference in dataset_references.items():
        if not _worker.has_dataset(digest):
            _worker.add_dataset(ray.get(reference))
    return _worker.run_batch(request)


# `_run_batch` keeps its name, so it is pickled by reference and uses the `_worker` of its own process.
_run_batch_remotely = ray.remote(max_retries=_MAX_RETRY_COUNT)(_run_batch)


class _RayDispatcher:
    """Sends one session's jobs to Ray, and returns the results to the session."""

    def __init__(self, cluster: Cluster, session: _native.Session, device: str | None) -> None:
        self.runs_evaluators = cluster._gpus_per_job is not None
        self._cluster = cluster
        self._session = session
        self._device = device
        self._job_gpu_count = cluster._count_job_gpus(device)
        self._pool = JobPool(self._job_gpu_count, session.wake)
        #: The data sets, arrays and evaluators in Ray's object store.
        self._object_references: dict[tuple[str, ...], Any] = {}
        self._response_references: dict[int, Any] = {}
        self._refresh_resources()

    def add_trial(
        self, function: LossFunction, trial: Trial, complete: Callable[[float | str], None]
    ) -> None:
        try:
            reference = self._put_object_once(("evaluator", trial.task), lambda: function)
        except TypeError as error:
            raise TypeError(
                f"the evaluator {trial.task!r} cannot be sent to the workers; create what cannot be pickled "
                f"inside its function, or omit gpus_per_job=: {error}"
            ) from error
        self._pool.add_job(RemoteJob(trial.task, _run_trial, (reference, trial), complete))

    def exchange_jobs(self) -> None:
        if time.monotonic() > self._next_refresh_time:
            self._refresh_resources()
        self._send_batches()
        while queued_request := self._session.take_request():
            request_id, request = queued_request[0], json.loads(queued_request[1])
            if not self._job_gpu_count:
                # Ray does not hide the GPUs that a job has not reserved.
                request["device"] = request["device"] or "cpu"
            arrays = [
                self._put_object_once(
                    ("array", json.dumps(location)), functools.partial(open_array, location)
                )
                for location in request["arrays"].values()
            ]
            complete = functools.partial(self._session.complete_request, request_id)
            self._pool.add_job(RemoteJob(request["task"]["name"], _run_request, (request, *arrays), complete))
        self._pool.exchange_jobs(self._worker_count)

    def _send_batches(self) -> None:
        while batch := self._session.take_batch(self._core_count):
            # Ray does not fetch references inside a dictionary until the worker asks for them.
            datasets = {digest: self._put_dataset(digest) for digest in batch.dataset_digests}
            reference = _run_batch_remotely.remote(batch.request, datasets)
            self._response_references[batch.id] = reference
            reference.future().add_done_callback(functools.partial(self._complete_batch, batch.id))

    def cancel_jobs(self) -> None:
        self._pool.close()
        for reference in list(self._response_references.values()):
            ray.cancel(reference)

    def _refresh_resources(self) -> None:
        self._core_count = self._cluster.cores()
        self._worker_count = self._cluster._count_workers(self._device)
        self._next_refresh_time = time.monotonic() + _RESOURCE_REFRESH_SECONDS

    def _put_object_once(self, key: tuple[str, ...], create_value: Callable[[], Any]) -> Any:
        """Returns the reference of a value, which is put in Ray's object store on the first call."""
        if key not in self._object_references:
            self._object_references[key] = ray.put(create_value())
        return self._object_references[key]

    def _put_dataset(self, digest: str) -> Any:
        return self._put_object_once(("dataset", digest), lambda: self._session.encode_dataset(digest))

    def _complete_batch(self, batch_id: int, response: Future[bytes]) -> None:
        self._response_references.pop(batch_id, None)
        if error := response.exception():
            self._session.complete_batch(batch_id, b"", str(error))
        elif not self._session.complete_batch(batch_id, response.result(), None):
            warnings.warn(
                "the cluster's CPUs have different instruction sets, so this run cannot be repeated exactly",
                stacklevel=1,
            )
