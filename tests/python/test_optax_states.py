"""States of other shapes, step conditions and evaluation weights in the Optax export."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from sample_programs import AVERAGED, EXTRAPOLATED, PERIODIC, SHAPED


def create_array(*shape):
    return jnp.asarray(np.random.default_rng(0).standard_normal(shape), jnp.float32)


def train_params(optimizer, params, step_count=4):
    """Returns the final parameters and state. `scan` requires that their types never change."""

    def take_step(carry, step):
        params, state = carry
        gradients = jax.tree.map(lambda param: jnp.sin(3 * param + step), params)
        updates, state = optimizer.update(gradients, state, params)
        return (optax.apply_updates(params, updates), state), None

    return jax.lax.scan(take_step, (params, optimizer.init(params)), jnp.arange(step_count))[0]


def assert_trees_close(actual, expected):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-4, atol=1e-5), actual, expected)


def test_stack_of_kernels_steps_like_its_matrices(export):
    factory, stack = export(SHAPED, "optax"), create_array(2, 3, 2, 4)
    actual, _ = train_params(factory(stacked=True, output_axes=-1, matrix=True), stack)
    expected, _ = train_params(factory(output_axes=0, matrix=True), list(stack.reshape(2, 6, 4).mT))
    assert_trees_close(actual, jnp.stack(expected).mT.reshape(stack.shape))


def test_states_are_at_least_float32_for_any_mix_of_dtypes(export):
    program = "v1 = v1 + dot(g, g); v2 = if_every(2, g @ g.T, v2); update = v2 @ g / v1"
    with jax.enable_x64():
        params = [
            create_array(3, 2).astype(jnp.bfloat16),
            create_array(2).astype(jnp.float64),
            create_array(),
        ]
        trained, state = train_params(export(program, "optax")(), params)
    assert [param.dtype for param in trained] == [param.dtype for param in params]
    assert [leaf.dtype for leaf in jax.tree.leaves(state.states)] == 2 * ["float32", "float64", "float32"]


def test_matrix_option_keeps_the_other_roles_apart(export):
    optimizer = export("update = if_embedding(1, if_output(2, 3)) + 0 * g", "optax")(matrix=False)
    params = {"bias": jnp.ones(2), "embedding": jnp.ones((2, 2)), "kernel": jnp.ones((2, 2))}
    updates, _ = optimizer.update(params, optimizer.init(params))
    assert [-float(leaf.ravel()[0]) for leaf in jax.tree.leaves(updates)] == [3, 1, 2]


def test_period_and_total_steps_can_be_injected(export):
    factory, params = export(PERIODIC, "optax"), create_array(3)
    actual, _ = train_params(optax.inject_hyperparams(factory)(total_steps=6, period=2.0), params)
    assert_trees_close(actual, train_params(factory(total_steps=6, period=2), params)[0])


def test_elementwise_branches_work_inside_shard_map(export):
    optimizer = export("v1 = v1 + lr; v2 = if_first_step(w, v2); update = if_every(2, v2, 1) / v1", "optax")()
    mesh, params = jax.make_mesh((1,), ("rows",), (jax.sharding.AxisType.Auto,)), create_array(4, 2)
    specs = {"in_specs": jax.P("rows"), "out_specs": jax.P("rows")}
    actual = jax.shard_map(lambda shard: train_params(optimizer, shard)[0], mesh=mesh, **specs)(params)
    assert_trees_close(actual, train_params(optimizer, params)[0])


@pytest.mark.parametrize("program", [AVERAGED, EXTRAPOLATED], ids=["state", "buffer"])
def test_evaluation_params_are_found_inside_other_transformations(export, program):
    factory = export(program, "optax")
    params = {"trained": create_array(3, 2), "frozen": {"bias": create_array(2)}}
    trained, state = train_params(factory(), params["trained"])
    expected = factory.evaluation_params(state, trained)
    assert not np.allclose(expected, trained)
    chained = optax.chain(optax.identity(), optax.inject_hyperparams(factory)())
    optimizer = optax.partition(
        {"trained": chained, "frozen": optax.set_to_zero()}, {key: key for key in params}
    )
    assert_trees_close(factory.evaluation_params(optimizer.init(params), params), params)
    trained, state = train_params(optimizer, params)
    assert_trees_close(jax.jit(factory.evaluation_params)(state, trained), {**params, "trained": expected})
    with pytest.raises(ValueError, match="state must contain a state of program"):
        factory.evaluation_params(optax.sgd(1).init(params), params)


def test_evaluation_params_work_with_an_nnx_optimizer(export):
    factory, model = export(EXTRAPOLATED, "optax"), nnx.Linear(2, 3, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, factory(), wrt=nnx.Param)
    optimizer.update(model, jax.tree.map(jnp.ones_like, nnx.state(model, nnx.Param)))
    params = factory.evaluation_params(
        nnx.as_pure(optimizer.opt_state), nnx.as_pure(nnx.state(model, nnx.Param))
    )
    assert_trees_close(params["bias"], jnp.full(3, -0.3))


def test_evaluation_params_are_the_params_without_evaluation_weights(export):
    factory, params = export("adamw", "optax"), create_array(2)
    assert factory.evaluation_params(factory(total_steps=5).init(params), params) is params
