"""The training runs that the benchmarks time."""

import json
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

EXAMPLE_COUNT = 2500
TRAIN_COUNT = 1500
TEXT_WINDOW_LENGTH = 64

# The shape of an example of each built-in data set, and its number of classes or tokens.
BUILTIN_DATA = {
    "digits": ([8, 8], 10),
    "fashion7": ([7, 7], 10),
    "fashion14": ([14, 14], 10),
    "fashion14-test": ([14, 14], 10),
    "mnist1d": ([40], 10),
    "mnist1d-large": ([40], 10),
    "letters": ([16], 26),
    "landsat": ([36], 6),
    "opticks": ([TEXT_WINDOW_LENGTH], 30),
    "bierce": ([TEXT_WINDOW_LENGTH], 82),
    "bible": ([TEXT_WINDOW_LENGTH], 61),
}
TASK_KEYS = ["data", "vocabulary", "model", "loss", "batch", "steps", "scored_examples"]


class Workload(NamedTuple):
    label: str
    # As `optforge list --json` prints it. Without `data`, optforge trains on `generate_data`'s examples.
    task: dict[str, Any]
    shape: list[int]
    outputs: int

    def get_model(self) -> tuple[str, dict[str, Any]]:
        [(kind, sizes)] = self.task["model"].items()
        return kind, sizes

    def with_steps(self, steps: int) -> "Workload":
        """Shortens the run, and its scoring in proportion."""
        scored_count = -(-self.task["scored_examples"] * steps // self.task["steps"])
        return self._replace(task=self.task | {"steps": steps, "scored_examples": scored_count})

    def with_trivial_model(self) -> "Workload":
        """Returns a run on the same data that does almost nothing but load it."""
        is_text = self.get_model()[0] == "Transformer"
        sizes = {"width": 1, "blocks": 0, "heads": 1, "context": 1}
        model = {"Transformer": sizes} if is_text else {"Mlp": {"hidden": [1]}}
        return self._replace(task=self.task | {"model": model, "batch": 1, "steps": 1, "scored_examples": 1})

    def generate_data(self) -> tuple[Any, Any]:
        """Returns random examples and their labels."""
        rng = np.random.default_rng(0)
        if self.get_model()[0] == "Transformer":
            x, y = rng.integers(self.outputs, size=(2, EXAMPLE_COUNT, *self.shape))
            return x, y
        x = rng.standard_normal((EXAMPLE_COUNT, *self.shape), np.float32)
        logits = x.reshape(EXAMPLE_COUNT, -1) @ rng.standard_normal((prod(self.shape), self.outputs))
        return x, logits.argmax(axis=1)

    def write_suite(self, directory: Path) -> Path:
        task = {key: self.task[key] for key in TASK_KEYS if self.task.get(key)}
        if "data" not in task:
            x, y = self.generate_data()
            np.savez(directory / "data.npz", x=x, y=y)
        task["data"] = json.dumps(task.get("data", "data.npz"))
        kind, sizes = self.get_model()
        task["model"] = kind + format_fields(sizes)
        path = directory / "suite.ron"
        task["name"] = json.dumps(self.label)
        path.write_text(f"(tasks: [{format_fields(task)}])")
        return path

    def count_flops(self) -> int:
        """Counts the operations of one step's matrix products, for an MLP or a transformer."""
        kind, sizes = self.get_model()
        batch: int = self.task["batch"]
        if kind == "Mlp":
            widths = [prod(self.shape), *sizes["hidden"], self.outputs]
            counts: list[int] = [rows * columns for rows, columns in pairwise(widths)]
            # The first layer passes no gradient back.
            return batch * (6 * sum(counts) - 2 * counts[0])
        # A query attends to (context + 1) / 2 keys on average, in each of two products.
        per_feature: int = sizes["blocks"] * (12 * sizes["width"] + sizes["context"] + 1) + self.outputs
        width: int = sizes["width"]
        return 6 * batch * TEXT_WINDOW_LENGTH * width * per_feature


def format_fields(fields: dict[str, Any]) -> str:
    """Formats a RON struct. A string is inserted without quotes."""
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in fields.items()}
    return f"({', '.join(f'{key}: {text}' for key, text in texts.items())})"


def create_mlp(widths: list[int], batch: int, steps: int) -> Workload:
    """A ReLU MLP with cross-entropy."""
    task = {"model": {"Mlp": {"hidden": widths[1:-1]}}, "loss": None, "batch": batch, "steps": steps}
    label = f"{'-'.join(map(str, widths))}, batch {batch}"
    return Workload(label, task | {"scored_examples": 500}, widths[:1], widths[-1])


def create_builtin(label: str, task: dict[str, Any]) -> Workload:
    """A task on built-in data."""
    shape, class_count = BUILTIN_DATA[task["data"]]
    outputs = prod(shape) if task["loss"] == "Reconstruction" else task.get("vocabulary") or class_count
    return Workload(label, task, shape, outputs)


def create_irregular(kind: str, data: str, batch: int, **sizes: object) -> Workload:
    task = {"data": data, "model": {kind: sizes}, "loss": None, "batch": batch}
    label = f"`{kind}{format_fields(sizes)}`, batch {batch}"
    return create_builtin(label, task | {"steps": 300, "scored_examples": 8 * batch})


def create_language_model(label: str, vocabulary: int | None = None, **options: object) -> Workload:
    """A transformer of width 64 with 2 blocks, a context of 32, and 2,048 tokens in a step."""
    model = {"Transformer": {"width": 64, "blocks": 2, "heads": 4, "context": 32, **options}}
    task = {"data": "bierce", "vocabulary": vocabulary, "model": model, "loss": None, "batch": 32}
    return create_builtin(label, task | {"steps": 400, "scored_examples": 512})


MLPS = {
    "small": create_mlp([64, 32, 10], 32, 300),
    "medium": create_mlp([40, 64, 64, 10], 64, 500),
    "large": create_mlp([784, 256, 256, 10], 128, 100),
}
IRREGULAR_MLPS = [
    create_mlp([50, 50, 50, 10], 50, 300),
    create_mlp([30, 50, 10], 1, 1000),
    create_mlp([100, 300, 300, 100], 1, 300),
    create_mlp([100, 100, 2], 7, 300),
    create_mlp([300, 300, 100], 7, 200),
    create_mlp([50, 50, 2], 512, 100),
    create_mlp([100, 300, 100], 512, 50),
]
IRREGULAR_MODELS = [
    create_irregular("Residual", "letters", 3, width=100, blocks=2),
    create_irregular("Cnn", "fashion14", 1, channels=[32, 64], hidden=[]),
    create_irregular("Cnn", "fashion14", 5, channels=[32, 64], hidden=[]),
    create_irregular("Cnn", "mnist1d", 100, channels=[50, 70], hidden=[]),
    create_irregular("Transformer", "bierce", 2, width=48, blocks=1, heads=12, context=2),
    create_irregular("Transformer", "bierce", 3, width=100, blocks=1, heads=1, context=64),
]
LANGUAGE_MODELS = [
    create_language_model("width 64, 2,048 tokens"),
    create_language_model(
        "with the modern options", positions="Rotary", norm="Rms", qk_norm=True, activation="SquaredRelu"
    ),
    create_language_model("with a vocabulary of 4,096", vocabulary=4096),
]
