//! The result of a validation.

use super::scaling::Scaling;
use super::speedup::Bound;
use super::verdict::Verdict;
use crate::error::{Error, Result};
use crate::statistics::Interval;
use crate::tuning::TuningTrial;
use proxy_tasks::spec::Schedule;
use proxy_tasks::training::Footprint;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The effect of a wrong step size.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sensitivity {
    /// The factor on the tuned step size.
    pub factor: f64,
    /// The loss with that factor over the loss as tuned, or `None` if training diverged.
    pub loss_ratio: Option<f64>,
}

/// The result of complete, retuned schedules of one length.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Horizon {
    /// The length.
    #[serde(rename = "steps")]
    pub step_count: u32,
    /// The mean log of the final test losses.
    pub log_loss: f64,
    /// The radius of the 95% interval, over seeds, of `log_loss` minus that of the task's horizon.
    #[serde(default)]
    pub radius: f64,
    /// The number of trials that one tuning has at this length.
    #[serde(default, rename = "trials")]
    pub trial_count: Option<usize>,
}

/// One program on one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskResult {
    /// The program's name.
    #[serde(rename = "program")]
    pub program_name: String,
    /// The task's name.
    #[serde(rename = "task")]
    pub task_name: String,
    /// The geometric mean of the final test losses, or `None` if every seed diverged.
    pub loss: Option<f64>,
    /// The same with its 95% interval over seeds.
    pub loss_interval: Interval,
    /// Whether most seeds are at the loss floor, so that `loss` is only an upper bound.
    #[serde(default, rename = "saturated")]
    pub is_saturated: bool,
    /// The mean test accuracy, for a classification task.
    pub accuracy: Option<Interval>,
    /// The number of seeds of all its tunings.
    #[serde(default, rename = "seeds")]
    pub seed_count: Option<usize>,
    /// The number of seeds that diverged. Each counts with the loss of the untrained model, or with
    /// this program's worst loss if that is higher.
    #[serde(rename = "diverged")]
    pub divergence_count: usize,
    /// Tuned AdamW's steps over this program's, to one loss. `None` if the horizon is fixed.
    pub speedup: Option<f64>,
    /// The same with its 95% interval.
    #[serde(default)]
    pub speedup_interval: Option<Interval>,
    /// Set if `speedup` is only a bound.
    pub speedup_bound: Option<Bound>,
    /// The speed-up in seconds on this machine, which includes the cost of the update.
    pub wall_clock_speedup: Option<f64>,
    /// `None` for an evaluator's task.
    #[serde(flatten)]
    pub footprint: Option<Footprint>,
    /// The number of the model's parameters. `None` for an evaluator's task.
    #[serde(default, rename = "parameters")]
    pub parameter_count: Option<usize>,
    /// The geometric mean of the tunings' step sizes.
    #[serde(default)]
    pub step_size: Option<f64>,
    /// The horizons that the speed-up was fitted to, the task's own first.
    pub horizons: Vec<Horizon>,
    /// The effect of wrong step sizes.
    pub sensitivity: Vec<Sensitivity>,
    /// The loss of a candidate exactly as it was written.
    pub untuned_loss: Option<f64>,
    /// The number of seeds on which it diverged as it was written.
    #[serde(rename = "untuned_diverged")]
    pub untuned_divergence_count: Option<usize>,
    /// The source of the program after the first tuning.
    #[serde(rename = "tuned_program")]
    pub tuned_source: String,
    /// In a stored result of format 1, a schedule that replaced the task's.
    pub tuned_schedule: Option<Schedule>,
    /// For each tuning, its trials at the task's horizon, in order.
    pub tunings: Vec<Vec<TuningTrial>>,
    /// Step numbers, each with the geometric mean of the training loss over the seeds.
    pub curve: Vec<(f64, Interval)>,
    /// The number of trials of the first tuning.
    #[serde(rename = "trials")]
    pub trial_count: usize,
}

/// One candidate against one baseline, over all tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    /// The candidate's name.
    #[serde(rename = "program")]
    pub program_name: String,
    /// The baseline's name.
    #[serde(rename = "baseline")]
    pub baseline_name: String,
    /// The verdict on the candidate.
    pub verdict: Verdict,
    /// The difference in mean log loss, with the interval that the verdict follows from.
    pub difference: Interval,
    /// The baseline's steps over the candidate's, as a geometric mean over tasks with its 95%
    /// interval. `None` if a horizon is fixed.
    #[serde(default)]
    pub speedup: Option<Interval>,
    /// Set if `speedup` is only a bound.
    #[serde(default)]
    pub speedup_bound: Option<Bound>,
    /// For each task, the number of tunings of each program that this comparison uses.
    #[serde(default, rename = "tunings")]
    pub tuning_counts: Vec<usize>,
}

/// One candidate against one baseline in seconds on this machine, which vary between validations.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WallClockComparison {
    /// The candidate's name.
    #[serde(rename = "program")]
    pub program_name: String,
    /// The baseline's name.
    #[serde(rename = "baseline")]
    pub baseline_name: String,
    /// The difference in mean log loss when the slower program has only the faster one's time.
    /// `None` if that is less than its shortest horizon.
    pub difference: Option<Interval>,
    /// The baseline's seconds over the candidate's. It is a bound if the speed-up in steps is.
    pub speedup: Interval,
}

/// The baselines that matter most for one candidate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Headline {
    /// The candidate's name.
    #[serde(rename = "program")]
    pub program_name: String,
    /// The baseline against which the candidate does worst, other than the candidate itself.
    #[serde(rename = "strongest")]
    pub strongest_name: String,
    /// The same among the baselines whose update costs at most 10% more than the candidate's.
    #[serde(rename = "strongest_within_cost")]
    pub strongest_within_cost_name: Option<String>,
}

/// What a validation found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ValidationResult {
    /// The name of the suite.
    #[serde(rename = "suite")]
    pub suite_name: String,
    /// The name of the suite on which every tuning started.
    #[serde(default, rename = "proxy")]
    pub proxy_suite_name: Option<String>,
    /// The number of seeds that every program has on every task, at least.
    #[serde(rename = "seeds")]
    pub seed_count: usize,
    /// The number of trials of one tuning at each horizon.
    #[serde(rename = "trials")]
    pub trial_count: usize,
    /// The margin of the verdicts, in mean log loss.
    pub margin: f64,
    /// The radius that was requested for the intervals, as a fraction of the loss.
    #[serde(default)]
    pub precision: Option<f64>,
    /// The independent predictions in the smallest test split. `None` for an evaluator's tasks.
    #[serde(rename = "test_examples")]
    pub min_test_size: Option<usize>,
    /// The default baselines that would have taken too long on these tasks.
    #[serde(default)]
    pub omitted_baselines: Vec<String>,
    /// For each program, its result on each task.
    #[serde(rename = "results")]
    pub task_results: Vec<TaskResult>,
    /// Each candidate against each baseline, and against each later candidate.
    pub comparisons: Vec<Comparison>,
    /// The same at equal time. Empty for an evaluator's tasks.
    #[serde(default, rename = "wall_clock")]
    pub wall_clock_comparisons: Vec<WallClockComparison>,
    /// One for each candidate that has a baseline other than itself.
    #[serde(default)]
    pub headlines: Vec<Headline>,
    /// On a ladder, one for each candidate that has a baseline other than itself.
    #[serde(default)]
    pub scaling: Vec<Scaling>,
    /// On the PyTorch back end, the name of the device and the version of PyTorch.
    #[serde(default)]
    pub device: Option<String>,
    /// The verdicts on the first candidate, by baseline.
    #[serde(rename = "verdict")]
    pub verdicts: BTreeMap<String, Verdict>,
}

impl ValidationResult {
    /// Returns the result of a program on a task. The defaults are the first candidate, and the
    /// last task, which is usually the largest.
    pub fn find_task_result(
        &self,
        program_name: Option<&str>,
        task_name: Option<&str>,
    ) -> Result<&TaskResult> {
        let results = &self.task_results;
        let programs = results.chunk_by(|a, b| a.program_name == b.program_name);
        let own_results = (programs.clone())
            .find(|own| program_name.is_none_or(|name| own[0].program_name == name))
            .ok_or_else(|| {
                create_name_error(
                    "program",
                    program_name,
                    programs.map(|own| &own[0].program_name),
                )
            })?;
        (own_results.iter())
            .rfind(|result| task_name.is_none_or(|name| result.task_name == name))
            .ok_or_else(|| {
                create_name_error(
                    "task",
                    task_name,
                    own_results.iter().map(|result| &result.task_name),
                )
            })
    }
}

fn create_name_error<'a>(
    noun: &str,
    name: Option<&str>,
    known_names: impl Iterator<Item = &'a String>,
) -> Error {
    let known_names: Vec<&str> = known_names.map(String::as_str).collect();
    Error::invalid_input(format!(
        "the validation has no {noun} `{}`; use one of {}",
        name.unwrap_or_default(),
        known_names.join(", ")
    ))
}
