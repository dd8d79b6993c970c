"""`eval()` and `train()` of the PyTorch export."""

import copy

import pytest
import torch
from sample_programs import AVERAGED, EXTRAPOLATED
from torch.nn.utils import parameters_to_vector
from torch_training import create_model, save_and_load, train_model

with_each_storage = pytest.mark.parametrize("program", [AVERAGED, EXTRAPOLATED], ids=["state", "buffer"])
with_each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)


def get_weights(model):
    return parameters_to_vector(model.parameters()).detach()


def test_eval_puts_the_average_into_the_parameters(export):
    model = create_model()
    model[2].bias.requires_grad_(False).fill_(0.5)
    optimizer = export(AVERAGED, "torch")(model)
    iterates = [train_model(model, optimizer, [step]) for step in range(5)]
    optimizer.eval()
    torch.testing.assert_close(get_weights(model), torch.stack(iterates).mean(0))
    with pytest.raises(RuntimeError, match=r"call optimizer.train\(\)"):
        optimizer.step()


@with_each_storage
@with_each_dtype
def test_switching_modes_is_idempotent_and_does_not_change_training(export, program, dtype):
    optimizer_class, model, reference = export(program, "torch"), create_model(dtype), create_model(dtype)
    optimizer, reference_optimizer = optimizer_class(model), optimizer_class(reference)
    for step in range(4):
        weights = get_weights(model)
        optimizer.eval()
        optimizer.eval()
        assert step == 1 or torch.equal(get_weights(model), weights) == (step == 0)
        optimizer.train()
        optimizer.train()
        assert torch.equal(get_weights(model), weights)
        train_model(model, optimizer, [step])
    assert torch.equal(get_weights(model), train_model(reference, reference_optimizer, range(4)))
    torch.testing.assert_close(optimizer.state_dict()["state"], reference_optimizer.state_dict()["state"])


@with_each_storage
@with_each_dtype
@pytest.mark.parametrize("saved_mode", ["train", "eval"])
@pytest.mark.parametrize("step_count", [0, 3])
def test_checkpoint_restores_the_mode(export, program, dtype, saved_mode, step_count):
    optimizer_class, model = export(program, "torch"), create_model(dtype)
    optimizer = optimizer_class(model)
    train_model(model, optimizer, range(step_count))
    getattr(optimizer, saved_mode)()
    restored = optimizer_class(model_copy := copy.deepcopy(model))
    getattr(restored, "train" if saved_mode == "eval" else "eval")()
    restored.load_state_dict(save_and_load(optimizer.state_dict()))
    for mode in ("eval", "train"):
        getattr(optimizer, mode)()
        getattr(restored, mode)()
        assert torch.equal(get_weights(model_copy), get_weights(model))
    assert torch.equal(train_model(model_copy, restored), train_model(model, optimizer))


def test_modes_have_no_effect_without_evaluation_weights(export):
    optimizer_class, model, reference = export("adamw", "torch"), create_model(), create_model()
    optimizer = optimizer_class(model, total_steps=12)
    optimizer.train()
    train_model(model, optimizer, range(6))
    optimizer.eval()
    assert torch.equal(
        train_model(model, optimizer, range(6, 12)), train_model(reference, optimizer_class(reference))
    )
