"""The recent built-ins follow their equations at any gradient scale, and keep no needless state."""

import numpy as np
import pytest
from builtin_replay import (
    MATRIX_INDICES,
    ROLES,
    compute_max_error,
    compute_relative_error,
    create_input,
    run_replay,
    write_variant,
)
from numpy_optimizers import ScheduleFree, apply_optimizers, compute_updates

# On the GPT of 124M parameters that `inspect` assumes.
STATE_BYTES_PER_PARAMETER = {
    "normuon": 5.27,
    "soap": 28.93,
    "soap_muon": 28.93,
    "kl_shampoo": 26.20,
    "shampoo": 15.73,
    "adafactor": 0.01,
    "ademamix": 12,
    "mars": 12,
    "schedule_free": 12,
    "prodigy": 16,
    "forged2": 18.50,
    "forged_lite": 4,
}
NAMES = list(STATE_BYTES_PER_PARAMETER)
TOLERANCE = 3e-4


def compute_reference_error(run_json, name, replay_input):
    trajectory = run_replay(run_json, name, replay_input)
    return compute_max_error(trajectory.updates, compute_updates(name, trajectory))


@pytest.mark.parametrize("gradient_scale", [1e-6, 1e-3, 1, 1e2])
@pytest.mark.parametrize("name", NAMES)
def test_updates_match_numpy(run_json, name, gradient_scale):
    assert compute_reference_error(run_json, name, create_input(gradient_scale)) < TOLERANCE


@pytest.mark.parametrize("name", NAMES)
def test_updates_match_numpy_with_zero_gradients_and_zero_lr(run_json, name):
    replay_input = create_input()
    replay_input.schedule[0] = 0
    for step_index in [0, 1, 2, 20, 21]:
        for gradient in replay_input.gradients[step_index]:
            gradient[:] = 0
    assert compute_reference_error(run_json, name, replay_input) < TOLERANCE


@pytest.mark.parametrize("name", NAMES)
def test_updates_match_numpy_with_a_zero_row_and_column(run_json, name):
    replay_input = create_input()
    for gradients in replay_input.gradients:
        for gradient in gradients:
            gradient[1] = gradient[..., 2] = 0
    assert compute_reference_error(run_json, name, replay_input) < TOLERANCE


@pytest.mark.parametrize("name", ["shampoo", "kl_shampoo"])
def test_damping_limits_the_roots_of_small_eigenvalues(run_json, name):
    replay_input = create_input(step_count=300)
    for gradients in replay_input.gradients:
        for index in MATRIX_INDICES:
            gradients[index][-1] *= 1e-3
            gradients[index][:, -1] *= 1e-3
    assert compute_reference_error(run_json, name, replay_input) < 1e-2


@pytest.mark.parametrize("name", NAMES)
def test_updates_match_numpy_with_rank_one_gradients(run_json, name):
    replay_input = create_input()
    for gradients in replay_input.gradients:
        for gradient in gradients:
            if gradient.ndim == 2:
                gradient[:] = np.outer(gradient[:, 0], gradient[0])
    assert compute_reference_error(run_json, name, replay_input) < TOLERANCE


@pytest.mark.parametrize("name", ["normuon", "soap_muon", "kl_shampoo", "shampoo", "adafactor", "prodigy"])
def test_updates_stay_bounded_while_the_states_underflow(run_json, name):
    replay_input = create_input(1e-6, step_count=1000)
    for gradients in replay_input.gradients[10:]:
        for gradient in gradients:
            gradient[:] = 0
    updates = run_replay(run_json, name, replay_input).updates
    assert np.max([np.abs(update).max() for step in updates for update in step]) < 0.05


@pytest.mark.parametrize("name", ["normuon", "soap_muon", "kl_shampoo", "shampoo"])
def test_matrix_rate_acts_only_on_hidden_matrices(run_json, name):
    default, variant = (
        run_replay(run_json, program, create_input(step_count=3)).updates[-1]
        for program in (name, write_variant(name, matrix_rate=0.5))
    )
    assert list(map(np.array_equal, default, variant)) == [role != "matrix" for role in ROLES]


def test_schedule_free_is_evaluated_at_the_average(run_json):
    trajectory = run_replay(run_json, "schedule_free", create_input())
    optimizers = [ScheduleFree() for _ in ROLES]
    apply_optimizers(optimizers, trajectory)
    for actual, optimizer, initial in zip(
        trajectory.evaluation_weights, optimizers, trajectory.weights[0], strict=True
    ):
        assert compute_relative_error(actual - initial, optimizer.x - initial) < 1e-4


@pytest.mark.parametrize("name", NAMES)
def test_runs_on_a_large_gpt_with_the_expected_state_size(run_json, name):
    report = run_json("optforge", "inspect", name, "--json")
    assert report["state_bytes_per_parameter"] == pytest.approx(STATE_BYTES_PER_PARAMETER[name], abs=0.01)
    assert report["live_statements"] == report["statements"]
    assert not any("cannot run" in note for note in report["size_dependence"])
