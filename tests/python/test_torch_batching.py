"""The PyTorch export updates matrices of one shape together, in bounded memory."""

import copy
import sys
import weakref

import optforge
import pytest
import torch
from exported_step import create_exported, create_tensors
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch_training import CLIPPED, create_model, train_model

PRODUCTS = {"bmm", "baddbmm", "mm", "addmm"}


class OperationLog(TorchDispatchMode):
    """Records the name and the first result of each operation."""

    def __init__(self):
        super().__init__()
        self.entries = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        first = result[0] if isinstance(result, tuple) else result
        self.entries.append((operation.overloadpacket.__name__, first))
        return result


def create_matrices(count, shape=(6, 4), device="cpu"):
    torch.manual_seed(0)
    matrices = [nn.Parameter(torch.randn(shape, device=device)) for _ in range(count)]
    for matrix in matrices:
        matrix.grad = torch.randn_like(matrix)
    return matrices


def record_step(optimizer):
    with OperationLog() as log:
        optimizer.step()
    return log.entries


@pytest.mark.parametrize("program", ["muon", "soap", "shampoo", "adafactor", "lamb"])
def test_stack_gives_the_steps_of_separate_matrices_in_as_many_operations_as_one(export, program):
    optimizer_class = export(program, "torch")
    together, apart = create_matrices(5, (4, 4)), create_matrices(5, (4, 4))
    optimizers = [optimizer_class([{"params": params, "matrix": True}]) for params in [together, *zip(apart)]]
    for _ in range(2):
        logs = [record_step(optimizer) for optimizer in optimizers]
    torch.testing.assert_close(together, apart)
    counts = [sum(name in PRODUCTS or "linalg" in name or name == "mean" for name, _ in log) for log in logs]
    assert counts[0] == counts[1]


class MemoryLog(TorchDispatchMode):
    """Tracks the peak size of the storages that operations allocate."""

    def __init__(self):
        super().__init__()
        self.sizes = weakref.WeakKeyDictionary()
        self.peak_bytes = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        inputs, outputs = (
            {leaf.untyped_storage() for leaf in tree_leaves(tree) if torch.is_tensor(leaf)}
            for tree in (arguments, result)
        )
        self.sizes.update({storage: storage.nbytes() for storage in outputs - inputs})
        self.peak_bytes = max(self.peak_bytes, sum(self.sizes.values()))
        return result


def measure_temporaries(program):
    """Returns the peak of a step's temporaries, as a fraction of the parameters of a GPT with 124M."""
    matrices, others = create_tensors(12, "meta")
    for tensor in matrices + others:
        tensor.grad = torch.empty_like(tensor)
    [optimizer] = create_exported(program, matrices, others)
    optimizer.step()
    with MemoryLog() as log:
        optimizer.step()
    return log.peak_bytes / sum(tensor.nbytes for tensor in matrices + others)


@pytest.mark.parametrize("is_clipped", [False, True])
@pytest.mark.parametrize("name", ["adamw", "muon", "soap", "shampoo"])
def test_temporaries_stay_below_the_size_of_the_parameters(name, is_clipped):
    header, _, body = optforge.Program(name).source.partition("):\n")
    fraction = measure_temporaries(f"{header}):\n{'    g = clip(g, 1)' * is_clipped}\n{body}")
    assert 0.1 < fraction < 1


@pytest.mark.parametrize("program", ["muon", "soap", CLIPPED, "v1 = v1 + g; update = v1 / global_norm(v1)"])
def test_result_does_not_depend_on_the_chunks(export, program, monkeypatch):
    def train_layers(optimizer_class):
        model = nn.Sequential(*create_model()[:3], nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 3))
        return train_model(model, optimizer_class(model), range(2))

    optimizer_class = export(program, "torch")
    expected = train_layers(optimizer_class)
    monkeypatch.setattr(sys.modules[optimizer_class.__module__], "_compute_temporary_limit", lambda groups: 1)
    torch.testing.assert_close(train_layers(optimizer_class), expected)


def test_bfloat16_option_matches_torch_muon(export):
    actual, expected = create_matrices(2, (24, 16)), create_matrices(2, (24, 16))
    initial = copy.deepcopy(actual)
    groups = [{"params": actual, "matrix": True}]
    optimizer = export("muon", "torch")(groups, lr=0.01, weight_decay=0, orthogonalize_dtype=torch.bfloat16)
    entries = record_step(optimizer)
    torch.optim.Muon(expected, lr=0.01, weight_decay=0, adjust_lr_fn="match_rms_adamw").step()
    assert {result.dtype for name, result in entries if name in PRODUCTS} == {torch.bfloat16}
    for own, other, start in zip(actual, expected, initial, strict=True):
        assert (own - other).norm() < 0.05 * (other - start).norm()
    assert copy.deepcopy(optimizer)._orthogonalize_dtype == torch.bfloat16
    with pytest.raises(ValueError, match="orthogonalize_dtype must be"):
        export("muon", "torch")(groups, orthogonalize_dtype="bf16")


def test_step_compiles_with_inductor(export):
    program = (
        "g = clip(g, 1); v1 = interpolate(v1, g @ g.T, 0.5); v2 = interpolate(v2, g, 0.5)\n"
        "update = 0.01 * if_matrix(orthogonalize(matrix_power(v1, -0.5, 0.1) @ v2), sign(v2))"
    )
    optimizer_class, eager, model = export(program, "torch"), create_model(), create_model()
    optimizer = optimizer_class(model)
    step = torch.compile(optimizer.step, backend="inductor")
    torch.testing.assert_close(
        train_model(model, optimizer, range(3), take_step=step),
        train_model(eager, optimizer_class(eager), range(3)),
    )
    assert torch._inductor.metrics.generated_kernel_count > 0


def test_rule_on_stacks_reads_like_the_program(export):
    source = sys.modules[export("soap", "torch").__module__].__loader__.get_source(None)
    assert "    new_left = _interpolate(left, g @ g.mT, factor_rate)\n" in source
    assert "    direction = matrix_scale * (left_basis @ normalized @ right_basis.mT)\n" in source
