//! Row means and column means.

use crate::buffer::Shape;
use crate::{isa, slice_ops};
use fearless_simd::dispatch;

/// Sets each element of `means` to the mean of the corresponding row of `input`.
pub(super) fn compute_row_means(input: &[f32], shape: Shape, means: &mut [f32]) {
    let column_count = shape.column_count;
    dispatch!(isa::simd_level(), simd => {
        for (mean, row) in means.iter_mut().zip(input.chunks_exact(column_count)) {
            *mean = slice_ops::sum(simd, row) / column_count as f32;
        }
    })
}

/// Sets each element of `means` to the mean of the corresponding column of `input`.
pub(super) fn compute_column_means(input: &[f32], shape: Shape, means: &mut [f32]) {
    dispatch!(isa::simd_level(), _simd => {
        means.fill(0.0);
        for row in input.chunks_exact(shape.column_count) {
            means.iter_mut().zip(row).for_each(|(mean, value)| *mean += value);
        }
        means.iter_mut().for_each(|mean| *mean /= shape.row_count as f32);
    })
}
