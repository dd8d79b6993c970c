//! Finds the shortest program with the same fitness, and confirms it on larger tasks.

mod acceptance;
mod config;
mod confirmation;
mod driver;
mod result;
mod shrinking;
mod simplifier;

pub use config::SimplifyConfig;
pub use driver::run_simplification;
pub use result::{Change, ChangeKind, Confirmation, MeasurementLimit, SimplifyResult};
