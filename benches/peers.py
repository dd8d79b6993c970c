"""Whole training runs in JAX and in PyTorch, for optforge to be timed against."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax_models
import numpy as np
import optax
import torch
from optforge._torch import models as torch_models
from workloads import TRAIN_COUNT, Workload

STEP_SIZE = 1e-3

TimedCall = Callable[[], object]


def list_tensors(workload: Workload) -> list[jax_models.TensorSpec]:
    x, _ = workload.generate_data()
    return jax_models.Model(workload.task, workload.outputs).list_tensors(x[:1])


def create_optimizers(program: str, exported: Any, workload: Workload) -> list[Any]:
    """The `exported` form of a program, after Optax's own form if it has one."""
    schedule = optax.linear_schedule(STEP_SIZE, 0, workload.task["steps"])
    is_hidden = [tensor.role == "matrix" for tensor in list_tensors(workload)]
    optimizers = [exported(schedule, peak_lr=STEP_SIZE, matrix=is_hidden)]
    if program == "muon":
        axes = [optax.contrib.MuonDimensionNumbers() if flag else None for flag in is_hidden]
        optimizers.insert(
            0, optax.contrib.muon(schedule, weight_decay=0.1, muon_weight_dimension_numbers=axes)
        )
    if program == "adamw":
        optimizers.insert(0, optax.adamw(schedule, weight_decay=0.01))
    return optimizers


def prepare_jax_run(
    workload: Workload, optimizer: Any, uses_library: bool = False
) -> Callable[[], TimedCall]:
    """Draws the data, weights and batches. The result creates a run, as one scan that is not compiled yet."""
    model = jax_models.Model(workload.task, workload.outputs, uses_library)
    rng = np.random.default_rng(0)
    initial_tensors = [
        jnp.asarray(spec.mean + spec.half_width * rng.uniform(-1, 1, spec.shape), jnp.float32)
        for spec in list_tensors(workload)
    ]
    batches = jnp.asarray(rng.integers(0, TRAIN_COUNT, (workload.task["steps"], workload.task["batch"])))
    x, y = map(jnp.asarray, workload.generate_data())
    scored = slice(-workload.task["scored_examples"], None)

    def train_model(tensors: Any, x: Any, y: Any, batches: Any) -> Any:
        def take_step(carry: Any, batch: Any) -> Any:
            tensors, state = carry
            gradients = jax.grad(model.compute_loss)(tensors, x[batch], y[batch])
            updates, state = optimizer.update(gradients, state, tensors)
            return (optax.apply_updates(tensors, updates), state), None

        (tensors, _), _ = jax.lax.scan(take_step, (tensors, optimizer.init(tensors)), batches)
        return model.compute_loss(tensors, x[scored], y[scored])

    def create_run() -> TimedCall:
        # JAX caches a compilation by the identity of the function, so this wraps a new one.
        jitted = jax.jit(lambda *arguments: train_model(*arguments))
        return lambda: jitted(initial_tensors, x, y, batches).block_until_ready()

    return create_run


def create_torch_run(workload: Workload) -> TimedCall:
    """A whole run in eager mode with the fused AdamW."""
    task = workload.task
    x, y = map(torch.tensor, workload.generate_data())

    def compute_loss(model: Any, inputs: Any, labels: Any) -> Any:
        return torch_models.compute_loss(task["loss"], model(inputs), inputs, labels.flatten())

    def train_model() -> float:
        model = torch_models.build_model(task["model"], workload.shape, workload.outputs)
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        for step, batch in enumerate(torch.randint(TRAIN_COUNT, (task["steps"], task["batch"]))):
            optimizer.param_groups[0]["lr"] = STEP_SIZE * (1 - step / task["steps"])
            optimizer.zero_grad()
            compute_loss(model, x[batch], y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            scored = slice(-task["scored_examples"], None)
            return float(compute_loss(model, x[scored], y[scored]))

    return train_model
