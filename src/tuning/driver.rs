//! Answers tuners by training.

use super::hyperparameters::Hyperparameters;
use super::problem::{TuningProblem, TuningResult, TuningStart};
use super::scope::{TaskCapabilities, TuningScope};
use super::tuner::Tuner;
use crate::error::Result;
use crate::execution::{EvaluationHandle, Runner, estimate_flops, map_concurrently};
use crate::statistics::{Evaluation, compute_mean};
use dsl::transform::{ensure_step_size, tune_constant};
use dsl::{Program, TensorRole};
use proxy_tasks::training::Task;
use std::sync::Arc;

/// The number of trials for tuning only the step size and the weight decay.
pub const RATE_TRIAL_COUNT: usize = 10;
/// The number of trials for each task's own step size.
const PER_TASK_TRIAL_COUNT: usize = 5;

/// Tunes programs on a fixed list of tasks and seeds.
#[derive(Clone, Copy)]
pub struct TuningDriver<'a> {
    /// Trains the trials.
    pub runner: &'a Runner,
    /// Each trial trains on all of these.
    pub tasks: &'a [Arc<Task>],
    /// Each trial trains with all of these.
    pub seeds: &'a [u64],
    /// The maximum number of trials.
    pub trial_count: usize,
    /// What may change.
    pub scope: TuningScope,
}

impl Hyperparameters {
    /// Starts training with these hyperparameters on every task for every seed.
    pub fn start_evaluation(
        &self,
        runner: &Runner,
        tasks: &[Arc<Task>],
        seeds: &[u64],
    ) -> Result<EvaluationHandle> {
        runner.start_evaluation(&self.program, &self.adapt_tasks(tasks)?, seeds)
    }

    /// Returns `tasks` with these step scales.
    fn adapt_tasks(&self, tasks: &[Arc<Task>]) -> Result<Vec<Arc<Task>>> {
        if self.step_scales.is_empty() {
            return Ok(tasks.to_vec());
        }
        let mut variants = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            variants.push(task.create_variant(|spec| {
                spec.step_scale *= self.step_scales.get(index).unwrap_or(&1.0);
            })?);
        }
        Ok(variants)
    }
}

/// An evaluator's model is unknown, so it may have any role.
fn has_role(task: &Task, role: TensorRole) -> bool {
    task.get_layout()
        .is_none_or(|layout| layout.tensors().iter().any(|tensor| tensor.role == role))
}

/// A tuner, and the evaluations of the points that it has asked for.
struct ActiveTuner<'a> {
    driver: TuningDriver<'a>,
    tuner: Tuner,
    evaluations: Vec<EvaluationHandle>,
}

impl ActiveTuner<'_> {
    fn start_evaluations(&mut self) -> Result<()> {
        let TuningDriver {
            runner,
            tasks,
            seeds,
            ..
        } = self.driver;
        for point in self.tuner.ask() {
            self.evaluations
                .push(point.start_evaluation(runner, tasks, seeds)?);
        }
        Ok(())
    }

    fn prefetch_likely_points(&self) -> Result<()> {
        let TuningDriver {
            runner,
            tasks,
            seeds,
            ..
        } = self.driver;
        let points = self.tuner.get_likely_points().iter();
        for point in points.take_while(|_| runner.can_prefetch(tasks)) {
            runner.prefetch_evaluation(&point.program, &point.adapt_tasks(tasks)?, seeds);
        }
        Ok(())
    }

    fn wait_and_tell(&mut self) -> Result<()> {
        self.prefetch_likely_points()?;
        let mut ranks = Vec::new();
        for evaluation in self.evaluations.drain(..) {
            ranks.push(evaluation.wait()?.compute_rank());
        }
        self.tuner.tell(ranks);
        self.start_evaluations()
    }
}

/// Runs all tuners to their ends. While it waits for one, the jobs of the others keep running.
fn finish_tuners(mut tuners: Vec<ActiveTuner>) -> Result<Vec<TuningResult>> {
    while tuners.iter().any(|active| !active.evaluations.is_empty()) {
        tuners.iter_mut().try_for_each(ActiveTuner::wait_and_tell)?;
    }
    let results = tuners.into_iter().map(|active| active.tuner.into_result());
    Ok(results
        .map(|result| result.expect("the tuner asks for nothing more"))
        .collect())
}

impl<'a> TuningDriver<'a> {
    /// Creates a driver that tunes only the step size and the weight decay.
    pub fn for_rates(runner: &'a Runner, tasks: &'a [Arc<Task>], seeds: &'a [u64]) -> Self {
        TuningDriver {
            runner,
            tasks,
            seeds,
            trial_count: RATE_TRIAL_COUNT,
            scope: TuningScope::Rates,
        }
    }

    /// Estimates the operations of tuning `program`.
    pub fn estimate_flops(&self, program: &Program) -> f64 {
        estimate_flops(program, self.tasks) * (self.trial_count * self.seeds.len()) as f64
    }

    /// Tunes from `start`, with one step size for all tasks.
    pub fn tune(&self, start: impl Into<TuningStart>) -> Result<TuningResult> {
        let start = start.into();
        let untrained_fitness = match start {
            TuningStart::Point(_) => Some(self.evaluate_untrained()?),
            TuningStart::Continuation(_) => None,
        };
        let tuner = self.start_tuner(start, untrained_fitness)?;
        Ok(finish_tuners(vec![tuner])?.remove(0))
    }

    /// Tunes `programs` concurrently, and evaluates each result on `fresh_seeds`.
    pub fn tune_and_evaluate(
        &self,
        programs: &[Program],
        fresh_seeds: &[u64],
    ) -> Result<Vec<Evaluation>> {
        // Every tuning starts with these jobs, and an evaluator must not be asked twice.
        self.evaluate_untrained()?;
        map_concurrently(programs, |program| {
            let tuned = self.tune(program)?.best.program;
            self.runner
                .evaluate_program(&tuned, self.tasks, fresh_seeds)
        })
    }

    /// Tunes a program that is already near its optimum on these tasks, without any scan.
    pub fn retune(&self, program: &Program) -> Result<TuningResult> {
        let start = Hyperparameters {
            tuned_step_count: Some(self.compute_mean_step_count()),
            ..program.into()
        };
        Ok(finish_tuners(vec![self.start_tuner(start.into(), None)?])?.remove(0))
    }

    /// Tunes from `start`, with a step size for each task. The program gets their geometric mean.
    pub fn tune_per_task(&self, start: impl Into<Hyperparameters>) -> Result<TuningResult> {
        let mut start = start.into();
        start.step_scales.clear();
        if self.tasks.len() == 1 || self.trial_count <= PER_TASK_TRIAL_COUNT {
            return self.tune(start);
        }
        start.program = ensure_step_size(&start.program);
        // Each task's own scan replaces the prediction of its step size from the horizon.
        let was_tuned = start.tuned_step_count.take().is_some();
        let mut tuners = Vec::new();
        for task in self.tasks {
            let driver = TuningDriver {
                tasks: std::slice::from_ref(task),
                trial_count: PER_TASK_TRIAL_COUNT,
                scope: TuningScope::StepSize,
                ..*self
            };
            tuners.push(
                driver.start_tuner(start.clone().into(), Some(driver.evaluate_untrained()?))?,
            );
        }
        let log_step_sizes: Vec<f64> = finish_tuners(tuners)?
            .iter()
            .map(|result| {
                f64::from(result.best.get_step_size().value.abs())
                    .max(1e-30)
                    .ln()
            })
            .collect();

        let log_mean = compute_mean(&log_step_sizes);
        let round_exp =
            |log_value: f64| dsl::round_to_significant_digits(log_value.exp(), 3) as f32;
        let step_size = start.get_step_size();
        tune_constant(
            &mut start.program,
            &step_size,
            round_exp(log_mean).copysign(step_size.value),
        );
        start.step_scales = log_step_sizes
            .iter()
            .map(|log_size| round_exp(log_size - log_mean))
            .collect();
        start.tuned_step_count = was_tuned.then(|| self.compute_mean_step_count());
        let driver = TuningDriver {
            trial_count: self.trial_count - PER_TASK_TRIAL_COUNT,
            ..*self
        };
        Ok(finish_tuners(vec![driver.start_tuner(start.into(), None)?])?.remove(0))
    }

    /// Returns the fitness of the untrained models, against which a tuner measures learning.
    pub fn evaluate_untrained(&self) -> Result<f64> {
        let evaluation = self
            .runner
            .evaluate_untrained(self.tasks, &self.seeds[..1])?;
        Ok(evaluation.compute_fitness().unwrap_or(0.0))
    }

    fn compute_mean_step_count(&self) -> f64 {
        let step_counts = self
            .tasks
            .iter()
            .map(|task| f64::from(task.spec.step_count));
        compute_mean(&step_counts.collect::<Vec<_>>())
    }

    fn start_tuner(
        &self,
        start: TuningStart,
        untrained_fitness: Option<f64>,
    ) -> Result<ActiveTuner<'a>> {
        let tuner = Tuner::new(TuningProblem {
            start,
            scope: self.scope,
            trial_count: self.trial_count,
            untrained_fitness,
            mean_step_count: self.compute_mean_step_count(),
            capabilities: TaskCapabilities {
                follows_schedule: self.tasks.iter().all(|task| task.spec.follows_schedule()),
                roles: TensorRole::ALL
                    .into_iter()
                    .filter(|&role| self.tasks.iter().any(|task| has_role(task, role)))
                    .collect(),
            },
            seed: self.seeds[0],
        });
        let mut active = ActiveTuner {
            driver: *self,
            tuner,
            evaluations: Vec::new(),
        };
        active.start_evaluations()?;
        Ok(active)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::testing::{FormulaExecutor, create_tasks};
    use crate::program_text::get_builtin;
    use dsl::STEP_SIZE;

    #[test]
    fn tune_per_task_finds_the_step_size_of_each_task() {
        const OPTIMA: [f32; 2] = [5e-4, 2e-3];
        let executor = FormulaExecutor::new(|program, task, _| {
            let Some(step_size) = program.find_constant(STEP_SIZE) else {
                return Some(1e9);
            };
            let optimum = OPTIMA[task.name.parse::<usize>().unwrap()];
            Some(
                (step_size.value * task.step_scale / optimum)
                    .ln()
                    .powi(2)
                    .exp()
                    .into(),
            )
        });
        let runner = executor.create_runner();
        let tasks = create_tasks(2);
        let driver = TuningDriver::for_rates(&runner, &tasks, &[0]);
        let best = driver.tune_per_task(&get_builtin("adam")).unwrap().best;
        for (scale, optimum) in best.step_scales.iter().zip(OPTIMA) {
            assert!(
                (best.get_step_size().value * scale / optimum - 1.0).abs() < 0.02,
                "{best:?}"
            );
        }
        assert_eq!(best.step_scales.len(), 2);
    }
}
