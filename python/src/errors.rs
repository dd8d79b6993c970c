//! Converts the library's errors to Python exceptions.

use crate::spelling::PythonSpelling;
use optforge::Error;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    optforge,
    EvaluatorError,
    PyRuntimeError,
    "An evaluator fails with every program, including AdamW, SGD and Lion."
);

/// The message for a command that was cancelled. Ctrl-C raises Python's own `KeyboardInterrupt`.
pub const CANCELLED_MESSAGE: &str =
    "the command was stopped before its end; `Run.resume()` continues a run";

/// Returns the exception for `error`, with its options and commands in Python's spelling.
pub fn convert_error(error: Error) -> PyErr {
    let message = error.render(&PythonSpelling);
    match error {
        Error::InvalidInput(_) => PyValueError::new_err(message),
        Error::Interrupted => PyRuntimeError::new_err(CANCELLED_MESSAGE),
        Error::Evaluator(_) => EvaluatorError::new_err(message),
        Error::Failure(_) => PyRuntimeError::new_err(message),
    }
}
