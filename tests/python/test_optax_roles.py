"""The Optax export finds each array's role and layout in linen, NNX and Equinox models."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx

# The update of each weight is 1000 * fan_out + fan_in, negated outside hidden matrices.
PROBE = "update = if_matrix(1, -1) * (1000 * fan_out() + fan_in()) + 0 * g"
KEY = jax.random.key(0)
TOKENS = jnp.arange(5)


def decode_probe(updates):
    """Returns (is hidden, fan_out, fan_in) for each array of two or more dimensions."""
    decoded = {}
    for path, update in jax.tree.leaves_with_path(updates):
        if update.ndim > 1:
            [value] = np.unique(update)
            name = jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value")
            decoded[name] = (bool(value < 0), *divmod(int(abs(value)), 1000))
    return decoded


def run_probe(optimizer, params):
    return decode_probe(jax.jit(lambda tree: optimizer.update(tree, optimizer.init(tree), tree)[0])(params))


def init_linen(module, inputs):
    shapes = jax.eval_shape(module.init, KEY, inputs)["params"]
    return jax.tree.map(lambda shape: np.ones(shape.shape, np.float32), shapes)


def create_dense_tree(**widths):
    return {name: {"kernel": np.ones(shape, np.float32)} for name, shape in widths.items()}


class LinenBlock(linen.Module):
    use_bias: bool = True

    @linen.compact
    def __call__(self, x):
        x += linen.MultiHeadDotProductAttention(2, qkv_features=12, use_bias=self.use_bias, name="attention")(
            x
        )
        hidden = linen.Dense(20)(linen.LayerNorm()(x))
        return x + linen.Dense(8)(hidden)


class LinenTransformer(linen.Module):
    use_bias: bool = True
    has_head: bool = True

    @linen.compact
    def __call__(self, tokens):
        boxed_init = linen.with_partitioning(linen.initializers.normal(), ("vocabulary", None))
        x = LinenBlock(self.use_bias)(linen.Embed(50, 8, embedding_init=boxed_init)(tokens))
        return linen.Dense(50, kernel_init=boxed_init)(x) if self.has_head else x


@pytest.mark.parametrize(("use_bias", "has_head"), [(True, True), (False, False)])
def test_partitioned_linen_transformer(export, use_bias, has_head):
    expected = {
        "Embed_0.embedding": (False, 50, 8),
        "LinenBlock_0.attention.out.kernel": (True, 8, 12),
        "LinenBlock_0.Dense_0.kernel": (True, 20, 8),
        "LinenBlock_0.Dense_1.kernel": (True, 8, 20),
    }
    for name in ("query", "key", "value"):
        expected[f"LinenBlock_0.attention.{name}.kernel"] = (True, 12, 8)
        if use_bias:
            expected[f"LinenBlock_0.attention.{name}.bias"] = (False, 12, 1)
    if has_head:
        expected["Dense_0.kernel"] = (False, 50, 8)
    params = init_linen(LinenTransformer(use_bias, has_head), TOKENS)
    assert run_probe(export(PROBE, "optax")(), params) == expected


def test_linen_convolutional_network(export):
    class Network(linen.Module):
        @linen.compact
        def __call__(self, x):
            x = linen.Conv(4, (3, 3))(x)
            x = linen.Dense(7)(x.ravel())
            return linen.Dense(3)(x)

    assert run_probe(export(PROBE, "optax")(), init_linen(Network(), jnp.ones((5, 5, 3)))) == {
        "Conv_0.kernel": (True, 4, 27),
        "Dense_0.kernel": (True, 7, 100),
        "Dense_1.kernel": (False, 3, 7),
    }


def test_nnx_optimizer(export):
    class Transformer(nnx.Module):
        def __init__(self, rngs):
            self.tokens = nnx.Embed(50, 8, rngs=rngs)
            self.mix = nnx.MultiHeadAttention(2, 8, 12, use_bias=False, rngs=rngs)
            self.linear = nnx.Linear(8, 20, rngs=rngs)
            self.final = nnx.Linear(20, 3, rngs=rngs)

    model = nnx.eval_shape(lambda: Transformer(nnx.Rngs(0)))
    nnx.update(model, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape), nnx.state(model)))
    optimizer = nnx.Optimizer(model, export(PROBE, "optax")(), wrt=nnx.Param)
    nnx.jit(lambda optimizer, model: optimizer.update(model, nnx.state(model)))(optimizer, model)
    assert decode_probe(nnx.state(model)) == {
        "tokens.embedding": (False, 50, 8),
        **{f"mix.{name}.kernel": (True, 12, 8) for name in ("query", "key", "value")},
        "mix.out.kernel": (True, 8, 12),
        "linear.kernel": (True, 20, 8),
        "final.kernel": (False, 3, 20),
    }


def test_nnx_model_trains_as_its_plain_tree(export):
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        nnx.Embed(9, 4, rngs=rngs), nnx.Linear(4, 4, rngs=rngs), nnx.Linear(4, 4, rngs=rngs)
    )
    muon = export("muon", "optax")(0.1)
    optimizer = nnx.Optimizer(model, muon, wrt=nnx.Param)
    params = nnx.to_pure_dict(nnx.state(model))
    state = muon.init(params)
    for _ in range(2):
        gradients = nnx.grad(lambda module: jnp.sum(module(TOKENS) ** 2))(model)
        optimizer.update(model, gradients)
        updates, state = muon.update(nnx.to_pure_dict(gradients), state, params)
        params = optax.apply_updates(params, updates)
    jax.tree.map(np.testing.assert_array_equal, nnx.to_pure_dict(nnx.state(model)), params)


class EquinoxModel(eqx.Module):
    tokens: eqx.nn.Embedding
    convolution: eqx.nn.Conv1d
    mix: eqx.nn.MultiheadAttention
    mlp: eqx.nn.MLP


def create_equinox_params():
    def create_model():
        return EquinoxModel(
            eqx.nn.Embedding(50, 6, key=KEY),
            eqx.nn.Conv1d(6, 8, 3, key=KEY),
            eqx.nn.MultiheadAttention(2, 8, qk_size=5, key=KEY),
            eqx.nn.MLP(8, 3, 20, 1, key=KEY),
        )

    shapes = eqx.filter(eqx.filter_eval_shape(create_model), lambda leaf: hasattr(leaf, "shape"))
    return jax.tree.map(lambda shape: np.ones(shape.shape, np.float32), shapes)


def test_equinox_model(export):
    assert run_probe(export(PROBE, "optax")(), create_equinox_params()) == {
        "tokens.weight": (False, 50, 6),
        "convolution.weight": (True, 8, 18),
        "convolution.bias": (False, 8, 1),
        **{f"mix.{name}_proj.weight": (True, 10, 8) for name in ("query", "key")},
        **{f"mix.{name}_proj.weight": (True, 8, 8) for name in ("value", "output")},
        "mlp.layers.0.weight": (True, 20, 8),
        "mlp.layers.1.weight": (False, 3, 20),
    }


def test_callable_equinox_tree_is_read_as_a_tree(export):
    params = eqx.nn.Linear(4, 3, key=KEY)
    matrix = jax.tree.map(lambda _: False, params)
    assert run_probe(export(PROBE, "optax")(matrix=matrix), params) == {"weight": (False, 3, 4)}


def test_scanned_layers_are_separate_matrices(export):
    muon = export("muon", "optax")()
    kernels = np.random.default_rng(0).standard_normal((3, 4, 6), np.float32)

    def update_kernel(params):
        return muon.update(params, muon.init(params), params)[0]["kernel"]

    expected = [update_kernel({"kernel": kernel}) for kernel in kernels]
    actual = update_kernel({"kernel": kernels, "bias": np.zeros((3, 6), np.float32)})
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("widths", "outputs"),
    [
        ({f"Dense_{index}": (4, 4) for index in range(11)}, ["Dense_10"]),
        ({"Dense_0": (8, 3), "Dense_1": (4, 8)}, ["Dense_0"]),
        ({"head": (8, 8), "hidden": (8, 8)}, ["head"]),
        ({"policy_head": (8, 3), "trunk": (4, 8), "value_head": (8, 1)}, ["policy_head", "value_head"]),
    ],
)
def test_output_layers(export, widths, outputs):
    decoded = run_probe(export(PROBE, "optax")(), create_dense_tree(**widths))
    assert [name for name in widths if not decoded[f"{name}.kernel"][0]] == outputs


@pytest.mark.parametrize(
    ("widths", "outputs"),
    [
        ({"decoder": (2, 8), "encoder": (8, 2)}, ["decoder"]),
        ({"Dense_0": (4, 8), "Dense_1": (8, 3), "Dense_2": (8, 1)}, ["Dense_1", "Dense_2"]),
    ],
)
def test_ambiguous_output_layer_is_asked_for(export, widths, outputs):
    factory = export(PROBE, "optax")
    params = create_dense_tree(**widths)
    with pytest.raises(ValueError, match=r'cannot tell .* roles=\{".*kernel": "output"\}'):
        factory().init(params)
    decoded = run_probe(factory(roles={f"{name}.kernel": "output" for name in outputs}), params)
    assert [name for name in widths if not decoded[f"{name}.kernel"][0]] == outputs


def test_partition_that_leaves_out_the_head_keeps_the_other_layers_hidden(export):
    params = create_dense_tree(Dense_0=(4, 8), Dense_1=(8, 6), Dense_2=(6, 3))
    labels = {"Dense_0": "probe", "Dense_1": "probe", "Dense_2": "freeze"}
    optimizer = optax.partition({"probe": export(PROBE, "optax")(), "freeze": optax.set_to_zero()}, labels)
    assert list(run_probe(optimizer, params).values()) == [(True, 8, 4), (True, 6, 8), (False, 0, 0)]
