//! Reductions and element-wise loops over short slices, which other kernels inline.

use fearless_simd::{f32x8, prelude::*};

/// Returns the sum of `values`.
#[inline(always)]
pub(crate) fn sum<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let (chunks, remainder) = values.as_chunks::<8>();
    let mut sums = f32x8::splat(simd, 0.0);
    for chunk in chunks {
        sums += f32x8::load_array_ref(simd, chunk);
    }
    sums.reduce_sum() + remainder.iter().sum::<f32>()
}

/// Returns the dot product of `x` and `y`, which have the same length.
#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, x: &[f32], y: &[f32]) -> f32 {
    let (x_groups, x) = x.as_chunks::<32>();
    let (y_groups, y) = y.as_chunks::<32>();
    // Four independent accumulators hide the latency of the additions.
    let mut sums = [f32x8::splat(simd, 0.0); 4];
    for (x, y) in x_groups.iter().zip(y_groups) {
        for ((sum, x), y) in sums.iter_mut().zip(x.as_chunks().0).zip(y.as_chunks().0) {
            *sum = f32x8::load_array_ref(simd, x).mul_add(f32x8::load_array_ref(simd, y), *sum);
        }
    }
    let (x_chunks, x) = x.as_chunks::<8>();
    let (y_chunks, y) = y.as_chunks::<8>();
    let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (x, y) in x_chunks.iter().zip(y_chunks) {
        sum = f32x8::load_array_ref(simd, x).mul_add(f32x8::load_array_ref(simd, y), sum);
    }
    sum.reduce_sum() + x.iter().zip(y).map(|(x, y)| x * y).sum::<f32>()
}

/// Computes `sums[i] += terms[i] * factor`.
#[inline(always)]
pub(crate) fn add_scaled<S: Simd>(simd: S, sums: &mut [f32], terms: &[f32], factor: f32) {
    zip_in_place(
        simd,
        sums,
        terms,
        #[inline(always)]
        |sum, term| term.mul_add(factor, sum),
    );
}

/// Computes `values[i] = function(values[i], operands[i])`. On short rows, the setup code of an
/// auto-vectorized loop would take longer than its body.
#[inline(always)]
pub(crate) fn zip_in_place<S: Simd>(
    simd: S,
    values: &mut [f32],
    operands: &[f32],
    function: impl Fn(f32x8<S>, f32x8<S>) -> f32x8<S>,
) {
    let (chunks, remainder) = values.as_chunks_mut::<8>();
    let (operand_chunks, operand_remainder) = operands.as_chunks::<8>();
    for (chunk, operand_chunk) in chunks.iter_mut().zip(operand_chunks) {
        let vector = f32x8::load_array_ref(simd, chunk);
        function(vector, f32x8::load_array_ref(simd, operand_chunk)).store_array(chunk);
    }
    for (value, operand) in remainder.iter_mut().zip(operand_remainder) {
        *value = function(f32x8::splat(simd, *value), f32x8::splat(simd, *operand))[0];
    }
}
