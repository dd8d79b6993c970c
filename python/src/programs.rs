//! Parses and loads programs.

use crate::errors::convert_error;
use optforge::ProgramInput;
use optforge::dsl::Graph;
use optforge::stages::validate::ValidationResult;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::path::PathBuf;

/// A valid program.
#[pyclass(frozen, get_all)]
pub struct ParsedProgram {
    /// The source in its printed form.
    source: String,
    /// The source as it was written, which error messages quote.
    original_source: String,
    /// The hash of what the program computes, in hexadecimal.
    hash: String,
    /// The run that it comes from.
    run_path: Option<PathBuf>,
    /// The run whose file `best.opt` it is.
    parent_run_path: Option<PathBuf>,
}

impl From<ProgramInput> for ParsedProgram {
    fn from(input: ProgramInput) -> ParsedProgram {
        ParsedProgram {
            source: input.program.to_string(),
            hash: Graph::new(&input.program).hash().to_string(),
            original_source: input.source,
            run_path: input.run_path,
            parent_run_path: input.parent_run_path,
        }
    }
}

/// Parses source text.
#[pyfunction]
pub fn parse_program(source: &str) -> PyResult<ParsedProgram> {
    let input = ProgramInput::parse("<string>", source).map_err(convert_error)?;
    Ok(input.into())
}

/// Returns the source of a program as `validation`, which is JSON, tuned it for a task.
#[pyfunction]
pub fn find_tuned_source(
    validation: &str,
    program_name: Option<&str>,
    task_name: Option<&str>,
) -> PyResult<String> {
    let validation: ValidationResult = serde_json::from_str(validation).map_err(|error| {
        PyValueError::new_err(format!("this is not the result of a validation: {error}"))
    })?;
    let result = validation
        .find_task_result(program_name, task_name)
        .map_err(convert_error)?;
    Ok(result.tuned_source.clone())
}

/// Loads a built-in, a file, `RUN` or `RUN:HASH`.
#[pyfunction]
pub fn load_program(py: Python, reference: &str) -> PyResult<ParsedProgram> {
    let input = py
        .detach(|| ProgramInput::load(reference))
        .map_err(convert_error)?;
    Ok(input.into())
}
