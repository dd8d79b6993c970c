//! SIMD kernels: vector math, matrix multiplication, and the machine that runs compiled programs.
//!
//! The instruction set is selected at run time. This crate does not depend on programs, models or
//! files.

#![warn(missing_docs)]

pub mod attention;
mod buffer;
mod column_groups;
pub mod convolution;
mod huge_pages;
mod isa;
mod linalg;
mod load_store;
pub mod machine;
mod math;
mod matmul;
mod matrix_arguments;
pub mod matrix_ops;
pub mod nn;
pub mod normalization;
mod slice_ops;
pub mod softmax;
mod transpose;

pub use buffer::{BLOCK_SIZE, Block, Matrix, Shape, view_as_matrix, view_as_matrix_mut};
pub use huge_pages::request_huge_pages;
pub use isa::{check_requested_instruction_set, instruction_set, simd_level};
pub use load_store::copy_row;
pub use math::{Binary, DIVISION_EPSILON, Unary};
pub use matmul::{Epilogue, InitialValue, MatmulOptions, matmul};
pub use transpose::transpose_into;
