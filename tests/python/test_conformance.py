"""Both exports take the steps that `replay` takes."""

import json
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from random_programs import generate_program
from replay_inputs import VECTORS, load_input, parse_replay, replay_with_optax, replay_with_torch

CASES = [json.loads(line) for line in (VECTORS / "expected.jsonl").read_text().splitlines()]
BUILTINS = sorted(path.stem for path in (Path(__file__).parents[2] / "dsl/programs").glob("*.opt"))
EDGE_CASES = [
    "v1 = if_first_step(0.1, v1); x = if_first_step(v1, 0.5); v1 = max(v1, global_norm(g)); update = g * x",
    "update = g * (step() - 1) / (1 - 0.9 ** (step() - 1))",
    "rate = 0.1; update = g * (1 / rate - (-rate) ** 2 + 0 ** step() + 3 ** -step())",
    "update = v1 * 0.1 + w * v2; t = v1; v1 = v2 + g; v2 = t",
    "update = v1 - v2 + g; v2 = v1; v1 = w",
    "update = (g + v1) * lr; v1 = update; v2 = update",
    "update = w * (v1 * 2 + g) + 0.1 * w; v1 = g",
    "update = square(v1 + g) * v2 + g; v1 = v2 * 0.5; v2 = g",
    "update = clip(if_matrix(0.5, g), 0.1) * if_matrix(dot(g, w), fan_in()) * if_matrix(1, 2)",
    "update = maximum(g, 0.1 * lr) * minimum(step(), norm(w)) * 2 ** mean(g)",
    "v1 = interpolate(v1, g, rms(g)); update = interpolate(v1, 0.1, cosine_sim(g, w))",
    "lambda = 2; momentum = 3; betas = 4; torch = g; é = 5; _x = 6\n"
    "update = torch * lambda * momentum / betas * é / _x",
]
ROLE_EDGE_CASES = {
    "sums in branches": "update = g * if_every(3, dot(g, w), if_matrix(global_norm(if_first_step(w, g)), 2))",
    "value shared by branches": "x = tanh(g); update = if_every(2, x, w) + if_every(3, w, x * x)",
    "branch that is never picked": "update = if_every(2, if_every(2, g, tanh(w)), w)",
    "rounded periods": "k = 1.25; update = if_every(2 * k, g, w) + if_every(3.5, g, 0) * if_every(-k, g, 0)",
    "more periods than branches": "x = if_every(2, g, if_every(3, w, if_every(4, 1, if_first_step(g, 2))))\n"
    "update = if_every(5, x, if_every(6, -g, 3) * x)",
    "weights through a branch": "update = 0.5 * w + if_first_step(w, v1); v1 = if_every(2, w, v1)",
    "swap through branches": "update = g + v1; t = if_every(2, v2, w); v2 = if_first_step(g, v1); v1 = t",
    "transposed state": "update = v1 @ g + w.T.T; v1 = if_every(3, g @ w.T, v1.T)",
    "swapped scalars": "update = g * (v1 - v2); t = v1; v1 = v2 + lr; v2 = t",
    "constant state": "k = 2; update = g * v1 + v2 * fan_in(); v1 = k; v2 = lr",
    "shape by role": "v1 = v1 + if_matrix(col_mean(g), if_embedding(g, mean(g))); update = v1.T.T",
    "negative inner step size": "step_size = -0.1; v1 = v1 * exp(step_size) - step_size * g; update = v1",
    "indefinite matrix": "update = matrix_power(g @ w.T + 0.1 * left_identity(), 0.5, -0.5) @ g",
    "negative trace": "update = matrix_power(-g @ g.T, -1, 0.5) @ g @ refine_basis(v1, -g.T @ g)",
    "constant squares": "update = matrix_power(if_matrix(left_identity(), 1), lr, v1) @ g; v1 = dot(g, g)",
    "evaluation weights in a state": "def train(w, g, x, lr):\n update = 0.1 * g\n"
    " x = if_first_step(w - update, interpolate(x, w - update, 0.3))\n return update, x, x",
    "evaluation weights by role": "def train(w, g, x, lr):\n update = 0.1 * if_output(g, x + g)\n"
    " x = if_embedding(row_mean(w), w)\n return update, x, x",
    "old weights for evaluation": "def train(w, g, lr):\n return g, w",
    "reserved names": "def train(g, w, schedule, progress, is_first_step, evaluation_buffer, momentum, lr):\n"
    " total_steps = 2; train_mode = 3; update = if_first_step(g, schedule + progress) * total_steps\n"
    " update = update * progress() + evaluation_buffer * is_first_step * momentum / train_mode\n"
    " x = w * g\n return update, w, g, w, g, x, x",
}


@pytest.fixture(params=[("torch", replay_with_torch), ("optax", replay_with_optax)], ids=["torch", "optax"])
def compute_error(request, run_json, argument, export):
    """Computes the relative distance of an export's updates or evaluation weights from those of `replay`."""
    target, replay_export = request.param

    def compute_relative_error(program, input_name="short.json"):
        data = load_input(input_name)
        expected = parse_replay(run_json("optforge", "replay", argument(program), VECTORS / input_name), data)
        actual = replay_export(export(program, target), data)
        pairs = zip(actual, expected, strict=True)
        return np.max([np.linalg.norm(x - y) / (np.linalg.norm(y) + 1e-30) for x, y in pairs])

    return compute_relative_error


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_export_matches_replay_for_every_vector(compute_error, case):
    assert compute_error(case.get("program") or case["builtin"], case["input"]) < 1e-4


@pytest.mark.parametrize("name", BUILTINS)
def test_export_matches_replay_for_every_builtin(compute_error, name):
    assert compute_error(name, "roles.json") < 1e-4


@pytest.mark.parametrize("program", EDGE_CASES, ids=lambda program: program[-70:])
def test_export_matches_replay_for_edge_cases(compute_error, program):
    assert compute_error(program) < 1e-4


@pytest.mark.parametrize("name", ROLE_EDGE_CASES)
def test_export_matches_replay_for_edge_cases_with_four_roles(compute_error, name):
    assert compute_error(ROLE_EDGE_CASES[name], "roles.json") < 1e-4


@pytest.mark.parametrize("seed", range(8))
def test_export_matches_replay_for_random_programs(compute_error, seed):
    assert compute_error(generate_program(seed), "roles.json") < 1e-4


def test_export_matches_replay_for_evolved_programs(compute_error, run_json, tmp_path):
    (tmp_path / "config.ron").write_text(
        '(population: 10, window: 4, race_margin: 0.5, length_penalty: 0, round: None, start: "adamw")'
    )
    run_json(
        "optforge",
        "search",
        "--suite",
        "tiny",
        "--config",
        tmp_path / "config.ron",
        "--programs",
        "900",
        "--out",
        tmp_path / "run",
        "--json",
    )
    query = "SELECT source FROM programs WHERE fitness IS NOT NULL AND statements > 12 ORDER BY hash LIMIT 40"
    errors = np.array(
        [compute_error(source) for (source,) in sqlite3.connect(tmp_path / "run/run.sqlite").execute(query)]
    )
    # Some are NaN on these gradients, and a few amplify rounding errors, as in tan(1 / g).
    finite = errors[np.isfinite(errors)]
    assert len(finite) >= 30 and np.sum(finite > 1e-3) <= 2, errors
