//! Multiples of the identity matrix.

use crate::buffer::Shape;

/// Sets `output`, which has `shape`, to `value` times the identity.
pub(crate) fn fill_diagonal_matrix(output: &mut [f32], shape: Shape, value: f32) {
    output.fill(0.0);
    let diagonal = output.iter_mut().step_by(shape.column_count + 1);
    diagonal
        .take(shape.column_count)
        .for_each(|element| *element = value);
}
