//! Tunes programs on each task of a suite, and prints their losses as lines of JSON.

use crate::evaluation::{create_runner, create_thread_pool, prepare_tasks};
use dsl::Graph;
use dsl::analysis::estimate_cost;
use optforge::execution::{Runner, map_concurrently};
use optforge::statistics::{SeedPurpose, derive_seeds};
use optforge::tuning::{Hyperparameters, TuningDriver, TuningScope, TuningStart};
use optforge::{ProgramInput, Result};
use proxy_tasks::spec::Suite;
use proxy_tasks::training::Task;
use serde_json::json;
use std::sync::Arc;

/// More programs at once would only delay the first results.
const CONCURRENT_PROGRAM_COUNT: usize = 4;

#[derive(clap::Args)]
pub struct RecordOptions {
    /// Program files, or names of built-in programs
    #[arg(required = true)]
    programs: Vec<String>,
    /// The tasks to record
    #[arg(long)]
    suite: String,
    /// The suite on which all constants and options are tuned first, for all its tasks at once
    #[arg(long = "pretune")]
    pretuning_suite: String,
    /// The number of trials on that suite
    #[arg(long = "pretune-trials", default_value_t = 40)]
    pretuning_trial_count: usize,
    /// The trials on each task, from the shortest horizon to the whole; each doubles the one before
    #[arg(long = "trials", value_delimiter = ',')]
    trial_counts: Vec<usize>,
    /// Tunes only the step size on each task
    #[arg(long = "step-size-only")]
    tunes_step_size_only: bool,
    /// The number of seeds that are scored: one for all tasks, or one for each
    #[arg(long = "seeds", value_delimiter = ',', required = true)]
    seed_counts: Vec<usize>,
    /// A factor on the horizon of every task
    #[arg(long, default_value_t = 1.0)]
    horizon_factor: f64,
}

/// Every result is cached, so a stopped recording continues.
pub fn record_losses(options: &RecordOptions) -> Result<()> {
    let tasks = prepare_tasks(&Suite::load(&options.suite)?)?;
    let pretuning_tasks = prepare_tasks(&Suite::load(&options.pretuning_suite)?)?;
    let runner = create_runner(create_thread_pool()?).with_baseline_cache();
    let pretuning = TuningDriver {
        runner: &runner,
        tasks: &pretuning_tasks,
        seeds: &derive_seeds(0, SeedPurpose::Retuning, 0..1),
        trial_count: options.pretuning_trial_count,
        scope: TuningScope::Full,
    };
    for references in options.programs.chunks(CONCURRENT_PROGRAM_COUNT) {
        map_concurrently(references, |reference| {
            let program = ProgramInput::load(reference)?.program;
            let pretuned = pretuning.tune(&program)?.best;
            for (task, &seed_count) in tasks.iter().zip(options.seed_counts.iter().cycle()) {
                let seeds = derive_seeds(0, SeedPurpose::Funnel, 0..seed_count);
                let task = scale_horizon(task, options.horizon_factor)?;
                let tuned = tune_over_horizons(options, &pretuned, &task, &runner)?;
                let handle =
                    tuned.start_evaluation(&runner, std::slice::from_ref(&task), &seeds)?;
                let evaluation = handle.wait()?;
                let samples = evaluation.iter_samples();
                let update_cost = estimate_cost(&Graph::new(&program));
                let record = json!({
                    "program": reference,
                    "task": task.spec.name,
                    "steps": task.spec.step_count,
                    "flops": task.estimate_flops(update_cost),
                    "step_size": tuned.get_step_size().value,
                    "pretuned_step_size": pretuned.get_step_size().value,
                    "log_losses": Vec::from_iter(samples.map(|sample| sample.log_loss)),
                });
                println!("{record}");
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn scale_horizon(task: &Task, factor: f64) -> Result<Arc<Task>> {
    let step_count = (f64::from(task.spec.step_count) * factor).round() as u32;
    Ok(task.create_variant(|spec| spec.step_count = step_count)?)
}

fn tune_over_horizons(
    options: &RecordOptions,
    pretuned: &Hyperparameters,
    task: &Task,
    runner: &Runner,
) -> Result<Hyperparameters> {
    let mut best = pretuned.clone();
    let mut start = TuningStart::from(best.clone());
    let horizon_count = options.trial_counts.len();
    for (index, &trial_count) in options.trial_counts.iter().enumerate() {
        let halving_count = (horizon_count - 1 - index) as i32;
        let driver = TuningDriver {
            runner,
            tasks: &[scale_horizon(task, 0.5f64.powi(halving_count))?],
            seeds: &derive_seeds(0, SeedPurpose::Tuning, index..index + 1),
            trial_count,
            scope: if options.tunes_step_size_only {
                TuningScope::StepSize
            } else {
                TuningScope::Full
            },
        };
        let result = driver.tune(start)?;
        start = result.create_continuation();
        best = result.best;
    }
    Ok(best)
}
