"""The Optax export, and through it the built-ins, against Optax's own optimizers."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import serialization

PEERS = {
    "adamw": optax.adamw(1e-3, weight_decay=0.01),
    "nadamw": optax.nadamw(1e-3, weight_decay=0.01),
    "lion": optax.lion(1e-4, weight_decay=0.1),
    "adabelief": optax.adabelief(1e-3),
    "lamb": optax.lamb(1e-3, weight_decay=0.01),
    "nesterov": optax.sgd(1e-3, momentum=0.9, nesterov=True),
    "signum": optax.chain(optax.ema(0.9, debias=False), optax.sign_sgd(1e-4)),
}


def create_tree(seed, scale=1):
    sample = np.random.default_rng(seed).standard_normal
    shapes = {"dense": {"kernel": (5, 7), "bias": (7,)}, "more": [(3, 3, 2, 4), ()], "embedding": (6, 5)}
    return jax.tree.map(
        lambda shape: jnp.asarray(scale * sample(shape), jnp.float32),
        shapes,
        is_leaf=lambda part: isinstance(part, tuple),
    )


def collect_updates(optimizer, steps=10, gradient_scale=1):
    params, update, history = create_tree(0), jax.jit(optimizer.update), []
    state = optimizer.init(params)
    for step in range(1, steps + 1):
        updates, state = update(create_tree(step, gradient_scale), state, params)
        params = optax.apply_updates(params, updates)
        history.append(updates)
    return history


@pytest.mark.parametrize("gradient_scale", [1, 1e-7])
@pytest.mark.parametrize("name", PEERS)
def test_built_ins_match_optax(export, name, gradient_scale):
    actual, expected = (
        np.concatenate(
            [np.ravel(leaf) for leaf in jax.tree.leaves(collect_updates(optimizer, 10, gradient_scale))]
        )
        for optimizer in (export(name, "optax")(), PEERS[name])
    )
    assert np.linalg.norm(actual - expected) < 1e-4 * np.linalg.norm(expected)


def test_roles_and_output_axes_default_to_flax_and_can_be_given(export):
    factory = export("update = if_matrix(1, -1) * fan_out() + 0 * g", "optax")

    def get_first_entries(**layout):
        return [-float(np.ravel(leaf)[0]) for leaf in jax.tree.leaves(collect_updates(factory(**layout), 1))]

    assert get_first_entries() == [-7, 7, -6, 4, -1]
    axes = {"dense": {"kernel": 0, "bias": 0}, "more": [(2, 3), 0], "embedding": 1}
    assert get_first_entries(output_axes=axes, matrix=lambda path, x: x.ndim == 2) == [-7, 5, 5, -8, -1]


def assert_trees_close(actual, expected):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-4, atol=1e-7), actual, expected)


def apply_update(optimizer, params, **extra_args):
    return optimizer.update(params, optimizer.init(params), params, **extra_args)[0]


def test_injected_schedule_matches_a_schedule_with_its_peak(export):
    factory = export("update = g * (0.1 * tanh(lr))", "optax")
    schedule = optax.linear_schedule(0.03, 0, 10)
    injected = optax.inject_hyperparams(factory)(learning_rate=schedule)
    assert_trees_close(collect_updates(injected), collect_updates(factory(schedule, peak_lr=0.03)))


@pytest.mark.parametrize("peak_lr", [None, 0.01])
def test_ten_times_the_rate_gives_ten_times_the_step(export, peak_lr):
    optimizer = optax.inject_hyperparams(export("update = g * (0.1 * tanh(lr))", "optax"))(
        0.01, peak_lr=peak_lr
    )
    gradient = jnp.ones(2)
    first, state = optimizer.update(gradient, optimizer.init(gradient))
    second, _ = optimizer.update(gradient, optax.tree.set(state, learning_rate=jnp.float32(0.1)))
    assert_trees_close(second, 10 * first)


def test_extra_arguments_and_empty_leaves(export):
    params = {"empty": jnp.zeros((4, 0)), "absent": None, "bias": jnp.ones(2)}
    actual = apply_update(optax.chain(export("muon", "optax")()), params, value=1.0)
    assert_trees_close(actual, apply_update(optax.adamw(1e-3, weight_decay=0.1), params))


def test_params_are_required_only_if_the_program_reads_them(export):
    gradient = jnp.ones(2)
    adam, adamw = export("adam", "optax")(0.5), export("adamw", "optax")()
    assert_trees_close(adam.update(gradient, adam.init(gradient))[0], -0.5 * gradient)
    with pytest.raises(ValueError, match="pass params"):
        adamw.update(gradient, adamw.init(gradient))


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_tree_map_params_takes_a_second_tree(export, name):
    optimizer = export(name, "optax")()
    state = optimizer.init({"kernel": jnp.ones((4, 4)), "bias": jnp.ones(4)})
    mapped = optax.tree_utils.tree_map_params(
        optimizer,
        lambda _, label: label,
        state,
        {"kernel": 0, "bias": 1},
        is_leaf=lambda node: isinstance(node, optax.MaskedNode),
    )
    assert jax.tree.leaves(mapped.states) == [1, 0, 1, 0]


def test_option_trees_work_inside_partition(export):
    factory = export("update = if_matrix(1, -1) * fan_out() + 0 * g", "optax")
    params = {"a": jnp.ones((2, 3)), "b": jnp.ones((4, 5)), "c": jnp.ones(6)}
    trained = factory(matrix={"a": True, "b": False, "c": False}, output_axes={"a": 0, "b": 1, "c": 0})
    labels = {"a": "train", "b": "train", "c": "freeze"}
    updates = apply_update(optax.partition({"train": trained, "freeze": optax.set_to_zero()}, labels), params)
    assert [float(-leaf.ravel()[0]) for leaf in jax.tree.leaves(updates)] == [2, -5, 0]


def test_state_serializes_and_another_program_refuses_it(export):
    adamw, nadamw = export("adamw", "optax")(), export("nadamw", "optax")()
    params = create_tree(0)
    _, state = adamw.update(params, adamw.init(params), params)
    assert_trees_close(serialization.from_bytes(adamw.init(params), serialization.to_bytes(state)), state)
    with pytest.raises(ValueError, match="the state belongs to program"):
        nadamw.update(params, state, params)


def test_sharded_parameters_inside_shard_map_need_an_elementwise_program(export):
    mesh = jax.make_mesh((1,), ("rows",), (jax.sharding.AxisType.Auto,))
    weights = jnp.ones((4, 4))

    def update_shards(optimizer):
        specs = {"in_specs": jax.P("rows"), "out_specs": jax.P("rows")}
        return jax.shard_map(lambda shard: apply_update(optimizer, shard), mesh=mesh, **specs)(weights)

    adamw = export("adamw", "optax")()
    assert_trees_close(update_shards(adamw), apply_update(adamw, weights))
    with pytest.raises(ValueError, match="sharding"):
        update_shards(export("lamb", "optax")())


def test_negative_step_size_becomes_a_positive_rate(export):
    factory = export("step_size = -0.25; update = -(step_size * lr * sign(g))", "optax")
    assert float(apply_update(factory(), jnp.ones(()))) == -0.25
    assert float(apply_update(factory(0.5), jnp.ones(()))) == -0.5
