//! Compares programs with tuned baselines on held-out tasks. It only reports, and selects nothing.
//!
//! The unit of evidence is a *replicate*: one independent tuning of one program on one task, and
//! its test losses on seeds of its own.

mod allocation;
mod config;
mod curve;
mod difference;
mod driver;
mod entries;
mod experiment;
mod result;
mod scaling;
#[cfg(test)]
mod scenarios;
#[cfg(test)]
mod simulation;
mod speedup;
mod summary;
mod time_estimate;
mod verdict;

pub use config::{BASELINES, ValidationConfig, ValidationProgram};
pub use driver::run_validation;
pub use result::{
    Comparison, Headline, Horizon, Sensitivity, TaskResult, ValidationResult, WallClockComparison,
};
pub use scaling::{RungResult, Scaling, Trend};
pub use speedup::Bound;
pub use verdict::{MARGIN, MIN_TEST_SIZE, Verdict};
