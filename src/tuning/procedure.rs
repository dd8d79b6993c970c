//! The order in which the tuner spends its trials: scans for a new start, and then the model.

use super::hyperparameters::Hyperparameters;
use super::model::ModelSearch;
use super::problem::{TuningProblem, TuningResult, TuningStart, TuningState, TuningTrial};
use super::scan::{scan_step_size, scan_weight_decay};
use super::scope::TuningScope;
use super::space::TuningSpace;
use super::trials::{FinishedTrial, TrialChannel, TrialLog, TrialRequest};
use dsl::transform::{ensure_step_size, ensure_weight_decay, get_weight_decay};
use proxy_tasks::rng::create_rng;

const MIN_BATCH_SIZE: usize = 4;
/// Larger batches keep the number of fits of the model near this.
const MAX_BATCH_COUNT: usize = 24;

pub(super) async fn run_tuning(problem: TuningProblem, channel: TrialChannel) -> TuningResult {
    let mut log = TrialLog::new(channel, problem.trial_count);
    let mut state = match &problem.start {
        TuningStart::Point(start) => scan_rates(&problem, start, &mut log).await,
        TuningStart::Continuation(state) => (**state).clone(),
    };
    state.search.set_horizon(problem.mean_step_count);
    if matches!(&problem.start, TuningStart::Point(start) if start.tuned_step_count.is_none()) {
        scan_constants(&problem, &mut state, &mut log).await;
    }
    let scanned_count = log.trials.len();
    search_with_model(&problem, &mut state, &mut log).await;

    let modeled_best = (log.trials.len() > scanned_count).then(|| state.search.find_best_trial());
    let best_index = modeled_best.flatten().or(log.find_best_index());
    let best = &log.trials[best_index.expect("there is at least one trial")];
    TuningResult {
        best: Hyperparameters {
            tuned_step_count: Some(problem.mean_step_count),
            ..best.point.clone()
        },
        rank: best.rank,
        trials: log.trials.iter().map(describe_trial).collect(),
        state,
    }
}

/// Brackets the step size and the weight decay, and starts the model from those trials.
async fn scan_rates(
    problem: &TuningProblem,
    start: &Hyperparameters,
    log: &mut TrialLog,
) -> TuningState {
    let step_count = problem.mean_step_count;
    let tunes_weight_decay = match problem.scope {
        TuningScope::StepSize => false,
        TuningScope::Rates => get_weight_decay(&start.program).is_some(),
        TuningScope::Constants | TuningScope::Full => true,
    };
    let mut start = start.clone();
    start.program = if tunes_weight_decay {
        ensure_weight_decay(&start.program)
    } else {
        ensure_step_size(&start.program)
    };
    let mut space = TuningSpace::new(
        &start,
        problem.scope,
        &problem.capabilities,
        tunes_weight_decay,
    );
    let tuned_step_count = start.tuned_step_count;
    if let Some(tuned_step_count) = tuned_step_count.filter(|&count| count != step_count) {
        start = space.decode(&space.encode(&start.program, tuned_step_count), step_count);
        space = TuningSpace::new(
            &start,
            problem.scope,
            &problem.capabilities,
            tunes_weight_decay,
        );
    }

    match problem.untrained_fitness {
        Some(untrained_fitness) => scan_step_size(log, &start, untrained_fitness).await,
        None => _ = log.evaluate_points(TrialRequest::new(vec![start])).await,
    }
    let get_best = |log: &TrialLog| {
        log.trials[log.find_best_index().expect("the scan has a trial")]
            .point
            .clone()
    };
    if tunes_weight_decay && tuned_step_count.is_none() {
        let best = get_best(log);
        let step_size = f64::from(best.get_step_size().value.abs());
        scan_weight_decay(
            log,
            &best,
            space.compute_unit_shrinkage(step_size, step_count),
        )
        .await;
    }

    let center = space.encode(&get_best(log).program, step_count);
    let mut search = ModelSearch::new(
        space.list_dimensions(),
        &center,
        create_rng("tuning", &[problem.seed]),
    );
    search.set_horizon(step_count);
    for trial in &log.trials {
        search.add_trial(
            &space.encode(&trial.point.program, step_count),
            trial.rank.get_fitness(),
        );
    }
    TuningState { space, search }
}

/// Moves one constant after another for as long as that helps, with at most half of the remaining
/// trials. That reaches a distant optimum with a small gradient in fewer trials than the model.
async fn scan_constants(problem: &TuningProblem, state: &mut TuningState, log: &mut TrialLog) {
    let reserved_count = log.count_remaining_trials().div_ceil(2);
    for index in state.space.list_constant_indices() {
        let mut offsets = vec![1.0, -1.0];
        while log.count_remaining_trials() >= reserved_count + offsets.len() {
            let points: Vec<Vec<f64>> = offsets
                .iter()
                .map(|&offset| state.search.shift_center(index, offset))
                .collect();
            let trial_count = log.trials.len();
            let trial_indices = evaluate_points(problem, state, log, &points).await;
            let best_index = log.find_best_index().filter(|&best| best >= trial_count);
            let Some(point_index) = trial_indices
                .into_iter()
                .position(|trial| Some(trial) == best_index)
            else {
                break;
            };
            state.search.restart_at(&points[point_index]);
            offsets = vec![offsets[point_index]];
        }
    }
}

/// The last trial is the model's minimum, so that the result has been trained.
async fn search_with_model(problem: &TuningProblem, state: &mut TuningState, log: &mut TrialLog) {
    let batch_size = (2 * problem.trial_count.div_ceil(2 * MAX_BATCH_COUNT)).max(MIN_BATCH_SIZE);
    let mut is_center_known = false;
    // A point whose constants round to those of an earlier one costs no trial, so the loop is bounded.
    for _ in 0..2 * MAX_BATCH_COUNT {
        let points = match log.count_remaining_trials() {
            0 => return,
            1 if !is_center_known => {
                is_center_known = true;
                vec![state.search.recommend_point()]
            }
            // One remaining point would have no mirror image, so it joins the batch before it.
            count if count <= batch_size + 2 => state.search.propose_points((count - 1).max(1)),
            _ => state.search.propose_points(batch_size),
        };
        evaluate_points(problem, state, log, &points).await;
    }
}

/// Trains the points, adds the new ones to the model, and returns the index of each one's trial.
async fn evaluate_points(
    problem: &TuningProblem,
    state: &mut TuningState,
    log: &mut TrialLog,
    points: &[Vec<f64>],
) -> Vec<usize> {
    let programs = (points.iter()).map(|point| state.space.decode(point, problem.mean_step_count));
    let mut new_index = log.trials.len();
    let indices = log
        .evaluate_points(TrialRequest::new(programs.collect()))
        .await;
    for (point, &index) in std::iter::zip(points, &indices) {
        if index == new_index {
            state
                .search
                .add_trial(point, log.trials[index].rank.get_fitness());
            new_index += 1;
        }
    }
    indices
}

fn describe_trial(trial: &FinishedTrial) -> TuningTrial {
    TuningTrial {
        constants: format_constants(&trial.point.program),
        schedule: None,
        fitness: trial.rank.get_fitness(),
    }
}

fn format_constants(program: &dsl::Program) -> String {
    let constants = program.constants().into_iter();
    let assignments: Vec<String> = constants
        .filter_map(|constant| Some(format!("{}={}", constant.name?, constant.value)))
        .collect();
    assignments.join(" ")
}
