//! The command `eval`.

use super::context::ExecutionContext;
use super::options::check_option;
use super::program_input::ProgramInput;
use super::run_reports::write_blocks;
use super::session::Session;
use super::task_options::TaskOptions;
use crate::error::Result;
use crate::execution::{EvaluatorFailure, estimate_flops};
use crate::report::Block;
use crate::report::format::{MISSING, format_fitness, format_interval, format_loss};
use crate::statistics::{CONFIDENCE, Interval, compute_mean};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

const DEFAULT_SEED_COUNT: usize = 4;

/// The request of [`evaluate`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvalRequest {
    /// The program.
    pub program: ProgramInput,
    /// The number of consecutive seeds to train on. By default 4.
    #[serde(rename = "seeds")]
    pub seed_count: Option<usize>,
    /// The first seed.
    #[serde(default)]
    pub seed: u64,
    /// The tasks. By default those of the program's run, or else the suite `default`.
    #[serde(default)]
    pub tasks: TaskOptions,
}

impl EvalRequest {
    /// Creates a request with the default options.
    pub fn new(program: ProgramInput) -> EvalRequest {
        EvalRequest {
            program,
            seed_count: None,
            seed: 0,
            tasks: TaskOptions::default(),
        }
    }
}

/// The result of training on one task with one seed.
#[derive(Clone, Debug, Serialize)]
pub struct EvalRecord {
    /// The task's name.
    #[serde(rename = "task")]
    pub task_name: String,
    /// The seed.
    pub seed: u64,
    /// The final loss, or `None` if training diverged.
    pub loss: Option<f64>,
    /// The final accuracy, for a classification task.
    pub accuracy: Option<f64>,
    /// Whether training diverged.
    #[serde(rename = "diverged")]
    pub has_diverged: bool,
    /// The number of steps taken.
    #[serde(rename = "steps")]
    pub step_count: u32,
}

/// The report of [`evaluate`].
#[derive(Clone, Debug, Serialize)]
pub struct EvalReport {
    /// The weighted mean log loss, or `None` if any training run diverged. Lower is better.
    pub fitness: Option<f64>,
    /// The same with its 95% interval, if there are at least two seeds.
    pub interval: Option<Interval>,
    /// One for each task and seed, task by task.
    #[serde(rename = "runs")]
    pub records: Vec<EvalRecord>,
    /// The failures of the user's evaluators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<EvaluatorFailure>,
}

/// Trains with a program exactly as it is written.
pub fn evaluate(request: EvalRequest, context: &ExecutionContext) -> Result<EvalReport> {
    let mut session = Session::new(context)?;
    let seed_count =
        check_option("seeds", request.seed_count, 1..=100_000)?.unwrap_or(DEFAULT_SEED_COUNT);
    let seeds: Vec<u64> = (0..seed_count as u64)
        .map(|offset| request.seed.wrapping_add(offset))
        .collect();
    let suite = session.load_suite_for(&request.tasks, &request.program)?;
    let tasks = session.prepare_tasks(&suite)?;
    session.check_program(&request.program, &tasks)?;
    let program = &request.program.program;
    session.announce_tasks(&suite)?;
    session.progress.start_stage(
        format!("Training on {seed_count} seeds"),
        estimate_flops(program, &tasks) * seed_count as f64,
    );
    let evaluation = session
        .create_runner()?
        .evaluate_program(program, &tasks, &seeds)?;

    let mut records = Vec::new();
    for (task_index, task) in tasks.iter().enumerate() {
        for (samples, &seed) in evaluation.samples_by_seed.iter().zip(&seeds) {
            let outcome = samples[task_index].outcome;
            records.push(EvalRecord {
                task_name: task.spec.name.clone(),
                seed,
                loss: outcome.loss,
                accuracy: outcome.accuracy,
                has_diverged: outcome.loss.is_none(),
                step_count: outcome.step_count,
            });
        }
    }
    Ok(EvalReport {
        fitness: evaluation.compute_fitness(),
        interval: evaluation
            .compute_seed_fitnesses()
            .and_then(|fitnesses| Interval::from_samples(&fitnesses, CONFIDENCE)),
        records,
        failures: session.list_failures(),
    })
}

impl Display for EvalReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let rows = self
            .records
            .chunk_by(|a, b| a.task_name == b.task_name)
            .map(create_task_row);
        let fitness = match self.interval {
            Some(_) => format_interval(self.interval),
            None => format_fitness(self.fitness),
        };
        let blocks = vec![
            Block::from_rows(["task", "loss", "accuracy", "diverged"], rows),
            Block::Text(format!(
                "Fitness (mean log loss; lower is better) [95% interval]: {fitness}"
            )),
        ];
        write_blocks(formatter, blocks, &self.failures)
    }
}

fn create_task_row(records: &[EvalRecord]) -> [String; 4] {
    let average = |get_value: fn(&EvalRecord) -> Option<f64>| {
        let values: Vec<f64> = records.iter().filter_map(get_value).collect();
        (!values.is_empty()).then(|| compute_mean(&values))
    };
    let divergence_count = records.iter().filter(|record| record.has_diverged).count();
    [
        records[0].task_name.clone(),
        average(|record| record.loss).map_or(MISSING.into(), format_loss),
        average(|record| record.accuracy).map_or(MISSING.into(), |accuracy| {
            format!("{:.1}%", 100.0 * accuracy)
        }),
        format!("{divergence_count} of {}", records.len()),
    ]
}
