//! Tests `MatrixKernel` against double-precision references.

mod allocation;
mod data_movement;
mod matrix_power;
mod orthogonalize;
mod product;
mod refine_basis;
mod support;
