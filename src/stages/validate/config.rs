//! The configuration of a validation, and the numbers of training runs that follow from it.

use super::allocation::{Budget, MAX_TUNING_COUNT, SampleCost};
use crate::error::{Result, check_range};
use crate::execution::estimate_flops;
use crate::program_text::{get_builtin, parse_name_or_source};
use crate::stages::baseline_cost::is_within_cost_limit;
use dsl::Program;
use proxy_tasks::error::format_option;
use proxy_tasks::require;
use proxy_tasks::spec::{Backend, Suite, TaskSpec};
use proxy_tasks::training::Task;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// The default baselines. The first is the reference of speed-ups, and always takes part. The last
/// stands for the start program of each candidate that comes from a search.
pub const BASELINES: [&str; 7] = [
    "adamw",
    "lion",
    "muon",
    "momentum",
    "soap",
    "kl_shampoo",
    START_BASELINE_NAME,
];
pub(super) const START_BASELINE_NAME: &str = "start";
/// The factors on the tuned step size at which sensitivity is measured.
pub(super) const STEP_SIZE_FACTORS: [f64; 4] = [0.1, 0.3, 3.0, 10.0];
/// Each tuning has this many seed indices of its own, which exceeds the limit on `seeds`.
const SEED_STRIDE: usize = 1 << 14;
/// The limit on the blocks of seeds of one tuning, whose own variance further blocks do not reduce.
const MAX_BLOCK_COUNT: usize = 16;
const SEEDS_PER_TUNING: usize = 6;
/// A large model varies less between seeds than between tunings.
const LADDER_SEEDS_PER_TUNING: usize = 2;
const DEFAULT_EXTRA_TUNING_COUNT: usize = 10;
/// The pretuning with which a replicate starts has this many times the trials of one horizon.
const PRETUNING_TRIAL_FACTOR: usize = 4;
/// Only the first halving may give fewer steps. The optimum of a shorter horizon predicts too little.
const MIN_STEP_COUNT: u32 = 16;
/// The lowest and the highest precision, as fractions of the loss.
const PRECISION_RANGE: std::ops::RangeInclusive<f64> = 0.001..=0.5;

/// The tasks, the baselines and the sizes of a validation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ValidationConfig {
    /// The tasks.
    pub suite: Suite,
    /// Smaller tasks, on which every tuning starts.
    #[serde(rename = "proxy")]
    pub proxy_suite: Option<Suite>,
    /// The number of trials of one tuning at each horizon, for each program on each task.
    #[serde(rename = "trials")]
    pub trial_count: usize,
    /// The number of independent tunings that every program gets on every task.
    #[serde(rename = "tunings")]
    pub tuning_count: usize,
    /// The number of seeds of those tunings together. Those of one tuning are a *block*.
    #[serde(rename = "seeds")]
    pub seed_count: usize,
    /// The limit on the cost of further tunings and seeds, in tunings of Muon on each task. It is
    /// multiplied by the number of candidates.
    #[serde(rename = "extra_tunings")]
    pub extra_tuning_count: usize,
    /// The factor by which a comparison with Muon or a search's start may exceed that limit if it is
    /// nearly resolved.
    #[serde(rename = "overrun")]
    pub overrun_factor: f64,
    /// If it is given, further tunings have no limit, and continue until the intervals have this
    /// radius, as a fraction of the loss.
    pub precision: Option<f64>,
    /// How often the horizon is halved.
    #[serde(rename = "halvings")]
    pub max_halving_count: usize,
    /// How often it is doubled.
    #[serde(rename = "doublings")]
    pub doubling_count: usize,
    /// The names of the default baselines to use.
    pub baselines: Vec<String>,
    /// Further baselines.
    #[serde(rename = "against")]
    pub extra_baselines: Vec<ValidationProgram>,
}

/// A program to validate, or to validate against.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValidationProgram {
    /// Its name in the results.
    pub name: String,
    /// Its source, or a built-in's name.
    pub source: String,
    /// If a search made it, the source of the program that the search started from.
    #[serde(default, rename = "start", skip_serializing_if = "Option::is_none")]
    pub start_source: Option<String>,
}

impl Default for ValidationConfig {
    fn default() -> Self {
        ValidationConfig {
            suite: Suite::get_builtin("quick"),
            proxy_suite: None,
            trial_count: 10,
            tuning_count: 1,
            seed_count: SEEDS_PER_TUNING,
            extra_tuning_count: DEFAULT_EXTRA_TUNING_COUNT,
            overrun_factor: 3.0,
            precision: None,
            max_halving_count: 4,
            doubling_count: 0,
            baselines: BASELINES.map(String::from).into(),
            extra_baselines: Vec::new(),
        }
    }
}

impl ValidationConfig {
    /// Returns the default sizes for `suite`. If a task has a fixed horizon, `trial_count` is
    /// doubled, which costs as much as the shorter horizons would. A ladder's runs are expensive, so
    /// it has fewer baselines, trials and horizons, and no further tunings.
    pub fn for_suite(suite: Suite) -> ValidationConfig {
        let mut config = ValidationConfig {
            suite,
            ..ValidationConfig::default()
        };
        if !config.suite.tasks.iter().all(TaskSpec::follows_schedule) {
            config.trial_count *= 2;
        }
        if config.suite.is_ladder {
            config.baselines = ["adamw", "muon", "soap", START_BASELINE_NAME]
                .map(String::from)
                .into();
            config.trial_count = 6;
            config.max_halving_count = 3;
            config.extra_tuning_count = 0;
            config.set_seed_count(config.seed_count);
        }
        config
    }

    /// Checks that every value is in its range, and that the baselines exist.
    pub fn check(&self) -> Result<()> {
        check_range("trials", self.trial_count, 1..=10_000)?;
        check_range("seeds", self.seed_count, 2..=10_000)?;
        check_range("tunings", self.tuning_count, 1..=MAX_TUNING_COUNT)?;
        check_range("overrun", self.overrun_factor, 1.0..=100.0)?;
        check_range("halvings", self.max_halving_count, 1..=6)?;
        check_range("doublings", self.doubling_count, 0..=4)?;
        for task in self
            .suite
            .tasks
            .iter()
            .filter(|task| task.follows_schedule())
        {
            let longest = TaskSpec {
                step_count: task.step_count.saturating_mul(1 << self.doubling_count),
                ..task.clone()
            };
            if self.doubling_count > 0 && task.check().is_ok() {
                longest.check().map_err(|error| {
                    error.with_location(format!(
                        "task `{}` with doublings: {}",
                        task.name, self.doubling_count
                    ))
                })?;
            }
        }
        if let Some(precision) = self.precision {
            require!(
                PRECISION_RANGE.contains(&precision),
                "precision is {precision}, which is {}% of the loss; use 0.1% to 50%, as in 1% or 0.01",
                (100.0 * precision) as f32
            );
        }
        for name in &self.baselines {
            require!(
                BASELINES.contains(&name.as_str()),
                "`{name}` is not one of the baselines {}; give any other program with {}",
                BASELINES.join(", "),
                format_option("against")
            );
        }
        for program in &self.extra_baselines {
            parse_name_or_source(&program.source, &program.name)?;
        }
        Ok(())
    }

    /// Returns the suite, and then the proxy suite if there is one.
    pub fn list_suites_mut(&mut self) -> impl Iterator<Item = &mut Suite> {
        std::iter::once(&mut self.suite).chain(&mut self.proxy_suite)
    }

    /// Estimates the operations of validating one program with the cost of `program`.
    pub fn estimate_flops(
        &self,
        program: &Program,
        proxy_tasks: &[Arc<Task>],
        tasks: &[Arc<Task>],
    ) -> f64 {
        let estimate_program =
            |program: &Program| self.estimate_initial_flops(program, proxy_tasks, tasks);
        let baseline_flops =
            (self.list_builtin_baselines()).map(|name| estimate_program(&get_builtin(name)));
        baseline_flops.sum::<f64>()
            + estimate_program(program)
            + self.estimate_extra_flops(proxy_tasks, tasks)
    }

    /// Estimates the operations that every candidate and baseline takes, for the cost of `program`.
    pub fn estimate_initial_flops(
        &self,
        program: &Program,
        proxy_tasks: &[Arc<Task>],
        tasks: &[Arc<Task>],
    ) -> f64 {
        self.estimate_replicate_flops(program, proxy_tasks, tasks) * self.tuning_count as f64
            + estimate_flops(program, tasks) * self.count_final_runs(false)
    }

    /// Estimates the operations on each task. A tuning includes its share of the proxy tasks.
    pub(super) fn estimate_sample_costs(
        &self,
        program: &Program,
        proxy_tasks: &[Arc<Task>],
        tasks: &[Arc<Task>],
    ) -> impl Iterator<Item = SampleCost> {
        let pretuning_trial_count = self.count_pretuning_trials() as f64;
        let proxy_flops =
            estimate_flops(program, proxy_tasks) * pretuning_trial_count / tasks.len() as f64;
        let seed_count = self.get_seed_indices(0, 1).len();
        tasks.iter().map(move |task| {
            let horizons = self.list_horizons(&task.spec);
            let count_runs =
                |step_count: u32| f64::from(step_count) / f64::from(task.spec.step_count);
            let all_horizons: f64 = horizons.iter().copied().map(count_runs).sum();
            let mut run_count = all_horizons * self.trial_count as f64
                + (all_horizons - 1.0) * Self::count_curve_seeds(seed_count) as f64;
            if proxy_tasks.is_empty() && horizons.len() > 1 {
                run_count += count_runs(horizons[0]) * pretuning_trial_count;
            }
            let run_flops = estimate_flops(program, std::slice::from_ref(task));
            SampleCost {
                // The runs of another back end far outweigh the proxy tasks.
                tuning: run_flops * run_count
                    + proxy_flops * f64::from(task.spec.get_backend() == Backend::Native),
                seed_block: run_flops * seed_count as f64,
            }
        })
    }

    /// Estimates the operations of one tuning on each task, with its initial seeds.
    fn estimate_replicate_flops(
        &self,
        program: &Program,
        proxy_tasks: &[Arc<Task>],
        tasks: &[Arc<Task>],
    ) -> f64 {
        let costs = self.estimate_sample_costs(program, proxy_tasks, tasks);
        costs.map(|cost| cost.tuning + cost.seed_block).sum()
    }

    /// Returns the limit on the operations of one candidate's further tunings.
    pub(super) fn estimate_extra_flops(
        &self,
        proxy_tasks: &[Arc<Task>],
        tasks: &[Arc<Task>],
    ) -> f64 {
        let muon = get_builtin("muon");
        self.estimate_replicate_flops(&muon, proxy_tasks, tasks) * self.extra_tuning_count as f64
    }

    /// A budget above the default also aims at the narrower intervals that it can reach.
    pub(super) fn create_budget(&self, cost: f64) -> Budget {
        let size = self.extra_tuning_count as f64 / DEFAULT_EXTRA_TUNING_COUNT as f64;
        Budget {
            cost,
            overrun_factor: self.overrun_factor,
            radius_factor: size.max(1.0).sqrt().recip(),
        }
    }

    /// Returns the number of trials of the pretuning with which every replicate starts.
    pub(super) fn count_pretuning_trials(&self) -> usize {
        PRETUNING_TRIAL_FACTOR * self.trial_count
    }

    /// Sets the number of seeds that every program gets, and the tunings that go with it.
    pub fn set_seed_count(&mut self, seed_count: usize) {
        self.seed_count = seed_count;
        let block_size = if self.suite.is_ladder {
            LADDER_SEEDS_PER_TUNING
        } else {
            SEEDS_PER_TUNING
        };
        self.tuning_count = seed_count.div_ceil(block_size).min(MAX_TUNING_COUNT);
    }

    /// Returns the default baselines that would take too long on `tasks`, as a full preconditioner
    /// does on data with many features.
    pub fn list_baselines_over_cost_limit(&self, tasks: &[Arc<Task>]) -> Vec<&'static str> {
        self.list_builtin_baselines()
            .filter(|name| !is_within_cost_limit(name, tasks))
            .collect()
    }

    pub(super) fn has_baseline(&self, name: &str) -> bool {
        name == BASELINES[0] || self.baselines.iter().any(|selected| selected == name)
    }

    /// Iterates over the names of the selected baselines other than the start.
    pub fn list_builtin_baselines(&self) -> impl Iterator<Item = &'static str> {
        BASELINES
            .into_iter()
            .filter(|&name| name != START_BASELINE_NAME && self.has_baseline(name))
    }

    /// Returns the horizons of a task, in ascending order.
    pub(super) fn list_horizons(&self, task: &TaskSpec) -> Vec<u32> {
        if !task.follows_schedule() {
            return vec![task.step_count];
        }
        let shorter = (1..=self.max_halving_count)
            .map(|count| (count, task.step_count.div_ceil(1 << count)))
            .filter(|&(count, step_count)| count == 1 || step_count >= MIN_STEP_COUNT)
            .map(|(_, step_count)| step_count);
        let others = (0..=self.doubling_count).map(|count| task.step_count << count);
        let mut horizons: Vec<u32> = shorter.rev().chain(others).collect();
        horizons.dedup();
        horizons
    }

    /// Returns the horizons and the numbers of the runs that every program gets on `task`.
    pub(super) fn list_initial_runs(
        &self,
        task: &TaskSpec,
        is_candidate: bool,
        is_pretuned: bool,
    ) -> Vec<(u32, usize)> {
        let horizons = self.list_horizons(task);
        let mut runs = vec![(
            task.step_count,
            self.count_final_runs(is_candidate) as usize,
        )];
        for tuning_index in 0..self.tuning_count {
            if !is_pretuned && horizons.len() > 1 {
                runs.push((horizons[0], self.count_pretuning_trials()));
            }
            for &step_count in &horizons {
                let seed_count = self
                    .get_horizon_seed_indices(task, step_count, tuning_index)
                    .len();
                runs.push((step_count, self.trial_count + seed_count));
            }
        }
        runs
    }

    /// Returns the indices of the seeds that one tuning is first tested on at a horizon of `task`.
    pub(super) fn get_horizon_seed_indices(
        &self,
        task: &TaskSpec,
        step_count: u32,
        tuning_index: usize,
    ) -> Range<usize> {
        let indices = self.get_seed_indices(tuning_index, 1);
        if step_count == task.step_count {
            return indices;
        }
        indices.start..indices.start + Self::count_curve_seeds(indices.len())
    }

    /// Returns the indices of the first `block_count` blocks of seeds of one tuning.
    pub(super) fn get_seed_indices(&self, tuning_index: usize, block_count: usize) -> Range<usize> {
        let seed_count = self.seed_count.max(self.tuning_count);
        let count_earlier_seeds = |index: usize| (index * seed_count).div_ceil(self.tuning_count);
        let block_size = count_earlier_seeds(tuning_index + 1) - count_earlier_seeds(tuning_index);
        let start = tuning_index * SEED_STRIDE;
        start..start + block_size * block_count
    }

    pub(super) fn get_max_block_count(&self) -> usize {
        (SEED_STRIDE / self.get_seed_indices(0, 1).len()).min(MAX_BLOCK_COUNT)
    }

    /// Of a tuning's `seed_count` seeds, returns how many also run at the other horizons.
    fn count_curve_seeds(seed_count: usize) -> usize {
        seed_count.div_ceil(2).max(2).min(seed_count)
    }

    pub(super) fn count_sensitivity_seeds(&self) -> usize {
        self.get_seed_indices(0, 1).len().div_ceil(6)
    }

    /// Returns the number of runs after a program's last tuning on a task.
    pub(super) fn count_final_runs(&self, is_candidate: bool) -> f64 {
        let untuned_run_count = if is_candidate { self.seed_count } else { 0 };
        (STEP_SIZE_FACTORS.len() * self.count_sensitivity_seeds() + untuned_run_count) as f64
    }
}
