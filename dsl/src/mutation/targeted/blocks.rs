//! Targeted mutations that add a whole block of a modern optimizer, with its states.

use super::MutationSite;
use crate::ir::{Arg, Func, Var};
use crate::mutation::kind::Mutation;
use crate::mutation::sampling::sample_rescaled;
use rand::{Rng, RngExt};

/// The median magnitude of the exponent of a new preconditioner.
const MEDIAN_EXPONENT: f32 = 0.25;
/// The median damping of a new preconditioner.
const MEDIAN_DAMPING: f32 = 0.01;
/// The median interpolation rate of a new average of the weights.
const MEDIAN_WEIGHT_AVERAGE_RATE: f32 = 0.1;

impl MutationSite<'_> {
    /// Inserts [`Mutation::Precondition`] or [`Mutation::Rotate`] of `x`, on a random side and for
    /// hidden matrices only. The Gram matrices are those of `x` or of the gradient.
    pub(super) fn insert_preconditioner(
        &mut self,
        mutation: Mutation,
        x: Arg,
        rng: &mut impl Rng,
    ) -> Option<Arg> {
        let measured = if rng.random_bool(0.5) {
            x
        } else {
            Arg::Var(Var::G)
        };
        let is_left = rng.random_bool(0.5);
        let order_operands = |square, full| {
            if is_left {
                [square, full]
            } else {
                [full, square]
            }
        };
        let transposed = self.insert_call(Func::TRANSPOSE, &[measured])?;
        let gram = self.insert_call(Func::MATMUL, &order_operands(measured, transposed))?;
        let gram_state_index = self.unused_states.next()?;
        let average = self.insert_moving_average(gram_state_index, gram, rng)?;
        let [square, full] = if mutation == Mutation::Rotate {
            let basis_state_index = self.unused_states.next()?;
            let old_basis = Arg::Var(Var::from_state_index(basis_state_index));
            let basis = self.insert_call(Func::REFINE_BASIS, &[old_basis, average])?;
            self.program
                .set_state_result(basis_state_index, basis.as_var()?);
            let inverse = self.insert_call(Func::TRANSPOSE, &[basis])?;
            let [rotation, back_rotation] = if is_left {
                [inverse, basis]
            } else {
                [basis, inverse]
            };
            let rotated = self.insert_call(Func::MATMUL, &order_operands(rotation, x))?;
            [back_rotation, self.insert_call(Func::SIGN, &[rotated])?]
        } else {
            let exponent = Arg::Number(-sample_rescaled(MEDIAN_EXPONENT, rng)?);
            let damping = Arg::Number(sample_rescaled(MEDIAN_DAMPING, rng)?);
            [
                self.insert_call(Func::MATRIX_POWER, &[average, exponent, damping])?,
                x,
            ]
        };
        let product = self.insert_call(Func::MATMUL, &order_operands(square, full))?;
        let scaled = self.preserve_norm(product);
        self.insert_call(Func::IF_MATRIX, &[scaled, x])
    }

    /// Inserts a moving average of the weights, and returns it as the evaluation weights.
    pub(super) fn insert_weight_average(&mut self, rng: &mut impl Rng) -> Option<()> {
        if self.program.evaluation_result().is_some() {
            return None;
        }
        // Before the first statement, no parameter has been reassigned.
        self.statement_index = 0;
        let state_index = self.unused_states.next()?;
        let [weights, state] = [Var::W, Var::from_state_index(state_index)].map(Arg::Var);
        let previous = self.insert_call(Func::IF_FIRST_STEP, &[weights, state])?;
        let rate = Arg::Number(sample_rescaled(MEDIAN_WEIGHT_AVERAGE_RATE, rng)?);
        let average = self
            .insert_call(Func::INTERPOLATE, &[previous, weights, rate])?
            .as_var()?;
        self.program.set_state_result(state_index, average);
        self.program.results.push(average);
        Some(())
    }
}
