//! Compiles a graph to tapes for the kernels' machine, in three stages.
//!
//! 1. `lower` rewrites the language's functions as a few primitive operations.
//! 2. `schedule` assigns the arrays to passes over a tensor.
//! 3. `emit` allocates their storage, and writes the instructions of each pass.
//!
//! Each tensor role, and each `variant` of the branches that are selected by step, is compiled
//! separately. A branch that is not picked therefore costs nothing.

mod emit;
mod lower;
mod operation;
mod plan;
mod schedule;
mod stages;
mod variant;

pub(crate) use operation::{Operation, Stream};
pub(crate) use plan::{Buffer, Call, Pass, Plan};
pub(crate) use stages::compile_plan;
pub(crate) use variant::{StepOutput, Variant};
