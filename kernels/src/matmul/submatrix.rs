//! Products of small parts of larger matrices, for kernels that compute many of them. The checks
//! of [`super::matmul`] and of `ndarray`'s slicing would take as long as such a product.

use super::blocked::multiply_operands;
use super::options::{InitialValue, MatmulOptions};
use super::tile::Operands;
use crate::buffer::Shape;
use fearless_simd::Simd;

/// A nonempty matrix that starts at the first of `elements`. One of its strides is 1.
#[derive(Clone, Copy)]
pub(crate) struct Submatrix<'a> {
    elements: &'a [f32],
    shape: Shape,
    row_stride: usize,
    column_stride: usize,
}

/// Checks that `element_count` elements hold a nonempty row-major matrix of `shape`.
#[inline(always)]
fn check_extent(element_count: usize, shape: Shape, row_stride: usize) {
    assert!(shape.row_count > 0 && (1..=row_stride).contains(&shape.column_count));
    let last_row_offset = (shape.row_count - 1).saturating_mul(row_stride);
    assert!(last_row_offset.saturating_add(shape.column_count) <= element_count);
}

impl<'a> Submatrix<'a> {
    /// Views `elements` as rows that start `row_stride` elements apart.
    #[inline(always)]
    pub fn new(elements: &'a [f32], shape: Shape, row_stride: usize) -> Self {
        check_extent(elements.len(), shape, row_stride);
        Submatrix {
            elements,
            shape,
            row_stride,
            column_stride: 1,
        }
    }

    #[inline(always)]
    pub fn transpose(self) -> Self {
        Submatrix {
            elements: self.elements,
            shape: Shape::new(self.shape.column_count, self.shape.row_count),
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }
}

/// Computes `c = initial_value + a b`. The rows of `c` start `c_row_stride` elements apart.
#[inline(always)]
pub(crate) fn multiply_submatrices<S: Simd>(
    simd: S,
    c: &mut [f32],
    c_row_stride: usize,
    a: Submatrix,
    b: Submatrix,
    initial_value: InitialValue,
) {
    let c_shape = Shape::new(a.shape.row_count, b.shape.column_count);
    check_extent(c.len(), c_shape, c_row_stride);
    assert!(a.shape.column_count == b.shape.row_count);
    assert!(!matches!(initial_value, InitialValue::Bias(_)));
    let operands = Operands {
        a: a.elements.as_ptr(),
        a_row_stride: a.row_stride,
        a_column_stride: a.column_stride,
        b: b.elements.as_ptr(),
        b_row_stride: b.row_stride,
        c: c.as_mut_ptr(),
        c_row_stride,
        depth: b.shape.row_count,
        options: &MatmulOptions {
            initial_value,
            ..MatmulOptions::default()
        },
    };
    // SAFETY: the three matrices are inside their slices, and their shapes match.
    unsafe { multiply_operands(simd, &operands, b.column_stride, c_shape) }
}
