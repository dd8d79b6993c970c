"""A user's proposer as a source of programs for a search."""

import html
import math
import subprocess
import sys
from pathlib import Path

import optforge
import pytest

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "proposer.py"
TINY_SUITE = {"name": "tiny"}
SETTINGS = {"proposer_interval": 5, "tuning_trials": 2, "fresh_seeds": 2}
#: It has four requests.
SMALL_SEARCH = {"suite": "tiny", "start": "sgd", "programs": 20, "settings": SETTINGS}
RMSPROP_SOURCE = """def train(w, g, variance, lr):
    variance = interpolate(variance, square(g), 0.1)
    update = g / sqrt(variance) * (0.03 * lr)
    return update, variance
"""
FROZEN_SOURCE = """def train(w, g, slow_average, lr):
    step_size = 0.1
    slow_rate = 0.02
    slow_average = interpolate(slow_average, g, slow_rate)  # frozen
    update = (g + slow_average) * (step_size * lr)
    return update, slow_average
"""


def create_sign_source(step_size):
    return f"def train(w, g, lr):\n    update = sign(g) * ({step_size} * lr)\n    return update\n"


class ScriptedProposer:
    """Returns or raises the reply with the request's index. Later requests get `None`."""

    def __init__(self, *replies):
        self.replies = dict(enumerate(replies))
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        reply = self.replies.get(request.index)
        if isinstance(reply, BaseException):
            # An exception that is raised again would otherwise keep its earlier frames.
            raise reply.with_traceback(None)
        return reply(request) if callable(reply) else reply

    def list_indices(self):
        return [request.index for request in self.requests]


def run_search(proposer, **options):
    return optforge.search(proposer=proposer, **SMALL_SEARCH | options)


def compute_loss(trial):
    """A loss without training: the lowest is that of `RMSPROP_SOURCE`."""
    return 0.1 if trial.program == optforge.Program(RMSPROP_SOURCE) else 1 + int(trial.program.hash[0], 16)


def test_request_has_the_best_programs_with_their_fitness():
    proposer = ScriptedProposer()
    run = run_search(proposer, without=["tan"])
    assert proposer.list_indices() == [0, 1, 2, 3]
    assert run.result.proposer == {
        "requests": 4,
        "proposals": 0,
        "invalid": 0,
        "duplicates": 0,
        "last_error": None,
    }
    assert [optforge.Program(best.source).hash for best in proposer.requests[0].best] == [
        run.result.start.hash
    ]

    request = proposer.requests[-1]
    fitness_by_hash = {program.hash: program.fitness for program in run.top(100).programs}
    fitnesses = [best.fitness for best in request.best]
    assert len(fitnesses) > 1 and fitnesses == sorted(fitnesses)
    for best in request.best:
        assert best.fitness == pytest.approx(fitness_by_hash[optforge.Program(best.source).hash])
        assert f"{best.fitness:.4f}:\n```python\n{best.source}```" in str(request)
    assert request.feedback == [] and "sign" in request.functions and "tan" not in request.functions


def test_good_proposal_is_scored_stored_and_wins():
    proposer = ScriptedProposer(RMSPROP_SOURCE)
    run = run_search(proposer, programs=6)
    expected = optforge.Program(RMSPROP_SOURCE)
    [feedback] = proposer.requests[1].feedback
    assert (feedback.source, feedback.error, feedback.duplicate) == (RMSPROP_SOURCE, None, False)
    assert feedback.fitness < proposer.requests[0].best[0].fitness
    best = proposer.requests[1].best[0]
    assert optforge.Program(best.source) == expected and best.fitness == pytest.approx(feedback.fitness)
    assert run.program(expected.hash).inspect().lineage[-1].mutation == "proposal"
    assert "variance = interpolate(variance, square(g)" in run.best.source
    assert run.result.best.fitness < run.result.start.fitness
    assert "The proposer answered 2 requests" in str(run)


def test_duplicate_is_counted_and_not_trained_again():
    trials = []

    def record_trial(trial):
        trials.append((trial.program.hash, trial.seed))
        return compute_loss(trial)

    renamed_source = RMSPROP_SOURCE.replace("variance", "second_moment")
    proposer = ScriptedProposer([RMSPROP_SOURCE, renamed_source], RMSPROP_SOURCE)
    run = run_search(proposer, suite=None, evaluator=record_trial)
    feedback = proposer.requests[1].feedback + proposer.requests[2].feedback
    assert [item.duplicate for item in feedback] == [False, True, True]
    assert [item.fitness for item in feedback] == 3 * [pytest.approx(math.log(0.1))]
    assert (run.result.proposer.proposals, run.result.proposer.duplicates) == (3, 2)
    assert len(set(trials)) == len(trials)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def train(w, g, lr): return beta1 * g", "beta1"),
        ("Try <b>more</b> momentum.", "def train"),
        (" \n", "the text is empty"),
        ("def train(w, g, lr): return tan(g)", "it calls `tan`"),
        ("def train(w, g, lr): return 0 * g", "its update is not finite, or is 0"),
        ("def train(w, g, a, b, lr): return a + b, a + g, b + sign(g)", "number of states is 2"),
    ],
)
def test_invalid_text_is_counted_and_its_error_is_in_the_next_request(source, message):
    proposer = ScriptedProposer([source, RMSPROP_SOURCE])
    run = run_search(proposer, programs=6, without=["tan"], max_state=1)
    rejected, accepted = proposer.requests[1].feedback
    assert (rejected.source, rejected.fitness) == (source, None) and message in rejected.error
    assert accepted.error is None and accepted.fitness is not None
    assert f"was rejected: {rejected.error}" in str(proposer.requests[1])
    totals = run.result.proposer
    assert (totals.proposals, totals.invalid, totals.last_error) == (2, 1, rejected.error)
    page = run.report().read_text()
    assert "The proposer answered" in page and "<b>more" not in page


def test_proposals_beyond_the_interval_are_rejected():
    proposer = ScriptedProposer([create_sign_source(number / 100) for number in range(1, 7)])
    assert run_search(proposer, programs=6).result.proposer.invalid == 1
    *accepted, rejected = proposer.requests[1].feedback
    assert [item.error for item in accepted] == 5 * [None] and "at most 5 programs" in rejected.error


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (TimeoutError("no response"), "TimeoutError: no response"),
        (5, "got int"),
        (RMSPROP_SOURCE.encode(), "got bytes"),
        ({"text": RMSPROP_SOURCE}, "got dict"),
        ([RMSPROP_SOURCE, None], "got NoneType"),
        ("\udcff", "not valid text"),
    ],
    ids=["exception", "int", "bytes", "dict", "list_item", "surrogate"],
)
def test_failure_of_the_proposer_is_counted_and_the_search_continues(reply, message):
    proposer = ScriptedProposer(None, reply)
    run = run_search(proposer, programs=11)
    result = run.result
    [feedback] = proposer.requests[2].feedback
    assert feedback.source == "" and message in feedback.error
    # A traceback is not about any program, so it is no part of a prompt.
    assert message not in str(proposer.requests[2])
    assert (result.programs, result.proposer.invalid, result.proposer.last_error) == (11, 1, feedback.error)
    page = html.unescape(run.report().read_text())
    assert message in page and str(Path(optforge.__file__).parent) not in page


@pytest.mark.parametrize(("reply_count", "failure_count"), [(0, 1), (1, 5)])
def test_first_or_persistent_failure_stops_the_search_resumably(reply_count, failure_count):
    error = ConnectionError("no connection")
    proposer = ScriptedProposer(*reply_count * [None], *10 * [error])
    with pytest.raises(RuntimeError, match=r"(?s)the proposer failed.*no connection") as raised:
        run_search(proposer, programs=40, out="run")
    assert raised.value.__cause__ is error and len(proposer.requests) == reply_count + failure_count
    fixed_proposer = ScriptedProposer()
    result = optforge.Run("run").resume(proposer=fixed_proposer).result
    assert fixed_proposer.list_indices() == list(range(proposer.requests[-1].index, 8))
    assert (result.programs, result.proposer.invalid) == (40, failure_count - 1)


def test_proposal_must_keep_the_frozen_lines():
    def edit_best_program(request):
        edits = [
            ("slow_rate = 0.02", "slow_rate = 0.5"),
            ("(slow_average, g,", "(slow_average, sign(g),"),
            ("interpolate(slow_average, g, slow_rate)", "slow_average + g"),
            ("# frozen", ""),
            ("g + slow_average", "g"),
            ("g + slow_average", "sign(g) + slow_average"),
        ]
        source = request.best[0].source
        assert all(old in source for old, _ in edits), source
        return [source.replace(old, new) for old, new in edits]

    proposer = ScriptedProposer(edit_best_program)
    run = run_search(proposer, start=FROZEN_SOURCE, programs=7, settings=SETTINGS | {"proposer_interval": 6})
    *rejected, accepted = proposer.requests[1].feedback
    assert ["its frozen lines differ" in str(item.error) for item in rejected] == 5 * [True]
    assert accepted.error is None and run.result.proposer.invalid == 5
    assert "# frozen" in run.best.source and "slow_rate = 0.02\n" in run.best.source


def test_code_blocks_programs_and_generators_are_accepted():
    sources = [create_sign_source(step_size) for step_size in (0.01, 0.02)]
    message = f"One idea:\n```python\n{sources[0]}```\nAnd another:\n```\n{sources[1]}```\nBoth use `sign`."
    list_item = "1. An idea:\n" + "".join(f"   {line}\n" for line in f"```py\n{sources[0]}```".splitlines())
    lion = optforge.Program("lion")
    proposer = ScriptedProposer(message, lambda request: (item for item in [lion, list_item]))
    assert run_search(proposer, programs=11).result.proposer.invalid == 0
    assert [item.source for item in proposer.requests[1].feedback] == sources
    programs = [optforge.Program(item.source) for item in proposer.requests[2].feedback]
    assert programs == [lion, optforge.Program(sources[0])]


#: Each kind of outcome, before and after the request with index 2.
MIXED_REPLIES = [
    [create_sign_source(0.01), "invalid", create_sign_source(0.01)],
    TimeoutError(),
    [RMSPROP_SOURCE, create_sign_source(0.01)],
    lambda request: request.best[0].source.replace("return update", "return 1.5 * update"),
]


def test_ctrl_c_in_the_proposer_is_resumable_without_repeating_answered_requests(capsys):
    with pytest.raises(KeyboardInterrupt):
        run_search(ScriptedProposer(*MIXED_REPLIES[:2], KeyboardInterrupt()), out="run")
    assert "The run is saved" in capsys.readouterr().err
    with pytest.raises(ValueError, match="proposer="):
        optforge.Run("run").resume()
    resumed_proposer = ScriptedProposer(*MIXED_REPLIES)
    resumed = optforge.Run("run").resume(proposer=resumed_proposer)
    proposer = ScriptedProposer(*MIXED_REPLIES)
    uninterrupted = run_search(proposer)
    assert resumed_proposer.requests == proposer.requests[2:]
    assert resumed.results == uninterrupted.results and resumed.top(100) == uninterrupted.top(100)


def test_search_that_is_stopped_within_a_reply_resumes_with_the_same_result():
    options = SMALL_SEARCH | {"suite": None, "evaluator": compute_loss}
    stopped_proposer = ScriptedProposer(*MIXED_REPLIES)
    with optforge.search.start(proposer=stopped_proposer, out="run", **options) as study:
        for trial in study:
            if trial.program == optforge.Program(RMSPROP_SOURCE):
                break
            study.tell(trial, compute_loss(trial))
    resumed_proposer = ScriptedProposer(*MIXED_REPLIES)
    resumed = optforge.Run("run").resume(evaluator=compute_loss, proposer=resumed_proposer)
    proposer = ScriptedProposer(*MIXED_REPLIES)
    uninterrupted = optforge.search(proposer=proposer, **options)
    assert stopped_proposer.list_indices() == [0, 1, 2] and resumed_proposer.requests == proposer.requests[3:]
    assert resumed.results == uninterrupted.results


def test_killed_search_replays_its_stored_replies():
    """The last checkpoint precedes all requests, and the replay crosses the end of a round."""
    options = SMALL_SEARCH | {"programs": 30, "settings": SETTINGS | {"round": 8}}
    replies = [[create_sign_source(number / 100), "invalid", RMSPROP_SOURCE] for number in range(1, 7)]
    proposer_source = f"lambda request: os._exit(9) if request.index == 4 else {replies}[request.index]"
    script = f"import os, optforge; optforge.search(proposer={proposer_source}, out='run', **{options})"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    resumed_proposer = ScriptedProposer(*replies)
    resumed = optforge.Run("run").resume(proposer=resumed_proposer)
    proposer = ScriptedProposer(*replies)
    uninterrupted = optforge.search(proposer=proposer, **options)
    assert resumed_proposer.requests == proposer.requests[4:]
    assert resumed.results == uninterrupted.results and resumed.result.rounds > 0


def test_extended_search_asks_only_new_requests():
    # The budget ends after the first text of the reply with index 2.
    run = run_search(ScriptedProposer(*MIXED_REPLIES), programs=11)
    proposer = ScriptedProposer(*MIXED_REPLIES)
    totals = run.resume(programs=20, proposer=proposer).result.proposer
    assert proposer.list_indices() == [3]
    assert [item.duplicate for item in proposer.requests[0].feedback] == [False, True]
    assert (totals.requests, totals.proposals, totals.invalid, totals.duplicates) == (4, 7, 2, 2)


def test_open_study_repeats_a_request_that_ctrl_c_interrupted():
    proposer = ScriptedProposer(KeyboardInterrupt())
    with optforge.search.start(proposer=proposer, **SMALL_SEARCH) as study:
        with pytest.raises(KeyboardInterrupt):
            study.ask()
        proposer.replies.clear()
        assert study.result().result.programs == 20
    assert proposer.list_indices() == [0, 0, 1, 2, 3]


def test_ask_tell_serves_the_proposer():
    options = SMALL_SEARCH | {"suite": None, "evaluator": optforge.Evaluator(name="mine")}
    with optforge.search.start(proposer=ScriptedProposer(RMSPROP_SOURCE), **options) as study:
        for trial in study:
            study.tell(trial, compute_loss(trial))
    run = study.result()
    assert run.best == optforge.Program(RMSPROP_SOURCE) and run.result.proposer.requests == 4


def test_discover_takes_a_proposer_and_its_report_asks_for_one():
    stages = {
        "funnel": {"stages": [{"suite": TINY_SUITE, "entrants": 1, "trials": 2, "seeds": 2}]},
        "simplify": {"seeds": 2, "programs": 2, "larger": TINY_SUITE, "larger_seeds": 2},
        "validation": {"suite": TINY_SUITE, "trials": 2, "tunings": 2, "seeds": 2, "baselines": ["adamw"]},
    }
    options = SMALL_SEARCH | {"programs": 5, "settings": SETTINGS | stages}
    run = optforge.discover(proposer=ScriptedProposer(RMSPROP_SOURCE), **options)
    assert run.result.search.proposer.proposals == 1 and "square(g)" in run.best.source
    page = html.unescape(run.report().read_text())
    assert 'optforge.discover(config="settings.ron", out="run", proposer=...)' in page


def test_proposer_must_match_the_settings_of_the_search():
    with pytest.raises(ValueError, match=r"`proposer_interval`.*`proposer=`"):
        optforge.search(**SMALL_SEARCH)
    with pytest.raises(ValueError, match="proposer_interval"):
        run_search(ScriptedProposer(), settings={"proposer_interval": 0})
    assert not Path("runs").exists()
    run = run_search(None, programs=5, settings={"tuning_trials": 2, "fresh_seeds": 2})
    assert run.result.proposer is None
    with pytest.raises(ValueError, match="started without a proposer"):
        run.resume(programs=10, proposer=ScriptedProposer())
    assert run.results.search.programs == 5


@pytest.mark.parametrize("command", [optforge.search, optforge.discover], ids=["search", "discover"])
def test_proposer_that_is_not_callable_is_refused(command):
    with pytest.raises(TypeError, match="proposer= must be a function of a request, got str"):
        command(proposer=RMSPROP_SOURCE)
    assert not Path("runs").exists()


def test_example_proposes_valid_programs():
    output = subprocess.check_output([sys.executable, EXAMPLE_PATH, "run", "60"], text=True)
    totals = optforge.Run("run").results.search.proposer
    assert (totals.requests, totals.proposals, totals.invalid) == (2, 6, 0)
    assert totals.duplicates <= 3 and "The proposer answered" in output
