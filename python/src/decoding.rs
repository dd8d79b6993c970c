//! Deserializes keyword arguments, with errors that name the keyword.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

/// The keys under which a request nests keyword arguments.
const GROUP_KEYS: [&str; 2] = ["search", "tasks"];

/// What `serde` says that it expected, and the same in Python's terms.
const EXPECTED_TYPES: [(&str, &str); 6] = [
    ("expected u32", "expected an integer from 0 to 2**32 - 1"),
    ("expected u64", "expected an integer from 0 to 2**64 - 1"),
    ("expected usize", "expected an integer of 0 or more"),
    ("expected f32", "expected a number"),
    ("expected path string", "expected a path"),
    ("expected string or map", "expected a string"),
];

/// Deserializes the JSON object `json`, whose keys are keywords.
pub fn decode_arguments<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    // Errors from a `Value` have no line and column, which would mean nothing to the caller.
    let value: serde_json::Value = serde_json::from_str(json)
        .map_err(|error| PyValueError::new_err(format!("cannot read the arguments: {error}")))?;
    serde_path_to_error::deserialize(value).map_err(convert_decoding_error)
}

fn convert_decoding_error(error: serde_path_to_error::Error<serde_json::Error>) -> PyErr {
    let mut cause = error.inner().to_string();
    let is_type_error = cause.starts_with("invalid type");
    for (rust_text, python_text) in EXPECTED_TYPES {
        if let Some(prefix) = cause.strip_suffix(rust_text) {
            cause = format!("{prefix}{python_text}");
        }
    }
    let keyword = error.path().iter().find_map(|segment| match segment {
        Segment::Map { key } if !GROUP_KEYS.contains(&key.as_str()) => Some(key),
        _ => None,
    });
    let message = match keyword {
        Some(keyword) => format!("cannot use {keyword}=: {cause}"),
        None => cause,
    };
    if is_type_error {
        PyTypeError::new_err(message)
    } else {
        PyValueError::new_err(message)
    }
}
