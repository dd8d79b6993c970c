//! The command `resume`.

use super::context::ExecutionContext;
use super::options::{check_budget_options, deserialize_duration};
use super::run_execution::{finish_funnel, finish_run, open_run};
use super::run_reports::{DiscoverReport, FunnelReport, SearchReport, ValidateReport};
use super::session::Session;
use crate::error::Result;
use crate::pipeline::{Plan, save_time_budget};
use crate::stages::search::extend_budget;
use proxy_tasks::require;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

/// The request of [`resume`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeRequest {
    /// The run's directory.
    #[serde(rename = "run")]
    pub run_path: PathBuf,
    /// Extends the search to this many programs in total.
    #[serde(rename = "programs")]
    pub program_count: Option<u64>,
    /// Extends the search by this much time.
    #[serde(deserialize_with = "deserialize_duration")]
    pub time: Option<Duration>,
    /// The new locations of data files that have moved, or directories that hold them.
    #[serde(rename = "data")]
    pub data_paths: Vec<PathBuf>,
    /// If it is given, it must be the run's seed.
    pub seed: Option<u64>,
}

/// The report of [`resume`], which is that of the command that was continued.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum ResumeReport {
    /// A search or a merge.
    Search(Box<SearchReport>),
    /// A whole pipeline.
    Discover(Box<DiscoverReport>),
    /// A validation.
    Validate(Box<ValidateReport>),
    /// A funnel that was interrupted.
    Funnel(Box<FunnelReport>),
}

impl Display for ResumeReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ResumeReport::Search(report) => report.fmt(formatter),
            ResumeReport::Discover(report) => report.fmt(formatter),
            ResumeReport::Validate(report) => report.fmt(formatter),
            ResumeReport::Funnel(report) => report.fmt(formatter),
        }
    }
}

/// Continues a run that was stopped, or extends the search of one that has finished.
pub fn resume(request: ResumeRequest, context: &ExecutionContext) -> Result<ResumeReport> {
    let session = Session::new(context)?;
    let extends_search = check_budget_options(request.program_count, request.time)?;
    let mut run = open_run(&request.run_path, request.seed)?;
    if extends_search {
        run.get_pipeline_config()?;
        require!(
            !matches!(run.plan, Plan::Merge { .. }),
            "a merged run cannot be extended; extend its searches, and merge them again"
        );
    }
    // A finished run needs no data, so it must open even if a newer reader would refuse its file.
    let will_train =
        extends_search || run.read_unfinished_funnel()?.is_some() || !run.is_finished()?;
    if will_train || run.has_current_reader()? || !request.data_paths.is_empty() {
        run.update_data_paths(&request.data_paths, &session.datasets)?;
    }
    if extends_search {
        let added_seconds = request.time.map(|time| time.as_secs_f64());
        extend_budget(run.get_database(), request.program_count, added_seconds)?;
        save_time_budget(run.get_database(), None)?;
    } else if let Some(config) = run.read_unfinished_funnel()? {
        return Ok(ResumeReport::Funnel(Box::new(finish_funnel(
            &run, &config, &session,
        )?)));
    }
    let files = finish_run(&run, &session)?;
    Ok(match run.plan {
        Plan::Search(_) | Plan::Merge { .. } => ResumeReport::Search(Box::new(files.into())),
        Plan::Discover(_) => ResumeReport::Discover(Box::new(files.into())),
        Plan::Validate { .. } => ResumeReport::Validate(Box::new(files.into())),
    })
}
