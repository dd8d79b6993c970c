//! The list of matrix kernels, and the dispatch to their implementations.

use super::{broadcast, means, orthogonalize};
use crate::buffer::Shape;
use crate::linalg;
use crate::matrix_arguments::{MatrixInputs, Scratch};
use crate::transpose::transpose_slice;

/// A function of whole matrices. `x`, `y` and `scalars` are the fields of [`MatrixInputs`], and
/// `op` applies an operand's `is_transposed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixKernel {
    /// The mean of each row of `x`, as a column.
    RowMeans,
    /// The mean of each column of `x`, as a row.
    ColumnMeans,
    /// `x`, which is a row, a column or one element, repeated to `output_shape`.
    Broadcast,
    /// The transpose of `x`.
    Transpose,
    /// The identity matrix of `output_shape`.
    Identity,
    /// Muon's orthogonalization of `x`, scaled so that the elements have a magnitude of about 1.
    Orthogonalize,
    /// `op(x) op(y)`. Each element is the multiply-add chain over the inner index in ascending
    /// order, so its bits do not depend on how the operands are stored.
    Product,
    /// `op(x) op(x)ᵀ`, bit-identical to that `Product`.
    Gram,
    /// The language's `refine_basis(q = x, a = y)`.
    RefineBasis,
    /// The language's `matrix_power(a = x, p = scalars[0], damping = scalars[1])`.
    Power,
}

impl MatrixKernel {
    /// Overwrites `output` with the row-major result. Grows `scratch` if it is too small.
    ///
    /// # Panics
    /// If a shape does not fit the kernel, or a slice's length does not match its shape.
    pub fn run(self, inputs: &MatrixInputs, output: &mut [f32], scratch: &mut Scratch) {
        let MatrixInputs {
            x,
            y,
            scalars,
            output_shape,
        } = *inputs;
        assert_eq!(output.len(), output_shape.element_count());
        match self {
            Self::RowMeans => means::compute_row_means(x.elements, x.shape, output),
            Self::ColumnMeans => means::compute_column_means(x.elements, x.shape, output),
            Self::Broadcast => broadcast::broadcast(x.elements, x.shape, output, output_shape),
            Self::Transpose => transpose_slice(x.elements, x.shape, output),
            Self::Identity => linalg::fill_diagonal_matrix(output, output_shape, 1.0),
            Self::Orthogonalize => {
                orthogonalize::orthogonalize(x.elements, x.shape, output, scratch)
            }
            Self::Product => linalg::compute_product(x, y, output, output_shape),
            Self::Gram => linalg::compute_gram(x, output, output_shape.row_count, scratch),
            Self::RefineBasis => linalg::refine_basis(
                x.elements,
                y.elements,
                output_shape.row_count,
                output,
                scratch,
            ),
            Self::Power => {
                let [exponent, damping] = scalars;
                let side = output_shape.row_count;
                linalg::compute_power(x.elements, side, exponent, damping, output, scratch)
            }
        }
    }

    /// Grows `scratch` so that `run` on these shapes never allocates. `x_shape` is as stored.
    pub fn reserve_scratch(self, x_shape: Shape, output_shape: Shape, scratch: &mut Scratch) {
        match self {
            Self::Orthogonalize => orthogonalize::reserve_scratch(x_shape, scratch),
            Self::Gram => linalg::reserve_gram_scratch(x_shape, output_shape.row_count, scratch),
            Self::RefineBasis => linalg::reserve_basis_scratch(output_shape.row_count, scratch),
            Self::Power => linalg::reserve_power_scratch(output_shape.row_count, scratch),
            _ => {}
        }
    }
}
