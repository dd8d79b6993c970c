"""optforge's models in JAX, with their tensors in the same order.

Each tensor has the layout that JAX's libraries use: a dense layer's weight is (inputs, outputs), and a
convolution's is (kernel elements x input channels, output channels).
"""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

EPSILON = 1e-5
ROTARY_BASE = 10_000
ACTIVATIONS = {
    "Relu": jax.nn.relu,
    "LeakyRelu": jax.nn.leaky_relu,
    "Tanh": jnp.tanh,
    "Sigmoid": jax.nn.sigmoid,
    "SquaredRelu": lambda x: jnp.square(jax.nn.relu(x)),
}


class TensorSpec(NamedTuple):
    shape: tuple[int, ...]
    role: str
    # The tensor starts uniformly distributed on `mean ± half_width`.
    half_width: float
    mean: float = 0


class Layers:
    """Layers that get each tensor from `get_tensor`.

    Attention and convolution have two forms, and either can be the faster one in XLA: with `uses_library`,
    JAX's own function, and otherwise plain matrix products.
    """

    def __init__(self, get_tensor: Callable[[TensorSpec], Any], uses_library: bool) -> None:
        self.get_tensor = get_tensor
        self.uses_library = uses_library

    def get_weight_and_bias(self, inputs: int, outputs: int, role: str = "matrix") -> tuple[Any, Any]:
        weight = self.get_tensor(TensorSpec((inputs, outputs), role, inputs**-0.5))
        return weight, self.get_tensor(TensorSpec((outputs,), "vector", inputs**-0.5))

    def apply_dense(self, x: Any, outputs: int, role: str = "matrix") -> Any:
        weight, bias = self.get_weight_and_bias(x.shape[-1], outputs, role)
        return x @ weight + bias

    def apply_norm(self, x: Any, norm: str = "Layer") -> Any:
        gain = self.get_tensor(TensorSpec(x.shape[-1:], "vector", 0, mean=1))
        if norm == "Rms":
            return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + EPSILON) * gain
        bias = self.get_tensor(TensorSpec(x.shape[-1:], "vector", 0))
        return jax.nn.standardize(x, epsilon=EPSILON) * gain + bias

    def apply_feed_forward(self, x: Any, inner: int, activation: str, norm: str = "Layer") -> Any:
        hidden = ACTIVATIONS[activation](self.apply_dense(self.apply_norm(x, norm), inner))
        return x + self.apply_dense(hidden, x.shape[-1])

    def apply_convolution(self, x: Any, channels: int, stride: int) -> Any:
        """`x` has the axes (batch, height, width, channels). A signal has a height of 1."""
        _, height, width, input_channels = x.shape
        kernel = (3 if height > 1 else 1, 3)
        weight, bias = self.get_weight_and_bias(prod(kernel) * input_channels, channels)
        padding = [(size // 2, size // 2) for size in kernel]
        if self.uses_library:
            weight = weight.reshape(*kernel, input_channels, channels)
            axes = ("NHWC", "HWIO", "NHWC")
            outputs = jax.lax.conv_general_dilated(x, weight, (stride, stride), padding, None, None, axes)
            return jax.nn.relu(outputs + bias)
        padded = jnp.pad(x, [(0, 0), *padding, (0, 0)])
        shifted = [
            padded[:, top : top + height : stride, left : left + width : stride]
            for top in range(kernel[0])
            for left in range(kernel[1])
        ]
        patches = jnp.concatenate(shifted, axis=-1)
        outputs = jax.nn.relu(patches.reshape(-1, patches.shape[-1]) @ weight + bias)
        return outputs.reshape(*patches.shape[:3], channels)

    def apply_attention(self, queries: Any, keys: Any, values: Any) -> Any:
        """The operands have the axes (sequence, position, head, feature)."""
        if self.uses_library:
            return jax.nn.dot_product_attention(queries, keys, values, is_causal=True)
        queries, keys, values = (operand.swapaxes(1, 2) for operand in (queries, keys, values))
        scores = queries @ keys.swapaxes(2, 3) * queries.shape[-1] ** -0.5
        is_visible = jnp.tri(scores.shape[-1], dtype=bool)
        return (jax.nn.softmax(jnp.where(is_visible, scores, -1e30)) @ values).swapaxes(1, 2)

    def apply_mlp(self, x: Any, hidden: list[int], activation: str = "Relu") -> Any:
        x = x.reshape(len(x), -1)
        for width in hidden:
            x = ACTIVATIONS[activation](self.apply_dense(x, width))
        return x

    def apply_residual_mlp(self, x: Any, width: int, blocks: int, activation: str = "Relu") -> Any:
        x = self.apply_dense(x.reshape(len(x), -1), width)
        for _ in range(blocks):
            x = self.apply_feed_forward(x, width, activation)
        return self.apply_norm(x)

    def apply_cnn(self, x: Any, channels: list[int], hidden: list[int]) -> Any:
        x = x.reshape(len(x), -1, x.shape[-1], 1)
        for index, channel_count in enumerate(channels):
            x = self.apply_convolution(x, channel_count, stride=2 if index else 1)
        return self.apply_mlp(x, hidden)

    def apply_transformer(
        self,
        tokens: Any,
        vocabulary: int,
        width: int,
        blocks: int,
        heads: int,
        context: int,
        positions: str = "Learned",
        norm: str = "Layer",
        qk_norm: bool = False,
        activation: str = "Relu",
    ) -> Any:
        x = self.get_tensor(TensorSpec((vocabulary, width), "embedding", 0.5))[tokens.reshape(-1, context)]
        if positions == "Learned":
            x += self.get_tensor(TensorSpec((context, width), "embedding", 0.5))
        x = x.reshape(-1, width)
        for _ in range(blocks):
            projections = self.apply_dense(self.apply_norm(x, norm), 3 * width)
            queries, keys, values = jnp.unstack(
                projections.reshape(-1, context, 3, heads, width // heads), axis=2
            )
            if qk_norm:
                queries, keys = self.apply_norm(queries, "Rms"), self.apply_norm(keys, "Rms")
            if positions == "Rotary":
                queries, keys = rotate_pairs(queries), rotate_pairs(keys)
            x += self.apply_dense(self.apply_attention(queries, keys, values).reshape(-1, width), width)
            x = self.apply_feed_forward(x, 4 * width, activation, norm)
        return self.apply_norm(x, norm)


def rotate_pairs(x: Any) -> Any:
    """Applies rotary positions to `x`, which has the axes (sequence, position, head, feature)."""
    first, second = jnp.split(x, 2, axis=-1)
    pair_count = first.shape[-1]
    angles = jnp.arange(x.shape[1])[:, None, None] * ROTARY_BASE ** (-jnp.arange(pair_count) / pair_count)
    cosines, sines = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cosines - second * sines, first * sines + second * cosines], axis=-1)


class Model(NamedTuple):
    """The model of a task as `optforge list --json` prints it."""

    task: dict[str, Any]
    outputs: int
    uses_library: bool = False

    def compute_outputs(self, get_tensor: Callable[[TensorSpec], Any], inputs: Any) -> Any:
        layers = Layers(get_tensor, self.uses_library)
        [(kind, sizes)] = self.task["model"].items()
        bodies: dict[str, Callable[[], Any]] = {
            "Mlp": lambda: layers.apply_mlp(inputs, **sizes),
            "Residual": lambda: layers.apply_residual_mlp(inputs, **sizes),
            "Cnn": lambda: layers.apply_cnn(inputs, **sizes),
            "Transformer": lambda: layers.apply_transformer(inputs, self.outputs, **sizes),
        }
        return layers.apply_dense(bodies[kind](), self.outputs, "output")

    def list_tensors(self, inputs: Any) -> list[TensorSpec]:
        specs: list[TensorSpec] = []

        def record_tensor(spec: TensorSpec) -> Any:
            specs.append(spec)
            return jnp.zeros(spec.shape)

        jax.eval_shape(lambda x: self.compute_outputs(record_tensor, x), inputs)
        return specs

    def compute_loss(self, tensors: list[Any], inputs: Any, labels: Any) -> Any:
        remaining: Iterator[Any] = iter(tensors)
        outputs = self.compute_outputs(lambda _: next(remaining), inputs)
        if self.task["loss"] == "Reconstruction":
            return jnp.square(outputs - inputs.reshape(outputs.shape)).mean()
        if self.task["loss"] == "SquaredError":
            return jnp.square(outputs - jax.nn.one_hot(labels, self.outputs)).mean()
        return optax.softmax_cross_entropy_with_integer_labels(outputs, labels.ravel()).mean()
