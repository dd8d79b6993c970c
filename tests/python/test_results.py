"""The declared fields of the result types equal the keys that the library returns."""

import copy
import inspect
import json
import math
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from types import UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

import optforge
import pytest
from optforge import results
from optforge._record import Record

PYPROJECT_PATH = Path(__file__).parents[2] / "pyproject.toml"
TINY_SUITE = {"name": "tiny"}
SETTINGS = {
    "round": 20,
    "tuning_trials": 4,
    "fresh_seeds": 2,
    "funnel": {"stages": [{"suite": TINY_SUITE, "entrants": 2, "trials": 3, "seeds": 2}]},
    "simplify": {"seeds": 2, "programs": 5, "larger": TINY_SUITE, "larger_seeds": 2},
    "validation": {"suite": TINY_SUITE, "trials": 3, "tunings": 2, "seeds": 2},
}
PADDED_SOURCE = "def train(w, g, v, lr): return sinh(sign(g) * 0.01) * lr, v"


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Results of every command, which together contain every type of record."""
    directory = tmp_path_factory.mktemp("results")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setenv("OPTFORGE_CACHE", str(directory / "cache"))
        run = optforge.discover(suite="tiny", programs=100, start="sgd", settings=SETTINGS)
        collected = [run.result, run.top(), run.results]
        collected.append(run.program(run.top().programs[0].hash).inspect(optforge.Program("sgd")))
        collected.append(run.funnel(suite="tiny", entrants=1, trials=3))
        collected.append(run.resume().result)
        small_settings = {"tuning_trials": 2, "fresh_seeds": 2}
        collected.append(optforge.search(suite="tiny", programs=5, settings=small_settings).result)
        proposing = {"proposer": lambda request: "invalid", "settings": small_settings}
        collected.append(optforge.search(suite="tiny", programs=5, **proposing).result)
        collected.append(optforge.compare("lion", run, PADDED_SOURCE, suite="tiny", seeds=2))
        collected.append(optforge.Program("muon").inspect())
        collected.append(optforge.validate("sgd", suite="tiny", seeds=2, baselines=["adamw"], out="check"))
        rung = '(name: "rung", data: "digits", model: Mlp(hidden: [4]), batch: 4, steps: 8)'
        Path("ladder.ron").write_text(f"(ladder: true, tasks: [{rung}])")
        collected.append(optforge.validate("sgd", suite="ladder.ron", trials=1, seeds=2, baselines=["adamw"]))
        collected.append(optforge.Program("def train(w, g, v, lr): return log(g), v").inspect())
        collected.append(optforge.tune("sgd", suite="tiny", trials=2))
        collected.append(optforge.ablate(PADDED_SOURCE, suite="tiny", seeds=2))
        collected.append(optforge.ablate("muon", start="adamw", suite="tiny", seeds=2))
        collected.append(optforge.simplify(PADDED_SOURCE, suite="tiny", seeds=2))
        collected.append(optforge.simplify("def train(w, g, v, lr): return 0 * g, v", suite="tiny", seeds=2))
        collected.append(optforge.evaluate("sgd", suite="tiny", seeds=2))
        losses = iter([1.0, math.nan])
        collected.append(optforge.evaluate("sgd", evaluator=lambda trial: next(losses), seeds=2))
        collected.append(optforge.search(evaluator=lambda trial: 0, programs=5).result)
        collected.append(open_run_with_tuned_schedule().results)
        return collected


def open_run_with_tuned_schedule():
    """Only a stored result has a schedule beside its program."""
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/validation", "stored")
    replacement = ('"tuned_schedule":null', '"tuned_schedule":{"warmup":0.25,"decay":"Linear"}')
    with closing(sqlite3.connect("stored/run.sqlite")) as connection, connection:
        connection.execute("UPDATE documents SET body = replace(body, ?, ?)", replacement)
    run = optforge.Run("stored")
    assert "Linear after 0.25 warm-up" in run.report().read_text()
    return run


def check_value(value, annotation, keys_by_class):
    """Checks the type of `value` and of its items, and adds the keys of each record to `keys_by_class`."""
    origin = get_origin(annotation)
    parameters = get_args(annotation)
    if origin in (Union, UnionType):
        if value is not None:
            check_value(value, parameters[0], keys_by_class)
    elif origin is Literal:
        assert value in parameters
    elif origin in (list, dict):
        assert type(value) is origin
        for item in value if origin is list else value.values():
            check_value(item, parameters[-1], keys_by_class)
    elif origin is tuple:
        for item, item_type in zip(value, parameters, strict=True):
            check_value(item, item_type, keys_by_class)
    else:
        assert type(value) is annotation
        if isinstance(value, Record):
            check_record(value, keys_by_class)


def check_record(record, keys_by_class):
    record_class = type(record)
    field_types = get_type_hints(record_class)
    required_keys = {key for key in field_types if getattr(record_class, key).is_required}
    assert required_keys <= record.keys() <= field_types.keys() <= set(dir(record)), record_class
    for base in record_class.__mro__:
        keys_by_class[base] |= record.keys()
    for key, value in record.items():
        assert getattr(record, key) is value
        check_value(value, field_types[key], keys_by_class)


def test_declared_fields_equal_the_returned_keys_and_types(samples):
    keys_by_class = defaultdict(set)
    for sample in samples:
        check_record(sample, keys_by_class)
    for _, record_class in inspect.getmembers(results, inspect.isclass):
        if issubclass(record_class, Record):
            assert record_class in keys_by_class
            assert inspect.get_annotations(record_class).keys() <= keys_by_class[record_class], record_class


def test_results_survive_pickle_copy_and_json(samples):
    for sample in samples:
        assert json.loads(json.dumps(sample)) == sample
        for restored in (pickle.loads(pickle.dumps(sample)), copy.deepcopy(sample)):
            assert restored == sample and type(restored) is type(sample) and str(restored) == str(sample)
            check_record(restored, defaultdict(set))


def test_result_has_the_json_and_the_text_of_the_command(run_json):
    arguments = ["eval", "lion", "--suite=tiny"]
    result = optforge.evaluate("lion", suite="tiny")
    assert isinstance(result, optforge.Result) and result == run_json("optforge", *arguments, "--json")
    text = subprocess.check_output([sys.executable, "-m", "optforge", *arguments], text=True)
    assert f"{result}\n" == text


def test_attributes_are_read_only_and_absent_keys_have_defaults():
    result = optforge.evaluate("sgd", suite="tiny", seeds=2)
    for record, name in [(result, "fitness"), (result.interval, "high"), (result, "text")]:
        with pytest.raises(AttributeError):
            setattr(record, name, 0)
    result.failures.append("ignored")
    assert result.failures == [] and "failures" not in result


def test_mypy_sees_the_fields():
    Path("script.py").write_text("""
from typing import Any, assert_type
import optforge

result = optforge.validate("sgd", seeds=None)
assert_type(result.comparisons[0].difference.high, float)
assert_type(result["comparisons"][0], Any)
assert_type(optforge.search().result.best.fitness, float | None)
assert_type(optforge.Run("run").results.search, optforge.results.SearchRecord | None)
assert_type(optforge.Run("run").funnel().stages[0].programs[0].survived, bool)
assert_type(optforge.compare("sgd", "lion").programs[1].changes[0].added, list[str])
optforge.search(proposer=lambda request: request.best[0].source)
run: optforge.Run = optforge.discover()
result.margin = 1.0  # type: ignore[misc]
result.fitness  # type: ignore[attr-defined]
optforge.search(program=5)  # type: ignore[call-arg]
""")
    # In strict mode an unused `ignore` is an error, so the last three lines must be rejected.
    command = [sys.executable, "-m", "mypy", "--config-file", PYPROJECT_PATH, "script.py"]
    subprocess.run(command, check=True, env=os.environ | {"MYPYPATH": str(PYPROJECT_PATH.parent / "python")})
