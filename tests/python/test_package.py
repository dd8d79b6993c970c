"""The package gives the same results as the command line."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import optforge
import pandas as pd
import pytest
import torch

SMALL_SETTINGS = {"round": 50, "tuning_trials": 8, "fresh_seeds": 4}
PYPROJECT_PATH = Path(__file__).parents[2] / "pyproject.toml"
COMMAND_PATH = Path(sys.executable).with_name("optforge")


def test_search_equals_the_binary_and_the_installed_command(run_json):
    run = optforge.search(suite="tiny", programs=600, seed=3, max_state=1, without=["exp", "tan"])
    options = [
        "search",
        "--suite=tiny",
        "--programs=600",
        "--seed=3",
        "--max-state=1",
        "--without=exp,tan",
        "--json",
    ]
    installed = json.loads(
        subprocess.run([COMMAND_PATH, *options], check=True, stdout=subprocess.PIPE).stdout
    )
    for other in (run_json("optforge", *options), installed):
        assert other | {"run": None} == run.result | {"run": None}
    opened = optforge.Run(run.path)
    top_hash = opened.top(1)["programs"][0]["hash"]
    assert opened.best.hash == run.result["best"]["hash"] and opened.program(top_hash[:8]).hash == top_hash
    assert opened.results["search"]["programs"] == 600 and opened.report().is_file()
    assert opened.resume(programs=700).results["search"]["programs"] == 700
    # The default tasks for a run's program are the run's tasks.
    assert {record["task"] for record in optforge.evaluate(run)["runs"]} == {"digits", "signals"}


def test_program_parses_prints_inspects_and_trains():
    lion = optforge.Program("lion")
    assert optforge.Program.parse(str(lion)) == lion != optforge.Program("signum")
    assert lion.inspect()["state_tensors"] == 1 and "essentially lion" in str(lion.inspect())
    assert lion.inspect(optforge.Program("signum"))["difference"] and r"\begin{align" in lion.export("latex")

    weights, gradient = [0.5, -2.0], [0.3, -0.1]
    expected, _ = optax.lion(0.01, weight_decay=0.1).update(
        jnp.array(gradient), optax.lion(0.01).init(jnp.zeros(2)), jnp.array(weights)
    )
    transformation = lion.to_optax()(0.01)
    np.testing.assert_allclose(
        transformation.update(jnp.array(gradient), transformation.init(jnp.zeros(2)), jnp.array(weights))[0],
        expected,
        rtol=1e-5,
    )
    tensor = torch.tensor(weights)
    tensor.grad = torch.tensor(gradient)
    torch.compile(lion.to_torch()([tensor], lr=0.01).step, backend="aot_eager")()
    np.testing.assert_allclose(tensor.numpy() - weights, expected, rtol=1e-4)


def create_table():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(300, 3))
    frame = pd.DataFrame(x, columns=["a", "b", "c"]).assign(kind=generator.choice(["red", "green"], 300))
    return x, frame.assign(label=np.where(x[:, 0] * x[:, 1] > 0, "yes", "no"))


def test_arrays_and_frames_give_the_same_fitness_as_their_files():
    x, frame = create_table()
    frame.loc[5, "a"] = None
    frame.to_csv("table.csv", index=False)
    np.savez("arrays.npz", x=x, y=frame["label"].to_numpy(str))

    def compute_fitness(data, **options):
        return optforge.evaluate("adam", data=data, hidden=[4], steps=20, seeds=1, **options)["fitness"]

    assert (
        compute_fitness("table.csv")
        == compute_fitness(frame, target="label")
        == compute_fitness((frame.drop(columns="label"), frame["label"]))
    )
    assert (
        compute_fitness("arrays.npz")
        == compute_fitness((x, frame["label"]))
        == compute_fitness((pd.DataFrame(x), list(frame["label"])))
    )


def test_run_keeps_a_copy_of_in_memory_data(run_json):
    run = optforge.search(data=create_table()[1], hidden=[4], steps=20, programs=60, settings=SMALL_SETTINGS)
    assert [record["task"] for record in optforge.evaluate(run.best, seeds=1)["runs"]] == ["mlp"]
    run.path.rename("moved")
    assert run_json("optforge", "resume", "moved", "--programs=90", "--json")["programs"] == 90
    merged = optforge.merge("moved")
    shutil.rmtree("moved")
    assert merged.funnel(stages=1, entrants=1, trials=6)["stages"][0]["entered"] == 1


def test_programs_with_the_same_name_get_distinct_names():
    programs = []
    for update in ("0.1 * g", "0.01 * sign(g)"):
        Path("p.opt").write_text(f"def train(w, g, v, lr): return {update}, v")
        programs.append(optforge.Program("p.opt"))
    results = optforge.validate(*programs, suite="tiny", trials=2, seeds=2)["results"]
    assert len({record["program"] for record in results}) == 8


def test_simplify_ablate_tune_and_validate_accept_programs():
    padded = optforge.Program("def train(w, g, v, lr):\n  return (sign(g) * 2 * 0.5) * (0.01 * lr), v")
    assert optforge.simplify(padded, suite="tiny")["statements"] < padded.inspect()["statements"]
    assert len(optforge.ablate(padded, suite="tiny", seeds=2)["lines"]) == padded.inspect()["live_statements"]
    tuned = optforge.tune("sgd", suite="tiny", trials=8)
    assert tuned["fitness"] < tuned["untuned_fitness"]
    result = optforge.validate(
        padded, "sgd", against=[optforge.Program("lamb")], suite="tiny", trials=6, seeds=2
    )
    assert set(result["verdict"]) == {"adamw", "lion", "muon", "momentum", "soap", "kl_shampoo", "lamb"}


@pytest.mark.parametrize(
    ("call", "arguments", "spellings"),
    [
        (lambda: optforge.Program("loin"), ["inspect", "loin"], {}),
        (
            lambda: optforge.Run("nowhere"),
            ["top", "nowhere"],
            {"`optforge search`": "`optforge.search()`"},
        ),
        (
            lambda: optforge.search(suite="quick"),
            ["search", "--suite=quick"],
            {"`optforge validate`": "`optforge.validate()`"},
        ),
        (
            lambda: optforge.search(time="soon"),
            ["search", "--time=soon"],
            {"invalid value 'soon' for '--time <T>'": "cannot use time="},
        ),
        (lambda: optforge.evaluate("sgd", data="none.csv"), ["eval", "sgd", "--data=none.csv"], {}),
        (lambda: optforge.tune("sgd", trials=0), ["tune", "sgd", "--trials=0"], {"--trials": "trials="}),
    ],
)
def test_invalid_input_raises_the_command_lines_message_in_python_spelling(call, arguments, spellings):
    with pytest.raises(ValueError, match=r".{20}") as raised:
        call()
    process = subprocess.run([COMMAND_PATH, *arguments], capture_output=True, text=True)
    expected = process.stderr
    for command_line_text, python_text in spellings.items():
        assert command_line_text in expected
        expected = expected.replace(command_line_text, python_text)
    assert process.returncode == 2 and f"error: {raised.value}" in expected


def test_invalid_settings_keywords_data_and_source_are_refused():
    with pytest.raises(ValueError, match="did you mean `population`"):
        optforge.search(settings={"populaton": 5})
    with pytest.raises(ValueError, match="`islands`"):
        optforge.search(settings={"islands": "many"})
    with pytest.raises(TypeError, match="program"):
        optforge.search(program=5)
    with pytest.raises(TypeError, match=r"a pair \(x, y\)"):
        optforge.search(data=np.zeros((50, 2)))
    with pytest.raises(ValueError, match="beta1"):
        optforge.Program("def train(w, g, v, lr): return beta1 * g, v")
    assert not Path("runs").exists()


def test_search_releases_the_gil_and_is_resumable_after_ctrl_c(capsys):
    def interrupt_after_first_program():
        while not Path("run/run.sqlite").exists() or not optforge.Run("run").top()["programs"]:
            threading.Event().wait(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt_after_first_program, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        optforge.search(suite="tiny", time="1h", settings=SMALL_SETTINGS, out="run")
    # As in a notebook, `sys.stderr` is not the standard error of the process here.
    progress = capsys.readouterr().err
    assert "Searching" in progress and "The run is saved" in progress
    assert optforge.Run("run").resume(time=0.1, quiet=True).result["best"]["fitness"] < 1
    assert capsys.readouterr().err == ""


def test_merge_pools_searches_with_different_seeds():
    runs = [
        optforge.search(suite="tiny", programs=200, seed=seed, settings=SMALL_SETTINGS) for seed in range(2)
    ]
    assert optforge.merge(*runs).result["programs"] == 400


def test_stubs_match_the_extension():
    subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "--mypy-config-file", PYPROJECT_PATH, "optforge._native"],
        check=True,
    )
