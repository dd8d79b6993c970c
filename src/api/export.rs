//! The command `export`.

use super::program_input::ProgramInput;
use crate::error::{Error, Result};
use crate::program_text::parse_source;
use dsl::{Graph, Program};
use proxy_tasks::error::{format_command, format_option};
use proxy_tasks::require;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// What a program is exported as.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExportTarget {
    /// A subclass of `torch.optim.Optimizer`.
    #[serde(alias = "pytorch")]
    Torch,
    /// A function that returns an Optax gradient transformation.
    #[serde(alias = "jax")]
    Optax,
    /// The update equations.
    Latex,
}

/// The request of [`export`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportRequest {
    /// The program.
    pub program: ProgramInput,
    /// What to export it as.
    #[serde(rename = "to")]
    pub target: ExportTarget,
    /// The name of the class or function. By default `Forged` or `forged`.
    pub name: Option<String>,
    /// Exports a program as the validation of the run `program` tuned it.
    #[serde(skip)]
    pub tuned: Option<TunedSelection>,
}

/// One program of a validation, as it was tuned for one task.
#[derive(Clone, Debug, Default)]
pub struct TunedSelection {
    /// The task's name. By default the last task, which is usually the largest.
    pub task_name: Option<String>,
    /// The name of a candidate or a baseline. By default the first candidate.
    pub program_name: Option<String>,
}

impl ExportRequest {
    /// Creates a request with the default name.
    pub fn new(program: ProgramInput, target: ExportTarget) -> ExportRequest {
        ExportRequest {
            program,
            target,
            name: None,
            tuned: None,
        }
    }
}

/// The report of [`export`].
#[derive(Clone, Debug, Serialize)]
pub struct ExportReport {
    /// The text of a file that does not need optforge.
    pub source: String,
}

impl Display for ExportReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.source)
    }
}

fn read_tuned_program(input: &ProgramInput, selection: &TunedSelection) -> Result<Program> {
    let create_error = |cause: &str| {
        Error::invalid_input(format!(
            "{} needs a finished validation, and {} {cause}; give a run of {}, or of {} with {}",
            format_option("tuned"),
            input.name,
            format_command("discover"),
            format_command("validate"),
            format_option("out")
        ))
    };
    let run = input
        .open_run_or_parent()?
        .ok_or_else(|| create_error("is not a run"))?;
    let validation = run
        .read_results()?
        .validation
        .ok_or_else(|| create_error("has none"))?;
    if Graph::new(&run.read_best_program()?).hash() != Graph::new(&input.program).hash() {
        return Err(create_error("is not the program that its run validated"));
    }
    let result = validation.find_task_result(
        selection.program_name.as_deref(),
        selection.task_name.as_deref(),
    )?;
    parse_source(&result.tuned_source, "the tuned program")
}

/// Translates a program to PyTorch, Optax or LaTeX.
pub fn export(request: ExportRequest) -> Result<ExportReport> {
    let name = request.name.as_deref();
    if let Some(name) = name {
        require!(
            dsl::export::is_python_name(name),
            "{name:?} cannot name the exported class or function; use letters, digits and _, as in MyOptimizer"
        );
    }
    let program = &match &request.tuned {
        Some(selection) => read_tuned_program(&request.program, selection)?,
        None => request.program.program,
    };
    let source = match request.target {
        ExportTarget::Torch => dsl::export::generate_torch(program, name.unwrap_or("Forged")),
        ExportTarget::Optax => dsl::export::generate_optax(program, name.unwrap_or("forged")),
        ExportTarget::Latex => dsl::export::generate_latex(program),
    };
    Ok(ExportReport { source })
}
