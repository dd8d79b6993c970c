//! Normalization of each column, matching `torch.nn.LayerNorm` and `torch.nn.RMSNorm`.
//!
//! The normalized values are not stored. The backward pass recomputes them from the input.

use crate::column_groups::for_each_column_group;
use crate::{isa, nn};
use fearless_simd::{dispatch, prelude::*};

const EPSILON: f32 = 1e-5;

/// The number of values for each column that [`Normalization::forward`] needs in `statistics`.
pub const STATISTIC_COUNT: usize = 4;

/// A normalization's weights, one for each row of its input.
#[derive(Clone, Copy)]
pub struct Normalization<'a> {
    /// The factors on the normalized rows.
    pub gains: &'a [f32],
    /// `None` selects RMS normalization, which neither subtracts the mean nor adds a bias.
    pub biases: Option<&'a [f32]>,
}

/// Returns the rows of `statistics`: the columns' means, the reciprocals of their standard
/// deviations, and two rows for the backward pass.
#[inline(always)]
fn split_statistics(statistics: &mut [f32]) -> [&mut [f32]; STATISTIC_COUNT] {
    let mut rows = statistics.chunks_exact_mut(statistics.len() / STATISTIC_COUNT);
    std::array::from_fn(|_| rows.next().expect("there are `STATISTIC_COUNT` rows"))
}

impl Normalization<'_> {
    /// Normalizes the row-major `input`, and saves `statistics` for [`Normalization::backward`].
    pub fn forward(self, input: &[f32], output: &mut [f32], statistics: &mut [f32]) {
        let [means, scales, ..] = split_statistics(statistics);
        let column_count = means.len();
        assert!(input.len() == self.gains.len() * column_count && output.len() == input.len());
        let row_weight = (self.gains.len() as f32).recip();
        dispatch!(isa::simd_level(), simd => for_each_column_group!(simd, column_count, |Vector, load, store| {
            let mut mean = Vector::splat(simd, 0.0);
            if self.biases.is_some() {
                for row in input.chunks_exact(column_count) {
                    mean += load!(row);
                }
                mean *= row_weight;
            }
            let mut sum_of_squares = Vector::splat(simd, 0.0);
            for row in input.chunks_exact(column_count) {
                let deviation = load!(row) - mean;
                sum_of_squares += deviation * deviation;
            }
            let scale = Vector::splat(simd, 1.0) / (sum_of_squares * row_weight + EPSILON).sqrt();
            let rows = input.chunks_exact(column_count).zip(output.chunks_exact_mut(column_count));
            for (index, ((input_row, output_row), &gain)) in rows.zip(self.gains).enumerate() {
                let bias = self.biases.map_or(0.0, |biases| biases[index]);
                store!(output_row, ((load!(input_row) - mean) * scale).mul_add(gain, bias));
            }
            store!(means, mean);
            store!(scales, scale);
        }))
    }

    /// Computes `input_gradient`, and adds to `gain_gradients`. The gradients of the biases are the
    /// row sums of `output_gradient`, which the caller computes.
    pub fn backward(
        self,
        input: &[f32],
        statistics: &mut [f32],
        output_gradient: &[f32],
        gain_gradients: &mut [f32],
        input_gradient: &mut [f32],
    ) {
        // With `dn` as the gradient of the normalized column `n`, these are the means of `dn` and of
        // `dn * n`.
        let [means, scales, gradient_means, projections] = split_statistics(statistics);
        let column_count = means.len();
        assert!(output_gradient.len() == input.len() && input_gradient.len() == input.len());
        let row_weight = (self.gains.len() as f32).recip();
        let centering_weight = if self.biases.is_some() {
            row_weight
        } else {
            0.0
        };
        let iterate_rows = || {
            input
                .chunks_exact(column_count)
                .zip(output_gradient.chunks_exact(column_count))
                .zip(self.gains)
        };
        // `input_gradient` first holds the terms of `gain_gradients`.
        dispatch!(isa::simd_level(), simd => for_each_column_group!(simd, column_count, |Vector, load, store| {
            let mean = load!(means);
            let scale = load!(scales);
            let mut gradient_sum = Vector::splat(simd, 0.0);
            let mut projection_sum = Vector::splat(simd, 0.0);
            let rows = iterate_rows().zip(input_gradient.chunks_exact_mut(column_count));
            for (((x_row, dy_row), &gain), term_row) in rows {
                let dy = load!(dy_row);
                let term = (load!(x_row) - mean) * scale * dy;
                gradient_sum = dy.mul_add(gain, gradient_sum);
                projection_sum = term.mul_add(gain, projection_sum);
                store!(term_row, term);
            }
            store!(gradient_means, gradient_sum * centering_weight);
            store!(projections, projection_sum * row_weight);
        }));
        nn::add_row_sums(input_gradient, gain_gradients);
        dispatch!(isa::simd_level(), simd => for_each_column_group!(simd, column_count, |Vector, load, store| {
            let mean = load!(means);
            let scale = load!(scales);
            let gradient_mean = load!(gradient_means);
            let slope = load!(projections) * scale;
            let rows = iterate_rows().zip(input_gradient.chunks_exact_mut(column_count));
            for (((x_row, dy_row), &gain), dx_row) in rows {
                let correction = (load!(x_row) - mean).mul_add(slope, gradient_mean);
                store!(dx_row, load!(dy_row).mul_sub(gain, correction) * scale);
            }
        }))
    }
}
