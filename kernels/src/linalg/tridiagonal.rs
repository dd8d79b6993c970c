//! Symmetric tridiagonal matrices.

use super::strips::view_buffer;
use crate::buffer::Matrix;

/// A symmetric tridiagonal matrix. It has double precision, so that `normalize` cannot overflow.
pub(super) struct Tridiagonal<'a> {
    pub diagonal: &'a mut [f64],
    /// Element `i` is in row `i` and column `i + 1`. The last one is 0.
    pub off_diagonal: &'a mut [f64],
}

impl<'a> Tridiagonal<'a> {
    /// Creates a matrix with unspecified contents.
    pub fn new(buffer: &'a mut Matrix, side: usize) -> Self {
        let (diagonal, off_diagonal) = view_buffer(buffer, 2 * side).split_at_mut(side);
        Tridiagonal {
            diagonal,
            off_diagonal,
        }
    }

    /// Multiplies the matrix by `factor`.
    #[inline(always)]
    pub fn scale(&mut self, factor: f64) {
        self.diagonal
            .iter_mut()
            .chain(&mut *self.off_diagonal)
            .for_each(|element| *element *= factor);
    }

    /// Returns the largest sum of magnitudes in a row, which bounds the eigenvalues' magnitudes.
    #[inline(always)]
    pub fn compute_norm(&self) -> f64 {
        let mut norm = 0.0f64;
        let mut left = 0.0;
        for (diagonal, right) in self.diagonal.iter().zip(&*self.off_diagonal) {
            norm = norm.max(left + diagonal.abs() + right.abs());
            left = right.abs();
        }
        norm
    }

    /// Whether the matrix plus `shift I` is positive definite, by the pivots of its LDLᵀ.
    #[inline(always)]
    pub fn is_positive_definite(&self, shift: f64) -> bool {
        let mut reduction = 0.0;
        self.diagonal
            .iter()
            .zip(&*self.off_diagonal)
            .all(|(diagonal, right)| {
                let pivot = diagonal + shift - reduction;
                reduction = right * right / pivot;
                pivot > 0.0
            })
    }
}
