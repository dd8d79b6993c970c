//! Turns results into documents, for the terminal and for the HTML report.
//!
//! It is pure: nothing here trains, opens a run or writes a file.

mod artifacts;
mod axis;
mod blocks;
pub mod changes;
mod chart;
pub mod comparison;
mod equations;
mod figures;
pub mod format;
mod overview;
mod page;
mod paths;
pub mod program;
mod reproduction;
mod scaling;
mod snapshot;
pub mod stages;
pub mod summary;
mod tasks;
mod tuned_settings;
pub mod validation;

pub use artifacts::Artifact;
pub use blocks::{Block, format_columns, render_text};
pub use page::{ReportPage, render_report};
pub use snapshot::{BestProgram, RunSnapshot, SearchHistory};
