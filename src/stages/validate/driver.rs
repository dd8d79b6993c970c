//! Runs the experiments of a validation.

use super::allocation::{Allocation, ComparisonState, SampleSize, StoppingRule};
use super::config::{BASELINES, ValidationConfig, ValidationProgram};
use super::difference::{TaskDifference, estimate_difference};
use super::entries::list_entries;
use super::experiment::{Experiment, ExperimentContext};
use super::result::{Headline, ValidationResult};
use super::summary::{
    Measurement, compare_programs, compare_wall_clock, summarize_scaling, summarize_task,
};
use super::time_estimate::show_time_estimate;
use super::verdict::{MARGIN, MIN_TEST_SIZE, Verdict};
use crate::error::Result;
use crate::execution::{Runner, map_concurrently};
use crate::tuning::Hyperparameters;
use proxy_tasks::data::Split;
use proxy_tasks::spec::Backend;
use proxy_tasks::training::Task;
use std::collections::HashMap;
use std::sync::Arc;

/// A baseline counts as no costlier than a program up to this factor, so that the source form of
/// either does not decide it.
const COST_TOLERANCE: f32 = 1.1;

/// For each entry, its experiment on each task.
type Experiments<'a> = Vec<Vec<Experiment<'a>>>;
/// The results of tuning on the proxy tasks, by the indices of the entry and the replicate.
type ProxyTunings = HashMap<(usize, usize), Hyperparameters>;

/// Compares `candidates` with the baselines of `config` on `tasks`. `proxy_tasks` are those of the
/// configuration's proxy suite, if it has one.
pub fn run_validation(
    config: &ValidationConfig,
    candidates: &[ValidationProgram],
    proxy_tasks: &[Arc<Task>],
    tasks: &[Arc<Task>],
    seed: u64,
    runner: &Runner,
) -> Result<ValidationResult> {
    let omitted_baselines = config.list_baselines_over_cost_limit(&[proxy_tasks, tasks].concat());
    let mut config = config.clone();
    config
        .baselines
        .retain(|name| !omitted_baselines.contains(&name.as_str()));
    let config = &config;
    let context = ExperimentContext {
        config,
        proxy_tasks,
        seed,
        runner,
    };
    let entries = list_entries(config, candidates)?;
    if config.suite.get_backend() == Backend::Torch {
        show_time_estimate(config, &entries, tasks, !proxy_tasks.is_empty(), runner)?;
    }
    let untrained_log_losses = map_concurrently(tasks, |task| context.evaluate_untrained(task))?;
    let create_experiments = |entry| {
        let losses = untrained_log_losses.iter().enumerate();
        losses
            .map(|(index, &loss)| Experiment::new(context, entry, tasks, index, loss))
            .collect()
    };
    let mut experiments: Experiments = entries.iter().map(create_experiments).collect();
    let min_test_size = tasks
        .iter()
        .filter_map(|task| task.count_predictions(Split::Test))
        .min();
    let supports_verdicts = min_test_size.is_none_or(|size| size >= MIN_TEST_SIZE);
    let candidate_count = entries.iter().filter(|entry| entry.is_candidate).count();
    let rule = match config.precision {
        Some(precision) => StoppingRule::Radius(precision.ln_1p()),
        None => StoppingRule::Budget(config.create_budget(
            config.estimate_extra_flops(proxy_tasks, tasks) * candidate_count as f64,
        )),
    };
    run_replicates(context, tasks, &mut experiments, rule)?;

    let measurements = finish_experiments(context, &experiments)?;
    let rows: Vec<&[Measurement]> = measurements.chunks(tasks.len()).collect();
    let reference_index = entries.iter().position(|entry| entry.name == BASELINES[0]);
    let reference = rows[reference_index.expect("AdamW always takes part")];
    let states = list_comparisons(&experiments);
    let pairs = states
        .iter()
        .map(|state| state.entry_indices.map(|index| rows[index]));
    let mut comparisons: Vec<_> = pairs
        .clone()
        .map(|[own, baseline]| compare_programs(own, baseline))
        .collect();
    if !supports_verdicts {
        for comparison in &mut comparisons {
            comparison.verdict = Verdict::Unclear;
        }
    }
    let create_headline = |candidate_states: &[ComparisonState]| {
        let get_name = |index: usize| {
            entries[candidate_states[index].entry_indices[1]]
                .name
                .clone()
        };
        let [strongest, strongest_within_cost] =
            find_headline_indices(candidate_states, &experiments);
        Some(Headline {
            program_name: entries[candidate_states[0].entry_indices[0]].name.clone(),
            strongest_name: get_name(strongest?),
            strongest_within_cost_name: strongest_within_cost.map(get_name),
        })
    };
    Ok(ValidationResult {
        suite_name: config.suite.name.clone(),
        proxy_suite_name: config.proxy_suite.as_ref().map(|suite| suite.name.clone()),
        seed_count: config.seed_count,
        trial_count: config.trial_count,
        margin: MARGIN,
        precision: config.precision,
        min_test_size,
        omitted_baselines: (omitted_baselines.into_iter())
            .filter(|name| entries.iter().all(|entry| entry.name != *name))
            .map(String::from)
            .collect(),
        task_results: std::iter::zip(&measurements, reference.iter().cycle())
            .map(|(measurement, reference)| summarize_task(measurement, reference))
            .collect(),
        device: (measurements.iter())
            .find_map(|measurement| measurement.timing.as_ref()?.device.clone()),
        scaling: (rows.iter())
            .filter(|row| config.suite.is_ladder && row[0].experiment.entry.is_candidate)
            .filter_map(|row| summarize_scaling(row, &rows))
            .collect(),
        headlines: states
            .chunk_by(have_same_candidate)
            .filter_map(create_headline)
            .collect(),
        verdicts: comparisons
            .iter()
            .filter(|comparison| comparison.program_name == entries[0].name)
            .filter(|comparison| {
                entries
                    .iter()
                    .any(|entry| entry.is_baseline && entry.name == comparison.baseline_name)
            })
            .map(|comparison| (comparison.baseline_name.clone(), comparison.verdict))
            .collect(),
        comparisons,
        wall_clock_comparisons: pairs
            .filter_map(|[own, baseline]| compare_wall_clock(own, baseline))
            .collect(),
    })
}

/// Gives every experiment its initial replicates, and unresolved comparisons further ones and seeds.
fn run_replicates(
    context: ExperimentContext,
    tasks: &[Arc<Task>],
    experiments: &mut Experiments,
    rule: StoppingRule,
) -> Result<()> {
    let config = context.config;
    let estimate_costs = |row: &Vec<Experiment>| {
        config
            .estimate_sample_costs(&row[0].entry.program, context.proxy_tasks, tasks)
            .collect()
    };
    let costs = experiments.iter().map(estimate_costs).collect();
    let mut allocation = Allocation::new(
        costs,
        config.tuning_count,
        config.get_max_block_count(),
        rule,
    );
    let mut flops = allocation.initial_cost;
    let mut label = format!(
        "Validating {} programs on {}, with {} trials for each task and horizon",
        experiments.len(),
        config.suite.name,
        config.trial_count
    );
    let mut round_count = 0;
    let mut proxy_tunings = ProxyTunings::new();
    while flops > 0.0 {
        context.runner.progress.start_stage(label, flops);
        extend_proxy_tunings(context, experiments, &allocation.sizes, &mut proxy_tunings)?;
        extend_experiments(
            experiments,
            &allocation.sizes,
            &proxy_tunings,
            config.suite.is_ladder,
        )?;
        flops = allocation.plan_round(&list_comparisons(experiments));
        round_count += 1;
        label = format!("Narrowing the intervals, round {round_count}");
    }
    Ok(())
}

/// Tunes on the proxy tasks for every replicate that `sizes` needs. All tasks share the result.
fn extend_proxy_tunings(
    context: ExperimentContext,
    experiments: &Experiments,
    sizes: &[Vec<SampleSize>],
    tunings: &mut ProxyTunings,
) -> Result<()> {
    if context.proxy_tasks.is_empty() {
        return Ok(());
    }
    let mut missing = Vec::new();
    for (entry_index, task_sizes) in sizes.iter().enumerate() {
        let tuning_count = task_sizes.iter().map(|size| size.tuning_count).max();
        let keys = (0..tuning_count.unwrap_or(0)).map(|index| (entry_index, index));
        missing.extend(keys.filter(|key| !tunings.contains_key(key)));
    }
    let results = map_concurrently(&missing, |&(entry_index, replicate_index)| {
        let entry = experiments[entry_index][0].entry;
        context.pretune_constants(entry, context.proxy_tasks, replicate_index)
    })?;
    tunings.extend(std::iter::zip(missing, results));
    Ok(())
}

/// Runs the tunings that the tasks with `task_indices` lack. On a ladder, each rung needs as many
/// as any higher one, because each tuning starts from one of the rung below.
fn extend_tunings(
    experiments: &mut Experiments,
    task_indices: &[usize],
    sizes: &[Vec<SampleSize>],
    proxy_tunings: &ProxyTunings,
    is_ladder: bool,
) -> Result<()> {
    let mut missing = Vec::new();
    for (entry_index, task_sizes) in sizes.iter().enumerate() {
        for &task_index in task_indices {
            let end = if is_ladder {
                task_sizes.len()
            } else {
                task_index + 1
            };
            let tuning_count = task_sizes[task_index..end]
                .iter()
                .map(|size| size.tuning_count)
                .max();
            let finished_count = experiments[entry_index][task_index]
                .get_task_record()
                .tunings
                .len();
            let replicate_indices = finished_count..tuning_count.unwrap_or(0);
            missing.extend(replicate_indices.map(|index| (entry_index, task_index, index)));
        }
    }
    let replicates = map_concurrently(&missing, |&(entry_index, task_index, replicate_index)| {
        let row = &experiments[entry_index];
        let pretuning = if is_ladder && task_index > 0 {
            Some(&row[task_index - 1].get_task_record().tunings[replicate_index].best)
        } else {
            proxy_tunings.get(&(entry_index, replicate_index))
        };
        row[task_index].run_replicate(replicate_index, pretuning)
    })?;
    for ((entry_index, task_index, _), replicate) in std::iter::zip(missing, replicates) {
        experiments[entry_index][task_index].add_replicate(replicate);
    }
    Ok(())
}

/// Runs the tunings and the seeds that the experiments lack to reach `sizes`.
fn extend_experiments(
    experiments: &mut Experiments,
    sizes: &[Vec<SampleSize>],
    proxy_tunings: &ProxyTunings,
    is_ladder: bool,
) -> Result<()> {
    let task_indices = Vec::from_iter(0..sizes[0].len());
    for concurrent_indices in task_indices.chunks(if is_ladder { 1 } else { task_indices.len() }) {
        extend_tunings(
            experiments,
            concurrent_indices,
            sizes,
            proxy_tunings,
            is_ladder,
        )?;
    }
    let sizes = &sizes.concat();
    let flattened: Vec<&mut Experiment> = experiments.iter_mut().flatten().collect();
    let pending: Vec<_> = std::iter::zip(&flattened, sizes)
        .map(|(experiment, size)| experiment.start_missing_seeds(size.block_count))
        .collect::<Result<_>>()?;
    std::iter::zip(flattened, pending)
        .try_for_each(|(experiment, handles)| experiment.add_seeds(handles))
}

fn have_same_candidate(a: &ComparisonState, b: &ComparisonState) -> bool {
    a.entry_indices[0] == b.entry_indices[0]
}

/// Returns each candidate against each baseline, and against each later candidate.
fn list_comparisons(experiments: &Experiments) -> Vec<ComparisonState> {
    let get_entry = |index: usize| experiments[index][0].entry;
    let indices = 0..experiments.len();
    let mut all_states = Vec::new();
    for candidate_index in indices
        .clone()
        .filter(|&index| get_entry(index).is_candidate)
    {
        let create_state = |baseline_index: usize| ComparisonState {
            entry_indices: [candidate_index, baseline_index],
            differences: std::iter::zip(
                &experiments[candidate_index],
                &experiments[baseline_index],
            )
            .map(|(own, baseline)| TaskDifference::new(own.get_samples(), baseline.get_samples()))
            .collect(),
            is_headline: false,
            is_primary: experiments[baseline_index][0].entry.is_primary,
        };
        let baseline_indices = indices
            .clone()
            .filter(|&index| get_entry(index).is_baseline);
        let peer_indices =
            (candidate_index + 1..indices.end).filter(|&index| !get_entry(index).is_baseline);
        // A candidate that is also a baseline is compared with the others in their own rows.
        let peer_indices = peer_indices.filter(|_| !get_entry(candidate_index).is_baseline);
        let mut states: Vec<ComparisonState> = baseline_indices
            .chain(peer_indices)
            .map(create_state)
            .collect();
        for index in find_headline_indices(&states, experiments)
            .into_iter()
            .flatten()
        {
            states[index].is_headline = true;
        }
        all_states.extend(states);
    }
    all_states
}

/// Among the comparisons of one candidate with other programs, finds that with the strongest
/// baseline, and that with the strongest baseline that costs no more than the candidate.
fn find_headline_indices(
    states: &[ComparisonState],
    experiments: &Experiments,
) -> [Option<usize>; 2] {
    let differences: Vec<f64> = states
        .iter()
        .map(|state| estimate_difference(&state.differences).mean)
        .collect();
    [f32::INFINITY, COST_TOLERANCE].map(|max_cost_ratio| {
        let is_eligible = |&index: &usize| {
            let [own, baseline] = states[index].entry_indices;
            let get_cost = |entry_index: usize| experiments[entry_index][0].entry.cost;
            own != baseline
                && experiments[baseline][0].entry.is_baseline
                && get_cost(baseline) / max_cost_ratio <= get_cost(own)
        };
        (0..states.len())
            .filter(is_eligible)
            .max_by(|&a, &b| differences[a].total_cmp(&differences[b]))
    })
}

/// Makes the measurements that each experiment gets once. They are ordered by entry, then by task.
fn finish_experiments<'a>(
    context: ExperimentContext,
    experiments: &'a Experiments,
) -> Result<Vec<Measurement<'a>>> {
    let ExperimentContext { config, runner, .. } = context;
    let flattened: Vec<&Experiment> = experiments.iter().flatten().collect();
    let estimate_cost = |experiment: &&Experiment| {
        experiment.estimate_run_flops() * config.count_final_runs(experiment.entry.is_candidate)
    };
    runner.progress.start_stage(
        "Measuring the sensitivity to the step size",
        flattened.iter().map(estimate_cost).sum(),
    );
    let mut measurements = map_concurrently(&flattened, |&experiment| {
        Ok(Measurement {
            experiment,
            curve: experiment.fit_curve(),
            untuned: experiment
                .entry
                .is_candidate
                .then(|| experiment.evaluate_untuned())
                .transpose()?,
            sensitivity: experiment.measure_sensitivity()?,
            timing: None,
        })
    })?;
    // One program is timed at a time, while no job is running.
    runner
        .progress
        .start_stage("Timing each program's steps", measurements.len() as f64);
    for measurement in &mut measurements {
        let experiment = measurement.experiment;
        let program = &experiment.get_task_record().tunings[0].best.program;
        measurement.timing = runner.time_training(experiment.task, program)?;
        runner.progress.add_completed(1.0);
    }
    Ok(measurements)
}
