"""The PyTorch export behaves as an optimizer of `torch.optim` does."""

import copy
import pickle

import pytest
import torch
from sample_programs import AVERAGED, PERIODIC, SHAPED
from torch.optim import lr_scheduler
from torch_training import CLIPPED, compute_loss, create_model, save_and_load, train_model


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 8),
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: step / 4),
        lambda optimizer: lr_scheduler.OneCycleLR(
            optimizer, [0.1, 0.03], total_steps=20, cycle_momentum=False
        ),
        lambda optimizer: lr_scheduler.CyclicLR(optimizer, 1e-3, 0.05, 3, cycle_momentum=False),
    ],
)
def test_adamw_matches_torch_under_schedulers_and_groups(export, schedule):
    def run_training(optimizer_class):
        model = create_model()
        groups = [
            {"params": model[:2].parameters(), "weight_decay": 0.5},
            {"params": model[2:].parameters(), "lr": 0.02},
        ]
        optimizer = optimizer_class(groups, lr=0.01)
        return train_model(model, optimizer, scheduler=schedule(optimizer))

    torch.testing.assert_close(
        run_training(export("adamw", "torch")), run_training(torch.optim.AdamW), atol=1e-5, rtol=1e-4
    )


def test_schedule_input_is_rate_over_peak(export):
    optimizer_class = export("update = g * (0.5 * square(lr))", "torch")
    for settings, expected in [
        ({}, 2 * (1 / 2) ** 2),
        ({"max_lr": 4}, 4 * (1 / 4) ** 2),
        ({"max_lr": 4, "peak_lr": 8}, 8 * (1 / 8) ** 2),
    ]:
        weight = torch.zeros(1)
        optimizer, weight.grad = optimizer_class([{"params": [weight], **settings}], lr=2), torch.ones(1)
        optimizer.param_groups[0]["lr"] = 1
        optimizer.step()
        assert weight.item() == -expected


def test_parameters_without_gradients_and_closures(export):
    def run_training(optimizer_class):
        model = create_model()
        optimizer = optimizer_class(model.parameters(), lr=0.01)

        def closure(step):
            optimizer.zero_grad()
            (loss := compute_loss(model, step)).backward()
            if step % 3 != 1:
                model[1].weight.grad = None
            return loss

        return torch.stack([optimizer.step(lambda step=step: closure(step)) for step in range(9)]), model[
            1
        ].weight

    torch.testing.assert_close(
        run_training(export("adamw", "torch")), run_training(torch.optim.AdamW), atol=1e-5, rtol=1e-4
    )


def test_roles_come_from_a_module_or_from_groups_and_are_never_guessed(export):
    muon, model = export("muon", "torch"), create_model()
    with pytest.raises(ValueError, match="hidden matrices"):
        muon(model.parameters())
    optimizer = muon(model)
    assert [group["params"] for group in optimizer.param_groups if group["matrix"]] == [[model[1].weight]]
    train_model(model, optimizer)
    assert [set(optimizer.state[layer.weight]) - {"missed"} for layer in (model[1], model[4])] == [
        {"v1"},
        {"v1", "v2"},
    ]


def test_muon_matches_torch_to_bfloat16_precision(export):
    start, *gradients = torch.randn(6, 24, 40, generator=torch.Generator().manual_seed(0))
    actual, expected = start.clone(), start.clone()
    optimizers = [
        export("muon", "torch")([{"params": [actual], "matrix": True}]),
        torch.optim.Muon([expected], adjust_lr_fn="match_rms_adamw"),
    ]
    for actual.grad in gradients:
        expected.grad = actual.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (actual - expected).norm() < 0.03 * (expected - start).norm()


def test_constants_are_keywords_that_schedulers_do_not_overwrite(export):
    optimizer_class = export(
        "momentum = 0.9; betas = 2; v1 = momentum * v1 + g; update = tanh(v1 * betas) * 0.1", "torch"
    )
    group = optimizer_class(create_model(), momentum_value=0.5).param_groups[0]
    assert group["momentum_value"] == 0.5 and group["lr"] == 0.1 and not {"momentum", "betas"} & set(group)


def test_state_stays_float32_for_bfloat16_through_a_checkpoint(export):
    optimizer_class, model = export("adamw", "torch"), create_model(torch.bfloat16)
    optimizer = optimizer_class(model, lr=0.01)
    train_model(model, optimizer)
    restored = optimizer_class(model_copy := copy.deepcopy(model))
    restored.load_state_dict(save_and_load(optimizer.state_dict()))
    assert all(state[key].dtype == torch.float32 for state in restored.state.values() for key in ("v1", "v2"))
    assert torch.equal(train_model(model_copy, restored), train_model(model, optimizer))


@pytest.mark.parametrize("program", ["adamw", "muon", "lamb", CLIPPED, AVERAGED, PERIODIC, SHAPED])
def test_step_does_not_synchronize(export, program):
    # Tensors on the meta device have no values, so any read would raise.
    model = create_model().to("meta")
    optimizer = export(program, "torch")(model, total_steps=5)
    for param in model.parameters():
        param.grad = torch.empty_like(param)
    optimizer.step()
    values = [value for state in optimizer.state.values() for key, value in state.items() if key != "missed"]
    assert values and all(value.is_meta for value in values)


@pytest.mark.parametrize("program", ["adamw", "muon", CLIPPED, AVERAGED, PERIODIC, SHAPED])
def test_compiled_step_matches_eager_without_recompiling(export, program):
    optimizer_class, eager, model = export(program, "torch"), create_model(), create_model()
    optimizer = optimizer_class(model, total_steps=12)
    step = torch.compile(optimizer.step, backend="aot_eager")
    train_model(model, optimizer, range(3), take_step=step)
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(
            train_model(model, optimizer, range(3, 12), take_step=step),
            train_model(eager, optimizer_class(eager, total_steps=12)),
        )


def set_gradients_and_step(optimizer):
    for group in optimizer.param_groups:
        for param in group["params"]:
            param.grad = torch.ones_like(param)
    optimizer.step()


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize(
    "create_scheduler",
    [
        lambda optimizer: lr_scheduler.CyclicLR(optimizer, 0.01, 0.5, 3, cycle_momentum=False),
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.5, total_steps=20, cycle_momentum=False),
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: step % 5),
        lambda optimizer: lr_scheduler.ExponentialLR(optimizer, 1.5),
        lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 4, eta_min=0.5),
        lambda optimizer: lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 4),
        lambda optimizer: torch.optim.swa_utils.SWALR(optimizer, 0.5, 4),
    ],
)
@pytest.mark.parametrize("lr", [0.1, torch.tensor(0.1)], ids=["float", "tensor"])
def test_schedule_input_is_rate_over_highest_rate_under_schedulers(export, create_scheduler, lr):
    # The gradient selects what each entry records: peak * schedule, and peak.
    weights = torch.zeros(2, dtype=torch.float64)
    optimizer = export("update = 0.1 * lr ** g", "torch")([weights], lr=copy.deepcopy(lr))
    scheduler = create_scheduler(optimizer)
    group = optimizer.param_groups[0]
    expected_peak = float(group.get("max_lr", 0.1))
    for _ in range(12):
        weights.zero_().grad = torch.tensor([1.0, 0.0], dtype=torch.float64)
        optimizer.step()
        expected_peak = max(expected_peak, float(group["lr"]))
        assert (-weights).tolist() == pytest.approx([float(group["lr"]), expected_peak], rel=1e-5)
        scheduler.step()


@pytest.mark.parametrize("options", [{}, {"peak_lr": 0.01}])
def test_ten_times_the_rate_gives_ten_times_the_step(export, options):
    def measure_step(lr):
        weight = torch.zeros(4, 6)
        optimizer = export("forged", "torch")([{"params": [weight], "matrix": True}], lr=0.01, **options)
        optimizer.param_groups[0]["lr"] = lr
        set_gradients_and_step(optimizer)
        return weight

    torch.testing.assert_close(measure_step(0.1), 10 * measure_step(0.01))


def test_rate_can_start_at_zero(export):
    weight = torch.zeros(1)
    optimizer = export("sgd", "torch")([weight], lr=0)
    set_gradients_and_step(optimizer)
    optimizer.param_groups[0]["lr"] = 0.5
    set_gradients_and_step(optimizer)
    assert weight.item() == -0.5


def test_negative_step_size_becomes_a_positive_rate(export):
    weight = torch.zeros(1)
    optimizer = export("step_size = -0.25; update = -(step_size * lr * sign(g))", "torch")([weight])
    set_gradients_and_step(optimizer)
    assert (optimizer.defaults["lr"], weight.item()) == (0.25, -0.25)


def test_copied_group_counts_its_own_steps_and_has_its_own_peak(export):
    def run_training(optimizer_class):
        model = create_model()
        optimizer = optimizer_class(model[:2].parameters(), lr=0.01)
        train_model(model, optimizer, range(3))
        optimizer.add_param_group({**optimizer.param_groups[0], "params": list(model[2:].parameters())})
        return train_model(model, optimizer)

    expected = run_training(torch.optim.AdamW)
    torch.testing.assert_close(run_training(export("adamw", "torch")), expected, atol=1e-5, rtol=1e-4)

    weight = torch.zeros(1)
    optimizer = export("update = g * (8 * square(lr))", "torch")([torch.zeros(1)])
    optimizer.add_param_group({**optimizer.param_groups[0], "params": [weight], "lr": 2.0})
    set_gradients_and_step(optimizer)
    assert weight.item() == -2


def test_empty_state_entries_groups_and_tensors(export):
    weight = torch.zeros(2)
    optimizer = export("adam", "torch")([{"params": [weight, torch.zeros(3, 0)]}, {"params": []}], lr=0.5)
    assert optimizer.state[weight] == {}
    optimizer.load_state_dict(optimizer.state_dict())
    assert optimizer.state[weight] == {}
    optimizer.step()
    set_gradients_and_step(optimizer)
    assert weight.tolist() == pytest.approx([-0.5, -0.5], rel=1e-4)


@pytest.mark.filterwarnings("error")
def test_state_dict_hooks_see_and_change_the_whole_state(export):
    model = create_model(torch.bfloat16)
    optimizer = export("adamw", "torch")(model)
    train_model(model, optimizer, range(2))
    weight = model[0].weight
    expected = 2 * optimizer.state[weight]["v1"]
    loaded = []

    def unwrap_and_double(_, checkpoint):
        checkpoint["inner"]["state"][0]["v1"] *= 2
        return checkpoint["inner"]

    optimizer.register_state_dict_post_hook(lambda _, state_dict: {"inner": copy.deepcopy(state_dict)})
    optimizer.register_load_state_dict_pre_hook(unwrap_and_double)
    optimizer.register_load_state_dict_post_hook(lambda _: loaded.append(optimizer.state[weight]["v1"]))
    optimizer.load_state_dict(optimizer.state_dict())
    torch.testing.assert_close(loaded, [expected], atol=0, rtol=0)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copied_optimizer_continues_identically(export, clone):
    model = create_model()
    optimizer = export("forged", "torch")(model.parameters(), module=model, layouts={"1.weight": "in_out"})
    train_model(model, optimizer, range(3))
    model_copy, optimizer_copy = clone((model, optimizer))
    assert torch.equal(train_model(model_copy, optimizer_copy), train_model(model, optimizer))


@pytest.mark.parametrize(
    ("saved_program", "program"),
    [
        ("adamw", "nadamw"),
        (None, "adamw"),
        (
            "v1 = v1 + g; v2 = v2 + square(g); update = v1 / v2",
            "v2 = v2 + g; v1 = v1 + square(g); update = v2 / v1",
        ),
    ],
)
def test_checkpoint_of_another_program_is_refused(export, saved_program, program):
    model = create_model()
    saved = (export(saved_program, "torch") if saved_program else torch.optim.AdamW)(model.parameters())
    train_model(model, saved, range(1))
    optimizer = export(program, "torch")(model)
    with pytest.raises(ValueError, match="the checkpoint was saved by"):
        optimizer.load_state_dict(saved.state_dict())
    assert not optimizer.state


def test_checkpoint_of_another_shape_is_refused(export):
    optimizer_class = export("adamw", "torch")
    saved = optimizer_class([torch.zeros(1, 3)])
    set_gradients_and_step(saved)
    with pytest.raises(ValueError, match=r"of shape \(2, 3\)"):
        optimizer_class([torch.zeros(2, 3)]).load_state_dict(saved.state_dict())


def test_checkpoint_without_program_id_loads(export):
    weight = torch.zeros(1)
    optimizer = export("momentum", "torch")([weight])
    group = {"lr": 1.0, "peak_lr": None, "rate1": 0.5, "built_lr": 2.0, "steps_taken": torch.tensor(3)}
    state = {0: {"missed": 0, "v1": torch.tensor([4.0])}}
    optimizer.load_state_dict({"state": state, "param_groups": [{**group, "params": [0]}]})
    set_gradients_and_step(optimizer)
    assert weight.item() == -3
