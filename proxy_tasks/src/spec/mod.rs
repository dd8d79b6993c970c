//! Descriptions of tasks and suites. Nothing here loads data or trains.

mod model_source;
mod schedule;
mod suite;
mod task;

pub use model_source::{Backend, ModelSource};
pub use schedule::{Decay, Schedule};
pub use suite::{Suite, Tier};
pub use task::TaskSpec;
