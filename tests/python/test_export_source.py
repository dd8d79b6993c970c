"""Properties of the generated Python files, and of the modules that the package makes of them."""

import ast
import builtins
import pickle
import subprocess
import sys

import optforge
import pytest
import torch
from sample_programs import AVERAGED, EXTRAPOLATED, FACTORED, PERIODIC, SHAPED

# One program for each combination of roles, layouts and sums over all tensors.
PROGRAMS = [
    optforge.Program(f"def train(w, g, v1, lr):\n update = {role} * {layout} * {total}\n return update, v1")
    for role in ("g", "if_matrix(g, w)")
    for layout in ("lr", "orthogonalize(g)")
    for total in ("lr", "dot(g, w)")
]
ALL_FEATURES = optforge.Program(
    """def train(w, g, left, rows, total, lr):
    left = if_every(2, refine_basis(left, matrix_power(g @ g.T, 2, 0)), left)
    rows = if_first_step(row_mean(g), rows)
    total = total + dot(g, w) * progress()
    update = if_output(orthogonalize(left @ rows), g) * total
    return update, left, rows, total, w"""
)
SAMPLES = [
    optforge.Program(
        source
        if source.startswith("def")
        else f"def train(w, g, v1, v2, lr):\n{source}\nreturn update, v1, v2"
    )
    for source in (AVERAGED, EXTRAPOLATED, FACTORED, PERIODIC, SHAPED, "v1 = v1 + rms(g); update = g / v1")
]


@pytest.mark.parametrize("target", ["torch", "optax"])
def test_every_name_is_defined_once_and_used(target, tmp_path):
    for index, program in enumerate([*PROGRAMS, *SAMPLES, ALL_FEATURES, optforge.Program("forged")]):
        source = program.export(target)
        (tmp_path / f"export_{index}.py").write_text(source)
        tree = ast.parse(source)
        defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        assert len(defined) == len(set(defined))
        assert {name for name in defined if name.startswith("_")} <= read
        # A rule's temporary is `_NAME_SUFFIX`, where NAME is any name of the user's.
        assert not [name for name in defined if name.endswith(("_x", "_y", "_a", "_factor", "_next"))]
    subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", "--select=F", tmp_path], check=True)


@pytest.mark.parametrize("target", ["torch", "optax"])
def test_export_name_cannot_shadow_a_builtin_or_an_import(target):
    nodes = list(ast.walk(ast.parse(ALL_FEATURES.export(target))))
    names = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    names |= {node.id for node in nodes if isinstance(node, ast.Name) and hasattr(builtins, node.id)}
    names |= {"State", "evaluation_params"}
    for name in names:
        with pytest.raises(ValueError, match="cannot name"):
            PROGRAMS[-1].export(target, name)


def test_pickled_torch_optimizer_loads_in_another_process(tmp_path):
    weight = torch.zeros(2)
    optimizer = optforge.Program("momentum").to_torch()([weight], lr=1)
    weight.grad = torch.ones(2)
    optimizer.step()
    script = """
import pickle, sys, torch
optimizer = pickle.load(sys.stdin.buffer)
[weight] = optimizer.param_groups[0]["params"]
weight.grad = torch.ones(2)
optimizer.step()
print(weight[0].item())
"""
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(optimizer))
    assert float(output) == pytest.approx(-1 - 1.9)


def test_optax_factory_has_evaluation_params():
    factory = optforge.Program(EXTRAPOLATED).to_optax()
    _, state = factory().update(1.0, factory().init(2.0), 2.0)
    assert float(factory.evaluation_params(state, 1.9)) == pytest.approx(1.7)


def test_optax_factory_and_state_can_be_pickled():
    factory = optforge.Program("adamw").to_optax()
    state = factory().init({"bias": 1.0})
    assert pickle.loads(pickle.dumps((factory, state))) == (factory, state)
