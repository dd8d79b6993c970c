//! Gram-Schmidt on a few strips, with a Cholesky factorization within each strip.

use super::strip_products::{add_strip_product, multiply_in_place};
use super::strips::{Row, STRIP_WIDTH, keep_lanes_after, load_row, multiply_strips, replace_lane};
use fearless_simd::{f32x8, prelude::*};

/// A strip is orthogonalized a second time if a column keeps less than this fraction of its squared
/// norm.
const REPEAT_THRESHOLD: f32 = 0.5;
/// Below this fraction, a second time may not be enough.
const MIN_KEPT_FRACTION: f32 = 1e-5;
/// The largest accepted element of `QᵀQ v - v`, for a `v` with elements of magnitude about 1.
const MAX_PROBE_ERROR: f32 = 4e-6;

/// Makes the `column_count` columns of `strips` orthonormal. Each strip has as many rows as
/// `buffer`. Returns `false`, with unspecified contents, if the columns are nearly dependent.
#[inline(always)]
pub(super) fn orthonormalize_strips<S: Simd>(
    simd: S,
    strips: &mut [Row],
    column_count: usize,
    buffer: &mut [Row],
) -> bool {
    for index in 0..column_count.div_ceil(STRIP_WIDTH) {
        let (earlier_strips, rest) = strips.split_at_mut(index * buffer.len());
        let width = STRIP_WIDTH.min(column_count - index * STRIP_WIDTH);
        if !orthonormalize_strip(simd, earlier_strips, &mut rest[..buffer.len()], width) {
            return false;
        }
    }
    is_orthonormal(simd, strips, column_count, buffer)
}

/// Makes `column_count` columns of `strip` orthonormal, and orthogonal to `earlier_strips`.
#[inline(always)]
fn orthonormalize_strip<S: Simd>(
    simd: S,
    earlier_strips: &[Row],
    strip: &mut [Row],
    column_count: usize,
) -> bool {
    for _ in 0..2 {
        let squared_norms = sum_row_products(simd, strip, strip);
        for earlier in earlier_strips.chunks_exact(strip.len()) {
            let mut multiples = multiply_strips(simd, earlier, strip);
            for multiple in &mut multiples {
                *multiple = -*multiple;
            }
            add_strip_product(simd, strip, earlier, &multiples);
        }
        let (transform, pivots) =
            invert_cholesky_factor(simd, multiply_strips(simd, strip, strip), column_count);
        let kept_fractions = (pivots / squared_norms).to_array();
        let keeps = |fraction| {
            kept_fractions[..column_count]
                .iter()
                .all(|&kept| kept >= fraction)
        };
        if !keeps(MIN_KEPT_FRACTION) {
            return false;
        }
        multiply_in_place(simd, strip, &transform);
        if keeps(REPEAT_THRESHOLD) {
            return true;
        }
    }
    false
}

/// For `gram = RᵀR`, returns the rows of `R⁻¹` and the squares of R's diagonal. The lanes from
/// `column_count` on are padding.
#[inline(always)]
fn invert_cholesky_factor<S: Simd>(
    simd: S,
    mut gram: [f32x8<S>; STRIP_WIDTH],
    column_count: usize,
) -> ([f32x8<S>; STRIP_WIDTH], f32x8<S>) {
    let mut inverse = [f32x8::splat(simd, 0.0); STRIP_WIDTH];
    let mut pivots = f32x8::splat(simd, 1.0);
    // With a constant `$lane`, the rows stay in registers.
    macro_rules! eliminate_columns {
        ($($lane:literal)*) => {$({
            let lane = $lane;
            let pivot_row = gram[lane];
            let pivot = if lane < column_count {
                pivot_row[lane]
            } else {
                1.0
            };
            pivots = replace_lane(simd, pivots, lane, pivot);
            inverse[lane] = replace_lane(simd, inverse[lane], lane, 1.0);
            // Each later column loses this multiple of the column `lane`.
            let multiples = keep_lanes_after::<S, f32>(simd, pivot_row, lane) / -pivot;
            for row in 0..STRIP_WIDTH {
                if row > lane {
                    gram[row] = multiples.mul_add(pivot_row[row], gram[row]);
                } else {
                    inverse[row] = multiples.mul_add(inverse[row][lane], inverse[row]);
                }
            }
        })*};
    }
    eliminate_columns!(0 1 2 3 4 5 6 7);
    let scales = f32x8::splat(simd, 1.0) / pivots.sqrt();
    for row in &mut inverse {
        *row *= scales;
    }
    (inverse, pivots)
}

/// Tests `QᵀQ v = v` for one fixed `v`. Small errors can compound from strip to strip, which no
/// single strip shows. `buffer` has the size of one strip.
#[inline(always)]
fn is_orthonormal<S: Simd>(
    simd: S,
    strips: &[Row],
    column_count: usize,
    buffer: &mut [Row],
) -> bool {
    const PROBE: Row = [1.0, -0.7, 0.6, 1.3, -1.1, 0.8, -1.2, -0.9];
    const STRIP_FACTORS: [f32; 3] = [1.0, -0.8, 1.1];
    buffer.fill(Row::default());
    for (index, strip) in strips.chunks_exact(buffer.len()).enumerate() {
        let probe = load_row(simd, &PROBE) * STRIP_FACTORS[index % 3];
        for (sum, row) in buffer.iter_mut().zip(strip) {
            load_row(simd, row)
                .mul_add(probe, load_row(simd, sum))
                .store_array(sum);
        }
    }
    for sum in buffer.iter_mut() {
        *sum = [load_row(simd, sum).reduce_sum(); STRIP_WIDTH];
    }
    for (index, strip) in strips.chunks_exact(buffer.len()).enumerate() {
        let probe = load_row(simd, &PROBE) * STRIP_FACTORS[index % 3];
        let errors = (sum_row_products(simd, strip, buffer) - probe)
            .abs()
            .to_array();
        let width = STRIP_WIDTH.min(column_count - index * STRIP_WIDTH);
        if !errors[..width]
            .iter()
            .all(|&error| error <= MAX_PROBE_ERROR)
        {
            return false;
        }
    }
    true
}

/// Returns the dot product of each column of `x` with the same column of `y`.
#[inline(always)]
fn sum_row_products<S: Simd>(simd: S, x: &[Row], y: &[Row]) -> f32x8<S> {
    // Independent accumulators hide the latency of the additions.
    let mut sums = [f32x8::splat(simd, 0.0); 4];
    let (x_groups, x_remainder) = x.as_chunks::<4>();
    let (y_groups, y_remainder) = y.as_chunks::<4>();
    for (x_rows, y_rows) in x_groups.iter().zip(y_groups) {
        for ((sum, x), y) in sums.iter_mut().zip(x_rows).zip(y_rows) {
            *sum = load_row(simd, x).mul_add(load_row(simd, y), *sum);
        }
    }
    for (x, y) in x_remainder.iter().zip(y_remainder) {
        sums[0] = load_row(simd, x).mul_add(load_row(simd, y), sums[0]);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}
