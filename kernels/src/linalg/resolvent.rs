//! A rational function of a positive definite tridiagonal matrix `T`, in quadratic time.
//!
//! With `T + shift I = L D Lᵀ`, the inverse `G` satisfies `G[i][j] = -L[i+1][i] G[i+1][j]` above
//! the diagonal, and `G[i][i] = 1 / D[i] + L[i+1][i]² G[i+1][i+1]`. The first has no sum and the
//! second has no cancellation.

use super::normalize::{MIN_MAGNITUDE, flush_small_elements};
use super::quadrature::{PartialFractions, TermGroup};
use super::strips::{Row, STRIP_WIDTH, Strips, load_row, replace_lane};
use super::tridiagonal::Tridiagonal;
use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, f64x8, prelude::*};

/// Added in each step of a decaying recurrence, so that it never reaches subnormal numbers.
const UNDERFLOW_GUARD: f32 = 1e-5 * MIN_MAGNITUDE;

/// One row of the factorizations of a [`TermGroup`], with one lane for each term.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FactorRow {
    /// `1 / D[i]`
    reciprocal_pivots: [f64; STRIP_WIDTH],
    /// `-L[i+1][i]`
    ratios: Row,
    /// `weight G[i][i]`
    weighted_diagonals: Row,
}

/// The memory of [`evaluate_upper_half`]. Each slice has one item for each row.
pub(super) struct ResolventBuffers<'a> {
    pub factors: &'a mut [FactorRow],
    pub diagonal: &'a mut [f64],
}

/// Sets `result` to the upper triangular `U` for which `U + Uᵀ = function(matrix)`. The norm of
/// `matrix` must be at most 1, and its off-diagonal elements 0 or at least about [`MIN_MAGNITUDE`].
#[inline(always)]
pub(super) fn evaluate_upper_half<S: Simd>(
    simd: S,
    function: &PartialFractions,
    matrix: &Tridiagonal,
    mut buffers: ResolventBuffers,
    result: &mut Strips,
) {
    result.rows_mut().fill(Row::default());
    buffers.diagonal.fill(function.constant);
    for group in function.groups() {
        factorize(simd, group, matrix, &mut buffers);
        for index in 0..result.strip_count {
            let row_count = result.side.min((index + 1) * STRIP_WIDTH);
            add_terms(
                simd,
                &buffers.factors[..row_count],
                index,
                result.strip_mut(index),
            );
        }
    }
    flush_small_elements(simd, result.rows_mut().as_flattened_mut());
    for (index, &element) in buffers.diagonal.iter().enumerate() {
        result.strip_mut(index / STRIP_WIDTH)[index][index % STRIP_WIDTH] = (0.5 * element) as f32;
    }
}

/// Sets `buffers.factors` for `group`, and adds the group's terms to `buffers.diagonal`.
#[inline(always)]
fn factorize<S: Simd>(
    simd: S,
    group: &TermGroup,
    matrix: &Tridiagonal,
    buffers: &mut ResolventBuffers,
) {
    let shifts = f64x8::load_array(simd, group.shifts);
    let weights = f64x8::load_array(simd, group.weights);
    let mut reciprocals = f64x8::splat(simd, 0.0);
    let mut left = 0.0;
    for (index, row) in buffers.factors.iter_mut().enumerate() {
        reciprocals = reciprocals
            .mul_add(-left * left, shifts + matrix.diagonal[index])
            .recip();
        reciprocals.store_array(&mut row.reciprocal_pivots);
        left = matrix.off_diagonal[index];
    }
    let mut diagonals = f64x8::splat(simd, 0.0);
    for (index, row) in buffers.factors.iter_mut().enumerate().rev() {
        let reciprocals = f64x8::load_array(simd, row.reciprocal_pivots);
        let ratios = reciprocals * -matrix.off_diagonal[index];
        diagonals = (ratios * ratios).mul_add(diagonals, reciprocals);
        let weighted_diagonals = diagonals * weights;
        buffers.diagonal[index] += weighted_diagonals.reduce_sum();
        for lane in 0..STRIP_WIDTH {
            row.ratios[lane] = ratios[lane] as f32;
            row.weighted_diagonals[lane] = weighted_diagonals[lane] as f32;
        }
    }
}

/// Adds a group's terms to strip `index`, above the diagonal. `factors` ends with the rows of the
/// strip's diagonal tile.
#[inline(always)]
fn add_terms<S: Simd>(simd: S, factors: &[FactorRow], index: usize, strip: &mut [Row]) {
    // The current row of each term. A lane is about 0 until the row reaches its diagonal element.
    let mut terms = [f32x8::splat(simd, 0.0); STRIP_WIDTH];
    for (row_index, (row, factors)) in strip.iter_mut().zip(factors).enumerate().rev() {
        let mut sum = load_row(simd, row);
        for (term, &ratio) in terms.iter_mut().zip(&factors.ratios) {
            *term = term.mul_add(ratio, UNDERFLOW_GUARD);
            sum += *term;
        }
        sum.store_array(row);
        if let Some(lane) = row_index.checked_sub(index * STRIP_WIDTH) {
            for (term, &element) in terms.iter_mut().zip(&factors.weighted_diagonals) {
                *term = replace_lane(simd, *term, lane, element);
            }
        }
    }
}
