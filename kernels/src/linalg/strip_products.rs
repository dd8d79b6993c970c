//! Products of a strip and an 8 x 8 matrix, whose rows are in registers.

use super::strips::{Row, STRIP_WIDTH, load_row};
use fearless_simd::{f32x8, prelude::*};
use std::array;

/// The number of rows that are updated at a time.
const GROUP_SIZE: usize = 4;

/// Computes `strip += factors multiples`.
#[inline(always)]
pub(super) fn add_strip_product<S: Simd>(
    simd: S,
    strip: &mut [Row],
    factors: &[Row],
    multiples: &[f32x8<S>; STRIP_WIDTH],
) {
    // Interleaving the rows of a group hides the latency of each row's multiply-adds.
    let (groups, remainder) = strip.as_chunks_mut::<GROUP_SIZE>();
    let (factor_groups, factor_remainder) = factors.as_chunks::<GROUP_SIZE>();
    for (rows, factors) in groups.iter_mut().zip(factor_groups) {
        add_multiples(simd, rows, factors, multiples);
    }
    for (row, factors) in remainder.iter_mut().zip(factor_remainder) {
        add_multiples(
            simd,
            array::from_mut(row),
            array::from_ref(factors),
            multiples,
        );
    }
}

/// Computes `strip = strip multiples`.
#[inline(always)]
pub(super) fn multiply_in_place<S: Simd>(
    simd: S,
    strip: &mut [Row],
    multiples: &[f32x8<S>; STRIP_WIDTH],
) {
    for row in strip {
        let factors = std::mem::take(row);
        add_multiples(simd, array::from_mut(row), &[factors], multiples);
    }
}

/// Computes `rows += factors multiples`.
#[inline(always)]
fn add_multiples<S: Simd, const ROW_COUNT: usize>(
    simd: S,
    rows: &mut [Row; ROW_COUNT],
    factors: &[Row; ROW_COUNT],
    multiples: &[f32x8<S>; STRIP_WIDTH],
) {
    let mut sums = [f32x8::splat(simd, 0.0); ROW_COUNT];
    for (sum, row) in sums.iter_mut().zip(&*rows) {
        *sum = load_row(simd, row);
    }
    for (index, multiple) in multiples.iter().enumerate() {
        for (sum, factors) in sums.iter_mut().zip(factors) {
            *sum = multiple.mul_add(factors[index], *sum);
        }
    }
    for (sum, row) in sums.iter().zip(rows) {
        sum.store_array(row);
    }
}
