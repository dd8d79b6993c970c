"""Every model trains as PyTorch's does, from the same weights and on the same batches."""

import jax
import jax_models
import numpy as np
import pytest
import torch
from optforge._torch import models as torch_models

TASKS = [
    'data: "fashion7", batch: 7, model: Mlp(hidden: [13, 50], activation: LeakyRelu)',
    'data: "mnist1d", batch: 32, model: Mlp(hidden: [16], activation: Sigmoid), loss: SquaredError',
    'data: "digits", batch: 16, model: Mlp(hidden: [24, 4, 24], activation: Tanh), loss: Reconstruction',
    'data: "letters", batch: 19, model: Residual(width: 21, blocks: 3)',
    'data: "fashion14", batch: 9, model: Cnn(channels: [5, 8, 6], hidden: [11])',
    'data: "mnist1d", batch: 16, model: Cnn(channels: [4, 8])',
    'data: "bierce", batch: 3, model: Transformer(width: 24, blocks: 2, heads: 3, context: 32)',
    'data: "bible", batch: 1, model: Transformer(width: 10, blocks: 1, heads: 2, context: 4)',
    # Several micro-batches, of which the last has another size.
    'data: "digits", batch: 301, model: Residual(width: 12, blocks: 1, activation: SquaredRelu)',
    'data: "fashion7", batch: 67, model: Cnn(channels: [2, 7, 13])',
    # Batches that are narrower than a vector.
    'data: "digits", batch: 7, model: Cnn(channels: [3, 5])',
    'data: "fashion7", batch: 3, model: Cnn(channels: [4, 5, 3, 6, 2])',
    'data: "opticks", batch: 5, model: Transformer(width: 18, blocks: 1, heads: 1, context: 64, norm: Rms)',
    'data: "opticks", batch: 1, model: Transformer(width: 8, blocks: 1, heads: 2, context: 8, qk_norm: true)',
    'data: "bierce", vocabulary: 1001, batch: 3, model: Transformer(width: 24, blocks: 2, heads: 2, '
    "context: 16, positions: Rotary, norm: Rms, qk_norm: true, activation: SquaredRelu)",
]


@pytest.mark.parametrize("spec", TASKS)
def test_losses_and_gradients_match_over_a_run(run_json, spec):
    trace = run_json("examples/trace", f'(name: "test", steps: 5, {spec})')
    model = torch_models.build_model(trace["task"]["model"], trace["shape"], trace["outputs"]).double()
    parameters = list(model.parameters())
    assert [len(parameter) for parameter in parameters] == trace["rows"]
    for parameter, values in zip(parameters, trace["weights"], strict=True):
        parameter.data.copy_(torch.tensor(values).view_as(parameter))

    optimizer = torch.optim.AdamW(parameters)
    for step in trace["steps"]:
        inputs = torch.tensor(step["inputs"]).double().view(-1, *trace["shape"])
        loss = torch_models.compute_loss(
            trace["task"]["loss"], model(inputs), inputs, torch.tensor(step["labels"])
        )
        optimizer.zero_grad()
        loss.backward()
        assert step["loss"] == pytest.approx(loss.item(), rel=1e-5)
        for parameter, values in zip(parameters, step["gradients"], strict=True):
            assert (torch.tensor(values) - parameter.grad.flatten()).norm() < 1e-3 * parameter.grad.norm()
        optimizer.param_groups[0]["lr"] = 1e-3 * step["lr"]
        optimizer.step()

    embeddings = [part.weight for part in model.modules() if isinstance(part, torch.nn.Embedding)]
    others = {id(parameter) for parameter in [*embeddings, parameters[-2]]}
    assert trace["hidden"] == [
        parameter.dim() > 1 and id(parameter) not in others for parameter in parameters
    ]


def convert_to_jax(values, spec, channel_count):
    """Converts a tensor to JAX's layout, where the channel is the last axis of a layer's input."""
    if spec.role in ("vector", "embedding"):
        return np.reshape(values, spec.shape)
    return np.reshape(values, (spec.shape[1], channel_count, -1)).T.reshape(spec.shape)


@pytest.mark.parametrize("spec", TASKS)
def test_benchmarked_jax_models_give_the_same_loss(run_json, spec):
    trace = run_json("examples/trace", f'(name: "test", steps: 1, {spec})')
    [step] = trace["steps"]
    inputs = np.reshape(step["inputs"], (-1, *trace["shape"]))
    if "Transformer" in spec:
        inputs = inputs.astype(int)
    for uses_library in [False, True]:
        model = jax_models.Model(trace["task"], trace["outputs"], uses_library)
        # The input of the layer after each convolution has that convolution's channels.
        channel_counts = [1, *trace["task"]["model"].get("Cnn", {}).get("channels", [])]
        tensors = [
            convert_to_jax(
                values, tensor, channel_counts[index // 2] if index // 2 < len(channel_counts) else 1
            )
            for index, (values, tensor) in enumerate(
                zip(trace["weights"], model.list_tensors(inputs), strict=True)
            )
        ]
        loss = jax.jit(model.compute_loss)(tensors, inputs, np.array(step["labels"]))
        assert step["loss"] == pytest.approx(loss.item(), rel=1e-5)
