//! Products of operands that may be transposed.

use super::matrix_vector::{MIN_RESULT_LENGTH, multiply_vector};
use super::padded::PaddedLayout;
use crate::buffer::{Shape, view_as_matrix, view_as_matrix_mut};
use crate::isa;
use crate::matmul::multiply_tiled;
use crate::matrix_arguments::{MatrixOperand, Scratch};
use fearless_simd::dispatch;
use ndarray::ArrayView2;

fn view_operand(operand: MatrixOperand<'_>) -> ArrayView2<'_, f32> {
    let view = view_as_matrix(operand.elements, operand.shape);
    if operand.is_transposed {
        view.reversed_axes()
    } else {
        view
    }
}

/// Computes `output = op(x) op(y)`.
pub(crate) fn compute_product(
    x: MatrixOperand,
    y: MatrixOperand,
    output: &mut [f32],
    output_shape: Shape,
) {
    match (output_shape.row_count, output_shape.column_count) {
        (MIN_RESULT_LENGTH.., 1) => multiply_vector(x, y.elements, output),
        (1, MIN_RESULT_LENGTH..) => {
            let is_transposed = !y.is_transposed;
            multiply_vector(MatrixOperand { is_transposed, ..y }, x.elements, output)
        }
        _ => multiply_tiled(
            view_as_matrix_mut(output, output_shape),
            view_operand(x),
            view_operand(y),
        ),
    }
}

/// Computes `output = op(x) op(x)ᵀ`, which has `side` rows.
pub(crate) fn compute_gram(
    x: MatrixOperand,
    output: &mut [f32],
    side: usize,
    scratch: &mut Scratch,
) {
    let view = view_operand(x);
    assert!(view.nrows() == side && output.len() == side * side);
    let [padded, square_buffer, ..] = &mut scratch.0;
    dispatch!(isa::simd_level(), simd => {
        let layout = PaddedLayout::new(simd, view.ncols(), side);
        layout.reshape_rectangular(padded);
        layout.load_input(x.elements, !x.is_transposed, padded);
        layout.store_gram(padded, square_buffer, output);
    })
}

/// Grows `scratch` for [`compute_gram`].
pub(crate) fn reserve_gram_scratch(x_shape: Shape, side: usize, scratch: &mut Scratch) {
    let [padded, square_buffer, ..] = &mut scratch.0;
    dispatch!(isa::simd_level(), simd => {
        let layout = PaddedLayout::new(simd, x_shape.element_count() / side, side);
        layout.reshape_rectangular(padded);
        layout.reshape_square(square_buffer);
    })
}
