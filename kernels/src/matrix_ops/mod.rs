//! The language's functions of whole matrices, each a variant of [`MatrixKernel`].

mod broadcast;
mod kernel;
mod means;
mod orthogonalize;

pub use crate::matrix_arguments::{MatrixInputs, MatrixOperand, Scratch};
pub use kernel::MatrixKernel;
