//! The command `merge`.

use super::context::ExecutionContext;
use super::run_execution::finish_run;
use super::run_reports::SearchReport;
use super::session::Session;
use crate::error::Result;
use crate::pipeline::{Run, merge_runs};
use serde::Deserialize;
use std::path::PathBuf;

/// The request of [`merge`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MergeRequest {
    /// The runs to merge. They must have the same tasks, and are only read.
    #[serde(rename = "runs")]
    pub run_paths: Vec<PathBuf>,
    /// The merged run's directory. By default, the first unused `runs/merge-N`.
    #[serde(rename = "out")]
    pub output_directory: Option<PathBuf>,
    /// Determines the seeds of selection and scoring. By default, the first run's seed.
    pub seed: Option<u64>,
}

/// Pools several searches, and selects the best of their programs on shared seeds.
pub fn merge(request: MergeRequest, context: &ExecutionContext) -> Result<SearchReport> {
    let session = Session::new(context)?;
    let runs: Vec<Run> = request
        .run_paths
        .iter()
        .map(|path| Run::open_for_reading(path))
        .collect::<Result<_>>()?;
    let path = request.output_directory.as_deref();
    let merged = merge_runs(
        &runs,
        path,
        request.seed,
        &session.datasets,
        &session.progress,
    )?;
    finish_run(&merged, &session).map(SearchReport::from)
}
