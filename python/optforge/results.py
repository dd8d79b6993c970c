"""The types of results. Each is a `dict` with the keys of the command's JSON, which are also attributes.

`result.best.fitness` is `result["best"]["fitness"]`. A fitness is a mean log loss, so lower is better,
and it is `None` if training diverged. A key with a default here is absent when it has no value.
"""

from typing import Literal, TypeAlias

from ._record import Record, Result

Verdict: TypeAlias = Literal["better", "worse", "equivalent", "unclear"]
#: How the true speed-up relates to a measured one that is only a bound.
Bound: TypeAlias = Literal["at_least", "at_most", "unknown"]


class Interval(Record):
    """An estimate with its confidence interval."""

    mean: float
    low: float
    high: float


class ScoredProgram(Record):
    """A program's source, with its fitness."""

    hash: str
    program: str
    statements: int
    fitness: float | None
    diverged_runs: int


class EvaluatorFailure(Record):
    """The calls of an evaluator that failed with one `cause`. `message` and `program` are the first's."""

    task: str
    cause: str
    count: int
    message: str
    program: str


class _WithFailures(Record):
    failures: list[EvaluatorFailure] = []


class TrainingRun(Record):
    """The outcome on one task with one seed."""

    task: str
    seed: int
    loss: float | None
    accuracy: float | None
    diverged: bool
    steps: int


class EvaluateResult(_WithFailures, Result):
    """The result of `evaluate`. `interval` needs at least two seeds."""

    fitness: float | None
    interval: Interval | None
    runs: list[TrainingRun]


class TuneResult(_WithFailures, Result):
    """The result of `tune`. Both fitnesses are from the same fresh seeds."""

    program: str
    fitness: float | None
    untuned_fitness: float | None
    trials: int


class LineAblation(Record):
    """One live line. `worth` is the fitness without it minus the whole program's."""

    line: str
    replaced_by: str | None
    fitness: float | None
    worth: Interval | None


class ProgramChange(Record):
    """One changed `value`, with its equations before and after. `worth` is the fitness lost without it."""

    value: str
    roles: list[Literal["matrix", "embedding", "output", "vector"]]
    removed: list[str]
    added: list[str]
    worth: Interval | None
    no_worth: Literal["not_measured", "inseparable", "diverged"] | None


class StartDifference(Record):
    """The program with `hash`, as changes from the source `start`."""

    hash: str
    start: str
    changes: list[ProgramChange]


class AblateResult(_WithFailures, Result):
    """The result of `ablate`. With `start=`, it has `from_start` and no `lines`."""

    fitness: float | None
    lines: list[LineAblation]
    from_start: StartDifference | None = None


class RetunedScores(Record):
    """A search's best program and its references after equal tuning, and the differences between those."""

    best: ScoredProgram
    adamw: ScoredProgram
    start: ScoredProgram
    difference: Interval | None
    difference_from_start: Interval | None


class FrontierEntry(Record):
    """The best program of a cost class. `difference` is the fitness of `retuned` minus that of `baseline`."""

    cost_class: str
    best: ScoredProgram
    cost: float
    state_bytes_per_parameter: float
    retuned: ScoredProgram
    baseline_name: str
    baseline: ScoredProgram
    difference: Interval | None


class ProposerTotals(Record):
    """What a proposer has contributed. `invalid` includes its own exceptions."""

    requests: int
    proposals: int
    invalid: int
    duplicates: int
    last_error: str | None


class SearchRecord(Record):
    """A search's totals and scores. `difference` is the fitness of `best` minus that of `tuned_adamw`."""

    programs: int
    unique: int
    cache_hit_rate: float
    redundant_fraction: float
    training_steps: int
    screened_out: int
    rounds: int
    proposer: ProposerTotals | None = None
    best: ScoredProgram
    tuned_adamw: ScoredProgram
    difference: Interval | None
    start: ScoredProgram
    start_index: int
    difference_from_start: Interval | None
    retuned: RetunedScores | None
    frontier: list[FrontierEntry]
    fresh_seeds: list[int]
    saturated: bool = False


class SearchResult(SearchRecord, _WithFailures, Result):
    """The result of `search` or `merge`. `run` is the run's directory."""

    from_start: StartDifference | None
    run: str


class FunnelEntry(ScoredProgram):
    """A program as a funnel stage tuned it. `difference` is its fitness minus the threshold's."""

    origin: str
    island: int
    born: int
    proxy_fitness: float | None
    difference: Interval | None
    survived: bool


class FunnelStage(Record):
    """One stage of a funnel, with its programs from best to worst."""

    suite: str
    entered: int
    survived: int
    threshold: ScoredProgram
    programs: list[FunnelEntry]


class FunnelRecord(Record):
    """A funnel. If no program passed every stage, it has a `nearest_miss` instead of a `best`."""

    stages: list[FunnelStage]
    best: ScoredProgram | None
    nearest_miss: ScoredProgram | None
    threshold_name: str | None


class FunnelResult(FunnelRecord, _WithFailures, Result):
    """The result of `Run.funnel`."""


class Change(Record):
    """One accepted simplification. `effect` is the fitness after it minus the fitness before it.

    A change `with_previous` was tested together with the one before it, and `effect` is that of the group.
    """

    kind: Literal["dead", "algebra", "bypass", "evolution", "rounding"]
    change: str
    effect: Interval
    with_previous: bool = False


class Confirmation(Record):
    """The comparison of a simplified program with its original on larger tasks."""

    suite: str
    difference: Interval | None
    passed: bool
    conclusive: bool
    program: str


class SimplifyRecord(Record):
    """A simplified program. With a `measurement_limit`, only dead lines and algebra were used."""

    program: str
    hash: str
    statements: int
    statements_before: int
    retuned: bool
    removed: list[Change]
    confirmations: list[Confirmation]
    measurement_limit: Literal["not_learning", "saturated"] | None = None


class SimplifyResult(SimplifyRecord, _WithFailures, Result):
    """The result of `simplify`."""


class Schedule(Record):
    """A linear warm-up over the fraction `warmup` of the steps, followed by a decay."""

    warmup: float
    decay: Literal["Linear", "Cosine", "Constant"]


class TuningTrial(Record):
    """One trial of a tuning. It has a `schedule` if that differs from the task's."""

    constants: str
    schedule: Schedule | None
    fitness: float | None


class Horizon(Record):
    """The mean log test loss after training for `steps` steps."""

    steps: int
    log_loss: float
    radius: float
    trials: int | None


class Sensitivity(Record):
    """The loss with `factor` times the tuned step size, over the loss as tuned."""

    factor: float
    loss_ratio: float | None


class TaskResult(Record):
    """One program on one task of a validation. `speedup` is tuned AdamW's steps over this program's."""

    program: str
    task: str
    loss: float | None
    loss_interval: Interval
    saturated: bool = False
    accuracy: Interval | None
    seeds: int | None
    diverged: int
    speedup: float | None
    speedup_interval: Interval | None
    speedup_bound: Bound | None
    wall_clock_speedup: float | None
    seconds_per_step: float | None = None
    state_bytes: int | None = None
    parameters: int | None
    step_size: float | None
    horizons: list[Horizon]
    sensitivity: list[Sensitivity]
    untuned_loss: float | None
    untuned_diverged: int | None
    tuned_program: str
    tuned_schedule: Schedule | None
    tunings: list[list[TuningTrial]]
    #: Pairs of a step number and the training loss. As in JSON, each pair is a list.
    curve: list[tuple[float, Interval]]
    trials: int


class Comparison(Record):
    """A program against a baseline or a later candidate. `difference` is its mean log loss minus theirs."""

    program: str
    baseline: str
    verdict: Verdict
    difference: Interval
    speedup: Interval | None
    speedup_bound: Bound | None
    #: For each task, the number of tunings of each program that the comparison uses.
    tunings: list[int]


class WallClockComparison(Record):
    """A program against a baseline at equal time on this machine, and its speed-up in seconds."""

    program: str
    baseline: str
    difference: Interval | None
    speedup: Interval


class Headline(Record):
    """For one program, the strongest baseline, and the strongest that costs at most 10% more."""

    program: str
    strongest: str
    strongest_within_cost: str | None


class RungResult(Record):
    """A program against the strongest baseline on one rung of a ladder."""

    task: str
    strongest: str
    difference: Interval
    speedup: Interval | None
    speedup_bound: Bound | None


class Scaling(Record):
    """A program along a ladder. `trend` says what happens to its lead, and needs two rungs."""

    program: str
    rungs: list[RungResult]
    trend: Literal["grows", "holds", "shrinks", "vanishes", "no_lead", "unclear"] | None


class ValidationRecord(Record):
    """A validation. `verdict` has the verdicts on the first program, by baseline."""

    suite: str
    proxy: str | None
    seeds: int
    trials: int
    margin: float
    precision: float | None
    test_examples: int | None
    omitted_baselines: list[str]
    results: list[TaskResult]
    comparisons: list[Comparison]
    wall_clock: list[WallClockComparison]
    headlines: list[Headline]
    scaling: list[Scaling]
    device: str | None
    verdict: dict[str, Verdict]


class ValidateResult(ValidationRecord, _WithFailures, Result):
    """The result of `validate`. With `out=`, `run` is the run's directory."""

    run: str | None = None


class Winner(ScoredProgram):
    """The program that `discover` validates."""

    survived_funnel: bool


class RunResults(_WithFailures):
    """The result of each stage of a run. It is `None` until that stage has finished."""

    search: SearchRecord | None
    funnel: FunnelRecord | None
    simplify: SimplifyRecord | None
    best: Winner | None
    from_start: StartDifference | None
    validation: ValidationRecord | None


class DiscoverResult(_WithFailures, Result):
    """The result of `discover`. `separate_funnel` is from a later call of `Run.funnel`."""

    search: SearchRecord
    funnel: FunnelRecord | None
    simplify: SimplifyRecord | None
    best: Winner | None
    from_start: StartDifference | None
    validation: ValidationRecord | None
    separate_funnel: FunnelRecord | None = None
    run: str


class RankedProgram(Record):
    """A program of a search. Its fitness is mostly from one seed, so it is noisy and optimistic."""

    hash: str
    program: str
    fitness: float | None
    statements: int
    cost: float
    island: int
    born: int


class TopResult(Result):
    """The result of `Run.top`. `by_length` and `by_cost` are Pareto fronts."""

    programs: list[RankedProgram]
    by_length: list[RankedProgram]
    by_cost: list[RankedProgram]
    best: ScoredProgram | None
    frontier: list[FrontierEntry]
    running: bool


class Similarity(Record):
    """The mean cosine between a program's updates and those of the built-in `name`."""

    name: str
    similarity: float
    on_matrices: float


class Recognition(Record):
    """The built-in that has a program's updates, `everywhere` or only on hidden matrices."""

    name: str
    everywhere: bool


class ComparedRun(Record):
    """What a run has stored about a compared program."""

    command: str
    suite: str
    seed: int
    programs: int | None
    start: str | None
    validation_suite: str | None
    comparisons: list[Comparison]


class ComparedProgram(Record):
    """One program of a comparison. `difference` and `changes` are from the first."""

    name: str
    hash: str
    program: str
    statements: int
    state_tensors: int
    cost: float
    flops_per_parameter: float
    state_bytes_per_parameter: float
    size_dependence: list[str]
    essentially: Recognition | None
    fitness: float | None
    difference: Interval | None
    changes: list[ProgramChange]
    run: ComparedRun | None


class CompareResult(_WithFailures, Result):
    """The result of `compare`. Each fitness is on `seeds` shared seeds of `suite`."""

    suite: str
    seeds: int
    programs: list[ComparedProgram]


class Hazard(Record):
    """A call whose argument can leave its function's domain."""

    line: str
    risk: str


class Ancestor(Record):
    """One mutation on the way to a program. `gain` is its parent's fitness minus its own."""

    hash: str
    mutation: str
    fitness: float | None
    gain: float | None


class InspectResult(Result):
    """The result of `Program.inspect`. `cost` is relative to AdamW's update."""

    hash: str
    statements: int
    live_statements: int
    state_tensors: int
    flops_per_parameter: float
    state_bytes_per_parameter: float
    size_dependence: list[str]
    cost: float
    pruned: str
    program: str
    annotated: str
    formula: list[str]
    resembles: list[Similarity]
    essentially: Recognition | None
    hazards: list[Hazard]
    difference: list[str] | None
    lineage: list[Ancestor] | None


#: `Run.resume` gives the result of the command that it continues.
ResumeResult: TypeAlias = SearchResult | DiscoverResult | ValidateResult | FunnelResult
