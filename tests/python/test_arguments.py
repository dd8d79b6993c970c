"""The conversion of keyword arguments, and the errors that name them."""

import ast
import html
import re
import shlex
import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import optforge
import pandas as pd
import pytest
import torch
from optforge.results import ValidationRecord

SMALL_SETTINGS = {"tuning_trials": 2, "fresh_seeds": 2}
SMALL_SEARCH = {"suite": "tiny", "programs": 5, "settings": SMALL_SETTINGS}
SMALL_MLP = {"hidden": [4], "steps": 5}
SIGN_SOURCE = "def train(w, g, v, lr): return 0.01 * lr * sign(g), v"


def create_frame():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=["a", "b", "c"])
    return frame.assign(label=frame["a"] > 0)


def read_settings(run):
    return (run.path / "settings.ron").read_text()


def test_equivalent_values_give_the_settings_of_the_command_line(run_json):
    Path("small.ron").write_text("(tuning_trials: 2, fresh_seeds: 2)")
    flags = "--programs=5 --time=90s --seed=3 --functions=paper,rms --without=exp,tan --max-cost=2.1"
    run_json(
        "optforge", "search", *flags.split(), "--suite=tiny", "--config=small.ron", "--out=cli", "--json"
    )
    for options in [
        {
            "programs": np.int64(5),
            "time": timedelta(minutes=1.5),
            "seed": np.uint8(3),
            "functions": ("paper", "rms"),
            "without": np.array(["exp", "tan"]),
            "max_cost": np.float32(2.1),
            "config": Path("small.ron"),
            "start": None,
            "settings": None,
            "threads": np.int32(1),
        },
        {
            "programs": "5",
            "time": np.float64(90),
            "seed": "3",
            "functions": "paper,rms",
            "without": ["exp,tan"],
            "max_cost": "2.1",
            "settings": {key: np.int64(value) for key, value in SMALL_SETTINGS.items()},
        },
    ]:
        assert read_settings(optforge.search(suite="tiny", **options)) == read_settings(optforge.Run("cli"))


@pytest.mark.parametrize("hidden", [[4, 3], (4, 3), "4,3", np.array([4, 3])])
def test_hidden_widths_give_the_result_of_the_command_line(run_json, hidden):
    create_frame().to_csv("table.csv", index=False)
    expected = run_json("optforge", "eval", "sgd", "--data=table.csv", "--hidden=4,3", "--steps=5", "--json")
    assert optforge.evaluate("sgd", data=Path("table.csv"), hidden=hidden, steps=np.int16(5)) == expected


@pytest.mark.parametrize(
    ("keyword", "value", "error_class"),
    [
        ("programs", 1.5, TypeError),
        ("programs", True, TypeError),
        ("programs", "many", ValueError),
        ("programs", -1, ValueError),
        ("programs", 0, ValueError),
        ("seed", 2**64, ValueError),
        pytest.param("seed", object(), TypeError, id="seed-object"),
        ("threads", [2], TypeError),
        ("threads", 0, ValueError),
        ("time", "soon", ValueError),
        ("time", -1, ValueError),
        ("max_cost", float("nan"), ValueError),
        ("max_state", {}, TypeError),
        ("preset", "best", ValueError),
        ("preset", 1, TypeError),
        ("task", "ranking", ValueError),
        ("hidden", [4, 0.5], TypeError),
        ("steps", 2**32, ValueError),
        ("steps", 5, ValueError),
        ("target", ["a", "b"], TypeError),
        ("functions", [1], TypeError),
        ("suite", 5, TypeError),
        ("out", 5, TypeError),
        ("out", "run-\udcff", ValueError),
        ("start", 5, TypeError),
        ("start", "loin", ValueError),
        ("settings", [], TypeError),
        ("evaluator", "train", TypeError),
        ("evaluator", [], ValueError),
        ("cluster", "auto", TypeError),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("command", [optforge.search, optforge.discover], ids=["search", "discover"])
def test_invalid_value_raises_an_error_that_names_its_keyword(command, keyword, value, error_class):
    with pytest.raises(error_class, match=f"{keyword}=") as raised:
        command(**{keyword: value})
    assert not re.search(r"--|\b(u32|u64|usize|f32)\b|column \d", str(raised.value))
    assert not Path("runs").exists()


@pytest.mark.parametrize("program", [None, 5, ["sgd"]])
def test_program_of_the_wrong_type_is_refused(program):
    for command in (optforge.evaluate, optforge.validate):
        with pytest.raises(TypeError, match="a program must be"):
            command(program)


def test_evaluator_excludes_the_other_task_options():
    for options in [{"suite": "tiny"}, {"steps": 5}, {"data": "digits"}]:
        with pytest.raises(ValueError, match=f"evaluator= cannot be used with {next(iter(options))}="):
            optforge.evaluate("sgd", evaluator=lambda trial: 1, **options)


def test_messages_spell_options_and_commands_as_python():
    path = 'runs/"é"\\a'
    optforge.search(out=path, **SMALL_SEARCH)
    with pytest.raises(ValueError, match="or choose another out=") as raised:
        optforge.search(out=path, **SMALL_SEARCH)
    [literal] = re.findall(r"`Run\((.*)\)\.resume\(\)`", str(raised.value))
    assert ast.literal_eval(literal) == path
    with pytest.raises(ValueError, match='omit drop="label"'):
        optforge.evaluate("sgd", data=create_frame(), target="label", drop="label")
    with pytest.raises(ValueError, match=r"`optforge.evaluate\(\)` shows.*`Program.inspect\(\)` shows"):
        optforge.tune("def train(w, g, v, lr): return w / (g - g), v", suite="tiny", trials=2)
    with pytest.raises(ValueError, match="`optforge list`"):
        optforge.Program("missing/file.opt")


@pytest.mark.parametrize("data", ["elsewhere/renamed.csv", [Path("elsewhere/renamed.csv")]])
def test_resume_finds_data_that_has_moved(data):
    create_frame().to_csv("table.csv", index=False)
    run = optforge.search(data="table.csv", programs=5, settings=SMALL_SETTINGS, **SMALL_MLP)
    Path("elsewhere").mkdir()
    Path("table.csv").rename("elsewhere/renamed.csv")
    with pytest.raises(ValueError, match=r"with data= on `Run\(.*\)\.resume\(\)`"):
        run.resume(programs=8)
    assert run.resume(programs=8, data=data).result.programs == 8


def read_reproduction_command(run):
    page = run.report().read_text()
    assert str(Path.cwd()) not in page
    [command] = re.findall(r">(optforge[ .]validate[ (][^<]*)<", page)
    return html.unescape(command)


def list_scores(validation):
    """Returns the numbers without the names of the candidates, which come from their files."""
    return (
        [(result.task, result.loss, result.tuned_program, result.tunings) for result in validation.results],
        [(comparison.verdict, comparison.difference) for comparison in validation.comparisons],
    )


def test_validation_report_has_a_command_and_files_that_repeat_it(run_json, monkeypatch):
    Path("mine.opt").write_text(SIGN_SOURCE)
    Path("baseline.opt").write_text("def train(w, g, v, lr): return 0.1 * lr * g, v")
    options = {"suite": "tiny", "trials": np.int64(2), "seeds": 2, "seed": 3, "baselines": ("adamw",)}
    programs = [Path("mine.opt").absolute(), "lion"]
    Path("small.ron").write_text("(validation: (extra_tunings: 1))")
    result = optforge.validate(*programs, against="baseline.opt", config="small.ron", out="run", **options)
    command = read_reproduction_command(optforge.Run("run"))
    shutil.copytree("run/report-files", "elsewhere/copy")
    for name in ("mine.opt", "baseline.opt"):
        Path(name).unlink()
    shutil.rmtree("run")
    monkeypatch.chdir("elsewhere/copy")
    monkeypatch.setenv("OPTFORGE_CACHE", str(Path("cache").absolute()))
    repeated = ValidationRecord._from_document(run_json(*shlex.split(command), "--json"))
    assert list_scores(repeated) == list_scores(result) and repeated.verdict == result.verdict


def test_validation_report_with_an_evaluator_has_a_call_that_repeats_it(monkeypatch):
    def compute_loss(trial):
        return 1 + int(trial.program.hash[0], 16) + trial.seed % 3

    options = {"trials": 2, "seeds": 2, "seed": 3, "baselines": ["adamw"]}
    result = optforge.validate(SIGN_SOURCE, evaluator=compute_loss, out="run", **options)
    call = read_reproduction_command(optforge.Run("run"))
    monkeypatch.chdir(shutil.copytree("run/report-files", "elsewhere/copy"))
    repeated = eval(call.replace("...", "compute_loss"), {"optforge": optforge, "compute_loss": compute_loss})
    assert list_scores(repeated) == list_scores(result)


def test_keywords_of_validate_override_its_config():
    validation = (
        '(suite: (name: "tiny"), trials: 2, seeds: 2, extra_tunings: 0, baselines: ["adamw", "lion"])'
    )
    Path("settings.ron").write_text(f"(validation: {validation})")
    configured = optforge.validate("sgd", config=Path("settings.ron"))
    assert configured.suite == "tiny" and set(configured.verdict) == {"adamw", "lion"}
    assert {result.trials for result in configured.results} == {2}
    overridden = optforge.validate("sgd", config="settings.ron", trials=3, baselines=["adamw"])
    assert overridden.suite == "tiny" and set(overridden.verdict) == {"adamw"}
    assert {result.trials for result in overridden.results} == {3}


def test_invalid_config_of_validate_is_refused():
    Path("search.ron").write_text("(validation: None)")
    with pytest.raises(ValueError, match=r"search\.ron has no key `validation`.*`optforge\.discover\(\)`"):
        optforge.validate("sgd", config="search.ron")
    with pytest.raises(ValueError, match=r"missing\.ron"):
        optforge.validate("sgd", config="missing.ron")
    with pytest.raises(TypeError, match="config="):
        optforge.validate("sgd", config=5)


def test_compare_takes_runs_and_programs_and_equals_the_command_line(run_json):
    run = optforge.search(start="sgd", **SMALL_SEARCH)
    # The default tasks are those of the run.
    result = optforge.compare(optforge.Program("lion"), run, "lion", seeds=np.int64(2), seed=3)
    assert result == run_json("optforge", "compare", "lion", run, "lion", "--seeds=2", "--seed=3", "--json")
    first, searched, repeated = result.programs
    assert (result.suite, result.seeds, first.essentially.name) == ("tiny", 2, "lion")
    assert (first.run, first.difference, first.changes) == (None, None, [])
    assert (searched.hash, searched.run.start, searched.run.programs) == (run.best.hash, "sgd", 5)
    assert searched.changes and searched.difference.mean == pytest.approx(searched.fitness - first.fitness)
    assert (repeated.fitness, repeated.changes) == (first.fitness, [])


def test_compare_needs_two_programs():
    for programs in ([], ["sgd"]):
        with pytest.raises(ValueError, match=f"takes 2 to 100 programs or runs, got {len(programs)}"):
            optforge.compare(*programs)
    with pytest.raises(TypeError, match="a program must be"):
        optforge.compare(["sgd", "lion"])
    with pytest.raises(ValueError, match="seeds="):
        optforge.compare("sgd", "lion", seeds=0)


def test_ablate_with_a_start_measures_changes_and_equals_the_command_line(run_json):
    result = optforge.ablate("cautious_adamw", start=optforge.Program("adamw"), suite="tiny", seeds=2)
    arguments = ["cautious_adamw", "--start=adamw", "--suite=tiny", "--seeds=2", "--json"]
    assert result == run_json("optforge", "ablate", *arguments)
    assert result.lines == [] and result.from_start.hash == optforge.Program("cautious_adamw").hash
    assert optforge.Program(result.from_start.start) == optforge.Program("adamw")
    assert any(change.worth is not None for change in result.from_start.changes)
    assert optforge.ablate("sgd", start="sgd", suite="tiny", seeds=2).from_start.changes == []
    assert optforge.ablate("sgd", suite="tiny", seeds=2).from_start is None


@pytest.mark.parametrize(("start", "error_class"), [(["sgd", "lion"], TypeError), ("loin", ValueError)])
def test_invalid_start_of_ablate_raises_an_error_that_names_it(start, error_class):
    with pytest.raises(error_class, match="start="):
        optforge.ablate("sgd", start=start)


def test_trial_passes_options_to_the_torch_optimizer():
    model = torch.nn.Sequential(*[torch.nn.Linear(2, 2, bias=False) for _ in range(3)])
    with optforge.evaluate.start("muon", evaluator=optforge.Evaluator(steps=3)) as study:
        trial = study.ask()
    optimizer, _ = trial.to_torch(model, roles={"1.weight": "embedding"})
    expected = trial.program.to_torch()(model, roles={"1.weight": "embedding"})
    assert (
        optimizer.describe_roles() == expected.describe_roles() != trial.to_torch(model)[0].describe_roles()
    )


def test_start_takes_a_list_and_the_frontier_has_a_program_of_each_cost_class():
    run = optforge.search(start=["lion", optforge.Program("muon")], **SMALL_SEARCH)
    frontier = run.top().frontier
    assert frontier == run.result.frontier
    assert [entry.baseline_name for entry in frontier[:2]] == ["adamw", "muon"]
    assert "orthogonalize" not in run.program(frontier[0].best.hash).source
