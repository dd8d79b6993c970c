//! What a tuner may change.

use dsl::TensorRole;

/// Which constants and options are tuned. Each scope includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum TuningScope {
    /// Only the step size.
    StepSize,
    /// Also the weight decay, if the program has one.
    Rates,
    /// All constants. Weight decay is added to a program that has none.
    Constants,
    /// Also a step size and a weight decay for each role, the schedule's shape and gradient
    /// clipping, which become lines of the program.
    Full,
}

/// The properties of the tasks that decide which options have an effect.
#[derive(Clone, Debug)]
pub struct TaskCapabilities {
    /// Whether all tasks follow the schedule that they are given.
    pub follows_schedule: bool,
    /// The roles that the tasks' tensors have.
    pub roles: Vec<TensorRole>,
}
