"""The recent built-ins take the steps of Optax and pytorch-optimizer, up to the documented deviations."""

import jax
import numpy as np
import optax
import pytorch_optimizer
import torch
from builtin_replay import (
    MATRIX_INDICES,
    ROLES,
    compute_max_error,
    compute_relative_error,
    create_input,
    run_replay,
    write_variant,
)
from numpy_optimizers import refine_basis, scale_to_rms


def compute_torch_updates(create_optimizer, trajectory):
    parameters = [torch.tensor(tensor) for tensor in trajectory.weights[0]]
    optimizer = create_optimizer(parameters)
    step_sizes = [group["lr"] for group in optimizer.param_groups]
    updates = []
    for weights, gradients, lr in zip(
        trajectory.weights, trajectory.gradients, trajectory.schedule, strict=True
    ):
        for group, step_size in zip(optimizer.param_groups, step_sizes, strict=True):
            group["lr"] = step_size * lr
        for parameter, tensor, gradient in zip(parameters, weights, gradients, strict=True):
            parameter.copy_(torch.tensor(tensor))
            parameter.grad = torch.tensor(gradient)
        optimizer.step()
        updates.append([old - new.numpy() for old, new in zip(weights, parameters, strict=True)])
    return updates


def compute_optax_updates(optimizer, trajectory):
    """Returns the updates and the final state."""
    with jax.enable_x64():
        state = jax.jit(optimizer.init)(trajectory.weights[0])
        compute_step = jax.jit(optimizer.update)
        updates = []
        for weights, gradients in zip(trajectory.weights, trajectory.gradients, strict=True):
            changes, state = compute_step(gradients, state, weights)
            updates.append([-np.asarray(change) for change in changes])
    return updates, state


def create_optax_schedule(values, first_count=0):
    return lambda count: jax.numpy.asarray(values)[count - first_count]


def split_by_role(parameters):
    """Returns the hidden matrices and the other tensors."""
    pairs = list(zip(parameters, ROLES, strict=True))
    return [p for p, role in pairs if role == "matrix"], [p for p, role in pairs if role != "matrix"]


def rescale_like_muon(updates, schedule):
    """Scales each update to the RMS that the default `step_size` and `matrix_scale` give."""
    return [
        [scale_to_rms(update, 1e-3 * 0.2 * lr) for update in step]
        for step, lr in zip(updates, schedule, strict=True)
    ]


def test_normuon_matches_pytorch_optimizer(run_json):
    def create_optimizer(parameters):
        matrices, others = split_by_role(parameters)
        groups = [
            {"params": matrices, "use_muon": True},
            {"params": others, "use_muon": False, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.1},
        ]
        return pytorch_optimizer.NorMuon(
            groups, lr=1e-3, adamw_lr=1e-3, weight_decay=0.1, use_adjusted_lr=True
        )

    trajectory = run_replay(run_json, "normuon", create_input())
    # The package orthogonalizes in bfloat16.
    assert compute_max_error(trajectory.updates, compute_torch_updates(create_optimizer, trajectory)) < 0.1


class SoapWithRefineBasis(pytorch_optimizer.SOAP):
    """Computes the bases with `refine_basis`, which shifts the factor and does not sort the columns."""

    def get_orthogonal_matrix(self, factors):
        return self.refine_bases([None] * len(factors), factors)

    def get_orthogonal_matrix_qr(self, state, *_):
        return self.refine_bases([np.asarray(basis) for basis in state["Q"]], state["GG"])

    @staticmethod
    def refine_bases(bases, factors):
        return [
            torch.tensor(refine_basis(basis, factor.numpy())) if len(factor) else []
            for basis, factor in zip(bases, factors, strict=True)
        ]


def test_soap_matches_pytorch_optimizer_with_the_same_bases(run_json):
    def create_optimizer(parameters):
        return SoapWithRefineBasis(parameters, lr=2 * 3e-3, weight_decay=0.01 / 2, precondition_frequency=1)

    trajectory = run_replay(run_json, write_variant("soap", matrix_scale=2), create_input())
    expected = compute_torch_updates(create_optimizer, trajectory)
    # On step 1 the package also skips the weight decay.
    assert compute_max_error(trajectory.updates[1:], expected[1:], MATRIX_INDICES) < 1e-3


def test_soap_approaches_pytorch_optimizer(run_json):
    trajectory = run_replay(run_json, "soap", create_input(step_count=200))
    expected = compute_torch_updates(
        lambda parameters: pytorch_optimizer.SOAP(parameters, precondition_frequency=1), trajectory
    )
    assert compute_max_error(trajectory.updates[150:], expected[150:], MATRIX_INDICES) < 0.01


def test_kl_shampoo_approaches_pytorch_optimizer(run_json):
    def create_optimizer(parameters):
        return pytorch_optimizer.KLShampoo(
            parameters, betas=(0.9, 0.95), weight_decay=0, precondition_frequency=1
        )

    trajectory = run_replay(run_json, write_variant("kl_shampoo", weight_decay=0), create_input(1, 200))
    expected = rescale_like_muon(compute_torch_updates(create_optimizer, trajectory), trajectory.schedule)
    assert compute_max_error(trajectory.updates[150:], expected[150:], MATRIX_INDICES) < 0.05


def test_shampoo_without_momentum_matches_pytorch_optimizer(run_json):
    def create_optimizer(parameters):
        return pytorch_optimizer.ScalableShampoo(
            parameters,
            betas=(0, 0.95),
            start_preconditioning_step=1,
            preconditioning_compute_steps=1,
            shape_interpretation=False,
            use_svd=True,
        )

    # The package averages after it preconditions, so the two coincide only without momentum.
    trajectory = run_replay(run_json, write_variant("shampoo", matrix_rate=1, weight_decay=0), create_input())
    expected = rescale_like_muon(compute_torch_updates(create_optimizer, trajectory), trajectory.schedule)
    # Its damping is absolute, and the program's is relative to the mean eigenvalue.
    assert compute_max_error(trajectory.updates, expected, MATRIX_INDICES) < 5e-3


def test_ademamix_matches_pytorch_optimizer(run_json):
    def create_optimizer(parameters):
        return pytorch_optimizer.AdEMAMix(
            parameters,
            betas=(0.9, 0.999, 0.98),
            weight_decay=0.1,
            weight_decouple=True,
            t_alpha_beta3=len(trajectory.schedule),
        )

    # The default slow momentum would stay too small in 40 steps to show an error in its schedule.
    trajectory = run_replay(run_json, write_variant("ademamix", slow_rate=0.02), create_input())
    assert compute_max_error(trajectory.updates, compute_torch_updates(create_optimizer, trajectory)) < 1e-4


def test_mars_matches_pytorch_optimizer(run_json):
    trajectory = run_replay(run_json, "mars", create_input())
    expected = compute_torch_updates(
        lambda parameters: pytorch_optimizer.MARS(parameters, optimize_1d=True, weight_decay=0.01), trajectory
    )
    assert compute_max_error(trajectory.updates, expected) < 1e-4


def test_adafactor_matches_optax(run_json):
    trajectory = run_replay(run_json, write_variant("adafactor", max_rms=0.9), create_input())
    optimizer = optax.adafactor(
        create_optax_schedule(0.01 * trajectory.schedule),
        min_dim_size_to_factor=1,
        clipping_threshold=0.9,
        # Optax does not multiply the weight decay by the step size.
        weight_decay_rate=create_optax_schedule(0.01 * 0.01 * trajectory.schedule),
    )
    assert compute_max_error(trajectory.updates, compute_optax_updates(optimizer, trajectory)[0]) < 1e-4


def test_prodigy_matches_optax(run_json):
    # A step size other than 1 shows whether it also acts inside the states.
    trajectory = run_replay(
        run_json, write_variant("prodigy", step_size=2, distance_scale=1.5), create_input()
    )
    optimizer = optax.contrib.prodigy(
        create_optax_schedule(2 * trajectory.schedule), estim_lr_coef=1.5, weight_decay=0.01
    )
    expected, state = compute_optax_updates(optimizer, trajectory)
    assert float(state.estim_lr) > 1e-4, "the distance estimate must grow from 1e-6 to be tested"
    assert compute_max_error(trajectory.updates, expected) < 1e-3


def test_schedule_free_matches_optax(run_json):
    trajectory = run_replay(run_json, "schedule_free", create_input())
    step_sizes = 2.5e-3 * np.maximum.accumulate(trajectory.schedule)
    rmsprop = optax.chain(
        optax.scale_by_rms(0.999, eps_in_sqrt=False, bias_correction=True),
        optax.add_decayed_weights(0.01),
        optax.scale_by_learning_rate(create_optax_schedule(step_sizes)),
    )
    optimizer = optax.contrib.schedule_free(rmsprop, create_optax_schedule(step_sizes, first_count=1))
    expected, state = compute_optax_updates(optimizer, trajectory)
    assert compute_max_error(trajectory.updates, expected) < 1e-3
    final_weights = list(map(np.subtract, trajectory.weights[-1], expected[-1]))
    with jax.enable_x64():
        averages = optax.contrib.schedule_free_eval_params(state, final_weights)
    for actual, average in zip(trajectory.evaluation_weights, averages, strict=True):
        assert compute_relative_error(actual, np.asarray(average)) < 1e-5
