//! Evaluates the scalars of a plan, which the tapes read by the indices of their values.

use crate::compiler::{Operation, Plan};
use crate::ir::TensorSpec;
use crate::ir::function::ValueId;

/// The inputs of one step that are not tensors.
#[derive(Clone, Copy)]
pub(super) struct StepInputs {
    /// The number of the step, from 1.
    pub step_number: u64,
    pub step_count: u64,
    pub lr: f32,
}

/// Evaluates the values `ids` of `plan` for `tensor`, and writes them to `scalars`.
#[inline]
pub(super) fn evaluate_scalars(
    plan: &Plan,
    ids: &[ValueId],
    tensor: &TensorSpec,
    inputs: StepInputs,
    global_sums: &[f32],
    scalars: &mut [f32],
) {
    for &id in ids {
        scalars[id] = match plan.values[id].operation {
            Operation::Constant(value) => value,
            Operation::Schedule => inputs.lr,
            Operation::StepNumber => inputs.step_number as f32,
            Operation::StepCount => inputs.step_count as f32,
            Operation::Length(axis) => tensor.get_length(axis) as f32,
            Operation::Copy(x) => scalars[x],
            Operation::Unary(function, x) => function.evaluate(scalars[x]),
            Operation::Binary(function, x, y) => function.evaluate(scalars[x], scalars[y]),
            Operation::ScalarFunction(function, x, y) => function(scalars[x], scalars[y]),
            Operation::WeightedSum {
                x,
                y,
                x_factor,
                y_factor,
            } => scalars[x] * scalars[x_factor] + scalars[y] * scalars[y_factor],
            Operation::GlobalSum { index, .. } => global_sums[index],
            Operation::Load(_)
            | Operation::Element(_)
            | Operation::TensorSum(_)
            | Operation::AddScaled { .. }
            | Operation::Matrix { .. } => unreachable!("tapes and calls compute these"),
        };
    }
}
