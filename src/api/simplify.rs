//! The command `simplify`.

use super::context::ExecutionContext;
use super::options::{SEED_COUNT_RANGE, check_option, create_divergence_error};
use super::program_input::ProgramInput;
use super::run_reports::write_blocks;
use super::session::Session;
use super::task_options::TaskOptions;
use crate::config::{EffortLevel, Tiers};
use crate::error::Result;
use crate::execution::EvaluatorFailure;
use crate::report::stages::describe_simplification;
use crate::report::{Block, render_text};
use crate::stages::simplify::{SimplifyResult, run_simplification};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// The request of [`simplify`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SimplifyRequest {
    /// The program.
    pub program: ProgramInput,
    /// The number of shared seeds that each change is measured on. By default 8, or 4 for an
    /// evaluator.
    #[serde(rename = "seeds")]
    pub seed_count: Option<usize>,
    /// Determines all seeds.
    #[serde(default)]
    pub seed: u64,
    /// The tasks. By default those of the program's run, or else the suite `default`.
    #[serde(default)]
    pub tasks: TaskOptions,
}

impl SimplifyRequest {
    /// Creates a request with the default options.
    pub fn new(program: ProgramInput) -> SimplifyRequest {
        SimplifyRequest {
            program,
            seed_count: None,
            seed: 0,
            tasks: TaskOptions::default(),
        }
    }
}

/// The report of [`simplify`]. Its text is a valid program.
#[derive(Clone, Debug, Serialize)]
pub struct SimplifyReport {
    /// The simplified program, and the changes that led to it.
    #[serde(flatten)]
    pub result: SimplifyResult,
    /// The failures of the user's evaluators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<EvaluatorFailure>,
}

/// Finds the shortest program with the same fitness.
pub fn simplify(request: SimplifyRequest, context: &ExecutionContext) -> Result<SimplifyReport> {
    let mut session = Session::new(context)?;
    let seed_count = check_option("seeds", request.seed_count, SEED_COUNT_RANGE)?;
    request.program.check_frozen_lines()?;
    let suite = session.load_suite_for(&request.tasks, &request.program)?;
    let tasks = session.prepare_tasks(&suite)?;
    session.check_program(&request.program, &tasks)?;
    suite.check_selectable()?;
    let tiers = Tiers::for_simplification(&suite, &session.datasets)?;
    let mut config = EffortLevel::for_backend(suite.get_backend()).plan_simplification(&tiers);
    config.seed_count = seed_count.unwrap_or(config.seed_count);
    let confirmation_tasks = session.prepare_tasks(&config.confirmation_suite)?;
    session.check_program(&request.program, &confirmation_tasks)?;
    session.announce_tasks(&suite)?;

    let runner = session.create_runner()?;
    let program = &request.program.program;
    let result = run_simplification(
        &config,
        program,
        &tasks,
        &confirmation_tasks,
        request.seed,
        &runner,
    )?;
    Ok(SimplifyReport {
        result: result.ok_or_else(|| create_divergence_error(&request.program.name))?,
        failures: session.list_failures(),
    })
}

impl Display for SimplifyReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        for line in render_text(&describe_simplification(&self.result)).lines() {
            text += format!("# {line}").trim_end();
            text.push('\n');
        }
        // The blank line keeps these comments from becoming the description of the program.
        text.push('\n');
        write_blocks(
            formatter,
            vec![Block::Code(text + &self.result.source)],
            &self.failures,
        )
    }
}
