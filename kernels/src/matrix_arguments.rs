//! The arguments that all matrix kernels share.

use crate::buffer::{Matrix, Shape};

/// Working memory, which is reused between steps so that a step does not allocate. No result
/// depends on its previous contents.
#[derive(Default)]
pub struct Scratch(pub(crate) [Matrix; 6]);

/// A matrix argument of a kernel.
#[derive(Clone, Copy, Default)]
pub struct MatrixOperand<'a> {
    /// The elements in row-major order, as stored.
    pub elements: &'a [f32],
    /// The shape as stored, before any transposition.
    pub shape: Shape,
    /// Whether the kernel uses the transpose. Only `Product` and `Gram` read this.
    pub is_transposed: bool,
}

/// The arguments of a kernel. A kernel ignores those that it does not take.
#[derive(Clone, Copy, Default)]
pub struct MatrixInputs<'a> {
    /// The first matrix.
    pub x: MatrixOperand<'a>,
    /// The second matrix.
    pub y: MatrixOperand<'a>,
    /// The scalar arguments.
    pub scalars: [f32; 2],
    /// The shape of the result.
    pub output_shape: Shape,
}
