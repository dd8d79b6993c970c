//! Compares a simplified program with its original on larger tasks.

use super::config::{CONFIRMATION_TOLERANCE, SimplifyConfig};
use super::result::Confirmation;
use crate::error::Result;
use crate::execution::Runner;
use crate::statistics::{Evaluation, SeedPurpose, compute_mean, derive_seeds, is_within_noise};
use crate::tuning::TuningDriver;
use dsl::transform::{ensure_step_size, ensure_weight_decay, get_weight_decay, tune_constant};
use dsl::{Program, STEP_SIZE, WEIGHT_DECAY};
use proxy_tasks::training::Task;
use std::sync::Arc;

/// Seeds are added in up to this many rounds, while the result is undecided.
const MAX_ROUND_COUNT: usize = 3;
/// A confirmation is conclusive if its interval excludes this loss of fitness.
const MAX_CONCLUSIVE_LOSS: f64 = 0.05;
/// An earlier version of a program that failed has its regression if it has more of the loss than this.
const MAX_REGRESSION_FRACTION: f64 = 0.55;

/// The larger tasks, with the original's step size tuned for each. Both programs share that tuning,
/// because two tunings would differ by more noise than a simplification may cost.
pub(super) struct Confirmer<'a> {
    config: &'a SimplifyConfig,
    original: &'a Program,
    seed: u64,
    runner: &'a Runner,
    tasks: Vec<Arc<Task>>,
    step_size_factor: f32,
    weight_decay_factor: f32,
}

/// Where a simplified program lost most against the original.
pub(super) struct Regression {
    task_index: usize,
    seeds: Vec<u64>,
    /// A mean log loss between those of the two programs.
    threshold: f64,
}

/// A divergence counts as an infinite loss.
fn compute_task_log_loss(evaluation: &Evaluation, task_index: usize) -> f64 {
    let samples = evaluation
        .samples_by_seed
        .iter()
        .map(|samples| &samples[task_index]);
    compute_mean(&Vec::from_iter(
        samples.map(|sample| sample.log_loss.unwrap_or(f64::INFINITY)),
    ))
}

impl<'a> Confirmer<'a> {
    pub fn new(
        config: &'a SimplifyConfig,
        original: &'a Program,
        tasks: &[Arc<Task>],
        seed: u64,
        runner: &'a Runner,
    ) -> Result<Self> {
        let seeds = derive_seeds(seed, SeedPurpose::Tuning, 0..1);
        let tuned = TuningDriver::for_rates(runner, tasks, &seeds)
            .tune_per_task(original)?
            .best;
        let get_step_size =
            |program: &Program| Some(ensure_step_size(program).find_constant(STEP_SIZE)?.value);
        let step_size_factor =
            compute_ratio(get_step_size(&tuned.program), get_step_size(original));
        let mut scaled_tasks = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            let factor = step_size_factor * tuned.step_scales.get(index).unwrap_or(&1.0);
            scaled_tasks.push(task.create_variant(|spec| spec.step_scale *= factor)?);
        }
        Ok(Confirmer {
            config,
            original,
            seed,
            runner,
            tasks: scaled_tasks,
            step_size_factor,
            // Real runs are longer than these tasks, and need more decay, never less.
            weight_decay_factor: compute_ratio(
                get_weight_decay(&tuned.program),
                get_weight_decay(original),
            )
            .max(1.0),
        })
    }

    /// Compares `simplified` with the original. Each `attempt_index` has its own fresh seeds.
    pub fn confirm_program(
        &self,
        simplified: &Program,
        attempt_index: usize,
    ) -> Result<(Confirmation, Regression)> {
        let programs = [simplified, self.original].map(|program| self.scale_weight_decay(program));
        let mut simplified_evaluation = Evaluation::default();
        let mut original_evaluation = Evaluation::default();
        let mut difference = None;
        let mut all_seeds = Vec::new();
        let seed_count = self.config.confirmation_seed_count;
        for round in attempt_index * MAX_ROUND_COUNT..(attempt_index + 1) * MAX_ROUND_COUNT {
            let seeds = derive_seeds(
                self.seed,
                SeedPurpose::Confirmation,
                round * seed_count..(round + 1) * seed_count,
            );
            let mut evaluations = self
                .runner
                .evaluate_programs(&programs, &self.tasks, &seeds)?;
            all_seeds.extend(seeds);
            original_evaluation.append_seeds(evaluations.remove(1));
            simplified_evaluation.append_seeds(evaluations.remove(0));
            difference = simplified_evaluation.compute_difference(&original_evaluation);
            if difference.is_none_or(|difference| {
                difference.high <= CONFIRMATION_TOLERANCE || difference.low > 0.0
            }) {
                break;
            }
        }
        let only_original_diverges = simplified_evaluation.compute_fitness().is_some()
            && original_evaluation.compute_fitness().is_none();
        let [simplified, _] = programs;
        let tuned = scale_constant(
            &simplified,
            ensure_step_size(&simplified),
            STEP_SIZE,
            self.step_size_factor,
        );
        let log_losses = (0..self.tasks.len()).map(|index| {
            let [own, original] = [&simplified_evaluation, &original_evaluation]
                .map(|evaluation| compute_task_log_loss(evaluation, index));
            (
                index,
                (own - original).max(f64::MIN),
                original + MAX_REGRESSION_FRACTION * (own - original),
            )
        });
        let (task_index, _, threshold) = log_losses
            .max_by(|(_, a, _), (_, b, _)| a.total_cmp(b))
            .expect("there is a task");
        let regression = Regression {
            task_index,
            seeds: all_seeds,
            threshold: threshold.min(f64::MAX),
        };
        let confirmation = Confirmation {
            suite_name: self.config.confirmation_suite.name.clone(),
            difference,
            has_passed: is_within_noise(difference, CONFIRMATION_TOLERANCE)
                || only_original_diverges,
            is_conclusive: difference
                .is_some_and(|difference| difference.high <= MAX_CONCLUSIVE_LOSS),
            source: tuned.to_string(),
        };
        Ok((confirmation, regression))
    }

    /// Trains on the task of `regression` alone, which takes less time than all tasks, and
    /// has none of the others' noise.
    pub fn has_regression(&self, program: &Program, regression: &Regression) -> Result<bool> {
        let tasks = std::slice::from_ref(&self.tasks[regression.task_index]);
        let evaluation = self.runner.evaluate_program(
            &self.scale_weight_decay(program),
            tasks,
            &regression.seeds,
        )?;
        Ok(compute_task_log_loss(&evaluation, 0) > regression.threshold)
    }

    fn scale_weight_decay(&self, program: &Program) -> Program {
        match get_weight_decay(program) {
            Some(_) => scale_constant(
                program,
                ensure_weight_decay(program),
                WEIGHT_DECAY,
                self.weight_decay_factor,
            ),
            None => program.clone(),
        }
    }
}

/// Returns `new / old` if that is a positive normal number, and otherwise 1.
fn compute_ratio(new: Option<f32>, old: Option<f32>) -> f32 {
    new.zip(old)
        .map(|(new, old)| new / old)
        .filter(|ratio| ratio.is_normal() && *ratio > 0.0)
        .unwrap_or(1.0)
}

/// Multiplies the constant `name` of `named`, which is `program` with that constant named. Returns
/// `program` unchanged if the naming added a statement.
fn scale_constant(program: &Program, mut named: Program, name: &str, factor: f32) -> Program {
    let constant = named
        .find_constant(name)
        .expect("the constant has been named");
    let value = constant.compute_scaled_value(factor.into(), 3);
    if named.call_count() > program.call_count() || factor == 1.0 || !value.is_finite() {
        return program.clone();
    }
    tune_constant(&mut named, &constant, value);
    named
}
