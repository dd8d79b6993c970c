"""States of other shapes, step conditions and the four roles in the PyTorch export."""

import copy

import pytest
import torch
from sample_programs import FACTORED, SHAPED
from torch import nn
from torch_training import create_model, save_and_load, train_model


def split_groups(weight):
    return [torch.cat([part.transpose(0, 1) for part in weight.chunk(2)]).flatten(1)]


# For each case: a layer, the options that it needs, and the matrices that its weight stands for.
LAYOUTS = {
    "convolution": (lambda: nn.Conv2d(2, 4, 3), {}, lambda weight: [weight.flatten(1)]),
    "channels_last": (
        lambda: nn.Conv2d(2, 4, 3).to(memory_format=torch.channels_last),
        {},
        lambda weight: [weight.flatten(1)],
    ),
    "transposed": (lambda: nn.Linear(3, 5), {"*": "in_out"}, lambda weight: [weight.T]),
    "transposed_groups": (lambda: nn.ConvTranspose1d(4, 6, 3, groups=2), {}, split_groups),
    "stack": (lambda: nn.Conv1d(3, 2, 4), {"*": "stack_out_in"}, list),
    "transposed_stack": (lambda: nn.Conv1d(3, 2, 4), {"*": "stack_in_out"}, lambda weight: list(weight.mT)),
    "scalar": (
        lambda: nn.ParameterDict({"weight": torch.tensor(2.0)}),
        {},
        lambda weight: [weight.view(1, 1)],
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_steps_like_its_matrices_through_a_checkpoint(export, name, dtype):
    create_layer, layouts, split = LAYOUTS[name]
    torch.manual_seed(0)
    optimizer_class, layer = export(SHAPED, "torch"), create_layer().to(dtype)
    matrices = [
        matrix.detach().clone(memory_format=torch.contiguous_format) for matrix in split(layer.weight)
    ]
    reference = optimizer_class([{"params": matrices, "role": "matrix"}])
    checkpoint = None
    for _ in range(3):
        optimizer = optimizer_class(layer, roles={"weight": "matrix"}, layouts=layouts)
        if checkpoint:
            optimizer.load_state_dict(checkpoint)
        layer.weight.grad = torch.randn_like(layer.weight)
        for matrix, gradient in zip(matrices, split(layer.weight.grad), strict=True):
            matrix.grad = gradient.contiguous()
        optimizer.step()
        reference.step()
        checkpoint = save_and_load(optimizer.state_dict())
    torch.testing.assert_close(split(layer.weight.detach()), matrices)
    dtypes = {value.dtype for value in optimizer.state[layer.weight].values() if torch.is_tensor(value)}
    assert dtypes == {torch.promote_types(dtype, torch.float32)}


def test_checkpoint_with_full_states_loads_into_vectors(export):
    optimizer_class, model = export(FACTORED, "torch"), create_model()
    optimizer = optimizer_class(model)
    train_model(model, optimizer, range(3))
    checkpoint = copy.deepcopy(optimizer.state_dict())
    assert [checkpoint["state"][1][key].shape for key in ("v1", "v2")] == [(8, 1), (1, 6)]
    for index, param in enumerate(model.parameters()):
        for key in ("v1", "v2"):
            state = checkpoint["state"][index]
            state[key] = state[key].expand(len(param), param[0].numel()).reshape(param.shape)
    restored = optimizer_class(model_copy := copy.deepcopy(model))
    restored.load_state_dict(checkpoint)
    torch.testing.assert_close(
        restored.state_dict()["state"], optimizer.state_dict()["state"], rtol=0, atol=0
    )
    assert torch.equal(train_model(model_copy, restored), train_model(model, optimizer))


def test_checkpoint_with_later_states_in_another_order_is_refused(export):
    body = "a = a + g; b = b + w; c = c + tanh(g); d = d + tanh(w); update = a * b + c / d"
    saved, optimizer = (
        export(f"def train(w, g, {states}, lr):\n{body}\nreturn update, {states}", "torch")(create_model())
        for states in ("a, b, c, d", "a, b, d, c")
    )
    with pytest.raises(ValueError, match="the checkpoint was saved by program"):
        optimizer.load_state_dict(saved.state_dict())


def test_module_gives_a_group_for_each_role(export):
    optimizer_class = export("update = if_embedding(1, if_output(2, if_matrix(3, 4))) + 0 * g", "torch")
    model = nn.Sequential(nn.Embedding(9, 6), nn.Linear(6, 6), nn.Linear(6, 9, bias=False))
    optimizer = optimizer_class(model)
    assert [group["role"] for group in optimizer.param_groups] == ["matrix", "embedding", "output", "vector"]
    for param in model.parameters():
        param.grad = nn.init.zeros_(param).detach().clone()
    optimizer.step()
    assert [-param.flatten()[0].item() for param in model.parameters()] == [1, 3, 4, 2]
    model[2].weight = model[0].weight
    assert [group["role"] for group in optimizer_class(model).param_groups] == [
        "matrix",
        "embedding",
        "vector",
    ]


def test_parameter_that_missed_a_step_follows_its_own_branches(export):
    early, late = torch.zeros(1), torch.zeros(1)
    optimizer = export("update = g * if_first_step(dot(g, g), 0) + g * global_norm(g)", "torch")(
        [early, late]
    )
    early.grad = torch.tensor([3.0])
    optimizer.step()
    late.grad = torch.tensor([4.0])
    optimizer.step()
    assert [-early.item(), -late.item()] == [3 * (9 + 3) + 3 * 5, 4 * (16 + 5)]


def test_failed_eigendecomposition_is_repeated_in_double_precision(export, monkeypatch):
    def compute_update(failing_dtypes):
        def decompose(x, eigh=torch.linalg.eigh):
            if x.dtype in failing_dtypes:
                raise torch.linalg.LinAlgError("no convergence")
            return eigh(x)

        weight = torch.zeros(2, 2)
        weight.grad = torch.eye(2)
        with monkeypatch.context() as patch:
            patch.setattr(torch.linalg, "eigh", decompose)
            export("update = matrix_power(g @ g.T, 2, 1) @ g", "torch")([weight]).step()
        return -weight

    torch.testing.assert_close(compute_update([torch.float32]), 4 * torch.eye(2))
    assert compute_update([torch.float32, torch.float64]).isnan().all()
