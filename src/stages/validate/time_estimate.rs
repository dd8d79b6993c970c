//! Says how long a validation on the PyTorch back end will take, before it starts.

use super::config::ValidationConfig;
use super::entries::ValidationEntry;
use crate::error::Result;
use crate::execution::Runner;
use proxy_tasks::data::Split;
use proxy_tasks::training::Task;
use std::sync::Arc;
use std::time::Duration;

/// A task that passes over its data more often than this measures overfitting too.
const EPOCH_WARNING_THRESHOLD: f64 = 4.0;

/// Times each program on each task, and shows the runs and the time that they need. A task that
/// does not fit in memory therefore fails before any training.
pub(super) fn show_time_estimate(
    config: &ValidationConfig,
    entries: &[ValidationEntry],
    tasks: &[Arc<Task>],
    has_proxy_tasks: bool,
    runner: &Runner,
) -> Result<()> {
    let progress = &runner.progress;
    progress.start_stage(
        "Timing each program on each task",
        (entries.len() * tasks.len()) as f64,
    );
    let mut lines = Vec::new();
    let mut total = TimeEstimate::default();
    let mut resources = String::new();
    for (index, task) in tasks.iter().enumerate() {
        let is_pretuned = has_proxy_tasks || config.suite.is_ladder && index > 0;
        let mut estimate = TimeEstimate::default();
        for entry in entries {
            if let Some(timing) = runner.time_training(task, &entry.program)? {
                for (step_count, run_count) in
                    config.list_initial_runs(&task.spec, entry.is_candidate, is_pretuned)
                {
                    let run_seconds = timing.fixed_seconds
                        + f64::from(step_count) * timing.footprint.seconds_per_step;
                    estimate.run_count += run_count;
                    estimate.seconds += run_count as f64 * run_seconds / timing.worker_count as f64;
                }
                resources = format!(
                    "{} worker(s) on {}",
                    timing.worker_count,
                    timing.device.unwrap_or_default()
                );
            }
            progress.add_completed(1.0);
        }
        lines.push(format!(
            "  {}, {}M parameters: {estimate}{}",
            task.spec.name,
            dsl::round_to_significant_digits(task.count_parameters() as f64 / 1e6, 3),
            describe_repetition(task).unwrap_or_default()
        ));
        total.run_count += estimate.run_count;
        total.seconds += estimate.seconds;
    }
    progress.finish_stage();
    progress.show_message(&format!("The validation needs {total}, with {resources}"));
    lines.iter().for_each(|line| progress.show_message(line));
    if config.extra_tuning_count > 0 || config.precision.is_some() {
        progress.show_message("  Close comparisons then get further runs");
    }
    Ok(())
}

#[derive(Default)]
struct TimeEstimate {
    run_count: usize,
    seconds: f64,
}

impl std::fmt::Display for TimeEstimate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let unit = [3600.0, 60.0]
            .into_iter()
            .find(|unit| self.seconds >= 10.0 * unit)
            .unwrap_or(1.0);
        let duration = Duration::from_secs(((self.seconds / unit).ceil() * unit) as u64);
        write!(
            formatter,
            "{} training runs, about {}",
            self.run_count,
            humantime::format_duration(duration)
        )
    }
}

fn describe_repetition(task: &Task) -> Option<String> {
    let spec = &task.spec;
    let example_count = spec
        .train_example_count
        .unwrap_or(task.get_workload()?.data.count_examples(Split::Train));
    let epoch_count = spec.batch_size as f64 * f64::from(spec.step_count) / example_count as f64;
    (epoch_count > EPOCH_WARNING_THRESHOLD)
        .then(|| format!("; each passes over the data {epoch_count:.0} times"))
}
