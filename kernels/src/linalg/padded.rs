//! Products of matrices whose rows are padded to whole vectors, above all the symmetric product.

use super::padded_product::PaddedProduct;
use crate::buffer::{Matrix, Shape};
use crate::load_store::{copy_row, load_lanes};
use crate::matmul::tile::{MAX_DEPTH, Operands, multiply_panel};
use crate::matmul::{InitialValue, MatmulOptions};
use crate::transpose::{Strided, transpose_strided};
use fearless_simd::prelude::*;

/// The memory layout of a `height` x `width` matrix `x`, and of `width` x `width` matrices. Rows
/// are padded with zeros to whole vectors, so no multiplication has to pack its operands.
#[derive(Clone, Copy)]
pub(crate) struct PaddedLayout<S> {
    simd: S,
    pub height: usize,
    pub width: usize,
    padded_width: usize,
    pub row_stride: usize,
}

impl<S: Simd> PaddedLayout<S> {
    /// Creates the layout for the vectors of `simd`.
    #[inline(always)]
    pub fn new(simd: S, height: usize, width: usize) -> Self {
        let padded_width = width.next_multiple_of(S::f32s::LEN);
        // A stride that is a multiple of 64 would map all rows to a few cache sets.
        let row_stride = if padded_width.is_multiple_of(64) {
            padded_width + 16
        } else {
            padded_width
        };
        PaddedLayout {
            simd,
            height,
            width,
            padded_width,
            row_stride,
        }
    }

    /// Gives `buffer` the size of `x`.
    pub fn reshape_rectangular(self, buffer: &mut Matrix) {
        buffer.reshape(self.height, self.row_stride);
    }

    /// Gives `buffer` the size of a square matrix.
    pub fn reshape_square(self, buffer: &mut Matrix) {
        buffer.reshape(self.padded_width, self.row_stride);
    }

    /// Copies `input` to `x`, transposing it if `is_transposed`.
    #[inline(always)]
    pub fn load_input(self, input: &[f32], is_transposed: bool, x: &mut Matrix) {
        assert!(
            input.len() == self.height * self.width && x.len() >= self.height * self.row_stride
        );
        if self.padded_width > self.width {
            x.fill(0.0);
        }
        if is_transposed {
            let source = Strided::new(input.as_ptr(), self.height);
            let destination = Strided::new(x.as_mut_ptr(), self.row_stride);
            let source_shape = Shape::new(self.width, self.height);
            // SAFETY: `input` has `source_shape`, and `x` has `height` rows of `row_stride`
            // elements.
            unsafe { transpose_strided(self.simd, source, destination, source_shape) }
        } else {
            let rows = x
                .chunks_exact_mut(self.row_stride)
                .zip(input.chunks_exact(self.width));
            for (x_row, input_row) in rows {
                copy_row(&mut x_row[..self.width], input_row);
            }
        }
    }

    /// Copies `x` to `output`, transposing it if `is_transposed`.
    #[inline(always)]
    pub fn store_output(self, x: &Matrix, is_transposed: bool, output: &mut [f32]) {
        if is_transposed {
            assert!(
                output.len() == self.height * self.width
                    && x.len() >= self.height * self.row_stride
            );
            let source = Strided::new(x.as_ptr(), self.row_stride);
            let destination = Strided::new(output.as_mut_ptr(), self.height);
            let source_shape = Shape::new(self.height, self.width);
            // SAFETY: `x` contains `source_shape`, and `output` has the transposed shape.
            unsafe { transpose_strided(self.simd, source, destination, source_shape) }
        } else {
            let rows = output
                .chunks_exact_mut(self.width)
                .zip(x.chunks_exact(self.row_stride));
            for (output_row, x_row) in rows {
                copy_row(output_row, &x_row[..self.width]);
            }
        }
    }

    /// Computes `c = initial_value + a b` over the first `depth` rows of `b`. The result must be
    /// symmetric: its upper triangle is computed and then mirrored.
    #[inline(always)]
    fn multiply_symmetric(
        self,
        c: &mut Matrix,
        (a, is_a_transposed): (&Matrix, bool),
        b: &Matrix,
        depth: usize,
        initial_value: InitialValue,
    ) {
        let PaddedLayout {
            simd,
            width,
            padded_width,
            row_stride,
            ..
        } = self;
        let lane_count = S::f32s::LEN;
        assert!(c.len() >= padded_width * row_stride && a.len().min(b.len()) >= depth * row_stride);
        assert!(is_a_transposed || depth == width);
        let [a_row_stride, a_column_stride] = if is_a_transposed {
            [1, row_stride]
        } else {
            [row_stride, 1]
        };
        // A transposed `a` needs a cache line for each row of the block, as `b` does.
        let max_depth = if is_a_transposed {
            MAX_DEPTH * 5 / 8
        } else {
            MAX_DEPTH
        };
        let block_depth = if depth <= max_depth {
            depth
        } else {
            depth.div_ceil(depth.div_ceil(max_depth))
        };
        let a = a.as_ptr();
        let b = b.as_ptr();
        let c = c.as_mut_ptr();
        // SAFETY: only the first `padded_width` elements of a row are accessed, and the row counts
        // were checked above. Mirroring reads above the diagonal and writes below it.
        unsafe {
            for depth_offset in (0..depth).step_by(block_depth) {
                let mut column = 0;
                while column < padded_width {
                    // If the vector count is odd, the single-vector panel comes first, where the
                    // triangle has the fewest rows.
                    let is_vector_count_even =
                        (padded_width - column).is_multiple_of(2 * lane_count);
                    let end = column
                        + if is_vector_count_even {
                            2 * lane_count
                        } else {
                            lane_count
                        };
                    let mut operands = Operands {
                        a: a.add(depth_offset * a_column_stride),
                        a_row_stride,
                        a_column_stride,
                        b: b.add(depth_offset * row_stride + column),
                        b_row_stride: row_stride,
                        c,
                        c_row_stride: row_stride,
                        depth: block_depth.min(depth - depth_offset),
                        options: &MatmulOptions {
                            initial_value: if depth_offset > 0 {
                                InitialValue::Existing
                            } else {
                                initial_value
                            },
                            ..MatmulOptions::default()
                        },
                    };
                    // The last `lane_count` rows need only the panel's second vector. They get a
                    // narrower panel unless some of them are padding.
                    let is_split = end - column > lane_count && end <= width;
                    let row_count = if is_split {
                        end - lane_count
                    } else {
                        end.min(width)
                    };
                    multiply_panel(simd, &operands, 0..row_count, column..end);
                    if is_split {
                        operands.b = operands.b.add(lane_count);
                        multiply_panel(simd, &operands, row_count..end, row_count..end);
                    }
                    column = end;
                }
            }
            // Otherwise a single panel has computed the whole matrix.
            if padded_width > 2 * lane_count || width == padded_width {
                for column in (lane_count..padded_width).step_by(lane_count) {
                    let source = Strided::new(c.add(column).cast_const(), row_stride);
                    let destination = Strided::new(c.add(column * row_stride), row_stride);
                    transpose_strided(simd, source, destination, Shape::new(column, lane_count));
                }
            }
        }
    }

    /// Computes `c = initial_value + a b` for symmetric matrices that commute.
    #[inline(always)]
    pub fn multiply_squares(
        self,
        c: &mut Matrix,
        a: &Matrix,
        b: &Matrix,
        initial_value: InitialValue,
    ) {
        // A small `a` is faster transposed, which needs one pointer for all rows of a tile.
        let is_a_transposed = self.width <= 64;
        self.multiply_symmetric(c, (a, is_a_transposed), b, self.width, initial_value);
    }

    /// Computes `gram = xᵀx`.
    #[inline(always)]
    pub fn compute_gram(self, gram: &mut Matrix, x: &Matrix) {
        self.multiply_symmetric(gram, (x, true), x, self.height, InitialValue::Zero);
    }

    /// Computes `result = result_weight result + Σ weight term + constant I` for square matrices.
    /// Without `result_weight`, `result` is not read.
    #[inline(always)]
    pub fn combine_squares<const COUNT: usize>(
        self,
        result: &mut Matrix,
        result_weight: Option<f32>,
        terms: [(f32, &Matrix); COUNT],
        constant: f32,
    ) {
        let (simd, lane_count) = (self.simd, S::f32s::LEN);
        let length = self.width * self.row_stride;
        let terms = terms.map(|(weight, term)| (weight, term[..length].as_ptr()));
        for (index, chunk) in result[..length].chunks_exact_mut(lane_count).enumerate() {
            let mut sum = match result_weight {
                Some(weight) => S::f32s::from_slice(simd, chunk) * weight,
                None => S::f32s::splat(simd, 0.0),
            };
            for (weight, term) in terms {
                // SAFETY: `term` has `length` elements, like the slice that `chunk` is part of.
                let vector = unsafe { load_lanes(simd, term.add(index * lane_count), lane_count) };
                sum = vector.mul_add(weight, sum);
            }
            sum.store_slice(chunk);
        }
        self.add_identity(result, constant);
    }

    /// Computes `square += factor I`.
    #[inline(always)]
    pub fn add_identity(self, square: &mut Matrix, factor: f32) {
        let diagonal = square.iter_mut().step_by(self.row_stride + 1);
        diagonal
            .take(self.width)
            .for_each(|element| *element += factor);
    }

    /// Writes `xᵀx` to the unpadded `output`, through `square_buffer`.
    #[inline(always)]
    pub fn store_gram(self, x: &Matrix, square_buffer: &mut Matrix, output: &mut [f32]) {
        self.reshape_square(square_buffer);
        self.compute_gram(square_buffer, x);
        self.store_output(square_buffer, false, output);
    }

    /// Computes `result = x factor`.
    #[inline(always)]
    pub fn apply_factor(self, result: &mut Matrix, x: &Matrix, factor: &Matrix) {
        PaddedProduct {
            a: x,
            a_strides: [self.row_stride, 1],
            b: factor,
            row_stride: self.row_stride,
            shape: Shape::new(self.height, self.width),
            depth: self.width,
        }
        .store_result(self.simd, InitialValue::Zero, result);
    }
}
