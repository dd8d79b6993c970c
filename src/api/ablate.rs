//! The command `ablate`.

use super::context::ExecutionContext;
use super::options::{SEED_COUNT_RANGE, check_option, create_divergence_error};
use super::program_input::ProgramInput;
use super::run_reports::write_blocks;
use super::session::Session;
use super::task_options::TaskOptions;
use crate::error::Result;
use crate::execution::EvaluatorFailure;
use crate::report::changes::describe_difference;
use crate::report::stages::describe_ablation;
use crate::stages::ablate::{AblationResult, run_ablation};
use crate::stages::changes::{StartDifference, ablate_changes};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

const DEFAULT_SEED_COUNT: usize = 8;

/// The request of [`ablate`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AblateRequest {
    /// The program.
    pub program: ProgramInput,
    /// Measures each change from this program, instead of each statement.
    #[serde(default)]
    pub start: Option<ProgramInput>,
    /// The number of fresh seeds that each variant is scored on. By default 8.
    #[serde(rename = "seeds")]
    pub seed_count: Option<usize>,
    /// Determines the seeds of tuning and of scoring.
    #[serde(default)]
    pub seed: u64,
    /// The tasks. By default those of the program's run, or else the suite `default`.
    #[serde(default)]
    pub tasks: TaskOptions,
}

impl AblateRequest {
    /// Creates a request with the default options.
    pub fn new(program: ProgramInput) -> AblateRequest {
        AblateRequest {
            program,
            start: None,
            seed_count: None,
            seed: 0,
            tasks: TaskOptions::default(),
        }
    }
}

/// The report of [`ablate`].
#[derive(Debug, Serialize)]
pub struct AblateReport {
    /// The effect of each live statement.
    #[serde(flatten)]
    pub result: AblationResult,
    /// With a start, the effect of each change from it. There are then no `lines`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_start: Option<StartDifference>,
    /// The failures of the user's evaluators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<EvaluatorFailure>,
}

/// Bypasses each live statement in turn, retunes, and measures the fitness that is lost.
pub fn ablate(request: AblateRequest, context: &ExecutionContext) -> Result<AblateReport> {
    let mut session = Session::new(context)?;
    let seed_count =
        check_option("seeds", request.seed_count, SEED_COUNT_RANGE)?.unwrap_or(DEFAULT_SEED_COUNT);
    let suite = session.load_suite_for(&request.tasks, &request.program)?;
    let tasks = session.prepare_tasks(&suite)?;
    session.check_program(&request.program, &tasks)?;
    suite.check_selectable()?;
    session.announce_tasks(&suite)?;
    let runner = session.create_runner()?;
    let program = &request.program.program;
    let mut from_start = None;
    let result = match &request.start {
        Some(start) => {
            session.check_program(start, &tasks)?;
            let (difference, fitness) = ablate_changes(
                &start.program,
                program,
                &tasks,
                request.seed,
                seed_count,
                &runner,
            )?;
            from_start = Some(difference);
            AblationResult {
                fitness,
                lines: Vec::new(),
            }
        }
        None => run_ablation(program, &tasks, request.seed, seed_count, &runner)?,
    };
    if result.fitness.is_none() {
        return Err(create_divergence_error(&request.program.name));
    }
    Ok(AblateReport {
        result,
        from_start,
        failures: session.list_failures(),
    })
}

impl Display for AblateReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let blocks = self
            .from_start
            .as_ref()
            .map_or_else(|| describe_ablation(&self.result), describe_difference);
        write_blocks(formatter, blocks, &self.failures)
    }
}
