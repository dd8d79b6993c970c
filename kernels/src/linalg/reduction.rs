//! The Householder reduction of a symmetric matrix to tridiagonal form, `A = Q T Qᵀ`.
//!
//! Each step passes over the remaining matrix once, to apply the previous reflector and to multiply
//! by the current one's `v`. It uses only the upper triangle, and the square on the diagonal of each
//! pair of strips.
//!
//! A step perturbs all eigenvalues in proportion to the norm of the remaining matrix, which matters
//! for the small ones. The first few steps remove the dominant eigenvalues, so those steps run in
//! double precision. Rounding their reflectors afterwards only perturbs the eigenvectors.

use super::householder::{Reflector, ReflectorSequence};
use super::precision::{Precision, splat};
use super::strips::{Row, STRIP_WIDTH, Strips, keep_lanes_after, load_row, view_buffer};
use super::tridiagonal::Tridiagonal;
use crate::buffer::Matrix;
use crate::slice_ops::dot;
use fearless_simd::prelude::*;
use std::mem::swap;
use std::ops::Range;

/// The memory of [`tridiagonalize`].
pub(super) struct ReductionBuffers<'a> {
    pub matrix: &'a mut Matrix,
    pub vectors: &'a mut Matrix,
}

impl ReductionBuffers<'_> {
    /// Grows the buffers for a matrix of `side`.
    pub fn reserve(self, side: usize) {
        Reduction::new(&mut Strips::<f64>::new(self.matrix, side), self.vectors);
    }
}

/// Reduces the symmetric matrix in `reflectors.vectors` to `result`, and sets `reflectors` to `Q`.
/// Uses double precision until the remaining matrix's Frobenius norm is at most `max_rms √side`.
#[inline(always)]
pub(super) fn tridiagonalize<S: Simd>(
    simd: S,
    reflectors: &mut ReflectorSequence,
    max_rms: f64,
    buffers: ReductionBuffers,
    result: &mut Tridiagonal,
) {
    let matrix = &mut reflectors.vectors;
    let side = matrix.side;
    let elements = matrix.rows_mut().as_flattened_mut();
    let mut excess_squared_norm =
        f64::from(dot(simd, elements, elements)) - max_rms * max_rms * side as f64;
    let mut step = 0;
    if excess_squared_norm > 0.0 {
        let mut precise = Strips::<f64>::new(buffers.matrix, side);
        for (wide, &narrow) in precise
            .rows_mut()
            .as_flattened_mut()
            .iter_mut()
            .zip(&*elements)
        {
            *wide = narrow.into();
        }
        let mut reduction = Reduction::new(&mut precise, buffers.vectors);
        while step < side && excess_squared_norm > 0.0 {
            reduction.run_step(simd, step, result);
            excess_squared_norm -=
                result.diagonal[step].powi(2) + 2.0 * result.off_diagonal[step].powi(2);
            step += 1;
        }
        reduction.update_matrix(simd, step);
        for (narrow, &wide) in elements.iter_mut().zip(precise.rows_mut().as_flattened()) {
            *narrow = wide as f32;
        }
    }
    let mut reduction = Reduction::new(matrix, buffers.vectors);
    for step in step..side {
        reduction.run_step(simd, step, result);
    }
    matrix.transpose(simd);
    for block in 0..matrix.strip_count {
        reflectors.finish_block(simd, block);
    }
}

/// A reduction in progress. Each vector has one [`Row`] for each strip.
struct Reduction<'a, 'b, T> {
    /// A finished row holds the `v` of its step.
    matrix: &'a mut Strips<'b, T>,
    /// The previous reflector adds `v wᵀ + w vᵀ` to `matrix`. This update is pending.
    v: &'a mut [Row<T>],
    w: &'a mut [Row<T>],
    /// The `v` of the current reflector.
    next_v: &'a mut [Row<T>],
    /// The updated matrix times `next_v`.
    product: &'a mut [Row<T>],
}

impl<'a, 'b, T: Precision> Reduction<'a, 'b, T> {
    /// Starts with no pending update.
    #[inline(always)]
    fn new(matrix: &'a mut Strips<'b, T>, vector_buffer: &'a mut Matrix) -> Self {
        // The last step reads element `side` of `next_v`.
        let length = matrix.side / STRIP_WIDTH + 1;
        let rows = view_buffer(vector_buffer, 4 * length);
        rows.fill(Row::default());
        let mut vectors = rows.chunks_exact_mut(length);
        let [v, w, next_v, product] =
            std::array::from_fn(|_| vectors.next().expect("there are 4 vectors"));
        Reduction {
            matrix,
            v,
            w,
            next_v,
            product,
        }
    }

    /// Computes row `step` of `result`, and the reflector that eliminates the rest of that row.
    #[inline(always)]
    fn run_step<S: Simd>(&mut self, simd: S, step: usize, result: &mut Tridiagonal) {
        let strips = step / STRIP_WIDTH..self.matrix.strip_count;
        let v_element = splat(simd, self.v.as_flattened()[step]);
        let w_element = splat(simd, self.w.as_flattened()[step]);
        let mut squares = splat(simd, T::zero());
        for index in strips.clone() {
            let mut row = load_row(simd, &self.matrix.strip(index)[step]);
            row = load_row(simd, &self.v[index]).mul_add(w_element, row);
            row = load_row(simd, &self.w[index]).mul_add(v_element, row);
            if index == strips.start {
                result.diagonal[step] = row[step % STRIP_WIDTH].into();
                row = keep_lanes_after::<S, T>(simd, row, step % STRIP_WIDTH);
            }
            row.store_array(&mut self.next_v[index]);
            squares = row.mul_add(row, squares);
        }
        let reflector = Reflector::new(self.next_v.as_flattened()[step + 1], squares.reduce_sum());
        if reflector.is_none() {
            self.next_v.fill(Row::default());
        }
        let Reflector { head, tau, image } = reflector.unwrap_or_default();
        self.next_v.as_flattened_mut()[step + 1] = head;
        result.off_diagonal[step] = image.into();
        self.update_matrix(simd, step + 1);

        // With `p = τ A v`, the new `w` is `(τ/2 vᵀp) v - p`.
        swap(&mut self.v, &mut self.next_v);
        let tau = splat(simd, tau);
        let mut dots = splat(simd, T::zero());
        for index in strips.clone() {
            let scaled_v = load_row(simd, &self.v[index]) * tau;
            dots = scaled_v.mul_add(load_row(simd, &self.product[index]), dots);
            self.matrix.strip_mut(index)[step] = self.v[index];
        }
        let v_factor = tau * splat::<S, T>(simd, 0.5f32.into()) * splat(simd, dots.reduce_sum());
        for index in strips {
            let scaled_product = load_row(simd, &self.product[index]) * tau;
            load_row(simd, &self.v[index])
                .mul_sub(v_factor, scaled_product)
                .store_array(&mut self.w[index]);
        }
    }

    /// Applies the pending update from row and column `first_row` on, and computes `product`.
    #[inline(always)]
    fn update_matrix<S: Simd>(&mut self, simd: S, first_row: usize) {
        let mut index = first_row / STRIP_WIDTH;
        while index < self.matrix.strip_count {
            // The pairs are counted from the last strip, so that they stay the same in every step.
            let pair_end = index + 2 - (self.matrix.strip_count - index) % 2;
            let square = pair_end.saturating_sub(2) * STRIP_WIDTH..pair_end * STRIP_WIDTH;
            // A row of two strips in double precision would exceed AVX2's registers.
            index += if pair_end == index + 2 && size_of::<T>() == size_of::<f32>() {
                self.update_strips::<S, 2>(simd, index, first_row, square)
            } else {
                self.update_strips::<S, 1>(simd, index, first_row, square)
            };
        }
    }

    /// Does the work of [`Self::update_matrix`] for `COUNT` strips, and returns `COUNT`. The rows
    /// before `square` also stand for their mirror images, and those after it are left out.
    #[inline(always)]
    fn update_strips<S: Simd, const COUNT: usize>(
        &mut self,
        simd: S,
        first_strip: usize,
        first_row: usize,
        square: Range<usize>,
    ) -> usize {
        let rows = first_row..square.end.min(self.matrix.side);
        let mut sums = [splat(simd, T::zero()); COUNT];
        let [mut v_parts, mut w_parts, mut next_v_parts] = [sums; 3];
        for index in 0..COUNT {
            v_parts[index] = load_row(simd, &self.v[first_strip + index]);
            w_parts[index] = load_row(simd, &self.w[first_strip + index]);
            next_v_parts[index] = load_row(simd, &self.next_v[first_strip + index]);
        }
        let padded_side = self.matrix.strip_count * STRIP_WIDTH;
        let strips =
            &mut self.matrix.rows_mut()[first_strip * padded_side..][..COUNT * padded_side];
        let v = &self.v.as_flattened()[rows.clone()];
        let w = &self.w.as_flattened()[rows.clone()];
        let next_v = &self.next_v.as_flattened()[rows.clone()];
        let product = &mut self.product.as_flattened_mut()[rows];
        // Updates one row, adds it to `sums`, and returns it.
        macro_rules! update_row {
            ($offset:ident) => {{
                let v_element = splat(simd, v[$offset]);
                let w_element = splat(simd, w[$offset]);
                let next_v_element = splat(simd, next_v[$offset]);
                let mut parts = v_parts;
                for index in 0..COUNT {
                    // SAFETY: `first_row + offset < side <= padded_side`, and `index < COUNT`.
                    let row = unsafe {
                        strips.get_unchecked_mut(index * padded_side + first_row + $offset)
                    };
                    parts[index] = v_parts[index].mul_add(w_element, load_row(simd, row));
                    parts[index] = w_parts[index].mul_add(v_element, parts[index]);
                    parts[index].store_array(row);
                    sums[index] = parts[index].mul_add(next_v_element, sums[index]);
                }
                parts
            }};
        }
        // In descending order, the head of `next_v` is needed last, which hides its square root.
        let mirrored_row_count = square.start.saturating_sub(first_row).min(v.len());
        for offset in (mirrored_row_count..v.len()).rev() {
            update_row!(offset);
        }
        for offset in (0..mirrored_row_count).rev() {
            let parts = update_row!(offset);
            let mut terms = parts[0] * next_v_parts[0];
            for index in 1..COUNT {
                terms = parts[index].mul_add(next_v_parts[index], terms);
            }
            product[offset] += terms.reduce_sum();
        }
        for index in 0..COUNT {
            sums[index].store_array(&mut self.product[first_strip + index]);
        }
        COUNT
    }
}
