//! The tasks that optimizers are evaluated on.
//!
//! - [`spec`] describes tasks and suites, independently of what trains them.
//! - [`data`] loads and splits data sets.
//! - [`model`] has the networks and their gradients.
//! - [`training`] binds a description to a back end, and runs the native training loop.

#![warn(missing_docs)]

pub mod data;
pub mod error;
pub mod files;
pub mod model;
pub mod rng;
pub mod spec;
pub mod training;

pub use error::InputError;
