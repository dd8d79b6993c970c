"""Ctrl-C while the command's thread cannot return. A named pipe without data blocks that thread."""

import os
import signal
import tempfile
import threading
from pathlib import Path

import numpy as np
import optforge
import pytest

CONFIG = "(tuning_trials: 2, fresh_seeds: 2)"


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    path = tmp_path / "temporary"
    path.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(path))
    return path


def create_options():
    x = np.random.default_rng(0).normal(size=(200, 3))
    return {"data": (x, x[:, 0] > 0), "hidden": [4], "steps": 5, "programs": 5}


def test_blocked_command_is_abandoned_with_its_data_and_resume_waits_for_it(temporary_directory):
    os.mkfifo("pipe.ron")
    writers = []

    def interrupt_when_reading():
        # This returns once the command has opened the pipe.
        writers.append(open("pipe.ron", "w"))  # noqa: SIM115
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def unblock_command():
        with writers[0] as writer:
            writer.write(CONFIG)

    study = optforge.search.start(config="pipe.ron", out="run", **create_options())
    with pytest.raises(KeyboardInterrupt), study:
        threading.Thread(target=interrupt_when_reading, daemon=True).start()
        study.result()
    with pytest.raises(RuntimeError, match="stopped before its end"):
        study.result()
    del study

    # Commands that do not use the run do not wait for it.
    assert optforge.evaluate("sgd", suite="tiny", seeds=1).fitness is not None
    assert len(list(temporary_directory.glob("*/data.npz"))) == 1 and not Path("run").exists()

    threading.Timer(0.2, unblock_command).start()
    resumed = optforge.Run("run").resume()
    assert not list(temporary_directory.iterdir())
    Path("config.ron").write_text(CONFIG)
    assert resumed.results == optforge.search(config="config.ron", **create_options()).results


def test_ctrl_c_in_an_evaluator_propagates_and_names_the_python_call(capsys):
    def train_model(trial):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        optforge.search(evaluator=train_model, programs=5, out="run")
    run = optforge.Run("run")
    assert 'Continue it with `Run("run").resume()`' in capsys.readouterr().err
    evaluator = optforge.Evaluator(lambda trial: 1 + int(trial.program.hash[0], 16), name="train_model")
    assert run.resume(evaluator=evaluator).result.programs == 5


def test_discarded_study_is_cancelled_and_releases_its_run():
    study = optforge.search.start(evaluator=optforge.Evaluator(name="mine"), programs=5, out="run")
    assert study.ask() is not None
    del study
    with optforge.Run("run").resume.start(evaluator=optforge.Evaluator(name="mine")) as resumed:
        assert resumed.ask() is not None
