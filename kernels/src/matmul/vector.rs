//! Multiplications in which one dimension is 1, as with a batch size of 1. Tiles would leave most
//! of their lanes unused.

use super::options::{Epilogue, InitialValue, MatmulOptions};
use crate::isa;
use crate::slice_ops::{add_scaled, dot, zip_in_place};
use fearless_simd::dispatch;

/// Computes `c = epilogue(initial_value + a b)` for a column vector `b`. `a` is in row-major order
/// if `is_row_major`, and otherwise in column-major order.
pub(super) fn multiply_matrix_vector(
    c: &mut [f32],
    a: &[f32],
    is_row_major: bool,
    b: &[f32],
    options: MatmulOptions,
) {
    match options.initial_value {
        InitialValue::Zero => c.fill(0.0),
        InitialValue::Bias(biases) => c.copy_from_slice(biases),
        InitialValue::Existing => {}
    }
    dispatch!(isa::simd_level(), simd => {
        if is_row_major {
            for (element, row) in c.iter_mut().zip(a.chunks_exact(b.len())) {
                *element += dot(simd, row, b);
            }
        } else {
            for (column, &factor) in a.chunks_exact(c.len()).zip(b) {
                add_scaled(simd, c, column, factor);
            }
        }
        let apply_slope = |value: f32, slope: f32| if slope == 0.0 { 0.0 } else { value * slope };
        match options.epilogue {
            Epilogue::Identity => {}
            Epilogue::LeakyRelu { slope } => c.iter_mut().for_each(|x| {
                *x = if *x < 0.0 { apply_slope(*x, slope) } else { *x }
            }),
            Epilogue::LeakyReluGradient { slope, activations } => {
                c.iter_mut().zip(activations).for_each(|(x, &activation)| {
                    *x = if activation > 0.0 { *x } else { apply_slope(*x, slope) }
                })
            }
        }
    })
}

/// Computes `c = a b` for a column vector `a` and a row vector `b`.
pub(super) fn compute_outer_product(c: &mut [f32], a: &[f32], b: &[f32]) {
    dispatch!(isa::simd_level(), simd => {
        for (row, &factor) in c.chunks_exact_mut(b.len()).zip(a) {
            zip_in_place(simd, row, b, #[inline(always)] |_, element| element * factor);
        }
    })
}
