//! The eigendecomposition of a small symmetric tridiagonal matrix, by the implicit QL algorithm.

use super::strips::{Row, STRIP_WIDTH, load_row};
use super::tridiagonal::Tridiagonal;
use fearless_simd::prelude::*;

/// The largest side. Above it, divide and conquer is faster.
pub(super) const MAX_SIDE: usize = 24;
/// The limit for each eigenvalue. Convergence is guaranteed and cubic: 2 sweeps are typical.
const MAX_SWEEP_COUNT: usize = 60;

/// A vector of the basis that the rotations turn into the eigenvectors.
#[derive(Clone, Copy, Default)]
struct BasisVector {
    elements: [Row; MAX_SIDE / STRIP_WIDTH],
    /// The first and the last element.
    ends: [f64; 2],
}

/// Sets `matrix.diagonal` to the eigenvalues, in no particular order, the columns of the square
/// `eigenvectors` to the eigenvectors, and `ends` to their first and last elements. An off-diagonal
/// element below `tolerance` counts as 0.
#[inline(always)]
pub(super) fn diagonalize_small<S: Simd>(
    simd: S,
    matrix: Tridiagonal,
    tolerance: f64,
    eigenvectors: &mut [f32],
    ends: &mut [[f64; 2]],
) {
    let Tridiagonal {
        diagonal,
        off_diagonal,
    } = matrix;
    let side = diagonal.len();
    let basis = &mut [BasisVector::default(); MAX_SIDE][..side];
    for (index, vector) in basis.iter_mut().enumerate() {
        vector.elements.as_flattened_mut()[index] = 1.0;
        vector.ends = [index == 0, index == side - 1].map(f64::from);
    }
    for first in 0..side {
        for _ in 0..MAX_SWEEP_COUNT {
            let is_negligible = |&index: &usize| off_diagonal[index].abs() <= tolerance;
            let last = (first..side - 1).find(is_negligible).unwrap_or(side - 1);
            if last == first {
                break;
            }
            let block = Tridiagonal {
                diagonal: &mut diagonal[first..=last],
                off_diagonal: &mut off_diagonal[first..=last],
            };
            run_sweep(simd, block, &mut basis[first..]);
        }
    }
    for (column, vector) in basis.iter().enumerate() {
        ends[column] = vector.ends;
        for (row, &element) in vector.elements.as_flattened()[..side].iter().enumerate() {
            eigenvectors[row * side + column] = element;
        }
    }
}

/// Runs one QL step with Wilkinson's shift on an unreduced `block`, whose vectors start `basis`.
#[inline(always)]
fn run_sweep<S: Simd>(simd: S, block: Tridiagonal, basis: &mut [BasisVector]) {
    let Tridiagonal {
        diagonal,
        off_diagonal,
    } = block;
    let last = diagonal.len() - 1;
    let half_gap = 0.5 * (diagonal[1] - diagonal[0]);
    let coupling = off_diagonal[0] * off_diagonal[0];
    let root = (half_gap * half_gap + coupling).sqrt().copysign(half_gap);
    let shift = diagonal[0] - coupling / (half_gap + root);
    // Each rotation eliminates `bulge` against `pivot`.
    let mut pivot = diagonal[last] - shift;
    let [mut cosine, mut sine, mut correction] = [1.0, 1.0, 0.0];
    for index in (0..last).rev() {
        let bulge = sine * off_diagonal[index];
        let element = cosine * off_diagonal[index];
        let lower = diagonal[index + 1] - correction;
        let squared_norm = bulge * bulge + pivot * pivot;
        if squared_norm < f64::MIN_POSITIVE {
            // The block has split.
            diagonal[index + 1] = lower;
            off_diagonal[index + 1] = 0.0;
            off_diagonal[last] = 0.0;
            return;
        }
        // The square root and the division are independent, which shortens the critical path.
        let [norm, reciprocal] = [squared_norm.sqrt(), squared_norm.recip()];
        let factor = ((diagonal[index] - lower) * bulge + 2.0 * pivot * element) * reciprocal;
        cosine = pivot * reciprocal * norm;
        sine = bulge * reciprocal * norm;
        correction = bulge * factor;
        pivot = pivot * factor - element;
        diagonal[index + 1] = lower + correction;
        off_diagonal[index + 1] = norm;
        let vectors = basis[index..].first_chunk_mut().expect("`index < last`");
        rotate_vectors(simd, vectors, cosine, sine);
    }
    diagonal[0] -= correction;
    off_diagonal[0] = pivot;
    off_diagonal[last] = 0.0;
}

#[inline(always)]
fn rotate_vectors<S: Simd>(simd: S, [x, y]: &mut [BasisVector; 2], cosine: f64, sine: f64) {
    for (x, y) in x.ends.iter_mut().zip(&mut y.ends) {
        [*x, *y] = [cosine * *x - sine * *y, sine * *x + cosine * *y];
    }
    let [cosine, sine] = [cosine as f32, sine as f32];
    for (x_part, y_part) in x.elements.iter_mut().zip(&mut y.elements) {
        let [x, y] = [load_row(simd, x_part), load_row(simd, y_part)];
        x.mul_sub(cosine, y * sine).store_array(x_part);
        x.mul_add(sine, y * cosine).store_array(y_part);
    }
}
