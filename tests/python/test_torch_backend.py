"""The PyTorch back end, through the package and through the installed command."""

import gzip
import json
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import optforge
import pytest
import torch
from optforge._torch import models, training, worker

COMMAND = Path(sys.executable).with_name("optforge")
TEXT_PATH = Path(__file__).parents[2] / "proxy_tasks/data/opticks.txt.gz"
ON_CPU = {"backend": "torch", "device": "cpu", "threads": 1}
SMALLEST = {"baselines": ["adamw"], "trials": 1, "seeds": 2}


def write_suite(*tasks, options=""):
    named = [f'(name: "task-{index}", {task})' for index, task in enumerate(tasks)]
    Path("suite.ron").write_text(f"({options} tasks: [{', '.join(named)}])")
    return "suite.ron"


def count_jobs(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM jobs").fetchone()[0]


@pytest.fixture
def serve_in_process():
    """A value of `cluster=` that answers the back end's requests in this process, and keeps them."""

    class Dispatcher(optforge._cluster.BaseCluster):
        runs_evaluators = False

        def __init__(self):
            self.requests = []

        def cores(self):
            return 1

        def _count_workers(self, device):
            return 1

        def _create_dispatcher(self, session, device):
            self.session, self.native_worker = session, optforge._native.Worker()
            return self

        def exchange_jobs(self):
            while batch := self.session.take_batch(1):
                for digest in batch.dataset_digests:
                    if not self.native_worker.has_dataset(digest):
                        self.native_worker.add_dataset(self.session.encode_dataset(digest))
                self.session.complete_batch(batch.id, self.native_worker.run_batch(batch.request), None)
            while queued_request := self.session.take_request():
                self.requests.append(json.loads(queued_request[1]))
                self.session.complete_request(queued_request[0], worker.handle_request(self.requests[-1]))

        def cancel_jobs(self):
            pass

    return {"backend": "torch", "device": "cpu", "cluster": Dispatcher()}


def test_every_kind_of_task_reaches_the_losses_of_the_native_back_end(serve_in_process):
    x = np.random.default_rng(0).normal(size=(2000, 4))
    np.savez("numbers.npz", x=x, y=x[:, 0] * x[:, 1] + x[:, 2] + np.random.default_rng(1).normal(size=2000))
    suite = write_suite(
        'data: "numbers.npz", model: Mlp(hidden: [32]), batch: 32, steps: 40, step_scale: 10',
        'data: "fashion7", model: Residual(width: 32, blocks: 1), batch: 32, steps: 40, initial_scale: 3, '
        "train_examples: 500, folds: 2, step_scale: 5",
        'data: "mnist1d", model: Mlp(hidden: [32]), loss: Reconstruction, batch: 32, steps: 40, '
        "step_scale: 10",
        'data: "fashion7", model: Cnn(channels: [8, 16]), batch: 32, steps: 40, step_scale: 20, '
        "schedule: (warmup: 0.3, decay: Cosine)",
        'data: "opticks", model: Transformer(width: 16, blocks: 1, heads: 2, context: 16), batch: 4, '
        "steps: 40, scored_examples: 64, step_scale: 20",
    )
    results = [
        optforge.evaluate("muon", suite=suite, seeds=4, **options) for options in ({}, serve_in_process)
    ]
    for key, tolerance in [("loss", 0.06), ("accuracy", 0.05)]:
        native, actual = (
            np.array([run[key] for run in result.runs], float).reshape(4, -1) for result in results
        )
        np.testing.assert_allclose(actual.mean(0), native.mean(0), rtol=tolerance)


def test_gradient_scale_and_evaluation_weights_apply(serve_in_process):
    def compute_fitness(update, evaluation, gradient_scale=1):
        suite = write_suite(
            f'data: "digits", model: Mlp(hidden: [8]), batch: 16, steps: 20, gradient_scale: {gradient_scale}'
        )
        source = f"def train(w, g, x, lr):\n x = if_first_step(w, x)\n return {update}, x{evaluation}"
        return optforge.evaluate(source, suite=suite, seeds=1, **serve_in_process).fitness

    trained, untrained = compute_fitness("0.25 * g", ""), compute_fitness("0 * g", "")
    assert compute_fitness("0.125 * g", "", gradient_scale=2) == pytest.approx(trained)
    assert compute_fitness("0.25 * g", ", x") == pytest.approx(untrained) and trained < untrained - 0.1
    assert compute_fitness("exp(1e9 * abs(g))", "") is None


def test_micro_batches_give_the_result_of_whole_batches(serve_in_process, monkeypatch):
    suite = write_suite('data: "digits", model: Mlp(hidden: [8]), batch: 17, steps: 10')
    expected = optforge.evaluate("adamw", suite=suite, seeds=1, **serve_in_process).fitness
    monkeypatch.setitem(training.MAX_ACTIVATION_COUNTS, "cpu", 400)
    actual = optforge.evaluate("adamw", suite=suite, seeds=1, **serve_in_process).fitness
    assert actual == pytest.approx(expected, abs=1e-5)


def test_model_is_compiled_once_for_all_trials(serve_in_process, monkeypatch):
    graphs, compile_function = [], torch.compile
    monkeypatch.setattr(training, "is_accelerated", lambda *_: True)
    monkeypatch.setattr(
        torch,
        "compile",
        lambda function, **options: compile_function(
            function, backend=lambda graph, _: graphs.append(graph) or graph, **options
        ),
    )
    model = "Transformer(width: 8, blocks: 2, heads: 2, context: 8, positions: Rotary, qk_norm: true)"
    suite = write_suite(f'data: "opticks", model: {model}, batch: 2, steps: 3, scored_examples: 4')
    optforge.tune("lion", suite=suite, trials=3, seeds=1, **serve_in_process)
    assert len(graphs) == 1 and len(serve_in_process["cluster"].requests) > 10


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory."), MemoryError()])
def test_running_out_of_memory_is_an_error_that_names_the_task(serve_in_process, monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(models, "compute_loss", raise_error)
    with pytest.raises(RuntimeError, match=r"^task `task-0`: out of memory"):
        optforge.evaluate(
            "adamw",
            suite=write_suite('data: "digits", model: Mlp(hidden: [8]), batch: 4, steps: 3'),
            **serve_in_process,
        )


def test_every_stage_after_the_search_runs_on_the_back_end(serve_in_process):
    larger = write_suite('data: "digits", model: Mlp(hidden: [8]), batch: 8, steps: 4, scored_examples: 50')
    validation = {"suite": {"name": "tiny"}, "extra_tunings": 0, "halvings": 1, **SMALLEST}
    settings = {"tuning_trials": 4, "fresh_seeds": 2, "validation": validation}
    run = optforge.discover(
        suite="tiny", start="sgd", programs=20, larger=larger, settings=settings, **serve_in_process
    )
    names = {request["task"]["name"] for request in serve_in_process["cluster"].requests}
    assert "task-0" in names and len(names) == 3 and "PyTorch" in run.results.validation.device
    assert run.funnel(suite=larger, entrants=1, trials=2, **serve_in_process).stages
    assert optforge.simplify("sgd", suite=larger, seeds=2, **serve_in_process).statements <= 4
    assert optforge.ablate("sgd", suite=larger, seeds=2, **serve_in_process).lines


def test_gpt_suite_gives_a_verdict_and_a_report_on_the_cpu(capfd):
    Path("corpus.txt").write_bytes(gzip.decompress(TEXT_PATH.read_bytes())[:55_000])
    result = optforge.validate(
        "lion", suite="gpt-small", data="corpus.txt", steps=1, batch=1, out="run", **SMALLEST, **ON_CPU
    )
    assert result.verdict.keys() == {"adamw"} and "CPU" in result.device
    assert [rung.task for rung in result.scaling[0].rungs] == ["gpt-2m", "gpt-10m"]
    # So short a text gives a smaller vocabulary.
    assert [task.parameters for task in result.results[:2]] == pytest.approx([1.8e6, 9.5e6], rel=0.12)
    assert "The validation needs 32 training runs, about" in capfd.readouterr().err
    assert "Best step size" in Path("run/report.html").read_text()


def test_each_rung_starts_its_tuning_from_the_one_below(serve_in_process):
    np.save("tokens.npy", np.arange(4000) % 7)
    rungs = [
        f'data: "", model: Transformer(width: {width}, blocks: 1, heads: 1, context: 6), batch: 2, steps: 6'
        for width in (4, 8)
    ]
    suite = write_suite(*rungs, options="ladder: true,")
    result = optforge.validate(
        "lion", suite=suite, data="tokens.npy", out="run", **SMALLEST | {"trials": 4}, **serve_in_process
    )
    lower, upper = (optforge.Program(task.tuned_program) for task in result.results[:2])
    requests = serve_in_process["cluster"].requests
    first = next(
        request["optimizer_source"]
        for request in requests
        if request["kind"] == "train"
        and request["task"]["name"] == "task-1"
        and "sign(" in request["optimizer_source"]
    )
    # Only the rates that depend on the horizon are converted.
    factors = re.findall(r"\w+_step_factor = \d\S*", lower.source)
    assert len(factors) == 3 and all(line in first for line in factors) and upper != lower
    assert (
        result.scaling[0].trend
        and "Speed-up over the strongest baseline" in Path("run/report.html").read_text()
    )
    # Beside these, each rung has the run of its untrained model for each split and seed.
    assert sum(request["kind"] == "train" for request in requests) <= 2 * (2 * (2 * (4 + 2) + 4) + 2 + 3)


def test_vit_trains_on_images_and_has_the_tensors_that_the_driver_expects(serve_in_process):
    suite = write_suite(
        'data: "fashion14", model: Vit(width: 16, blocks: 1, heads: 2, grid: 4), batch: 32, steps: 60, '
        "scored_examples: 200, step_scale: 20",
        'data: "mnist1d", model: Vit(width: 8, blocks: 2, heads: 1, grid: 7), batch: 4, steps: 2',
    )
    assert optforge.evaluate("muon", suite=suite, seeds=1, **serve_in_process).runs[0].accuracy > 0.5
    suite = write_suite(
        'data: "fashion14", model: Vit(width: 8, blocks: 2, heads: 2, grid: 4), batch: 2, steps: 1'
    )
    with optforge.validate.start("adamw", suite=suite, **SMALLEST, **serve_in_process) as study:
        adamw = study.result().results[0]
    assert adamw.state_bytes == 8 * adamw.parameters


def test_interrupted_command_keeps_its_losses_and_shares_none(serve_in_process):
    suite = write_suite('data: "digits", model: Mlp(hidden: [8]), batch: 8, steps: 32, scored_examples: 50')
    options = [
        "--suite",
        suite,
        "--baselines",
        "adamw",
        "--trials",
        "2",
        "--seeds",
        "2",
        "--precision",
        "50%",
    ]
    options += ["--backend", "torch", "--device", "cpu", "--threads", "1"]
    with subprocess.Popen([COMMAND, "validate", "sgd", "--out", "run", *options]) as process:
        while not Path("run/run.sqlite").exists() or count_jobs("run/run.sqlite") < 10:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    stored_count = count_jobs("run/run.sqlite")
    cluster = serve_in_process["cluster"]
    assert optforge.Run("run").resume(cluster=cluster, device="cpu").result.verdict.keys() == {"adamw"}
    trained_count = sum(request["kind"] == "train" for request in cluster.requests)
    assert 0 < trained_count == count_jobs("run/run.sqlite") - stored_count
    assert not Path("cache/baselines.sqlite").exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"suite": "gpt-small"}, "has no data of its own; give yours with data="),
        ({"suite": "gpt-tiny", "data": "missing.txt"}, "neither a file"),
        ({"suite": "gpt-tiny", "data": "digits"}, "not a text"),
        ({"suite": "gpt-tiny", "data": "opticks", "backend": "native"}, "only the PyTorch back end"),
        ({"suite": "gpt-tiny", "data": "opticks", "tokenizer": "."}, "cannot load the tokenizer"),
        ({"suite": "vit", "data": "digits", "backend": "native"}, "only the PyTorch back end has a Vit"),
        ({"suite": "tiny", "tokenizer": "gpt2"}, "applies to a suite of GPTs"),
        ({"suite": "tiny", "backend": "native", "device": "cpu"}, "has no device="),
        ({"suite": "tiny", "backend": "jax"}, "expected `native` or `torch`"),
        ({"suite": "tiny", "device": "cuda:99"}, "there is no device `cuda:99`"),
        ({"evaluator": float, "backend": "torch"}, "chooses its own framework"),
    ],
)
def test_invalid_options_are_refused(options, expected):
    with pytest.raises(ValueError, match=expected):
        optforge.evaluate("adamw", **options)


def test_search_refuses_the_back_end():
    with pytest.raises(ValueError, match="apply to the stages after a search"):
        optforge.search(backend="torch")
    with pytest.raises(ValueError, match="too slow for a search"):
        optforge.discover(suite="gpt-tiny", data="opticks")
