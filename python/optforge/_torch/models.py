"""The built-in models in PyTorch, with their tensors in the order of the native ones."""

from collections.abc import Callable
from functools import partial
from math import ceil, prod
from typing import Any

import torch
from torch import nn
from torch.nn import functional

ROTARY_BASE = 10_000
NORM_EPSILON = 1e-5
ACTIVATIONS: dict[str, Callable[[], Any]] = {
    "Relu": nn.ReLU,
    "LeakyRelu": nn.LeakyReLU,
    "Tanh": nn.Tanh,
    "Sigmoid": nn.Sigmoid,
    "SquaredRelu": lambda: FunctionModule(lambda x: x.relu().square()),
}
NORMS = {"Layer": nn.LayerNorm, "Rms": partial(nn.RMSNorm, eps=NORM_EPSILON)}


class FunctionModule(nn.Module):
    """A function of the input and of some modules."""

    def __init__(self, function: Callable[..., Any], *parts: Any) -> None:
        super().__init__()
        self.function = function
        self.parts = nn.ModuleList(parts)

    def forward(self, x: Any) -> Any:
        return self.function(x, *self.parts)


def create_residual(*layers: Any) -> Any:
    return FunctionModule(lambda x, block: x + block(x), nn.Sequential(*layers))


def create_feed_forward(width: int, inner: int, activation: str, norm: str = "Layer") -> Any:
    return create_residual(
        NORMS[norm](width), nn.Linear(width, inner), ACTIVATIONS[activation](), nn.Linear(inner, width)
    )


class Rotary(nn.Module):
    """Applies rotary positions to a tensor whose last axes are (position, feature)."""

    def __init__(self, position_count: int, feature_count: int) -> None:
        super().__init__()
        pair_count = feature_count // 2
        frequencies = ROTARY_BASE ** (-torch.arange(pair_count, dtype=torch.float64) / pair_count)
        angles = torch.arange(position_count)[:, None] * frequencies
        self.register_buffer("cosines", angles.cos().float(), persistent=False)
        self.register_buffer("sines", angles.sin().float(), persistent=False)

    def forward(self, x: Any) -> Any:
        first, second = x.chunk(2, dim=-1)
        return torch.cat(
            [first * self.cosines - second * self.sines, first * self.sines + second * self.cosines], -1
        )


class HeadNorm(nn.RMSNorm):
    """Under autocast, a head's features would otherwise have less precision than the gain."""

    def forward(self, x: Any) -> Any:
        return super().forward(x.to(self.weight.dtype))


def create_blocks(
    width: int,
    blocks: int,
    heads: int,
    rotary: Any,
    norm: str,
    qk_norm: bool,
    activation: str,
    is_causal: bool,
) -> list[Any]:
    """Returns a transformer's blocks, and the normalization after them."""

    def compute_attention(x: Any, query_norm: Any, key_norm: Any, rotate: Any) -> Any:
        queries, keys, values = x.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        queries, keys = rotate(query_norm(queries)), rotate(key_norm(keys))
        mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)
        return mixed.transpose(1, 2).flatten(2)

    layers = []
    for _ in range(blocks):
        head_norms = [
            HeadNorm(width // heads, eps=NORM_EPSILON) if qk_norm else nn.Identity() for _ in range(2)
        ]
        attention = FunctionModule(compute_attention, *head_norms, rotary)
        layers.append(
            create_residual(
                NORMS[norm](width), nn.Linear(width, 3 * width), attention, nn.Linear(width, width)
            )
        )
        layers.append(create_feed_forward(width, 4 * width, activation, norm))
    return [*layers, NORMS[norm](width)]


def create_learned_positions(position_count: int, width: int) -> Any:
    return FunctionModule(lambda x, table: x + table.weight, nn.Embedding(position_count, width))


def get_image_shape(shape: list[int]) -> list[int]:
    """Returns (channels, height, width). A signal is an image of height 1."""
    is_grayscale = len(shape) == 3 and shape[-1] == 1
    return [1, *shape[:2]] if is_grayscale else [1, 1, *shape][-3:]


def create_image_view(shape: list[int]) -> Any:
    image_shape = get_image_shape(shape)
    return FunctionModule(lambda x: x.view(-1, *image_shape))


def create_mlp(width: int, outputs: int, hidden: list[int], activation: str = "Relu") -> list[Any]:
    layers = [nn.Flatten()]
    for next_width in hidden:
        layers += [nn.Linear(width, next_width), ACTIVATIONS[activation]()]
        width = next_width
    return [*layers, nn.Linear(width, outputs)]


def create_residual_mlp(features: int, outputs: int, width: int, blocks: int, activation: str) -> list[Any]:
    middle = [create_feed_forward(width, width, activation) for _ in range(blocks)]
    return [nn.Flatten(), nn.Linear(features, width), *middle, nn.LayerNorm(width), nn.Linear(width, outputs)]


def create_cnn(shape: list[int], outputs: int, channels: list[int], hidden: list[int]) -> list[Any]:
    """The kernel of an image of height 1 is 1x3."""
    layers = [create_image_view(shape)]
    for index, output_channels in enumerate(channels):
        _, input_channels, height, _ = nn.Sequential(*layers)(torch.zeros(1, *shape)).shape
        kernel, padding = ((3, 3), 1) if height > 1 else ((1, 3), (0, 1))
        layers += [nn.Conv2d(input_channels, output_channels, kernel, 2 if index else 1, padding), nn.ReLU()]
    return layers + create_mlp(nn.Sequential(*layers)(torch.zeros(1, *shape)).numel(), outputs, hidden)


def create_transformer(
    outputs: int,
    width: int,
    blocks: int,
    heads: int,
    context: int,
    positions: str = "Learned",
    norm: str = "Layer",
    qk_norm: bool = False,
    activation: str = "Relu",
) -> list[Any]:
    layers = [
        FunctionModule(lambda x, tokens: tokens(x.long().view(-1, context)), nn.Embedding(outputs, width))
    ]
    if positions == "Learned":
        layers.append(create_learned_positions(context, width))
    rotary = Rotary(context, width // heads) if positions == "Rotary" else nn.Identity()
    layers += create_blocks(width, blocks, heads, rotary, norm, qk_norm, activation, is_causal=True)
    return [*layers, nn.Linear(width, outputs), nn.Flatten(0, 1)]


def create_vit(shape: list[int], outputs: int, width: int, blocks: int, heads: int, grid: int) -> list[Any]:
    """Images are padded with zeros to whole patches. The output layer reads the mean over patches."""
    channel_count, *sides = get_image_shape(shape)
    patch_height, patch_width = (ceil(side / grid) for side in sides)
    row_count, column_count = ceil(sides[0] / patch_height), ceil(sides[1] / patch_width)

    def cut_patches(images: Any) -> Any:
        padded = functional.pad(images, (0, -sides[1] % patch_width, 0, -sides[0] % patch_height))
        patches = padded.view(-1, channel_count, row_count, patch_height, column_count, patch_width)
        return patches.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)

    return [
        create_image_view(shape),
        FunctionModule(cut_patches),
        nn.Linear(channel_count * patch_height * patch_width, width),
        create_learned_positions(row_count * column_count, width),
        *create_blocks(width, blocks, heads, nn.Identity(), "Rms", True, "SquaredRelu", is_causal=False),
        FunctionModule(lambda x: x.mean(1)),
        nn.Linear(width, outputs),
    ]


def build_model(model: dict[str, Any], shape: list[int], outputs: int) -> Any:
    """Builds a task's `model`, as `optforge list --json` prints it, for examples of this shape."""
    [(kind, sizes)] = model.items()
    builders: dict[str, Callable[[], list[Any]]] = {
        "Mlp": lambda: create_mlp(prod(shape), outputs, **sizes),
        "Residual": lambda: create_residual_mlp(prod(shape), outputs, **sizes),
        "Cnn": lambda: create_cnn(shape, outputs, **sizes),
        "Transformer": lambda: create_transformer(outputs, **sizes),
        "Vit": lambda: create_vit(shape, outputs, **sizes),
    }
    return nn.Sequential(*builders[kind]())


@torch.no_grad()
def initialize_weights(model: Any, scale: float, generator: Any) -> None:
    """Draws from the native models' distributions. `generator` is on the CPU, whatever the model's device."""
    for layer in model.modules():
        if isinstance(layer, nn.LayerNorm | nn.RMSNorm):
            layer.reset_parameters()
            continue
        for weight in layer.parameters(recurse=False):
            bound = scale * (0.5 if isinstance(layer, nn.Embedding) else layer.weight[0].numel() ** -0.5)
            weight.copy_(torch.empty(weight.shape).uniform_(-bound, bound, generator=generator))


def compute_loss(loss: str | None, outputs: Any, inputs: Any, targets: Any) -> Any:
    """Returns the mean `loss`, which is by default the cross-entropy, in at least float32."""
    outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
    if loss == "Reconstruction":
        return functional.mse_loss(outputs, inputs.flatten(1))
    if loss != "SquaredError":
        return functional.cross_entropy(outputs, targets)
    if not targets.is_floating_point():
        targets = functional.one_hot(targets, outputs.shape[1]).to(outputs.dtype)
    return functional.mse_loss(outputs, targets)
