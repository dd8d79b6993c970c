//! The one tuner, for candidates and baselines alike.
//!
//! [`Tuner`] has an ask/tell interface, and knows nothing about training. [`TuningDriver`] answers
//! it with a [`Runner`](crate::execution::Runner).

mod coroutine;
mod driver;
mod hyperparameters;
mod model;
mod probe;
mod problem;
mod procedure;
mod reset;
mod scan;
mod scope;
mod space;
mod trials;
mod tuner;

pub use driver::{RATE_TRIAL_COUNT, TuningDriver};
pub use hyperparameters::Hyperparameters;
pub use problem::{TuningProblem, TuningResult, TuningStart, TuningState, TuningTrial};
pub use reset::reset_rates;
pub use scope::{TaskCapabilities, TuningScope};
pub use tuner::Tuner;
