//! The command `tune`.

use super::context::ExecutionContext;
use super::options::{TRIAL_COUNT_RANGE, check_option, create_divergence_error};
use super::program_input::ProgramInput;
use super::run_reports::write_blocks;
use super::session::Session;
use super::task_options::TaskOptions;
use crate::error::Result;
use crate::execution::{EvaluatorFailure, estimate_flops};
use crate::report::Block;
use crate::report::format::format_fitness;
use crate::stages::search::SearchConfig;
use crate::statistics::{SeedPurpose, derive_seeds};
use crate::tuning::{TuningDriver, TuningScope};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// The request of [`tune`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TuneRequest {
    /// The program.
    pub program: ProgramInput,
    /// The number of trials. By default 48, or 12 for an evaluator.
    #[serde(rename = "trials")]
    pub trial_count: Option<usize>,
    /// The number of seeds of each trial. By default 2, or 1 for an evaluator.
    #[serde(rename = "seeds")]
    pub seed_count: Option<usize>,
    /// Determines the seeds of tuning and of scoring.
    #[serde(default)]
    pub seed: u64,
    /// The tasks. By default those of the program's run, or else the suite `default`.
    #[serde(default)]
    pub tasks: TaskOptions,
}

impl TuneRequest {
    /// Creates a request with the default options.
    pub fn new(program: ProgramInput) -> TuneRequest {
        TuneRequest {
            program,
            trial_count: None,
            seed_count: None,
            seed: 0,
            tasks: TaskOptions::default(),
        }
    }
}

/// The report of [`tune`]. Its text is a valid program.
#[derive(Clone, Debug, Serialize)]
pub struct TuneReport {
    /// The source of the tuned program.
    #[serde(rename = "program")]
    pub source: String,
    /// Its fitness on fresh seeds.
    pub fitness: Option<f64>,
    /// The fitness of the program as it was written, on the same seeds.
    pub untuned_fitness: Option<f64>,
    /// The number of trials that were made.
    #[serde(rename = "trials")]
    pub trial_count: usize,
    /// The number of fresh seeds.
    #[serde(skip)]
    pub fresh_seed_count: usize,
    /// The failures of the user's evaluators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<EvaluatorFailure>,
}

/// Tunes a program's constants.
pub fn tune(request: TuneRequest, context: &ExecutionContext) -> Result<TuneReport> {
    let mut session = Session::new(context)?;
    let trial_count = check_option("trials", request.trial_count, TRIAL_COUNT_RANGE)?;
    let seed_count = check_option("seeds", request.seed_count, 1..=1000)?;
    request.program.check_frozen_lines()?;
    let suite = session.load_suite_for(&request.tasks, &request.program)?;
    let tasks = session.prepare_tasks(&suite)?;
    session.check_program(&request.program, &tasks)?;
    suite.check_selectable()?;
    session.announce_tasks(&suite)?;

    let default = SearchConfig::for_backend(suite.get_backend());
    let runner = session.create_runner()?;
    let driver = TuningDriver {
        runner: &runner,
        tasks: &tasks,
        seeds: &derive_seeds(
            request.seed,
            SeedPurpose::Tuning,
            0..seed_count.unwrap_or(default.tuning_seed_count),
        ),
        trial_count: trial_count.unwrap_or(default.tuning_trial_count),
        scope: TuningScope::Constants,
    };
    let program = &request.program.program;
    let fresh_seeds = derive_seeds(
        request.seed,
        SeedPurpose::Reporting,
        0..default.fresh_seed_count,
    );
    session.progress.start_stage(
        format!("Tuning with {} trials", driver.trial_count),
        driver.estimate_flops(program)
            + estimate_flops(program, &tasks) * (2 * fresh_seeds.len()) as f64,
    );
    let result = driver.tune(program)?;
    if result.rank.get_fitness().is_none() {
        return Err(create_divergence_error(&request.program.name));
    }
    let evaluations =
        runner.evaluate_programs([&result.best.program, program], &tasks, &fresh_seeds)?;
    Ok(TuneReport {
        source: dsl::transform::name_values(&result.best.program).to_string(),
        fitness: evaluations[0].compute_fitness(),
        untuned_fitness: evaluations[1].compute_fitness(),
        trial_count: result.trials.len(),
        fresh_seed_count: fresh_seeds.len(),
        failures: session.list_failures(),
    })
}

impl Display for TuneReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let text = format!(
            "# Fitness on {} fresh seeds: {}; as it was written: {}. Lower is better.\n\n{}",
            self.fresh_seed_count,
            format_fitness(self.fitness),
            format_fitness(self.untuned_fitness),
            self.source,
        );
        write_blocks(formatter, vec![Block::Code(text)], &self.failures)
    }
}
