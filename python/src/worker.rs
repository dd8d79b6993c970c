//! The part of a cluster that runs on each worker process.

use crate::errors::convert_error;
use optforge::execution::backends;
use pyo3::prelude::*;

/// Runs job batches, and keeps their data sets.
#[pyclass]
#[derive(Default)]
pub struct Worker(backends::Worker);

#[pymethods]
impl Worker {
    #[new]
    fn new() -> Worker {
        Worker::default()
    }

    /// Whether the data set with `digest` has been added.
    fn has_dataset(&self, digest: &str) -> bool {
        self.0.has_dataset(digest)
    }

    /// Adds a data set from `Session.encode_dataset`.
    fn add_dataset(&mut self, dataset: &[u8]) -> PyResult<()> {
        self.0.add_dataset(dataset).map_err(convert_error)
    }

    /// Runs the `request` of a batch, and returns the response for `Session.complete_batch`.
    fn run_batch(&self, py: Python, request: &[u8]) -> PyResult<Vec<u8>> {
        py.detach(|| self.0.run_batch(request))
            .map_err(convert_error)
    }
}
