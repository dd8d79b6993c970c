//! Neural-network kernels. A matrix has one row for each feature and one column for each example,
//! so the batch dimension maps to the vector lanes.

use crate::buffer::Matrix;
use crate::isa;
use crate::math::Unary;
use crate::slice_ops::{add_scaled, dot, sum};
use crate::transpose::transpose_into;
use fearless_simd::{dispatch, f32x4, f32x8, prelude::*};

/// Runs `body` with the target features of the widest instruction set, so that the compiler can
/// auto-vectorize its loops.
#[inline(always)]
pub fn run_vectorized<T>(body: impl FnOnce() -> T) -> T {
    dispatch!(isa::simd_level(), _simd => body())
}

/// Adds the sum of each row of the row-major `matrix` to the corresponding one of `sums`.
pub fn add_row_sums(matrix: &[f32], sums: &mut [f32]) {
    let column_count = matrix.len() / sums.len();
    dispatch!(isa::simd_level(), simd => {
        if column_count == 1 {
            return add_scaled(simd, sums, matrix, 1.0);
        }
        // Groups of four rows share the shuffles of the horizontal sum.
        let (sum_groups, remaining_sums) = sums.as_chunks_mut::<4>();
        for (sum_group, rows) in sum_groups.iter_mut().zip(matrix.chunks_exact(4 * column_count)) {
            let (a, b) = rows[..2 * column_count].split_at(column_count);
            let (c, d) = rows[2 * column_count..].split_at(column_count);
            let (a_chunks, a_remainder) = a.as_chunks::<8>();
            let (b_chunks, b_remainder) = b.as_chunks::<8>();
            let (c_chunks, c_remainder) = c.as_chunks::<8>();
            let (d_chunks, d_remainder) = d.as_chunks::<8>();
            let mut lane_sums = [f32x8::splat(simd, 0.0); 4];
            for (((a, b), c), d) in a_chunks.iter().zip(b_chunks).zip(c_chunks).zip(d_chunks) {
                for (lane_sum, chunk) in lane_sums.iter_mut().zip([a, b, c, d]) {
                    *lane_sum += f32x8::load_array_ref(simd, chunk);
                }
            }
            let mut half_sums = [f32x4::splat(simd, 0.0); 4];
            for (half_sum, lane_sum) in half_sums.iter_mut().zip(lane_sums) {
                let (low, high) = lane_sum.split();
                *half_sum = low + high;
            }
            let [a, b, c, d] = half_sums;
            let ab = a.unzip_low(b) + a.unzip_high(b);
            let cd = c.unzip_low(d) + c.unzip_high(d);
            let mut totals = ab.unzip_low(cd) + ab.unzip_high(cd);
            let remainders = a_remainder.iter().zip(b_remainder).zip(c_remainder).zip(d_remainder);
            for (((a, b), c), d) in remainders {
                totals += f32x4::load_array(simd, [*a, *b, *c, *d]);
            }
            (totals + f32x4::load_array_ref(simd, sum_group)).store_array(sum_group);
        }
        let rows_from_end = matrix.rchunks_exact(column_count);
        for (total, row) in remaining_sums.iter_mut().rev().zip(rows_from_end) {
            *total += sum(simd, row);
        }
    })
}

/// Applies `tanh` to `matrix` in place.
pub fn apply_tanh(matrix: &mut Matrix) {
    Unary::Tanh.apply_transcendental(matrix.blocks_mut());
}

/// Applies the logistic function to `matrix` in place, as `0.5 * tanh(0.5 * x) + 0.5`.
pub fn apply_sigmoid(matrix: &mut Matrix) {
    run_vectorized(|| matrix.iter_mut().for_each(|x| *x *= 0.5));
    apply_tanh(matrix);
    run_vectorized(|| matrix.iter_mut().for_each(|x| *x = 0.5 * *x + 0.5));
}

/// Returns the sum of the squared errors of `outputs` times `weight`, and replaces `outputs` with its
/// gradient. Unlike `outputs`, `targets` has one row for each example.
pub fn compute_squared_error(
    outputs: &mut Matrix,
    targets: &[f32],
    weight: f32,
    scratch: &mut Matrix,
) -> f32 {
    assert_eq!(targets.len(), outputs.len());
    transpose_into(targets, outputs.row_count(), scratch);
    let errors = &mut outputs[..];
    dispatch!(isa::simd_level(), simd => {
        errors.iter_mut().zip(scratch.iter()).for_each(|(error, target)| *error -= target);
        let sum_of_squares = dot(simd, errors, errors);
        errors.iter_mut().for_each(|error| *error *= 2.0 * weight);
        sum_of_squares * weight
    })
}
