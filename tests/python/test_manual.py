"""Runs the Python blocks of the manual, on smaller tasks and budgets."""

import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import optforge
import optforge.ray
import pandas as pd
import pytest
import torch
from optforge._requests import Call

ROOT = Path(__file__).parents[2]
TINY_SUITE = {"name": "tiny"}
SETTINGS = {
    "tuning_trials": 4,
    "fresh_seeds": 2,
    "funnel": {"stages": [{"suite": TINY_SUITE, "entrants": 2, "trials": 3, "seeds": 2}]},
    "simplify": {"seeds": 2, "programs": 5, "larger": TINY_SUITE, "larger_seeds": 2},
    "validation": {"suite": TINY_SUITE, "trials": 3, "tunings": 2, "seeds": 2},
}
SMALL_SEARCH = {"programs": 10, "time": None, "settings": SETTINGS}
SMALL_OPTIONS = {
    "search": SMALL_SEARCH,
    "discover": SMALL_SEARCH,
    "funnel": {"trials": 3},
    "validate": {"trials": 3, "seeds": 2},
}


def create_model():
    return torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Linear(3, 2))


@pytest.mark.parametrize("page", ["README.md", "docs/export.md", "docs/python.md"])
def test_python_blocks_in_the_manual_run(page, monkeypatch, tmp_path):
    def initialize_small_call(self, command, options, initialize=Call.__init__):
        has_tasks = command not in ("search", "discover") or {"data", "evaluator"} & set(options)
        initialize(
            self,
            command,
            options | SMALL_OPTIONS.get(command, {}) | ({} if has_tasks else {"suite": "tiny"}),
        )

    monkeypatch.setattr(Call, "__init__", initialize_small_call)
    # test_ray.py starts a real cluster.
    monkeypatch.setattr(optforge.ray, "Cluster", lambda address: None)
    monkeypatch.syspath_prepend(tmp_path)
    Path("forged.py").write_text(optforge.Program("forged").export("torch"))
    Path("my_lion.py").write_text(optforge.Program("lion").export("optax", name="my_lion"))
    size = np.random.default_rng(0).normal(size=60)
    params = {"kernel": jnp.ones((2, 2))}
    namespace = {
        "optforge": optforge,
        "optax": optax,
        "torch": torch,
        "steps": 10,
        "params": params,
        "gradients": params,
    }
    namespace |= {
        "frame": pd.DataFrame({"size": size, "label": size > 0}),
        "model": create_model(),
        "MyModel": create_model,
    }
    namespace["loss_on"] = lambda split: 1.0
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    for block in blocks:
        exec(block, namespace)
    assert isinstance(namespace["optimizer"], torch.optim.Optimizer | optax.GradientTransformation)
