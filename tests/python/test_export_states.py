"""What both exports allocate, refuse and skip."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from sample_programs import AVERAGED, EXTRAPOLATED, FACTORED, PERIODIC, SHAPED

# The GPT on which `inspect` states costs, as (role, outputs, inputs).
BLOCK = [(3 * 768, 768), (768, 768), (4 * 768, 768), (768, 4 * 768)]
REFERENCE_MODEL = [
    ("embedding", 50_304, 768),
    ("embedding", 1024, 768),
    *(("matrix", *shape) for shape in 12 * BLOCK),
    *(("vector", outputs) for outputs, _ in 12 * BLOCK),
    *(50 * [("vector", 768)]),
]


def count_torch_elements(optimizer_class, tensors, **options):
    params = [torch.empty(shape, device="meta") for _, *shape in tensors]
    roles = {f"tensor{index}": role for index, (role, *_) in enumerate(tensors)}
    optimizer = optimizer_class(list(zip(roles, params, strict=True)), roles=roles, **options)
    for param in params:
        param.grad = torch.empty_like(param)
    optimizer.step()
    values = [value for state in optimizer.state.values() for value in state.values()]
    return sum(value.untyped_storage().nbytes() // 4 for value in values if torch.is_tensor(value))


def count_optax_elements(factory, tensors, **options):
    roles = {f"tensor{index}": role for index, (role, *_) in enumerate(tensors)}
    shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for _, *shape in tensors]
    optimizer = factory(roles=roles, output_axes=0, **options)
    state = jax.eval_shape(optimizer.init, dict(zip(roles, shapes, strict=True)))
    return sum(leaf.size for leaf in jax.tree.leaves(state.states))


@pytest.fixture(
    params=[("torch", count_torch_elements), ("optax", count_optax_elements)], ids=["torch", "optax"]
)
def count_elements(request, export):
    """Counts the elements that an export keeps between steps, without allocating them."""
    target, count = request.param
    return lambda program, tensors, **options: count(export(program, target), tensors, **options)


@pytest.mark.parametrize(
    "program",
    ["muon", SHAPED, FACTORED, AVERAGED, EXTRAPOLATED],
    ids=["muon", "shaped", "factored", "averaged", "extrapolated"],
)
def test_allocated_memory_is_what_inspect_reports(count_elements, run_json, argument, program):
    report = run_json("optforge", "inspect", argument(program), "--json")
    parameter_count = sum(np.prod(shape) for _, *shape in REFERENCE_MODEL)
    expected = round(report["state_bytes_per_parameter"] * parameter_count / 4)
    assert count_elements(program, REFERENCE_MODEL) == expected


def test_oversized_square_is_refused_with_the_parameter_and_the_line(count_elements):
    tensors = [("embedding", 20_000, 20_000), ("matrix", 16_384, 2)]
    assert count_elements(SHAPED, tensors) > 16_384**2
    line = r"`left = interpolate\(left, g @ g.T, 0.3\)`"
    with pytest.raises(ValueError, match=rf"{line} .* tensor2 \(16385 x 2\).*`roles`"):
        count_elements(SHAPED, [*tensors, ("matrix", 16_385, 2)])
    with pytest.raises(ValueError, match=r"`update = .*g.T @ w.*`.* tensor0 \(2 x 16385\).*if_matrix"):
        count_elements(
            "step_size = -1; x = tanh(g); update = x @ (g.T @ w) * step_size", [("matrix", 2, 16_385)]
        )


@pytest.mark.parametrize("total_steps", [None, 0, -3, 2.5, float("inf"), True, "10"])
def test_progress_requires_total_steps(count_elements, total_steps):
    with pytest.raises(ValueError, match=f"total_steps must be .* got {total_steps!r}"):
        count_elements(PERIODIC, [("vector", 2)], total_steps=total_steps)


def step_with_torch(optimizer_class, weights, gradients, **options):
    param = torch.tensor(weights)
    optimizer = optimizer_class([param], **options)
    for gradient in gradients:
        param.copy_(torch.tensor(weights)).grad = torch.tensor(gradient)
        optimizer.step()
    return weights - param.numpy()


def step_with_optax(factory, weights, gradients, **options):
    optimizer = factory(output_axes=0, **options)
    state = optimizer.init(weights)
    for gradient in gradients:
        update, state = optimizer.update(gradient, state, weights)
    return -np.asarray(update)


@pytest.fixture(params=[("torch", step_with_torch), ("optax", step_with_optax)], ids=["torch", "optax"])
def compute_last_update(request, export):
    """Computes the last update of one float32 tensor, whose weights are reset at each step."""
    target, step = request.param

    def compute(program, weights, *gradients, **options):
        weights, *gradients = (np.array(values, np.float32) for values in (weights, *gradients))
        return step(export(program, target), weights, gradients, **options)

    return compute


POWER = "update = matrix_power(g @ w.T, -0.5, 0.25) @ w"
BASIS = "update = refine_basis(0 * left_identity(), g @ w.T) @ w"


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "program",
    [
        POWER,
        BASIS,
        "update = refine_basis(g @ w.T, left_identity()) @ w",
        "update = matrix_power(left_identity(), dot(g, w), 0) @ w",
        "update = matrix_power(left_identity(), -1, dot(g, w)) @ w",
    ],
)
def test_argument_that_is_not_finite_gives_nan_throughout(compute_last_update, program, value):
    assert np.isnan(compute_last_update(program, np.ones((3, 3)), np.diag([value, 1, 1]))).all()


@pytest.mark.parametrize("scale", [0, 1e-30, 1e37])
def test_matrix_functions_accept_singular_matrices_of_any_scale(compute_last_update, scale):
    gradient = np.diag([scale, scale, 0])
    expected_power = np.diag((np.array([1.5, 1.5, 0]) * (scale > 0) + 0.25) ** -0.5)
    np.testing.assert_allclose(compute_last_update(POWER, np.eye(3), gradient), expected_power, atol=1e-5)
    np.testing.assert_allclose(compute_last_update(BASIS, np.eye(3), gradient), np.eye(3), atol=1e-5)


def test_period_is_a_keyword_and_progress_stops_at_one(compute_last_update):
    program = "period = 2; v1 = if_every(period, g, v1); update = v1 * progress()"
    gradients = [[step] for step in range(1, 7)]
    assert compute_last_update(program, [0], *gradients, total_steps=12) == [2.5]
    assert compute_last_update(program, [0], *gradients, total_steps=4, period=3) == [4]


def test_branches_that_are_not_picked_are_not_computed(export, monkeypatch):
    program = "v1 = if_every(3, refine_basis(v1, g @ g.T), v1); update = if_matrix(v1 @ g, g)"
    calls = []

    def count_calls(exported, record):
        module = sys.modules[exported.__module__]
        monkeypatch.setattr(module, "_refine_basis", lambda basis, x: (record(), x)[1])
        return exported

    params = {"matrix": torch.ones(2, 2), "vector": torch.ones(2)}
    optimizer_class = count_calls(export(program, "torch"), lambda: calls.append("torch"))
    optimizer = optimizer_class([{"params": [param], "role": role} for role, param in params.items()])
    factory = count_calls(export(program, "optax"), lambda: jax.debug.callback(lambda: calls.append("optax")))
    arrays = {role: jnp.ones(param.shape) for role, param in params.items()}
    state, update = factory().init(arrays), jax.jit(factory().update)
    for _ in range(6):
        for param in params.values():
            param.grad = torch.ones_like(param)
        optimizer.step()
        _, state = update(arrays, state, arrays)
    jax.effects_barrier()
    assert sorted(calls) == ["optax", "optax", "torch", "torch"]
