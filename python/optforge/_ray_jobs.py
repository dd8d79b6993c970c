"""Runs single training jobs on Ray: requests of the PyTorch back end, and trials of evaluators."""

import functools
import queue
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

#: A job that has killed this many workers would kill the next one too.
MAX_ATTEMPT_COUNT = 10


@dataclass
class RemoteJob:
    """A call for a worker. `complete` gets its result on the driver."""

    task_name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    complete: Callable[[Any], None]
    attempt_count: int = 0


def _call_function(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class _GpuWorker:
    def call_function(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)


_call_remotely = ray.remote(max_retries=0)(_call_function)
# A process cannot change its GPU, so only an actor can keep a compiled model between jobs. It takes no
# CPU, so that native jobs can run on its node.
_GpuActor: Any = ray.remote(num_cpus=0)(_GpuWorker)


class JobPool:
    """Gives each job a core, or a process with `gpu_count` GPUs, and repeats the jobs of dead workers."""

    def __init__(self, gpu_count: float, wake: Callable[[], None]) -> None:
        """`wake` is called, on any thread, when a job has finished."""
        self._wake = wake
        self._gpu_count = gpu_count
        self._queued: deque[RemoteJob] = deque()
        #: By the reference of its result, each job with its actor. The job of a probe is `None`.
        self._running: dict[Any, tuple[RemoteJob | None, Any]] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._idle_actors: list[Any] = []

    def add_job(self, job: RemoteJob) -> None:
        """Queues `job` for `exchange_jobs`."""
        self._queued.append(job)

    def exchange_jobs(self, worker_count: int) -> None:
        """Completes finished jobs, and starts queued ones."""
        while not self._finished.empty():
            self._complete_job(self._finished.get())
        while self._queued and (self._idle_actors or not self._gpu_count):
            job = self._queued.popleft()
            actor = self._idle_actors.pop() if self._gpu_count else None
            method = actor.call_function if actor else _call_remotely
            self._track_call(method.remote(job.function, *job.arguments), job, actor)
        starting_count = sum(job is None for job, _ in self._running.values())
        for _ in range(min(len(self._queued) - starting_count, worker_count - len(self._running))):
            self._probe_actor(_GpuActor.options(num_gpus=self._gpu_count).remote())

    def close(self) -> None:
        """Ends all jobs, and releases the GPUs."""
        for reference, (_, actor) in self._running.items():
            if actor:
                self._idle_actors.append(actor)
            else:
                ray.cancel(reference, force=True)
        for actor in self._idle_actors:
            ray.kill(actor)

    def _track_call(self, reference: Any, job: RemoteJob | None, actor: Any) -> None:
        self._running[reference] = (job, actor)
        reference.future().add_done_callback(functools.partial(self._record_finished, reference))

    def _record_finished(self, reference: Any, _: object) -> None:
        self._finished.put(reference)
        self._wake()

    def _probe_actor(self, actor: Any) -> None:
        """An actor gets jobs only once it responds, so none waits for a GPU that has left the cluster."""
        self._track_call(actor.call_function.remote(int), None, actor)

    def _complete_job(self, reference: Any) -> None:
        job, actor = self._running.pop(reference)
        try:
            result = ray.get(reference)
        except ray.exceptions.RayError as error:
            if actor:
                ray.kill(actor)
            self._handle_failure(job, error)
            return
        # After such an error, every later call in the process would fail too.
        if actor and isinstance(result, str) and "CUDA error" in result:
            ray.kill(actor)
        elif actor:
            self._idle_actors.append(actor)
        if job:
            job.complete(result)

    def _handle_failure(self, job: RemoteJob | None, error: Exception) -> None:
        """A job's function returns its own errors, so its worker has died or cannot load it."""
        is_load_error = isinstance(error, ray.exceptions.RayTaskError | ray.exceptions.RuntimeEnvSetupError)
        if is_load_error or getattr(error, "actor_init_failed", False):
            raise RuntimeError(
                f"a worker cannot load its job; install optforge and your modules on every node: {error}"
            ) from error
        if job is None:
            return
        job.attempt_count += 1
        if job.attempt_count == MAX_ATTEMPT_COUNT:
            raise RuntimeError(
                f"task `{job.task_name}`: a job failed on {job.attempt_count} workers: {error}"
            ) from error
        self._queued.appendleft(job)
        # Its whole node may be gone.
        while self._idle_actors:
            self._probe_actor(self._idle_actors.pop())
