//! The extension module `optforge._native`, which adapts the library's requests and reports.
//!
//! Rust never calls Python. A command runs on its own thread, and the Python thread polls its
//! [`session::Session`] for progress lines, evaluator trials, requests for proposals and job batches.

mod commands;
mod decoding;
mod errors;
mod programs;
mod proposer;
mod session;
mod spelling;
mod worker;

use pyo3::prelude::*;
use std::ffi::OsString;
use std::path::PathBuf;

/// Runs the `optforge` command with `arguments`, and returns its exit code.
#[pyfunction]
fn run_command_line(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| optforge::cli::run_command_line(arguments))
}

/// Returns the results of the finished stages of the run in `run_path`, as JSON.
#[pyfunction]
fn read_results(py: Python, run_path: PathBuf) -> PyResult<String> {
    let results = py
        .detach(|| optforge::read_results(&run_path))
        .map_err(errors::convert_error)?;
    Ok(serde_json::to_string(&results).expect("results serialize"))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        commands::Report,
        errors::EvaluatorError,
        programs::{ParsedProgram, find_tuned_source, load_program, parse_program},
        read_results, run_command_line,
        session::{JobBatch, Session, Trial},
        worker::Worker,
    };

    #[pymodule_export]
    const SHUTDOWN_TIMEOUT_SECONDS: f64 = optforge::cli::SHUTDOWN_TIMEOUT.as_secs_f64();
}
