//! The stages of the pipeline. Each takes prepared tasks and a
//! [`Runner`](crate::execution::Runner), and returns a serializable result.
//!
//! A stage knows nothing about models, threads or the other stages.

pub mod ablate;
mod baseline_cost;
pub mod changes;
pub mod funnel;
pub mod search;
pub mod simplify;
pub mod validate;
