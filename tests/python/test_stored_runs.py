"""Runs that an evaluator scored, as earlier formats stored them."""

import json
import shutil
from pathlib import Path

import optforge
import pytest
from stored_evaluator import compute_loss, describe_trial, propose_programs

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_NAMES = sorted(path.name for path in FIXTURES.glob("format-*"))


def resume_fixture(fixture, **options):
    """Resumes a copy of a stored run, and returns it with the trials that it asked for."""
    asked = []

    def score_trial(trial):
        asked.append(describe_trial(trial))
        return compute_loss(trial)

    shutil.copytree(fixture, "run")
    evaluator = optforge.Evaluator(score_trial, name="synthetic", steps=8)
    return optforge.Run("run").resume(evaluator=evaluator, **options), asked


def read_record(fixture):
    return json.loads(fixture.with_suffix(".json").read_text())


@pytest.mark.parametrize("format_name", FORMAT_NAMES)
def test_stopped_search_continues_as_in_its_own_version_and_asks_for_no_stored_loss(format_name):
    fixture = FIXTURES / format_name / "evaluator-search"
    record = read_record(fixture)
    run, asked = resume_fixture(fixture)
    assert len(set(asked)) == len(asked) and not set(asked) & set(record["told"])
    # The tuner has changed, so only the trials of tuned AdamW on the fresh seeds may differ.
    missing = set(record["asked_after_resume"]) - set(record["told"]) - set(asked)
    assert len({trial.split()[0] for trial in missing}) <= 1
    assert len(missing) <= len(run.result["fresh_seeds"])
    assert run.result["best"]["hash"] == record["best_hash"]


@pytest.mark.parametrize("format_name", FORMAT_NAMES)
def test_stopped_validation_does_not_ask_for_a_stored_loss(format_name):
    fixture = FIXTURES / format_name / "evaluator-validation"
    run, asked = resume_fixture(fixture)
    assert asked
    assert not set(asked) & set(read_record(fixture)["told"])
    assert set(run.results["validation"]["verdict"]) == {"adamw"}


@pytest.mark.parametrize("format_name", FORMAT_NAMES[3:])
def test_stopped_search_with_a_proposer_keeps_its_proposals(format_name):
    fixture = FIXTURES / format_name / "proposer-search"
    indices = []

    def propose(request):
        indices.append(request.index)
        return propose_programs(request)

    run, asked = resume_fixture(fixture, proposer=propose)
    record = read_record(fixture)
    assert indices[0] > 0 and not set(asked) & set(record["told"])
    assert run.result["proposer"]["invalid"] == indices[-1] + 1
    assert run.result["best"]["hash"] == record["best_hash"]
