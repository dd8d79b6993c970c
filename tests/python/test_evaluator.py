"""A user's evaluator as the task."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import optforge
import pytest
import torch

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
SMALL_SEARCH = {"programs": 120, "start": "momentum", "functions": "paper", "settings": {"round": 20}}


def train_quadratic(trial):
    weights = torch.tensor(np.random.default_rng(trial.seed).normal(size=4), dtype=torch.float32)
    optimizer = trial.program.to_torch()([{"params": [weights], "matrix": False}])
    for _ in range(6):
        weights.grad = weights * torch.tensor([0.1, 1, 3, 9])
        optimizer.step()
    return weights.square().sum() + 0.01


def normalize_result(run):
    """Returns the result without its path, and with a total of the failures, whose order follows `tell`."""
    return run.result | {
        "run": None,
        "failures": sum(record["count"] for record in run.result.get("failures", [])),
    }


def test_ask_tell_in_any_order_equals_calling_the_function():
    with optforge.search.start(evaluator=optforge.Evaluator(name="train_quadratic"), **SMALL_SEARCH) as study:
        max_pending_count = 0
        while not study.done:
            trials = [trial for trial in (study.ask() for _ in range(2)) if trial]
            max_pending_count = max(max_pending_count, len(trials))
            for trial in reversed(trials):
                study.tell(trial, train_quadratic(trial))
    called = optforge.search(evaluator=train_quadratic, **SMALL_SEARCH)
    assert max_pending_count == 2 and normalize_result(study.result()) == normalize_result(called)


def test_trials_exclude_dead_lines_duplicates_and_screened_programs():
    recorded = []

    def record_trial(trial):
        recorded.append((trial.program.hash, trial.seed))
        report = trial.program.inspect() if len(recorded) % 20 == 0 else None
        assert not report or report["statements"] == report["live_statements"]
        return train_quadratic(trial)

    result = optforge.search(evaluator=record_trial, **SMALL_SEARCH).result
    assert len(set(recorded)) == len(recorded) and result["screened_out"] > 0
    assert all(record["cause"].startswith("the loss is") for record in result.get("failures", []))


def test_failure_affects_one_candidate_and_is_reported():
    def fail_on_some_programs(trial):
        if trial.program.hash[0] in "01":
            raise MemoryError("<out of memory>")
        return math.nan if trial.program.hash[0] in "23" else train_quadratic(trial)

    run = optforge.search(evaluator=fail_on_some_programs, **SMALL_SEARCH)
    causes = {failure["cause"] for failure in run.result["failures"]}
    assert {"MemoryError: <out of memory>", "the loss is NaN"} <= causes and run.result["best"]["fitness"] < 1
    assert "&lt;out of memory&gt;" in run.report().read_text() and "out of memory" in str(run)
    assert optforge.Run(run).results["failures"] == run.result["failures"]


@pytest.mark.parametrize(
    ("failing_function", "message"),
    [
        (lambda _: 1 / 0, "(?s)Traceback.*1 / 0"),
        (lambda _: None, "NoneType"),
        (lambda _: -0.9, "1 - accuracy"),
    ],
)
def test_always_failing_evaluator_stops_the_search_and_stores_no_failure(failing_function, message):
    with pytest.raises(optforge.EvaluatorError, match=message):
        optforge.search(
            evaluator=optforge.Evaluator(failing_function, name="train_quadratic"), out="run", **SMALL_SEARCH
        )
    resumed = optforge.Run("run").resume(evaluator=train_quadratic)
    assert normalize_result(resumed) == normalize_result(
        optforge.search(evaluator=train_quadratic, **SMALL_SEARCH)
    )


def test_stopped_search_resumes_only_with_its_evaluator():
    with optforge.search.start(evaluator=train_quadratic, out="run", **SMALL_SEARCH) as study:
        for _, trial in zip(range(60), study, strict=False):
            study.tell(trial, train_quadratic(trial))
    with pytest.raises(ValueError, match="`train_quadratic` is scored by your own code"):
        optforge.Run("run").resume()
    resumed = optforge.Run("run").resume(evaluator=train_quadratic)
    assert normalize_result(resumed) == normalize_result(
        optforge.search(evaluator=train_quadratic, **SMALL_SEARCH)
    )


def test_persistent_failure_stops_the_search_and_penalizes_no_candidate():
    calls = iter(range(50))
    failing = optforge.Evaluator(
        lambda trial: next(calls) * 0 + train_quadratic(trial), name="train_quadratic"
    )
    with pytest.raises(optforge.EvaluatorError) as raised:
        optforge.search(evaluator=failing, out="run", **SMALL_SEARCH)
    assert isinstance(raised.value.__cause__, StopIteration)
    resumed = optforge.Run("run").resume(evaluator=train_quadratic)
    assert normalize_result(resumed) == normalize_result(
        optforge.search(evaluator=train_quadratic, **SMALL_SEARCH)
    )


def test_trials_have_the_declared_steps_and_a_second_funnel_trains_again():
    with pytest.raises(optforge.EvaluatorError, match="has no steps"):
        optforge.evaluate("sgd", evaluator=lambda trial: trial.steps)
    run = optforge.search(suite="tiny", programs=50)
    recorded = []
    counting = optforge.Evaluator(
        lambda trial: recorded.append(trial.steps) or train_quadratic(trial), steps=6
    )
    run.funnel(evaluator=counting, entrants=1)
    first_call_count = len(recorded)
    run.funnel(evaluator=counting, entrants=1)
    assert set(recorded) == {6} and len(recorded) > 1.8 * first_call_count


def test_results_are_not_shared_between_functions_with_the_same_name():
    def compute_adamw_fitness(factor):
        run = optforge.search(
            evaluator=lambda trial: factor * train_quadratic(trial), **SMALL_SEARCH | {"programs": 1}
        )
        return run.result["tuned_adamw"]["fitness"]

    assert compute_adamw_fitness(10) - compute_adamw_fitness(1) > 2


def test_configuration_file_keeps_the_other_evaluator_defaults():
    Path("mine.ron").write_text('(start: "sgd", budget: (programs: 5), method: Constants, race_margin: None)')
    run = optforge.search(evaluator=train_quadratic, config="mine.ron")
    assert run.result["programs"] == 5 and len(run.result["fresh_seeds"]) == 4


def test_every_stage_accepts_an_evaluator_and_baselines_get_equal_trials():
    tuned = optforge.tune("sgd", evaluator=train_quadratic, trials=12)
    assert tuned["fitness"] < tuned["untuned_fitness"] - 0.3
    padded = "def train(w, g, v, lr): return sinh(g * 1e-3) * 100, v"
    assert "sinh" not in optforge.simplify(padded, evaluator=train_quadratic)["program"]
    run = optforge.discover(evaluator=train_quadratic, **SMALL_SEARCH)
    results = run.results["validation"]["results"]
    assert len(results) == 7 and {(record["trials"], record["speedup"]) for record in results} == {(13, None)}
    assert "held out only if it follows each trial" in run.report().read_text()


def run_example(name, *arguments):
    process = subprocess.run(
        [sys.executable, EXAMPLES_DIRECTORY / name, *arguments], check=True, stdout=subprocess.PIPE, text=True
    )
    return process.stdout


def test_own_model_example_validates_on_a_torch_module():
    assert "against tuned" in run_example("own_model.py", "run", "150")
    assert optforge.Run("run").results["funnel"]["stages"][0]["suite"] == "train"
    results = optforge.Run("run-validation").results["validation"]["results"]
    assert all(
        record["loss"] < math.log(2) and record["speedup"] > 0 and record["trials"] == 10
        for record in results
    )


def test_own_function_example_beats_tuned_adamw():
    assert "tuned AdamW" in run_example("own_function.py", "run", "300")
    search = optforge.Run("run").results["search"]
    assert search["programs"] == 300 and search["difference"]["high"] < 0


def test_trial_passes_its_steps_as_total_steps():
    program = optforge.Program("def train(w, g, lr):\n update = g * progress()\n return update")
    trial = optforge.Trial(program, seed=0, split="validation", schedule=4 * [1.0], task="test", _id=0)
    weight = torch.zeros(1)
    optimizer, _ = trial.to_torch([weight])
    weight.grad = torch.ones(1)
    optimizer.step()
    assert weight.item() == -0.25


def test_validation_gives_tuned_programs_that_train_as_they_were_scored():
    losses = {}

    def train_model(trial):
        torch.manual_seed(trial.seed)
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
        inputs = torch.randn(16, 3)
        optimizer, scheduler = trial.to_torch(model)
        for _ in range(trial.steps):
            optimizer.zero_grad()
            loss = (model(inputs) - inputs[:, :1].sin()).square().mean()
            loss.backward()
            optimizer.step()
            scheduler.step()
        losses[trial.program.hash, trial.split, trial.steps] = loss.item()
        return loss.item()

    evaluator = optforge.Evaluator(train_model, steps=8)
    result = optforge.validate(
        "sgd", evaluator=evaluator, baselines=[], trials=4, seeds=2, precision="50%", out="run"
    )
    run = optforge.Run("run")
    assert result.precision == 0.5 and result.headlines[0].strongest == "adamw"
    assert run.tuned() == optforge.Program.from_validation(result, "train_model") != optforge.Program("sgd")
    for name in ("sgd", "adamw"):
        assert (run.tuned(program=name).hash, "test", 8) in losses
    with pytest.raises(ValueError, match="has no task `other`; use one of train_model"):
        run.tuned("other")
    with pytest.raises(ValueError, match="has no finished validation"):
        optforge.search(suite="tiny", programs=5).tuned()
