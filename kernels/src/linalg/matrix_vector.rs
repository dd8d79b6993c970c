//! The product of a matrix and a vector, each element as the multiply-add chain in ascending order.
//! The general microkernel would leave most of its lanes or accumulators unused.

use crate::buffer::Shape;
use crate::isa;
use crate::matrix_arguments::MatrixOperand;
use crate::slice_ops::add_scaled;
use crate::transpose::{Strided, transpose_strided};
use fearless_simd::{dispatch, f32x16, prelude::*};

/// Below this length of the result, the general microkernel is as fast.
pub(super) const MIN_RESULT_LENGTH: usize = 48;
/// The shape of the tiles in which a row-major matrix is transposed.
const TILE_HEIGHT: usize = 16;
const TILE_WIDTH: usize = 4;

/// Computes `output = op(matrix) vector`. `output` has at least [`MIN_RESULT_LENGTH`] elements.
pub(super) fn multiply_vector(matrix: MatrixOperand, vector: &[f32], output: &mut [f32]) {
    assert!(
        output.len() >= MIN_RESULT_LENGTH && matrix.elements.len() == output.len() * vector.len()
    );
    dispatch!(isa::simd_level(), simd => {
        if matrix.is_transposed {
            output.fill(0.0);
            for (column, &factor) in matrix.elements.chunks_exact(output.len()).zip(vector) {
                add_scaled(simd, output, column, factor);
            }
        } else {
            for row in (0..output.len()).step_by(TILE_HEIGHT) {
                // The last rows are shifted back to overlap the previous ones.
                let row = row.min(output.len() - TILE_HEIGHT);
                multiply_rows(simd, &matrix.elements[row * vector.len()..], vector)
                    .store_slice(&mut output[row..][..TILE_HEIGHT]);
            }
        }
    })
}

/// Returns the dot products of `vector` with the first [`TILE_HEIGHT`] of `rows`.
#[inline(always)]
fn multiply_rows<S: Simd>(simd: S, rows: &[f32], vector: &[f32]) -> f32x16<S> {
    let rows = &rows[..TILE_HEIGHT * vector.len()];
    let mut sums = f32x16::splat(simd, 0.0);
    macro_rules! add_columns {
        ($first_column:expr, $factors:expr) => {{
            let mut columns = [[0.0f32; TILE_HEIGHT]; TILE_WIDTH];
            let source = Strided::new(rows[$first_column..].as_ptr(), vector.len());
            let destination = Strided::new(columns.as_mut_ptr().cast(), TILE_HEIGHT);
            // SAFETY: the factors are a part of `vector` from `$first_column` on, so `rows` has as
            // many columns there. There are at most `TILE_WIDTH`.
            unsafe {
                transpose_strided(
                    simd,
                    source,
                    destination,
                    Shape::new(TILE_HEIGHT, $factors.len()),
                )
            };
            for (column, &factor) in columns.iter().zip($factors) {
                sums = f32x16::load_array_ref(simd, column).mul_add(factor, sums);
            }
        }};
    }
    let (groups, remainder) = vector.as_chunks::<TILE_WIDTH>();
    for (index, factors) in groups.iter().enumerate() {
        add_columns!(index * TILE_WIDTH, factors);
    }
    add_columns!(groups.len() * TILE_WIDTH, remainder);
    sums
}
