"""One training run with an exported optimizer."""

import functools
import json
import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from . import models
from .errors import InputError
from .examples import WEIGHT_RNG_KEY, Examples, create_rng

#: On CUDA, a step with more operations uses bfloat16 and `torch.compile`. A smaller one gains too little.
MIN_ACCELERATED_FLOPS = 1e10
#: The activations of a micro-batch, by the type of device. On a CPU they should stay near the cache.
MAX_ACTIVATION_COUNTS = {"cpu": 1 << 24, "cuda": 1 << 31}
#: Reading a loss waits for the device, so divergence is checked only after this many steps.
CHECK_STEP_COUNT = 20
#: The steps before timing starts, which include compilation, and the limits on the timed ones.
WARMUP_STEP_COUNT, MAX_TIMED_STEP_COUNT, MAX_TIMED_SECONDS = 2, 20, 1.0


class PreparedModel(NamedTuple):
    """A model on its device, and its loss as a function of the inputs and the targets."""

    module: Any
    compute_loss: Callable[[Any, Any], Any]


@functools.cache
def select_device(name: str | None) -> Any:
    """Returns the device `name`, or by default CUDA if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = None
    if device is None or device.type not in MAX_ACTIVATION_COUNTS:
        raise InputError(f"the device `{name}` is not supported; use cpu, cuda or cuda:N")
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise InputError(
                f"there is no device `{name}`: PyTorch {torch.__version__} finds "
                f"{torch.cuda.device_count()} CUDA device(s); use another, or cpu"
            )
        torch.cuda.set_device(device.index or 0)
    return device


@functools.cache
def prepare_model(description: str, device: Any, is_compiled: bool) -> PreparedModel:
    """Builds and compiles a model once in each process. Every run then overwrites its weights."""
    model, input_shape, output_count, loss = json.loads(description)
    module = models.build_model(model, input_shape, output_count).to(device)

    def compute_loss(inputs: Any, targets: Any) -> Any:
        return models.compute_loss(loss, module(inputs), inputs, targets)

    if not is_compiled:
        return PreparedModel(module, compute_loss)
    # All models share the code of this function, and with it the limit on its compilations.
    torch._dynamo.config.recompile_limit += 2
    return PreparedModel(module, torch.compile(compute_loss, dynamic=False))


def is_accelerated(device: Any, step_flops: float) -> bool:
    """Whether a model is compiled, and runs under bfloat16 autocast if the device has that type."""
    return bool(device.type == "cuda" and step_flops > MIN_ACCELERATED_FLOPS)


class TrainingRun:
    """The request's model at its initial weights, with the request's optimizer."""

    def __init__(self, request: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        self._request = request
        self._task = task = request["task"]
        self._device = device = select_device(request["device"])
        torch.set_num_threads(request["thread_count"] or torch.get_num_threads())
        is_compiled = is_accelerated(device, request["step_flops"])
        has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self._autocast = functools.partial(
            torch.autocast, device.type, torch.bfloat16, is_compiled and has_bfloat16
        )
        description = [task["model"], request["input_shape"], request["output_count"], request["loss"]]
        self._model = prepare_model(json.dumps(description), device, is_compiled)
        self._micro_batch_size = max(
            1, MAX_ACTIVATION_COUNTS[device.type] // request["example_activation_count"]
        )
        self._examples = Examples(request, arrays)
        self._reset_state()

    def _reset_state(self) -> None:
        request, task = self._request, self._task
        self._batches = self._examples.draw_batches()
        seed = int(create_rng(request, WEIGHT_RNG_KEY).integers(1 << 63))
        models.initialize_weights(
            self._model.module, task["initial_scale"], torch.Generator().manual_seed(seed)
        )
        export: dict[str, Any] = {"__name__": "exported"}
        exec(compile(request["optimizer_source"], "<exported optimizer>", "exec"), export)
        self._optimizer = export["Forged"](self._model.module, total_steps=task["steps"])
        self._peak_lr = self._optimizer.defaults["lr"]

    def train(self) -> dict[str, Any]:
        """Returns the JSON form of the library's `Outcome`."""
        step_count = self._task["steps"]
        losses = torch.zeros(step_count, device=self._device)
        for start in range(0, step_count, CHECK_STEP_COUNT):
            end = min(start + CHECK_STEP_COUNT, step_count)
            for index in range(start, end):
                losses[index] = self._run_step(index)
            if not losses[start:end].isfinite().all():
                return {"step_count": int(losses[:end].isfinite().cumprod(0).sum()) + 1}
        self._optimizer.eval()
        scored = self._examples.select_scored_examples()
        loss, accuracy = self._score_examples(scored)
        is_finite = all(weight.isfinite().all() for weight in self._model.module.parameters())
        if not (is_finite and math.isfinite(loss)):
            return {"step_count": step_count}
        outcome: dict[str, Any] = {"loss": loss, "accuracy": accuracy, "step_count": step_count}
        if point_count := self._request["curve_point_count"]:
            indices = np.arange(step_count) * point_count // step_count
            outcome["curve"] = (np.bincount(indices, losses.cpu().numpy()) / np.bincount(indices)).tolist()
        if len(scored) >= (self._request["shard_count"] or math.inf):
            shards = np.array_split(scored, self._request["shard_count"])
            outcome["shard_losses"] = [self._score_examples(shard)[0] for shard in shards]
        return outcome

    def time_steps(self) -> dict[str, Any]:
        """Returns the JSON form of the library's `Timing`."""
        # The first optimizer of a process also imports parts of PyTorch, so a second is timed.
        start_time = time.perf_counter()
        self._reset_state()
        setup_seconds = time.perf_counter() - start_time
        end_times = []
        for index in range(WARMUP_STEP_COUNT + MAX_TIMED_STEP_COUNT):
            self._run_step(index % self._task["steps"]).item()
            end_times.append(time.perf_counter())
            if (
                index >= WARMUP_STEP_COUNT
                and end_times[-1] - end_times[WARMUP_STEP_COUNT - 1] > MAX_TIMED_SECONDS
            ):
                break
        # The first call loads kernels, so the second is timed.
        scored = self._examples.select_scored_examples()
        sample = scored[: self._micro_batch_size]
        self._score_examples(sample)
        start_time = time.perf_counter()
        self._score_examples(sample)
        scoring_seconds = (time.perf_counter() - start_time) * len(scored) / len(sample)
        states = [value for state in self._optimizer.state.values() for value in state.values()]
        name = torch.cuda.get_device_name(self._device) if self._device.type == "cuda" else "the CPU"
        return {
            "footprint": {
                "seconds_per_step": statistics.fmean(np.diff(end_times[WARMUP_STEP_COUNT - 1 :])),
                "state_bytes": sum(state.nbytes for state in states if torch.is_tensor(state)),
            },
            "fixed_seconds": setup_seconds + scoring_seconds,
            "device": f"{name} with PyTorch {torch.__version__}",
        }

    def release_memory(self) -> None:
        """Frees what the cached model and the optimizer's reference cycles would keep on the device."""
        self._model.module.zero_grad()
        self._optimizer.state.clear()

    def _load_micro_batches(self, examples: Any) -> list[tuple[Any, ...]]:
        """Returns the fraction of `examples`, the inputs and the targets of nearly equal parts."""
        parts = np.array_split(examples, math.ceil(len(examples) / self._micro_batch_size))
        return [
            (len(part) / len(examples), *map(self._copy_to_device, self._examples.gather_examples(part)))
            for part in parts
        ]

    def _copy_to_device(self, array: Any) -> Any:
        return torch.from_numpy(array).to(self._device, non_blocking=True)

    def _run_step(self, step_index: int) -> Any:
        self._optimizer.zero_grad()
        total = 0.0
        for fraction, inputs, targets in self._load_micro_batches(next(self._batches)):
            with self._autocast():
                loss = self._model.compute_loss(inputs, targets)
            (loss * (fraction * self._task["gradient_scale"])).backward()
            total += fraction * loss.detach()
        for group in self._optimizer.param_groups:
            group["lr"] = self._peak_lr * self._request["schedule"][step_index]
        self._optimizer.step()
        return total

    @torch.no_grad()
    def _score_examples(self, examples: Any) -> tuple[float, float | None]:
        """Returns the mean loss, and for classes the accuracy."""
        loss_name = self._request["loss"]
        loss, accuracy, has_labels = 0.0, 0.0, False
        for fraction, inputs, targets in self._load_micro_batches(examples):
            with self._autocast():
                outputs = self._model.module(inputs)
            loss += fraction * models.compute_loss(loss_name, outputs, inputs, targets).item()
            if has_labels := loss_name != "Reconstruction" and not targets.is_floating_point():
                accuracy += fraction * (outputs.argmax(1) == targets).float().mean().item()
        return loss, accuracy if has_labels else None
