//! A run: its plan, its data and its results, and the order in which its stages execute.
//!
//! Nothing here formats a report.

mod data_files;
mod deadline;
mod environment;
mod merge;
mod plan;
mod results;
mod run;
mod stages;
mod status;
mod trained_suites;

pub use deadline::save_time_budget;
pub use merge::merge_runs;
pub use plan::Plan;
pub use results::{RunResults, Winner};
pub use run::Run;
pub use stages::RunExecution;
pub use trained_suites::SizedSuite;
