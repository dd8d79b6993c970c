"""Runs the exports on the input files of `optforge replay`."""

import json
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch

VECTORS = Path(__file__).parents[1] / "vectors"


class Replay(NamedTuple):
    """The updates of all steps, and the weights at which the final loss is measured, each as one vector."""

    updates: np.ndarray
    evaluation_weights: np.ndarray


def load_input(name):
    data = json.loads((VECTORS / name).read_text())
    default_roles = ["matrix" if len(shape) > 1 else "vector" for shape in data["shapes"]]
    return {"roles": default_roles, **data}


def concatenate(arrays):
    # JSON has null for NaN and infinity.
    return np.concatenate([np.ravel(np.array(array, float)) for array in arrays])


def parse_replay(report, data):
    steps = np.stack([concatenate(step) for step in report["updates"]])
    if report.get("evaluation_weights") is None:
        return Replay(steps.ravel(), concatenate(data["weights"]) - steps.sum(0))
    return Replay(steps.ravel(), concatenate(report["evaluation_weights"]))


def replay_with_torch(optimizer_class, data):
    def convert_tensors(tensors):
        # Double precision, so that an update can be read back from the weights.
        pairs = zip(tensors, data["shapes"], strict=True)
        return [torch.tensor(values).view(shape).double() for values, shape in pairs]

    params = convert_tensors(data["weights"])
    groups = [{"params": [param], "role": role} for param, role in zip(params, data["roles"], strict=True)]
    optimizer = optimizer_class(groups, total_steps=len(data["steps"]))
    updates = []
    for step in data["steps"]:
        before = concatenate(param.tolist() for param in params)
        for group, gradient in zip(optimizer.param_groups, convert_tensors(step["gradients"]), strict=True):
            group["lr"] = optimizer.defaults["lr"] * step["lr"]
            group["params"][0].grad = gradient
        optimizer.step()
        updates.append(before - concatenate(param.tolist() for param in params))
    optimizer.eval()
    return Replay(concatenate(updates), concatenate(param.tolist() for param in params))


def replay_with_optax(factory, data):
    # Output units are on the last axis, as in Flax.
    def convert_tensors(tensors):
        pairs = zip(tensors, data["shapes"], strict=True)
        return [np.moveaxis(np.array(values, np.float32).reshape(shape), 0, -1) for values, shape in pairs]

    def flatten_arrays(arrays):
        return concatenate(np.moveaxis(np.asarray(array), -1, 0) for array in arrays)

    peak = factory.__defaults__[0]
    schedule = jnp.array([step["lr"] for step in data["steps"]])
    optimizer = factory(
        lambda count: peak * schedule[count],
        peak_lr=peak,
        total_steps=len(data["steps"]),
        roles={str(index): role for index, role in enumerate(data["roles"])},
    )
    params = convert_tensors(data["weights"])
    state = optimizer.init(params)
    update = jax.jit(optimizer.update)
    updates = []
    for step in data["steps"]:
        changes, state = update(convert_tensors(step["gradients"]), state, params)
        params = [param + np.asarray(change) for param, change in zip(params, changes, strict=True)]
        updates.append(-flatten_arrays(changes))
    return Replay(concatenate(updates), flatten_arrays(factory.evaluation_params(state, params)))
