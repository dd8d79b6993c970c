//! All the training of one program on one task. Tuning is scored on the validation split, and
//! everything that is reported on the test split with other seeds.

use super::config::{STEP_SIZE_FACTORS, ValidationConfig};
use super::curve::{CurvePoint, LossCurve};
use super::difference::{TaskDifference, TestSamples};
use super::entries::ValidationEntry;
use super::result::Sensitivity;
use crate::error::Result;
use crate::execution::{EvaluationHandle, Runner, estimate_flops};
use crate::statistics::{Sample, SeedPurpose, compute_fitness, compute_mean, derive_seeds};
use crate::tuning::{
    Hyperparameters, TuningDriver, TuningScope, TuningStart, TuningTrial, reset_rates,
};
use proxy_tasks::data::Split;
use proxy_tasks::training::Task;
use std::ops::Range;
use std::sync::Arc;

/// Each task has this many seeds of its own, so that tasks are independent even if they share code.
const SEEDS_PER_TASK: usize = 1 << 24;
/// A program has learned if its log loss is this far below that of the untrained model.
const MIN_LEARNING_GAIN: f64 = 0.01;

/// What all experiments of a validation share.
#[derive(Clone, Copy)]
pub(super) struct ExperimentContext<'a> {
    pub config: &'a ValidationConfig,
    /// The tasks of the configuration's proxy suite, if it has one.
    pub proxy_tasks: &'a [Arc<Task>],
    pub seed: u64,
    pub runner: &'a Runner,
}

pub(super) struct Experiment<'a> {
    pub entry: &'a ValidationEntry,
    pub task: &'a Arc<Task>,
    task_index: usize,
    context: ExperimentContext<'a>,
    untrained_log_loss: f64,
    /// In ascending order.
    pub horizons: Vec<HorizonRecord>,
    task_horizon_index: usize,
}

/// The results at one horizon. Each list has one item for each replicate.
pub(super) struct HorizonRecord {
    pub step_count: u32,
    pub tunings: Vec<Tuning>,
    samples: Vec<Vec<Sample>>,
}

pub(super) struct Tuning {
    pub best: Hyperparameters,
    pub trials: Vec<TuningTrial>,
}

/// For each horizon, a tuning and its test results.
pub(super) type Replicate = Vec<(Tuning, Vec<Sample>)>;

fn wait_for_samples(handle: EvaluationHandle) -> Result<Vec<Sample>> {
    Ok(handle.wait()?.iter_samples().copied().collect())
}

fn create_variant(task: &Task, step_count: u32, split: Split) -> Result<[Arc<Task>; 1]> {
    let variant = task.create_variant(|spec| {
        spec.step_count = step_count;
        spec.scored_split = split;
        spec.fold_count = None;
    })?;
    Ok([variant])
}

impl ExperimentContext<'_> {
    /// Returns the test log loss of the model of `task` before any training.
    pub fn evaluate_untrained(self, task: &Task) -> Result<f64> {
        let tasks = create_variant(task, task.spec.step_count, Split::Test)?;
        let seeds = derive_seeds(self.seed, SeedPurpose::Reporting, 0..1);
        Ok(self
            .runner
            .evaluate_untrained(&tasks, &seeds)?
            .compute_fitness()
            .unwrap_or(0.0))
    }

    /// Tunes the constants of `entry` on `tasks`, so that the later tuning depends little on their
    /// written values.
    pub fn pretune_constants(
        self,
        entry: &ValidationEntry,
        tasks: &[Arc<Task>],
        replicate_index: usize,
    ) -> Result<Hyperparameters> {
        let mut variants = Vec::new();
        for task in tasks {
            variants.extend(create_variant(
                task,
                task.spec.step_count,
                Split::Validation,
            )?);
        }
        let seed_indices = replicate_index..replicate_index + 1;
        let driver = TuningDriver {
            runner: &self.create_runner(entry),
            tasks: &variants,
            seeds: &derive_seeds(self.seed, SeedPurpose::Retuning, seed_indices),
            trial_count: self.config.count_pretuning_trials(),
            // The best options depend on the model and the horizon, so they are tuned later.
            scope: TuningScope::Constants,
        };
        Ok(driver.tune(&reset_rates(&entry.program))?.best)
    }

    /// A baseline's results are shared with other runs.
    pub fn create_runner(self, entry: &ValidationEntry) -> Runner {
        if entry.is_baseline {
            self.runner.with_baseline_cache()
        } else {
            self.runner.clone()
        }
    }
}

impl<'a> Experiment<'a> {
    pub fn new(
        context: ExperimentContext<'a>,
        entry: &'a ValidationEntry,
        tasks: &'a [Arc<Task>],
        task_index: usize,
        untrained_log_loss: f64,
    ) -> Self {
        let task = &tasks[task_index];
        let step_counts = context.config.list_horizons(&task.spec);
        let create_record = |step_count| HorizonRecord {
            step_count,
            tunings: Vec::new(),
            samples: Vec::new(),
        };
        Experiment {
            entry,
            task,
            task_index,
            context,
            untrained_log_loss,
            task_horizon_index: step_counts.partition_point(|&count| count < task.spec.step_count),
            horizons: step_counts.into_iter().map(create_record).collect(),
        }
    }

    /// Estimates the operations of one training run at the task's horizon.
    pub fn estimate_run_flops(&self) -> f64 {
        estimate_flops(&self.entry.program, std::slice::from_ref(self.task))
    }

    fn derive_seeds(&self, purpose: SeedPurpose, indices: Range<usize>) -> Vec<u64> {
        let offset = self.task_index * SEEDS_PER_TASK;
        derive_seeds(
            self.context.seed,
            purpose,
            offset + indices.start..offset + indices.end,
        )
    }

    fn start_test(
        &self,
        point: &Hyperparameters,
        step_count: u32,
        seed_indices: Range<usize>,
    ) -> Result<EvaluationHandle> {
        point.start_evaluation(
            &self.context.create_runner(self.entry),
            &create_variant(self.task, step_count, Split::Test)?,
            &self.derive_seeds(SeedPurpose::Reporting, seed_indices),
        )
    }

    /// Without proxy tasks, the shortest horizon takes their role, if there are several.
    fn pretune_at_shortest_horizon(&self, replicate_index: usize) -> Result<Hyperparameters> {
        let [shortest, _, ..] = &self.horizons[..] else {
            return Ok((&reset_rates(&self.entry.program)).into());
        };
        let tasks = create_variant(self.task, shortest.step_count, Split::Validation)?;
        self.context
            .pretune_constants(self.entry, &tasks, replicate_index)
    }

    /// Tunes from the shortest horizon to the longest, each time with all earlier trials.
    pub fn run_replicate(
        &self,
        replicate_index: usize,
        pretuning: Option<&Hyperparameters>,
    ) -> Result<Replicate> {
        let config = self.context.config;
        let runner = self.context.create_runner(self.entry);
        let horizon_count = self.horizons.len();
        // Each horizon has its own seed, so that the tuning does not fit one.
        let tuning_seeds = self.derive_seeds(
            SeedPurpose::Tuning,
            replicate_index * horizon_count..(replicate_index + 1) * horizon_count,
        );
        let mut start = TuningStart::from(match pretuning {
            Some(point) => point.clone(),
            None => self.pretune_at_shortest_horizon(replicate_index)?,
        });
        let mut pending = Vec::new();
        for (&HorizonRecord { step_count, .. }, seed) in
            std::iter::zip(&self.horizons, tuning_seeds)
        {
            let driver = TuningDriver {
                runner: &runner,
                tasks: &create_variant(self.task, step_count, Split::Validation)?,
                seeds: &[seed],
                trial_count: config.trial_count,
                scope: TuningScope::Full,
            };
            let result = driver.tune(start)?;
            start = result.create_continuation();
            let seed_indices =
                config.get_horizon_seed_indices(&self.task.spec, step_count, replicate_index);
            let handle = self.start_test(&result.best, step_count, seed_indices)?;
            pending.push((
                Tuning {
                    best: result.best,
                    trials: result.trials,
                },
                handle,
            ));
        }
        pending
            .into_iter()
            .map(|(tuning, handle)| Ok((tuning, wait_for_samples(handle)?)))
            .collect()
    }

    pub fn add_replicate(&mut self, replicate: Replicate) {
        for (record, (tuning, samples)) in self.horizons.iter_mut().zip(replicate) {
            record.tunings.push(tuning);
            record.samples.push(samples);
        }
    }

    /// Starts the seeds that each tuning lacks to have `block_count` blocks at the task's horizon.
    pub fn start_missing_seeds(&self, block_count: usize) -> Result<Vec<EvaluationHandle>> {
        let record = self.get_task_record();
        let start_seeds = |(index, tuning): (usize, &Tuning)| {
            let mut seed_indices = self.context.config.get_seed_indices(index, block_count);
            seed_indices.start += record.samples[index].len();
            self.start_test(&tuning.best, record.step_count, seed_indices)
        };
        record.tunings.iter().enumerate().map(start_seeds).collect()
    }

    /// Waits for the result of [`Experiment::start_missing_seeds`], and adds it.
    pub fn add_seeds(&mut self, handles: Vec<EvaluationHandle>) -> Result<()> {
        let record = &mut self.horizons[self.task_horizon_index];
        for (samples, handle) in record.samples.iter_mut().zip(handles) {
            samples.extend(wait_for_samples(handle)?);
        }
        Ok(())
    }

    /// Returns the results at the task's own horizon.
    pub fn get_task_record(&self) -> &HorizonRecord {
        &self.horizons[self.task_horizon_index]
    }

    pub fn wrap_samples<'b>(&self, by_replicate: &'b [Vec<Sample>]) -> TestSamples<'b> {
        TestSamples {
            by_replicate,
            untrained_log_loss: self.untrained_log_loss,
        }
    }

    /// Returns the test results at the task's own horizon.
    pub fn get_samples(&self) -> TestSamples<'_> {
        self.wrap_samples(&self.get_task_record().samples)
    }

    /// Returns the log loss at the horizon of `record` minus that at the task's, paired by seed.
    pub fn compare_horizon(&self, record: &HorizonRecord) -> TaskDifference {
        TaskDifference::new(self.wrap_samples(&record.samples), self.get_samples())
    }

    /// Returns `None` if the horizon is fixed.
    pub fn fit_curve(&self) -> Option<LossCurve> {
        let create_point = |record: &HorizonRecord| CurvePoint {
            log_steps: libm::log(record.step_count.into()),
            log_loss: self.compare_horizon(record).estimate_over_seeds(),
        };
        let has_learned = compute_mean(&self.get_samples().list_log_losses())
            < self.untrained_log_loss - MIN_LEARNING_GAIN;
        LossCurve::new(
            self.horizons.iter().map(create_point).collect(),
            libm::log(self.task.spec.step_count.into()),
            has_learned,
        )
    }

    /// Trains with the program exactly as it was written.
    pub fn evaluate_untuned(&self) -> Result<Vec<Sample>> {
        let seed_indices = 0..self.context.config.seed_count;
        wait_for_samples(self.start_test(
            &(&self.entry.program).into(),
            self.task.spec.step_count,
            seed_indices,
        )?)
    }

    /// Trains with multiples of the first tuning's step size.
    pub fn measure_sensitivity(&self) -> Result<Vec<Sensitivity>> {
        let record = self.get_task_record();
        let mut tuned = record.tunings[0].best.clone();
        tuned.program = tuned.program.without_frozen_marks();
        let seed_count = self.context.config.count_sensitivity_seeds();
        let handles = STEP_SIZE_FACTORS.map(|factor| {
            let scaled = tuned.scale_constant(&tuned.get_step_size(), factor.ln());
            self.start_test(&scaled, record.step_count, 0..seed_count)
        });
        let tuned_fitness = compute_fitness(&record.samples[0][..seed_count]);
        let mut sensitivity = Vec::new();
        for (factor, handle) in STEP_SIZE_FACTORS.into_iter().zip(handles) {
            let scaled_fitness = compute_fitness(&wait_for_samples(handle?)?);
            let loss_ratio = scaled_fitness
                .zip(tuned_fitness)
                .map(|(scaled, tuned)| (scaled - tuned).exp());
            sensitivity.push(Sensitivity { factor, loss_ratio });
        }
        Ok(sensitivity)
    }
}
