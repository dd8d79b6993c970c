//! The interface through which the table defines composite functions. The compiler implements it.

use crate::ir::types::Axis;
use kernels::{Binary, Unary};

/// Identifies a value that an [`OperationBuilder`] has created.
pub(crate) type ValueId = usize;

/// A function that is evaluated on scalar or per-tensor values.
pub(crate) type ScalarFunction = fn(f32, f32) -> f32;

/// Appends primitive operations to a program. Each method returns the operation's result.
pub(crate) trait OperationBuilder {
    /// `function(x)`, element-wise.
    fn apply_unary(&mut self, function: Unary, x: ValueId) -> ValueId;

    /// `function(x, y)`, element-wise.
    fn apply_binary(&mut self, function: Binary, x: ValueId, y: ValueId) -> ValueId;

    /// `function(x, y)`, where neither `x` nor `y` is a matrix.
    fn apply_scalar_function(
        &mut self,
        function: ScalarFunction,
        x: ValueId,
        y: ValueId,
    ) -> ValueId;

    /// The number of the step, from 1.
    fn load_step_number(&mut self) -> ValueId;

    /// The number of steps of the whole run.
    fn load_step_count(&mut self) -> ValueId;

    /// The length of each tensor along `axis`.
    fn load_length(&mut self, axis: Axis) -> ValueId;

    /// The number of elements of the matrix `x`.
    fn count_elements(&mut self, x: ValueId) -> ValueId;

    /// The sum of each tensor of the matrix `x`.
    fn sum_each_tensor(&mut self, x: ValueId) -> ValueId;

    /// The sum of each tensor of `x * y`. Calls with the same arguments share one value.
    fn sum_products(&mut self, x: ValueId, y: ValueId) -> ValueId;

    /// The sum of the per-tensor value `x` over all tensors.
    fn sum_across_tensors(&mut self, x: ValueId) -> ValueId;

    /// The mean of each tensor of `x`.
    fn compute_mean(&mut self, x: ValueId) -> ValueId {
        let sum = self.sum_each_tensor(x);
        let element_count = self.count_elements(x);
        self.apply_scalar_function(|sum, count| sum / count, sum, element_count)
    }

    /// The dot product of `x` and `y` over all tensors.
    fn compute_dot(&mut self, x: ValueId, y: ValueId) -> ValueId {
        let sums = self.sum_products(x, y);
        self.sum_across_tensors(sums)
    }

    /// The L2 norm of `x` over all tensors.
    fn compute_global_norm(&mut self, x: ValueId) -> ValueId {
        let sum_of_squares = self.compute_dot(x, x);
        self.apply_unary(Unary::Sqrt, sum_of_squares)
    }
}
