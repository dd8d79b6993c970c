//! A product whose operands are laid out for the microkernel, so that nothing is packed.

use crate::buffer::Shape;
use crate::matmul::tile::{Operands, choose_panel_width, multiply_panel};
use crate::matmul::{InitialValue, MatmulOptions};
use fearless_simd::prelude::*;

/// The product `a b`. The rows of `b` and of the result are padded to whole vectors.
pub(super) struct PaddedProduct<'a> {
    pub a: &'a [f32],
    /// The row stride and the column stride of `a`, one of which is 1.
    pub a_strides: [usize; 2],
    pub b: &'a [f32],
    /// The row stride of `b` and of the result.
    pub row_stride: usize,
    /// The shape of the result, without the padding.
    pub shape: Shape,
    /// The inner dimension.
    pub depth: usize,
}

impl PaddedProduct<'_> {
    /// Computes `c = initial_value + a b`, including the padding.
    #[inline(always)]
    pub fn store_result<S: Simd>(&self, simd: S, initial_value: InitialValue, c: &mut [f32]) {
        let PaddedProduct {
            a,
            a_strides,
            b,
            row_stride,
            shape,
            depth,
        } = *self;
        let [a_row_stride, a_column_stride] = a_strides;
        let width = shape.column_count.next_multiple_of(S::f32s::LEN);
        assert!(shape.row_count > 0 && depth > 0 && a_strides.contains(&1));
        assert!(a.len() > (shape.row_count - 1) * a_row_stride + (depth - 1) * a_column_stride);
        assert!(b.len() >= (depth - 1) * row_stride + width);
        assert!(c.len() >= (shape.row_count - 1) * row_stride + width);
        let mut column = 0;
        while column < width {
            let end = column + choose_panel_width::<S>(width - column);
            let operands = Operands {
                a: a.as_ptr(),
                a_row_stride,
                a_column_stride,
                b: b[column..].as_ptr(),
                b_row_stride: row_stride,
                c: c.as_mut_ptr(),
                c_row_stride: row_stride,
                depth,
                options: &MatmulOptions {
                    initial_value,
                    ..MatmulOptions::default()
                },
            };
            // SAFETY: the assertions above cover the last element of each matrix.
            unsafe { multiply_panel(simd, &operands, 0..shape.row_count, column..end) };
            column = end;
        }
    }
}
