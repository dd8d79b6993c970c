"""Draws the batches of one training run from mapped arrays."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

# Keys of the random number generators of one training run.
WEIGHT_RNG_KEY, BATCH_RNG_KEY, SCORING_RNG_KEY = range(3)


def create_rng(request: Mapping[str, Any], key: int) -> np.random.Generator:
    """Returns a generator that depends only on the seed and the task's name, so all programs share it."""
    return np.random.default_rng([request["seed"], zlib.crc32(request["task"]["name"].encode()), key])


class Examples:
    """An example is identified by its row, or by the index of its first token in a stream."""

    def __init__(self, request: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        self._request = request
        self._task = request["task"]
        self._arrays = arrays

    def draw_batches(self) -> Iterator[Any]:
        """Yields the examples of each step, drawn without replacement in each epoch."""
        rng = create_rng(self._request, BATCH_RNG_KEY)
        batch_size = self._task["batch"]
        # A run that is shorter than an epoch starts with the same batches, whatever its length.
        pool = rng.permutation(self._list_examples("train_range"))[: self._task["train_examples"]]
        pending = pool
        while True:
            while len(pending) < batch_size:
                pending = np.concatenate([pending, rng.permutation(pool)])
            yield pending[:batch_size]
            pending = pending[batch_size:]

    def select_scored_examples(self) -> Any:
        """Returns the examples that the final loss is measured on, in the order of the data."""
        fold_count = self._task["folds"] or 1
        fold = self._list_examples("scored_range")[self._request["seed"] % fold_count :: fold_count]
        rng = create_rng(self._request, SCORING_RNG_KEY)
        return np.sort(rng.choice(fold, min(len(fold), self._task["scored_examples"]), replace=False))

    def gather_examples(self, examples: Any) -> tuple[Any, Any]:
        """Returns the inputs, and either one row of numbers for each example or all labels in one axis."""
        shape = self._request["input_shape"]
        if "tokens" in self._arrays:
            windows = self._arrays["tokens"][examples[:, None] + np.arange(shape[0] + 1)].astype(np.int64)
            return np.ascontiguousarray(windows[:, :-1]), windows[:, 1:].flatten()
        inputs, targets = self._arrays["inputs"][examples], self._arrays["targets"][examples]
        is_labeled = targets.dtype.kind == "u"
        return inputs.reshape(-1, *shape), targets.astype(np.int64).flatten() if is_labeled else targets

    def _list_examples(self, range_key: str) -> Any:
        start, end = self._request[range_key]["start"], self._request[range_key]["end"]
        if "tokens" not in self._arrays:
            return np.arange(start, end)
        [window_length] = self._request["input_shape"]
        return np.arange(start, end - window_length, window_length)
