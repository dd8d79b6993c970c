//! Expansion of a row, a column or a single element to a matrix.

use crate::buffer::Shape;

/// Repeats `input` along each axis on which `input_shape` has length 1.
pub(super) fn broadcast(
    input: &[f32],
    input_shape: Shape,
    output: &mut [f32],
    output_shape: Shape,
) {
    assert!(
        [1, output_shape.row_count].contains(&input_shape.row_count)
            && [1, output_shape.column_count].contains(&input_shape.column_count),
        "cannot broadcast {input_shape:?} to {output_shape:?}"
    );
    let input_rows = input.chunks_exact(input_shape.column_count).cycle();
    for (row, input_row) in output
        .chunks_exact_mut(output_shape.column_count)
        .zip(input_rows)
    {
        match input_row {
            &[value] => row.fill(value),
            _ => row.copy_from_slice(input_row),
        }
    }
}
