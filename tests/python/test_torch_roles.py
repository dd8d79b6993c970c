"""The PyTorch export finds each parameter's role and layout in hand-written modules."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

# Depends on rows, columns and the whole matrix, so every wrong layout changes it.
LAYOUT_SENSITIVE = "v1 = v1 + g; update = (orthogonalize(v1) + row_mean(g)) * (0.1 * rms(w)) / fan_in()"


class Model(nn.Module):
    def __init__(self, **members):
        super().__init__()
        for name, member in members.items():
            setattr(self, name, member)


class Block(Model):
    def __init__(self):
        super().__init__(
            qkv=nn.Linear(8, 24), proj=nn.Linear(8, 8), up=nn.Linear(8, 20), down=nn.Linear(20, 8)
        )


class Table(nn.Embedding):
    pass


class NormedLinear(nn.Linear):
    pass


def create_mlp(*widths):
    return nn.Sequential(*map(nn.Linear, widths, widths[1:]))


def create_encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 20), 2, enable_nested_tensor=False)


def list_outputs(optimizer):
    return [name for name, role in optimizer.describe_roles().items() if role == "output"]


MODELS = {
    "one layer": (lambda: nn.Linear(4, 3), ["weight"]),
    "sequential": (lambda: create_mlp(4, 8, 4), ["1.weight"]),
    "equal widths": (lambda: Model(a=nn.Linear(8, 8), b=nn.Linear(8, 8)), ["b.weight"]),
    "autoencoder": (
        lambda: Model(encoder=create_mlp(9, 6, 2), decoder=create_mlp(2, 6, 9)),
        ["decoder.1.weight"],
    ),
    "flattened convolution": (
        lambda: Model(a=nn.Conv2d(3, 4, 3), b=nn.Linear(100, 12), c=nn.Linear(12, 3)),
        ["c.weight"],
    ),
    "concatenated towers": (
        lambda: Model(a=nn.Linear(5, 7), b=nn.Linear(3, 4), c=nn.Linear(11, 2)),
        ["c.weight"],
    ),
    "recurrent": (lambda: Model(a=nn.Linear(5, 7), rnn=nn.LSTM(7, 6), b=nn.Linear(6, 2)), ["b.weight"]),
    "generator": (lambda: Model(a=nn.Linear(5, 96), b=nn.ConvTranspose2d(6, 3, 2)), ["b.weight"]),
    "restoration": (lambda: Model(head=nn.Conv2d(3, 8, 3), tail=nn.Conv2d(8, 3, 3)), ["tail.weight"]),
    "numbered stages": (
        lambda: Model(mlp1=create_mlp(4, 8, 8), mlp2=create_mlp(8, 16, 8)),
        ["mlp2.1.weight"],
    ),
    "fused projection": (
        lambda: Model(stem=nn.Linear(4, 8), a=nn.Linear(8, 24), b=nn.Linear(8, 8), c=nn.Linear(8, 3)),
        ["c.weight"],
    ),
    "head last": (lambda: Model(blocks=nn.ModuleList([Block(), Block()]), fc=nn.Linear(8, 8)), ["fc.weight"]),
    "head first": (lambda: Model(head=nn.Linear(8, 3), body=create_mlp(4, 8, 8)), ["head.weight"]),
    "square head first": (lambda: Model(head=nn.Linear(8, 8), body=create_mlp(4, 8, 8)), ["head.weight"]),
    "two heads": (
        lambda: Model(body=create_mlp(4, 8), policy_head=create_mlp(8, 8, 3), value_head=nn.Linear(8, 1)),
        ["policy_head.1.weight", "value_head.weight"],
    ),
    "list of heads": (
        lambda: Model(body=create_mlp(4, 8), heads=nn.ModuleList([create_mlp(8, 6, 3), create_mlp(8, 6, 2)])),
        ["heads.0.1.weight", "heads.1.1.weight"],
    ),
    "headless blocks": (lambda: nn.Sequential(nn.Embedding(9, 8), Block(), Block()), []),
    "headless encoder": (lambda: Model(project=nn.Linear(5, 8), encoder=create_encoder()), []),
    "lazy": (
        lambda: Model(a=nn.LazyConv1d(4, 3), norm=nn.LazyBatchNorm1d(), b=nn.LazyLinear(3)),
        ["b.weight"],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_output_layers(export, name):
    create_model, expected = MODELS[name]
    optimizer = export("muon", "torch")(create_model())
    assert sorted(list_outputs(optimizer)) == expected


@pytest.mark.parametrize(
    ("members", "outputs"),
    [
        ({"body": create_mlp(4, 8), "pi": nn.Linear(8, 3), "v": nn.Linear(8, 1)}, ["pi.weight", "v.weight"]),
        ({"body": create_mlp(4, 8), "a": nn.Linear(8, 16), "b": nn.Linear(8, 3)}, ["a.weight", "b.weight"]),
        (
            {"critic": create_mlp(4, 8, 1), "actor": create_mlp(4, 8, 2)},
            ["critic.1.weight", "actor.1.weight"],
        ),
        ({"final": nn.Linear(8, 3), "body": create_mlp(4, 8, 8)}, ["final.weight"]),
        ({"body": create_mlp(4, 8), "score": nn.Linear(8, 1), "head": nn.Linear(8, 3)}, ["head.weight"]),
    ],
)
def test_ambiguous_output_layer_is_asked_for(export, members, outputs):
    muon = export("muon", "torch")
    with pytest.raises(ValueError, match=r'cannot tell .* roles=\{".*weight": "output"\}'):
        muon(Model(**members))
    assert list_outputs(muon(Model(**members), roles=dict.fromkeys(outputs, "output"))) == outputs


def test_declared_output_layer(export):
    model = Model(final=nn.Linear(8, 8), body=create_mlp(4, 8, 8))
    model.get_output_embeddings = lambda: model.final
    assert list_outputs(export("muon", "torch")(model)) == ["final.weight"]


def test_roles_follow_layer_types(export):
    model = Model(
        position=nn.Parameter(torch.zeros(1, 5, 8)),
        table=Table(9, 8),
        norm=nn.LayerNorm((5, 8)),
        subclass=NormedLinear(8, 8),
        normalized=parametrizations.weight_norm(nn.Linear(8, 8)),
        lazy=nn.LazyLinear(8),
        final=parametrizations.spectral_norm(nn.Linear(8, 3)),
    )
    roles = export("muon", "torch")(model).describe_roles()
    assert {name: role for name, role in roles.items() if role != "vector"} == {
        "position": "embedding",
        "table.weight": "embedding",
        "subclass.weight": "matrix",
        "normalized.parametrizations.weight.original1": "matrix",
        "lazy.weight": "matrix",
        "final.parametrizations.weight.original": "output",
    }


def test_overrides_take_precedence_over_groups_and_groups_over_the_module(export):
    model = create_mlp(4, 8, 8, 8, 3)
    groups = [
        {"params": [model[0].weight, model[1].weight], "role": "embedding"},
        {"params": [model[2].weight], "matrix": False},
        {"params": [model[3].weight]},
    ]
    optimizer = export("muon", "torch")(groups, module=model, roles={"1.*": "matrix"})
    assert list(optimizer.describe_roles().values()) == ["embedding", "matrix", "vector", "output"]


def test_roles_apply_to_named_parameters(export):
    roles = {"*": "vector", "0.weight": "matrix"}
    optimizer = export("muon", "torch")(create_mlp(4, 8).named_parameters(), roles=roles)
    assert optimizer.describe_roles() == {"0.weight": "matrix", "0.bias": "vector"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"roles": {"haed.weight": "output"}}, "'haed.weight' of roles matches no parameter"),
        ({"roles": {"weight": "hidden"}}, "must be one of 'matrix', .* got 'hidden'"),
        ({"layouts": {"weight": "transposed"}}, "must be one of 'out_in', .* got 'transposed'"),
    ],
)
def test_invalid_overrides_are_refused(export, options, message):
    with pytest.raises(ValueError, match=message):
        export("muon", "torch")(nn.Linear(2, 2), **options)


def check_layout(optimizer_class, module, split, **options):
    """`module.weight` takes the steps of the plain matrices that `split` makes of it."""
    matrices = [matrix.clone() for matrix in split(module.weight.detach())]
    optimizers = [optimizer_class(module, **options), optimizer_class(matrices)]
    for _ in range(3):
        module.weight.grad = torch.randn_like(module.weight)
        for matrix, gradient in zip(matrices, split(module.weight.grad), strict=True):
            matrix.grad = gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(list(split(module.weight.detach())), matrices)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("group_count", [1, 2, 4])
def test_transposed_convolution_has_one_row_for_each_output_channel(export, group_count, dtype):
    torch.manual_seed(0)
    check_layout(
        export(LAYOUT_SENSITIVE, "torch"),
        nn.ConvTranspose1d(4, 12, 3, groups=group_count, dtype=dtype),
        lambda weight: [torch.cat([part.transpose(0, 1) for part in weight.chunk(group_count)])],
    )


@pytest.mark.parametrize(
    ("layout", "split"),
    [
        ("in_out", lambda weight: [weight.transpose(0, 1)]),
        ("stack_out_in", list),
        ("stack_in_out", lambda weight: list(weight.mT)),
    ],
)
def test_layout_override(export, layout, split):
    torch.manual_seed(0)
    module = Model(weight=nn.Parameter(torch.randn(3, 4, 6)))
    check_layout(export(LAYOUT_SENSITIVE, "torch"), module, split, layouts={"weight": layout})


def test_lazy_model_trains_as_a_materialized_one(export):
    muon = export("muon", "torch")
    model = nn.Sequential(nn.LazyLinear(8), nn.LazyLinear(3))
    optimizer = muon(model)
    model(torch.ones(1, 4))
    materialized = copy.deepcopy(model)
    for module, module_optimizer in [(model, optimizer), (materialized, muon(materialized))]:
        module(torch.eye(4)).square().sum().backward()
        module_optimizer.step()
    torch.testing.assert_close(model.state_dict(), materialized.state_dict())
